"""What reaches a run from outside while it works: verdicts, the caller's tool results, and steering."""

from contextlib import suppress
from typing import Any, Literal, TypeVar

from pydantic import ValidationError
from temporalio import workflow
from temporalio.exceptions import ApplicationError, FailureError

from outlast.contracts.base import Stored, explain
from outlast.contracts.messages import ClientResult, Joined, Submission, Verdict
from outlast.contracts.names import queue_workflow
from outlast.contracts.request import Request
from outlast.contracts.result import PendingCall
from outlast.contracts.steps import STEER, Steer
from outlast.errors import InvalidRequest
from outlast.workflows import steps
from outlast.workflows.active_run import ActiveRun

Message = TypeVar("Message", Verdict, ClientResult)


class _Accepted(Stored):
    """An update that its validator has let in, perhaps on a newer worker."""

    verdict: Verdict | None = None
    result: ClientResult | None = None


class Inbox:
    def __init__(self) -> None:
        self.steering: dict[str, Submission] = {}
        self.pending: list[PendingCall] = []
        self._answer: ClientResult | None = None
        self._taken_in: set[str] = set()

    async def wait_for(self, run: ActiveRun, call: PendingCall, timeout_s: float) -> ClientResult | None:
        """None when the time is up. A denial comes as an error, with its reason."""
        run.check()
        summary = f"wait for {call.needs}: {call.name} ({call.call_id})"
        run.show(summary, timeout_s)
        self.pending, self._answer = [call.but(deadline=run.until)], None
        try:
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: not self.pending, timeout=timeout_s, timeout_summary=steps.brief(summary)
                )
            return self._answer
        finally:
            self.pending = []

    def verdict(self, raw: Any) -> Verdict:
        return self._expected(Verdict, raw, "approval")

    def client_result(self, raw: Any) -> ClientResult:
        return self._expected(ClientResult, raw, "result")

    def decide(self, raw: Any, *, approved: bool) -> None:
        verdict = _Accepted(verdict=_as_object(raw)).verdict
        assert verdict
        self.pending, self._answer = (
            [],
            ClientResult(call_id=verdict.call_id, result=verdict.reason, is_error=not approved),
        )

    def supply(self, raw: Any) -> None:
        self._answer = _Accepted(result=_as_object(raw)).result
        self.pending = []

    async def take_in_steering(self, run: ActiveRun) -> None:
        """The queue keeps a prompt until it hears that it was taken in, in case the run ends first."""
        while self.steering:
            id = next(iter(self.steering))
            request = None
            with suppress(InvalidRequest):
                request = Request.parse(self.steering.pop(id).request | {"id": id})
            # The step is taken in any case, since a worker that replays it may judge the request otherwise.
            if request is None and run.plan.edition == 1:
                continue
            if await run.local(STEER, Steer(run=run.ref, request=request), f"take in prompt {id}"):
                if id != run.ref.id and id not in self._taken_in:  # or else the store had it already
                    self._taken_in.add(id)
                    run.wrote()
                queue = workflow.get_external_workflow_handle(queue_workflow(run.ref.session))
                with suppress(FailureError):
                    await queue.signal("joined", Joined(id=id, host=run.ref.id))

    def _expected(self, kind: type[Message], raw: Any, needs: Literal["approval", "result"]) -> Message:
        try:
            message = kind.model_validate(_as_object(raw))
        except ValidationError as error:
            raise ApplicationError(f"Invalid update: {explain(error)}", type="invalid_request") from None
        waiting = [call.call_id for call in self.pending if call.needs == needs]
        if message.call_id not in waiting:
            instead = f"{waiting[0]!r} does" if waiting else "nor does any other"
            raise ApplicationError(
                f"Call {message.call_id[:80]!r} waits for no {needs}; {instead}.", type="invalid_request"
            )
        return message


def _as_object(raw: Any) -> Any:
    return {"call_id": raw} if isinstance(raw, str) else raw
