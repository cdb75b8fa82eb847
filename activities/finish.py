"""Keeps a run's record: its decisions, the marks that they leave, and its end."""

import logging

from pydantic_core import to_json
from temporalio import activity

from outlast.activities.services import Activities
from outlast.content import schemas
from outlast.contracts.base import Model
from outlast.contracts.result import Error, Result
from outlast.contracts.steps import (
    DECISION,
    FINISH,
    RECORD,
    REMEMBER,
    Decided,
    Finish,
    Record,
    Ruling,
    RunRef,
)
from outlast.contracts.transcript import Body, Note, Reply
from outlast.errors import ConfigError, StoreMismatch
from outlast.plugins.hooks import RunEnded
from outlast.runs.setup import Setup

# Leaves room in one payload for `output`, which repeats the text, and for the failures.
MAX_ANSWER_BYTES = 700_000
CUT_OFF = "The answer was cut off at a limit on its length."


log = logging.getLogger(__name__)


class _Recorded(Model):
    pass


class Records(Activities):
    @activity.defn(name=DECISION.name)
    async def decision(self, decided: Decided) -> Ruling:
        """Its result puts the decision into the history, where the UI, watchers and a replay find it."""
        log.warning(decided.summary, extra={"fields": {"failure": decided.failure.model_dump()}})
        return Ruling(**dict(decided.failure), why=decided.why, step=decided.step)

    @activity.defn(name=REMEMBER.name)
    async def remember(self, answer: bool) -> bool:
        """Puts a policy's yes or no into the history."""
        return answer

    @activity.defn(name=RECORD.name)
    async def record(self, record: Record) -> bool:
        await self.store.runs.commit(
            record.run, record.key, _Recorded(), [record.body] if record.body else []
        )
        return True

    @activity.defn(name=FINISH.name)
    async def finish(self, finish: Finish) -> Result:
        run, result = finish.run, finish.result
        setup = None
        try:
            setup = await self.services.setup(run, with_keys=False)
            result = setup.tenancy.explaining(result)
            self.services.will_call(RunEnded)
            if result.status == "completed":
                result = await self._with_answer(run, setup, result)
        except (StoreMismatch, ConfigError) as error:
            # The session is freed all the same. A repeat comes here too, and finds its first result below.
            if result.status == "completed":
                lost = Error(reason="config", message=str(error))
                result = result.but(status="failed", error=lost, liveness="blocked", replay_invalid=True)
        closing: list[Body] = [finish.set_aside] if finish.set_aside else []
        if result.status == "aborted" and finish.prompted:
            closing.append(Note(text="[The user aborted that turn. Do not resume it unless asked to.]"))
        result, is_first = await self.store.runs.finish(run, result, closing, finish.cut_call)
        self.services.forget(run)
        if is_first and setup and finish.prompted:
            log.info(
                "run %s", result.status, extra={"fields": {"reason": result.error and result.error.reason}}
            )
            await self.services.plugins.notify(RunEnded(**setup.about(run), result=result))
        return result

    async def _with_answer(self, run: RunRef, setup: Setup, result: Result) -> Result:
        live = await self.services.live(run)
        own = (entry.body for entry in reversed(live.entries) if entry.run == run.token)
        reply = next((body for body in own if isinstance(body, Reply)), None)
        if reply is None:  # it only compacted
            return result
        text = reply.text
        while len(to_json(text)) > MAX_ANSWER_BYTES:
            text = text[: len(text) * 9 // 10]
        if text == reply.text:
            output = None if setup.output_schema is None else schemas.json_answer(text)
            warnings = result.warnings + [CUT_OFF] * (reply.stop_reason == "length")
            return result.but(text=text, output=output, stop_reason=reply.stop_reason, warnings=warnings)
        cut = f"The answer is over {MAX_ANSWER_BYTES:,} bytes. `outlast sessions export` has all of it."
        if setup.output_schema is not None:
            return result.but(status="failed", error=Error(reason="limit_reached", message=cut))
        return result.but(text=text, stop_reason="length", warnings=[*result.warnings, cut])
