"""A run's beginning and end: whatever happens in between, it has exactly one outcome."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError, FailureError

from outlast.contracts.messages import ID_MEMO, RESULT_MEMO
from outlast.contracts.names import SESSION_PREFIX, checked_session, is_name
from outlast.contracts.request import Request
from outlast.contracts.result import Error, Result, Status
from outlast.contracts.steps import FINISH, PREPARE, Begin, Finish, RunRef
from outlast.errors import InvalidRequest
from outlast.policy.advice import duration
from outlast.policy.state import Recovery
from outlast.policy.tally import Tally, limit_error
from outlast.workflows import steps
from outlast.workflows.active_run import ActiveRun, Carried, Ended, Outgrown

Work = Callable[[ActiveRun], Coroutine[Any, Any, None]]

PREPARE_TIMEOUT_S = 300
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
            begun = await self._begin(input)
        except InvalidRequest as error:
            return Result.without_answer(self._ref.name, Error(reason="invalid_request", message=str(error)))
        except FailureError as error:
            return Result.without_answer(self._ref.name, steps.error_of(error))
        if isinstance(begun, Result):
            return begun
        self._ref, self._run = begun.ref, (run := ActiveRun(begun))
        try:
            await _until_halted(run, work)
            ending: Error | bool = True
        except Outgrown:
            return run.carried()
        except Ended as ended:
            ending = ended.error or False
        return await self._finish(run, ending)

    async def _begin(self, input: Sequence[Any]) -> Carried | Result:
        info = workflow.info()
        given = input[0] if len(input) == 1 else None
        if info.continued_run_id and isinstance(given, dict) and _CARRIED in given:
            return Carried.model_validate(given[_CARRIED])
        named = (given.get("id") if isinstance(given, dict) else None) or workflow.memo_value(ID_MEMO, None)
        if isinstance(named, str) and is_name(named) and "@" not in named:
            self._ref = self._ref.but(id=named)
        if workflow.memo_value(ID_MEMO, None) != self._ref.id:
            workflow.upsert_memo({ID_MEMO: self._ref.id})
        if not info.workflow_id.startswith(SESSION_PREFIX):
            raise InvalidRequest(
                f"The workflow ID names the session, so it must begin with {SESSION_PREFIX!r}."
            )
        checked_session(self._ref.session)
        begin = Begin(run=self._ref, request=Request.parse(given) if self._prompted else None)
        prepared = await steps.local(PREPARE, begin, "prepare", PREPARE_TIMEOUT_S)
        if not (plan := prepared.plan):
            assert prepared.result
            return prepared.result
        deadline = plan.max_duration_s and workflow.time() + plan.max_duration_s
        return Carried(
            ref=self._ref, plan=plan, tally=Tally(), recovery=Recovery.start(plan), deadline=deadline
        )

    async def _finish(self, run: ActiveRun, ending: Error | bool) -> Result:
        run.show("finishing")
        result = run.tally.result(run.ref.name, run.plan, ending)
        finish = Finish(
            run=run.ref,
            result=result,
            set_aside=run.tally.to_set_aside(result.error),
            prompted=self._prompted,
        )
        try:
            return await steps.local(
                FINISH, finish, f"finish: {result.error.reason if result.error else result.status}"
            )
        except FailureError as error:  # the session's next run closes what is left open
            return (
                run.tally.result(run.ref.name, run.plan, steps.error_of(error)) if ending is True else result
            )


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
    run.check()  # an abort wins over whatever the work came to
    if isinstance(failure, FailureError):
        raise Ended(steps.error_of(failure))
    task.result()
