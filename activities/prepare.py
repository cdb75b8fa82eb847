"""Begins a run: fixes its settings and stores its prompt. Also takes in a steering prompt."""

import asyncio
import logging

from temporalio import activity

from outlast.activities.services import Activities
from outlast.activities.setup_builder import SetupBuilder
from outlast.activities.takeover import take_over
from outlast.content import images
from outlast.contracts.request import Request
from outlast.contracts.steps import PREPARE, STEER, Begin, Prepared, Steer
from outlast.contracts.transcript import Body, Prompt
from outlast.errors import ConfigError, InvalidRequest
from outlast.policy import corrections, flaws
from outlast.secrets.redaction import redact

REMEMBERED_WARNINGS = 32

log = logging.getLogger(__name__)


class Preparation(Activities):
    @activity.defn(name=PREPARE.name)
    async def prepare(self, begin: Begin) -> Prepared:
        if begin.invalid:
            raise InvalidRequest(begin.invalid)
        run, request = begin.run, begin.request
        state = await take_over(self.store, run.session, run.token)
        if result := await self.store.runs.result(run.name):
            return Prepared(result=result)
        config = await self.services.config()
        bodies: list[Body] = []
        try:
            if request is None:
                session = await self.store.sessions.find(run.session)
                blank = Request(prompt="-", agent=session.state.agent)
                setup, cuts = await SetupBuilder(self.services, config, run, blank, state).setup()
            else:
                setup, cuts = await SetupBuilder(self.services, config, run, request, state).setup()
                bodies.append(await _prompt(request))
                if (
                    setup.tools
                    and setup.agent.corrections.acknowledgement
                    and flaws.is_acknowledgement(request.prompt)
                ):
                    bodies.append(corrections.GO_AHEAD)
        except ConfigError as error:
            raise ConfigError(f"{error} {self.services.plugins.trouble}".strip()) from None
        warned = (*state.warned, *cuts)[-REMEMBERED_WARNINGS:]
        setup = await self.store.runs.begin(run, setup, bodies, agent=setup.agent_name, warned=warned)
        log.info(
            "run begins", extra={"fields": {"routes": setup.plan.routes, **setup.plan.selection.model_dump()}}
        )
        for cut in cuts:
            log.warning(cut)
        return Prepared(plan=self.services.keep(run, setup).plan)

    @activity.defn(name=STEER.name)
    async def steer(self, steer: Steer) -> bool:
        """False leaves the prompt to a run of its own."""
        request, setup = steer.request, await self.services.setup(steer.run)
        if not setup.can_take_in(request):
            return False
        try:
            return await self.store.runs.join(steer.run, request.id or "", await _prompt(request))
        except InvalidRequest:
            return False


async def _prompt(request: Request) -> Prompt:
    checked = [await asyncio.to_thread(images.checked, image) for image in request.images]
    return Prompt(text=redact(request.prompt), images=tuple(checked))
