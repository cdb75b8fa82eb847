"""A run's beginning and end: whatever happens in between, it has exactly one outcome."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError, FailureError, is_cancelled_exception

from outlast.contracts.messages import ID_MEMO, RESULT_MEMO
from outlast.contracts.names import SESSION_PREFIX, RunName, checked_session, is_name
from outlast.contracts.request import Request, Resume
from outlast.contracts.result import Error, Result, Status
from outlast.contracts.steps import FINISH, PREPARE, Begin, Finish, RunRef
from outlast.errors import InvalidRequest
from outlast.policy.advice import duration
from outlast.policy.state import Recovery
from outlast.policy.tally import Ending, Tally, limit_error
from outlast.workflows import steps
from outlast.workflows.active_run import ActiveRun, Carried, Ended, Outgrown

Out = TypeVar("Out")
Work = Callable[[ActiveRun], Coroutine[Any, Any, None]]

PREPARE_TIMEOUT_S = FINISH_TIMEOUT_S = 300
_CARRIED = "carried"


class Lifecycle:
    def __init__(self, *, prompted: bool = True) -> None:
        info = workflow.info()
        token = info.first_execution_run_id
        self._ref = RunRef(token=token, session=info.workflow_id.removeprefix(SESSION_PREFIX), id=token)
        self._prompted = prompted
        self._run: ActiveRun | None = None
        self._outcome: Result | None = None

    async def live(self, input: Sequence[Any], work: Work) -> Result:
        # A cancel stops the work, but never the beginning or the end.
        outcome = await steps.uninterrupted(self._live(input, work))
        if isinstance(outcome, Carried):
            # Left to itself, it would pass on the memo as it was at the start, which may lack the id.
            workflow.continue_as_new({_CARRIED: outcome}, memo=workflow.memo())
        self._outcome = outcome
        if outcome.status == "completed":
            return outcome
        if outcome.status == "aborted" and workflow.cancellation_reason() is not None:
            workflow.upsert_memo({RESULT_MEMO: outcome})
            raise asyncio.CancelledError
        message = outcome.error.message if outcome.error else "A run of this name was aborted before."
        raise ApplicationError(
            message, outcome, type=outcome.error.reason if outcome.error else "aborted", non_retryable=True
        )

    @property
    def has_begun(self) -> bool:
        return self._run is not None

    def status(self) -> Status:
        name, run = str(self._ref.name), self._run
        status = Status(run=name, doing="preparing")
        if run:
            tally = run.tally
            status = Status(
                run=name,
                doing=run.doing,
                until=run.until,
                steps=tally.steps,
                usage=tally.usage,
                progress=tally.progress,
            )
        return status.but(doing=self._outcome.status, until=None) if self._outcome else status

    async def _live(self, input: Sequence[Any], work: Work) -> Result | Carried:
        try:
            begun = await _unless_aborted(self._begin(input))
        except InvalidRequest as error:
            return Result.without_answer(self._ref.name, Error(reason="invalid_request", message=str(error)))
        except FailureError as failure:
            return Result.without_answer(self._ref.name, _why_not_begun(failure)).but(tenant=self._ref.tenant)
        if begun is None:  # it may have taken the session by now
            return await self._finish(
                Finish(
                    run=self._ref,
                    result=Result.without_answer(self._ref.name, None).but(tenant=self._ref.tenant),
                )
            )
        if isinstance(begun, Result):
            return begun
        self._ref, self._run = begun.ref, (run := ActiveRun(begun))
        try:
            await _until_halted(run, work)
            ending = Ending("completed")
        except Outgrown:
            return run.carried()
        except Ended as ended:
            ending = Ending.without_answer(ended.error)
        run.show("finishing")
        result = run.tally.result(run.ref.name, run.plan, ending)
        set_aside = run.tally.to_set_aside(ending.error)
        return await self._finish(
            Finish(run=run.ref, result=result, set_aside=set_aside, cut_call=run.tally.open_call)
        )

    async def _begin(self, input: Sequence[Any]) -> Carried | Result:
        info = workflow.info()
        given = input[0] if len(input) == 1 else None
        if info.continued_run_id and isinstance(given, dict) and _CARRIED in given:
            return Carried.model_validate(given[_CARRIED])
        self._ref = self._ref.but(id=_id_of(given) or self._ref.id)
        if workflow.memo_value(ID_MEMO, None) != self._ref.id:
            workflow.upsert_memo({ID_MEMO: self._ref.id})
        if not info.workflow_id.startswith(SESSION_PREFIX):
            raise InvalidRequest(
                f"The workflow ID names the session, so it must begin with {SESSION_PREFIX!r}."
            )
        checked_session(self._ref.session)
        begin = _beginning(self._ref, given) if self._prompted else Begin(run=self._ref)
        self._ref = self._ref.but(tenant=begin.request.tenant if begin.request else None)
        prepared = await steps.local(PREPARE, begin.but(run=self._ref), "prepare", PREPARE_TIMEOUT_S)
        if not (plan := prepared.plan):
            assert prepared.result
            return prepared.result
        return Carried(
            ref=prepared.ref or self._ref,
            plan=plan,
            tally=Tally(replay_invalid=prepared.replay_invalid, paced=prepared.paced),
            recovery=Recovery.start(plan).but(profile=prepared.profile),
            deadline=plan.max_duration_s and workflow.time() + plan.max_duration_s,
        )

    async def _finish(self, finish: Finish) -> Result:
        result = finish.result
        summary = f"finish: {result.error.reason if result.error else result.status}"
        try:
            return await steps.local(FINISH, finish.but(prompted=self._prompted), summary, FINISH_TIMEOUT_S)
        except FailureError as error:  # the session's next run closes what is left open
            result = result.but(replay_invalid=result.replay_invalid or steps.lost_its_store(error))
            if result.status != "completed":
                return result
            return result.but(status="failed", error=steps.error_of(error), liveness="blocked")


def _id_of(given: Any) -> str | None:
    """The id that the caller chose, as far as it can be read from input that is not yet checked."""
    fields = given if isinstance(given, dict) else {}
    if isinstance(resumed := fields.get("resume"), str):
        with suppress(InvalidRequest):
            return RunName.parse(resumed).retry.id
    named = fields.get("id") or workflow.memo_value(ID_MEMO, None)
    return named if isinstance(named, str) and is_name(named) and "@" not in named else None


def _beginning(ref: RunRef, given: Any) -> Begin:
    try:
        if isinstance(given, dict) and given.get("resume") is not None:
            return Begin(run=ref, resume=Resume.parse(given))
        return Begin(run=ref, request=Request.parse(given))
    except InvalidRequest as error:
        if not isinstance(given, dict):  # which no release takes
            raise
        return Begin(run=ref, invalid=str(error))


def _why_not_begun(failure: FailureError) -> Error | None:
    """None if an abort came while it waited for the store. A refusal of the request stands."""
    error = steps.error_of(failure)
    is_aborted = error.reason == "internal" and workflow.cancellation_reason() is not None
    return None if is_aborted and workflow.patched("abort-unbegun") else error


async def _unless_aborted(beginning: Coroutine[Any, Any, Out]) -> Out | None:
    """A local activity runs to its end, so only a slow beginning is cut short."""
    task = asyncio.create_task(beginning)
    await asyncio.sleep(0)  # lets it name the run, even if the abort came first
    await workflow.wait_condition(lambda: task.done() or workflow.cancellation_reason() is not None)
    if task.done():
        return task.result()
    task.cancel()
    await workflow.wait_condition(task.done)
    try:
        return task.result()
    except (asyncio.CancelledError, FailureError) as error:
        # Once cancelled, a regular activity is not retried: it fails if its worker or the store is lost.
        if is_cancelled_exception(error) or isinstance(error, ActivityError):
            return None
        raise


async def _until_halted(run: ActiveRun, work: Work) -> None:
    """Runs the work until it is done, aborted or out of time. Every failure comes out as `Ended`."""
    task = asyncio.create_task(work(run))
    left = run.deadline and max(run.deadline - workflow.time(), 0.001)
    try:
        await workflow.wait_condition(
            lambda: task.done() or workflow.cancellation_reason() is not None,
            timeout=left,
            timeout_summary="max_duration",
        )
    except TimeoutError:
        run.halted = Ended(limit_error("max_duration", duration(run.plan.max_duration_s or 0)))
    if not task.done():
        task.cancel()
        await workflow.wait_condition(task.done)
    failure = None if task.cancelled() else task.exception()
    if isinstance(failure, FailureError) and steps.lost_its_store(failure):
        run.note(replay_invalid=True)
        run.wrote()  # so that `finish` finds the store behind, even if it lacks only a claim
    run.check()  # an abort wins over whatever the work came to
    if isinstance(failure, FailureError):
        raise Ended(steps.error_of(failure))
    task.result()
