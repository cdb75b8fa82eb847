"""Reads a run's steps from Temporal's history."""

import json
from collections.abc import Awaitable, Callable, Hashable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

import temporalio.client
from pydantic import ValidationError
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure as TemporalFailure
from temporalio.api.history.v1 import HistoryEvent
from temporalio.exceptions import ApplicationError

from outlast.client import events
from outlast.client.lookup import describe, first_object
from outlast.contracts import steps
from outlast.contracts.base import Model, fold
from outlast.contracts.result import Failure, PendingCall, Result

_PURPOSES: dict[str, Literal["answer", "summary"]] = {
    steps.ATTEMPT.name: "answer",
    steps.SUMMARISE.name: "summary",
    steps.HARNESS_COMPACT.name: "summary",
}
_CHILD_OUTCOMES = {
    "child_workflow_execution_completed": "done",
    "child_workflow_execution_failed": "error",
    "child_workflow_execution_terminated": "error",
    "child_workflow_execution_timed_out": "timeout",
}
_VERDICTS = {"approve": "approved", "deny": "denied", "tool_result": "answered"}
_ENDINGS = {
    f"workflow_execution_{how}" for how in ("completed", "failed", "canceled", "terminated", "timed_out")
}

# Activities and timers are known by the event that began them. Of these, a run has one at a time.
_COMPACTION, _PENDING, _SUB_AGENT = "compaction", "pending", "sub-agent"
_Spans = events.Attempt | events.Tool | events.Pending | events.Wait | events.Compaction


class _Asked(Model):
    """What is shown of an `Ask`."""

    number: int
    route: str
    profile: str


