"""Asks the hooks whether a run may begin, and for its tenant's keys and budget. Any doubt refuses it."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from outlast.activities.slow import slow
from outlast.config import Config
from outlast.contracts.names import RunName
from outlast.contracts.request import Request
from outlast.contracts.steps import RunRef
from outlast.errors import ConfigError, InvalidRequest, OutlastError
from outlast.plugins.hooks import BeforeRun, Deny, Event, ResolveTenant
from outlast.plugins.host import PluginHost
from outlast.runs.setup import Setup
from outlast.tenants.directory import Tenant, tenancy_of
from outlast.tenants.tenancy import Tenancy

# A run that is under way sits out a short outage of whatever its hook asks.
PAUSES_S = (0.5, 2, 5)
MAX_REASON_CHARS = 2000


class Denied(OutlastError):
    reason = "denied"


class Admission:
    def __init__(self, plugins: PluginHost) -> None:
        self._plugins = plugins

    async def screen(self, run: RunRef, request: Request) -> None:
        """Raises unless every `before_run` hook lets the request through."""
        self._require_every_plugin(request)
        event = BeforeRun(**about_request(run, request), request=request)
        if (answer := await self._ask(event)) is not None:
            raise Denied(f"A before_run hook returned a {type(answer).__name__}. Return Deny or None.")

    async def would_refuse(self, name: RunName, request: Mapping[str, Any]) -> bool:
        """Asked before an interrupt, so that a request that is denied aborts no other run."""
        try:
            await self.screen(RunRef(token="", session=name.session, id=name.id), Request.parse(request))
        except (ConfigError, Denied):
            return True
        except InvalidRequest:  # such as a retry, whose request only its own run reads
            return self._plugins.listens_to(BeforeRun)
        return False

    async def tenancy(self, run: RunRef, request: Request, config: Config) -> Tenancy:
        if request.tenant is None:
            return Tenancy()
        self._require_every_plugin(request)
        return tenancy_of(request.tenant, config, await self._resolve(about_request(run, request)))

    async def with_keys(self, run: RunRef, setup: Setup) -> Setup:
        """Keys from a hook are stored nowhere, so each worker that takes a step of the run asks for them."""
        if not setup.tenancy.awaits_keys:
            return setup
        answer = await self._resolve_patiently(setup.about(run))
        return setup.but(tenancy=setup.tenancy.holding(answer.keys if answer else None))

    def _require_every_plugin(self, request: Request) -> None:
        if request.tenant is not None and self._plugins.failed:
            raise ConfigError("A tenant's run is refused while a plugin that may guard it is not loaded.")

    async def _resolve_patiently(self, about: Mapping[str, Any]) -> Tenant | None:
        for pause_s in PAUSES_S:
            with suppress(Denied):
                return await self._resolve(about)
            await asyncio.sleep(pause_s)
        return await self._resolve(about)

    async def _resolve(self, about: Mapping[str, Any]) -> Tenant | None:
        answer = await self._ask(ResolveTenant(**about))
        if not isinstance(answer, Tenant | None):
            raise Denied(f"A resolve_tenant hook returned a {type(answer).__name__}. Return Tenant or None.")
        return answer

    async def _ask(self, event: Event) -> object:
        """The first answer."""
        if not self._plugins.listens_to(type(event)):
            return None
        slow()
        async for answer in self._plugins.answers(event):
            if isinstance(answer, Deny):
                raise Denied(f"The run was denied: {answer.reason}"[:MAX_REASON_CHARS])
            return answer
        return None


def about_request(run: RunRef, request: Request) -> dict[str, Any]:
    """As `Setup.about`, for the hooks that are called before there is a setup."""
    return {
        "session": run.session,
        "run": str(run.name),
        "agent": request.agent or "default",
        "origin": request.origin,
        "tenant": request.tenant,
    }
