"""A Codex app server process, and its JSON-RPC over stdio.

The SDK's own client is not used: it gives Codex the worker's whole environment, and leaves its
processes running when the worker is killed.
"""

import asyncio
import json
import os
import sys
from asyncio.subprocess import PIPE
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

Message = dict[str, Any]

ANSWER_TIMEOUT_S = 120
EXIT_TIMEOUT_S = 0.3
_MAX_MESSAGE_BYTES = 2**28
_SUPERVISOR = Path(__file__).with_name("supervisor.py")


class CodexError(Exception):
    """Codex itself failed, so another key or model would not help."""


class Refused(CodexError):
    """Codex answered a request with an error."""


class AppServer:
    """For one task at a time."""

    def __init__(self, process: asyncio.subprocess.Process, log: Path) -> None:
        assert process.stdin and process.stdout
        self._input, self._output = process.stdin, process.stdout
        self._log = log
        self._last_id = 0
        self._unread: deque[Message] = deque()

    async def request(self, method: str, **params: Any) -> Any:
        self._last_id += 1
        self.send(id=self._last_id, method=method, params=params)
        try:
            async with asyncio.timeout(ANSWER_TIMEOUT_S):
                while "method" in (message := await self._read()) or message["id"] != self._last_id:
                    self._unread.append(message)
        except TimeoutError:
            raise CodexError(f"Codex gave no answer to {method}. See {self._log}.") from None
        if "error" in message:
            raise Refused(f"Codex refused {method}: {message['error']['message']}")
        return message["result"]

    async def receive(self) -> Message:
        """The next notification or request from Codex."""
        return self._unread.popleft() if self._unread else await self._read()

    def send(self, **message: Any) -> None:
        self._input.write(json.dumps(message).encode() + b"\n")

    async def finish(self) -> None:
        """Gives Codex a moment to write out its thread and leave."""
        self._input.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(EXIT_TIMEOUT_S):
                await self._output.read()

    async def _read(self) -> Message:
        line = await self._output.readline()
        if not line.endswith(b"\n"):
            raise CodexError(f"Codex stopped in the middle of its work. See {self._log}.")
        message: Message = json.loads(line)
        return message


@asynccontextmanager
async def app_server(
    command: Sequence[str], environment: Mapping[str, str], folder: Path
) -> AsyncIterator[AppServer]:
    log = folder / "stderr.log"
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"), os.fdopen(writing, "wb") as lifeline, log.open("wb") as errors:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", str(_SUPERVISOR), str(reading), *command),
            stdin=PIPE,
            stdout=PIPE,
            stderr=errors,
            pass_fds=[reading],
            cwd=folder,
            # With another HOME, the supervisor would not find packages that were installed for the user.
            env={**environment, "PYTHONPATH": os.pathsep.join(sys.path)},
            limit=_MAX_MESSAGE_BYTES,
            start_new_session=True,
        )
        server = AppServer(process, log)
        try:
            client = {"name": "outlast", "version": version("outlast")}
            await server.request("initialize", clientInfo=client, capabilities={"experimentalApi": True})
            server.send(method="initialized")
            yield server
        finally:
            await server.finish()
            lifeline.close()
            await process.wait()