class History:
    """Gives each step to `emit`, with a key that a span's beginning and end have in common.

    `on_calls` gets each reply that has tool calls, just before its attempt ends.
    """

    def __init__(
        self,
        temporal: temporalio.client.Client,
        workflow_id: str,
        execution: str,
        emit: Callable[[int, events.Step], None],
        on_calls: Callable[[steps.Replied], Awaitable[None]] | None = None,
    ) -> None:
        self._temporal, self._workflow_id, self._emit = temporal, workflow_id, emit
        self._on_calls = on_calls
        self.execution = execution
        """The one that is being read."""
        self.activities: dict[str, int] = {}
        """The number of the attempt under way, by its activity's id."""
        self.prompt: str | None = None
        self.resumes: str | None = None
        self.tenant: str | None = None
        self.started_at: datetime | None = None
        self.ended_at: datetime | None = None
        self._last_read = self._steps = 0
        self._now = datetime.now(UTC)
        self._open: dict[Hashable, tuple[int, _Spans]] = {}
        self._screened: PendingCall | None = None
        """The call that has been checked, and has neither begun nor got its result."""
        self._dispatch: steps.Dispatch | None = None
        self._original: str | None = None
        """If this execution only repeats a result: the one that has the steps."""
        self._foreign: set[Hashable] = set()
        self._arguments: dict[str, dict[str, Any]] = {}
        self._deadline_is_next = False
        """With a `max_duration`, each execution's first timer is for that."""

    async def read(self, *, wait: bool) -> None:
        """To the run's end or, without `wait`, to the present. After an error it goes on where it was."""
        while await self._read_execution(wait):
            self._last_read = 0
            self._foreign.clear()

    async def _read_execution(self, wait: bool) -> bool:
        """True if there is another to read."""
        handle = self._temporal.get_workflow_handle(self._workflow_id, run_id=self.execution)
        async for event in handle.fetch_history_events(wait_new_event=wait):
            field = event.WhichOneof("attributes") or ""
            kind = field.removesuffix("_event_attributes")
            # A workflow task's events can be provisional, and give their ids to later ones.
            if not field or event.event_id <= self._last_read or kind.startswith("workflow_task"):
                continue
            self._now, details = event.event_time.ToDatetime(UTC), getattr(event, field)
            if other := await self._other_execution(kind, details):
                self.execution = other
                return True
            with suppress(ValidationError):  # a step that only a newer client can show
                await self._take(kind, event, details)
            self._last_read = event.event_id
            if (original := self._original) and await describe(self._temporal, self._workflow_id, original):
                self.execution, self.started_at, self._original = original, None, None
                return True
        return False

    async def _other_execution(self, kind: str, details: Any) -> str | None:
        if kind == "workflow_execution_continued_as_new":
            return str(details.new_execution_run_id)
        if kind == "workflow_execution_started" and not self.started_at:
            first: str = details.first_execution_run_id
            if first != self.execution and await describe(self._temporal, self._workflow_id, first):
                return first
            self.started_at = self._now
        return None

    async def _take(self, kind: str, event: HistoryEvent, details: Any) -> None:
        match kind:
            case "workflow_execution_started":
                self._started(await first_object(self._temporal, details.input))
            case "activity_task_scheduled":
                await self._scheduled(event.event_id, details)
            case "activity_task_completed":
                await self._completed(details.scheduled_event_id, details.result.payloads)
            case "activity_task_failed":
                await self._failed(details.scheduled_event_id, details.failure)
            case "activity_task_timed_out":
                self._end(details.scheduled_event_id, "timeout")
            case "marker_recorded" if "result" in details.details and "data" in details.details:
                # The SDK's own note on a local activity, which passes through no codec.
                name = json.loads(details.details["data"].payloads[0].data)["activity_type"]
                await self._marked(name, details.details["result"].payloads, event)
            case "timer_started":
                await self._timed(event, self._now + details.start_to_fire_timeout.ToTimedelta())
            case "timer_fired":
                self._end(details.started_event_id, "done")
                self._end(_PENDING, "expired")
            case "workflow_execution_update_accepted":
                update = details.accepted_request.input
                if outcome := _VERDICTS.get(update.name):
                    said = {fold(k): v for k, v in (await first_object(self._temporal, update.args)).items()}
                    self._end(_PENDING, outcome, by=said.get("by"))
            case "start_child_workflow_execution_initiated":
                self._hand_over(event.event_id if self._dispatch else _SUB_AGENT)
            case "start_child_workflow_execution_failed":
                self._end(details.initiated_event_id, "error")
            case _ if kind in _CHILD_OUTCOMES:
                self._end(details.initiated_event_id, _CHILD_OUTCOMES[kind])
            case _ if kind in _ENDINGS:
                self.ended_at = self._now
                for key in list(self._open):
                    self._end(key, "stopped")

    def _started(self, input: dict[str, Any]) -> None:
        if isinstance(carried := input.get("carried"), dict):
            self._planned(steps.Plan.model_validate(carried.get("plan")))
            return
        self.prompt, self.resumes = (
            each if isinstance(each, str) else None for each in (input.get("prompt"), input.get("resume"))
        )

    def _planned(self, plan: steps.Plan) -> None:
        self.tenant, self._deadline_is_next = plan.tenant, bool(plan.max_duration_s)

    async def _scheduled(self, key: int, details: Any) -> None:
        name = details.activity_type.name
        if self._screened and self._dispatch and name == self._dispatch.name:  # it may be named like ours
            self._hand_over(key)
        elif name == steps.TOOL.name:
            call = steps.Invoke.model_validate(await self._value(details.input.payloads)).call
            self._screened = None
            self._begin(key, self._tool(call.name, call.id))
        elif purpose := _PURPOSES.get(name):
            ask = _Asked.model_validate(await self._value(details.input.payloads))
            self._screened = None
            if purpose == "answer":
                self._end(_COMPACTION, "summary_failed")  # it was never committed
                self.activities = {details.activity_id: ask.number}
            self._begin(
                key, events.Attempt(number=ask.number, model=ask.route, profile=ask.profile, purpose=purpose)
            )
        elif name == steps.SETTLE.name:
            self._screened = None

    def _hand_over(self, key: Hashable) -> None:
        """The call that was screened last goes to a sub-agent, or to the user's own activity or workflow."""
        if call := self._screened:
            self._screened = None
            self._foreign.add(key)
            self._begin(key, self._tool(call.name, call.call_id))

    def _tool(self, name: str, call_id: str) -> events.Tool:
        return events.Tool(name=name, call_id=call_id, arguments=self._arguments.get(call_id, {}))

    async def _completed(self, key: int, output: Iterable[Payload]) -> None:
        match self._open.get(key):
            case _, events.Tool() if key in self._foreign:
                self._end(key, "done")
            case _, events.Tool():
                invoked = steps.Invoked.model_validate(await self._value(output))
                self._end(key, "error" if invoked.is_error else "done")
            case _, events.Attempt():
                reply = steps.Replied.model_validate(await self._value(output))
                self._arguments = reply.arguments
                if reply.calls and self._on_calls:
                    await self._on_calls(reply)
                outcome = "tool_calls" if reply.calls else reply.flaw or "answer"
                self._end(key, outcome, usage=reply.usage, cost=reply.cost)
                if reply.report:
                    self._add(events.Progress(text=reply.report))

    async def _failed(self, key: int, failure: TemporalFailure) -> None:
        if key in self._open and isinstance(self._open[key][1], events.Attempt):
            error = await self._temporal.data_converter.decode_failure(failure)
            if isinstance(error, ApplicationError) and error.details:
                fault = steps.Fault.model_validate(error.details[0])
                self._end(key, fault.diagnosis.reason, usage=fault.diagnosis.usage, cost=fault.cost)
        self._end(key, "error")

    async def _marked(self, name: str, result: Iterable[Payload], event: HistoryEvent) -> None:
        match name:
            case steps.PREPARE.name:
                prepared = steps.Prepared.model_validate(await self._value(result))
                self._original = prepared.ended_in
                if plan := prepared.plan:
                    self._planned(plan)
                    self.resumes = plan.resumes or self.resumes
                    self._add(events.Began(routes=plan.routes, selection=plan.selection))
            case steps.DECISION.name:
                ruling = await self._value(result)
                failure = Failure.model_validate(ruling)
                # The first release gave its why only in the summary.
                why = ruling.get("why") or (await self._summary(event)).removeprefix(f"{failure.reason} → ")
                self._add(events.Decision(failure=failure, why=why or failure.action))
            case steps.SCREEN.name:
                screened = steps.Screened.model_validate(await self._value(result))
                self._screened, self._dispatch = screened.pending, screened.dispatch
            case steps.SETTLE.name:
                self._screened = None
            case steps.COLLECT.name:
                child = Result.model_validate(await self._value(result))
                self._end(_SUB_AGENT, child.status, sub_agent=child.run)
            case steps.SURVEY.name:
                planned = steps.CompactionState.model_validate(await self._value(result))
                self._end(_COMPACTION, "summary_failed")
                cut = planned.cut
                self._begin(
                    _COMPACTION,
                    events.Compaction(
                        trigger=cut.trigger if cut else None, tokens_before=cut.tokens_before if cut else None
                    ),
                )
                if planned.refusal:
                    self._end(_COMPACTION, planned.refusal.kind)
            case steps.COMMIT.name:
                done = steps.CompactionState.model_validate(await self._value(result))
                outcome = done.refusal.kind if done.refusal else "done"
                self._end(_COMPACTION, outcome, tokens_after=done.tokens_after)

    async def _timed(self, event: HistoryEvent, until: datetime) -> None:
        """A timer is known by what came before it."""
        if self._deadline_is_next:
            self._deadline_is_next = False
        elif call := self._screened:
            self._begin(_PENDING, events.Pending(call=call.but(deadline=until)))
            self._screened = call.but(needs="result")  # all that it can still wait for
        else:
            self._begin(event.event_id, events.Wait(why=await self._summary(event), until=until))

    def _add(self, step: events.Step) -> None:
        self._steps += 1
        self._emit(self._steps, step.but(at=self._now))

    def _begin(self, key: Hashable, span: _Spans) -> None:
        self._add(span)
        self._open[key] = self._steps, span.but(at=self._now)

    def _end(self, key: Hashable, outcome: str, **facts: object) -> None:
        if key in self._open:
            number, span = self._open.pop(key)
            self._emit(number, span.but(outcome=outcome, ended_at=self._now, **facts))

    async def _summary(self, event: HistoryEvent) -> str:
        has_one = event.user_metadata.HasField("summary")
        return str(await self._value([event.user_metadata.summary])) if has_one else ""

    async def _value(self, payloads: Iterable[Payload]) -> Any:
        return (await self._temporal.data_converter.decode(list(payloads)))[0]
