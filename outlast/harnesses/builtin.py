"""The builtin harness. Its attempt is one model call; the workflow runs the tools and compacts."""

import httpx

from outlast.contracts.transcript import Reply
from outlast.harnesses.contract import BUILTIN, Attempt, Harness, Query, Support
from outlast.providers import transport


class Builtin(Harness):
    id = BUILTIN
    label = "Outlast's own loop"
    keeps_sandbox = True

    def __init__(self, http: httpx.AsyncClient) -> None:
        self._http = http

    def supports(self, query: Query) -> Support:
        return Support(True)

    async def run_attempt(self, attempt: Attempt) -> Reply:
        return await transport.complete(self._http, attempt.call, attempt.on_text)
