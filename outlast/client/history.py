"""Reads a run's steps from Temporal's history."""

import json
from collections.abc import Callable, Hashable, Iterable
from datetime import UTC, datetime
from typing import Any, Literal

import temporalio.client
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure as TemporalFailure
from temporalio.api.history.v1 import HistoryEvent
from temporalio.exceptions import ApplicationError

from outlast.client import events
from outlast.client.lookup import describe, first_object
from outlast.contracts import steps
from outlast.contracts.result import Failure, PendingCall, Result

_PURPOSES: dict[str, Literal["answer", "summary"]] = {
    steps.ATTEMPT.name: "answer",
    steps.SUMMARISE.name: "summary",
    steps.HARNESS_COMPACT.name: "summary",
}
_VERDICTS = {"approve": "approved", "deny": "denied", "tool_result": "answered"}
_ENDINGS = {
    f"workflow_execution_{how}" for how in ("completed", "failed", "canceled", "terminated", "timed_out")
}

# Activities and timers are known by the event that began them. Of these, a run has one at a time.
_COMPACTION, _PENDING, _SUB_AGENT = "compaction", "pending", "sub-agent"
_Spans = events.Attempt | events.Tool | events.Pending | events.Wait | events.Compaction


class History:
    """Gives each step to `emit`, with a key that a span's beginning and end have in common."""

    def __init__(
        self,
        temporal: temporalio.client.Client,
        workflow_id: str,
        execution: str,
        emit: Callable[[int, events.Step], None],
    ) -> None:
        self._temporal, self._workflow_id, self._emit = temporal, workflow_id, emit
        self.execution = execution
        """The one that is being read."""
        self.activities: dict[str, int] = {}
        """The number of the attempt under way, by its activity's id."""
        self.prompt: str | None = None
        self.started_at: datetime | None = None
        self.ended_at: datetime | None = None
        self._last_read = self._steps = 0
        self._now = datetime.now(UTC)
        self._open: dict[Hashable, tuple[int, _Spans]] = {}
        self._screened: PendingCall | None = None

    async def read(self, *, wait: bool) -> None:
        """To the run's end or, without `wait`, to the present. After an error it goes on where it was."""
        while await self._read_execution(wait):
            self._last_read = 0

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
            await self._take(kind, event, details)
            self._last_read = event.event_id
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
            case "workflow_execution_started" if not details.continued_execution_run_id:
                prompt = (await first_object(self._temporal, details.input)).get("prompt")
                self.prompt = prompt if isinstance(prompt, str) else None
            case "activity_task_scheduled":
                input = await self._value(details.input.payloads)
                self._scheduled(event.event_id, details.activity_id, details.activity_type.name, input)
            case "activity_task_completed":
                self._completed(details.scheduled_event_id, await self._value(details.result.payloads))
            case "activity_task_failed":
                await self._failed(details.scheduled_event_id, details.failure)
            case "activity_task_timed_out":
                self._end(details.scheduled_event_id, "timeout")
            case "marker_recorded" if "result" in details.details:
                # The SDK's own note on a local activity, which passes through no codec.
                name = json.loads(details.details["data"].payloads[0].data)["activity_type"]
                await self._marked(name, await self._value(details.details["result"].payloads), event)
            case "timer_started":
                until = self._now + details.start_to_fire_timeout.ToTimedelta()
                self._timed(event.event_id, await self._summary(event), until)
            case "timer_fired":
                self._end(details.started_event_id, "done")
                self._end(_PENDING, "expired")
            case "workflow_execution_update_accepted":
                self._end(_PENDING, _VERDICTS.get(details.accepted_request.input.name, "answered"))
            case "start_child_workflow_execution_initiated":
                self._begin(_SUB_AGENT, events.Tool(name="delegate"))
            case _ if kind in _ENDINGS:
                self.ended_at = self._now
                for key in list(self._open):
                    self._end(key, "stopped")

    def _scheduled(self, key: int, activity_id: str, name: str, input: Any) -> None:
        if name == steps.TOOL.name:
            self._begin(key, events.Tool(name=steps.Invoke.model_validate(input).call.name))
        elif purpose := _PURPOSES.get(name):
            ask = steps.Ask.model_validate(input)
            if purpose == "answer":
                self._end(_COMPACTION, "summary_failed")  # it was never committed
                self.activities = {activity_id: ask.number}
            self._begin(
                key, events.Attempt(number=ask.number, model=ask.route, profile=ask.profile, purpose=purpose)
            )

    def _completed(self, key: int, output: Any) -> None:
        match self._open.get(key):
            case _, events.Tool():
                self._end(key, "error" if steps.Invoked.model_validate(output).is_error else "done")
            case _, events.Attempt():
                reply = steps.Replied.model_validate(output)
                outcome = "tool_calls" if reply.calls else reply.flaw or "answer"
                self._end(key, outcome, usage=reply.usage, cost=reply.cost)
                if reply.report:
                    self._add(events.Progress(text=reply.report))

    async def _failed(self, key: int, failure: TemporalFailure) -> None:
        error = await self._temporal.data_converter.decode_failure(failure)
        if isinstance(error, ApplicationError) and error.details:
            fault = steps.Fault.model_validate(error.details[0])
            self._end(key, fault.diagnosis.reason, usage=fault.diagnosis.usage, cost=fault.cost)
        else:
            self._end(key, "error")

    async def _marked(self, name: str, output: Any, event: HistoryEvent) -> None:
        match name:
            case steps.PREPARE.name if plan := steps.Prepared.model_validate(output).plan:
                self._add(events.Began(routes=plan.routes, selection=plan.selection))
            case steps.DECISION.name:
                failure = Failure.model_validate(output)
                why = (await self._summary(event)).removeprefix(f"{failure.reason} → ")
                self._add(events.Decision(failure=failure, why=why or failure.action))
            case steps.SCREEN.name:
                self._screened = steps.Screened.model_validate(output).pending
            case steps.COLLECT.name:
                child = Result.model_validate(output)
                self._end(_SUB_AGENT, child.status, sub_agent=child.run)
            case steps.SURVEY.name:
                planned = steps.CompactionState.model_validate(output)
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
                done = steps.CompactionState.model_validate(output)
                outcome = done.refusal.kind if done.refusal else "done"
                self._end(_COMPACTION, outcome, tokens_after=done.tokens_after)

    def _timed(self, key: int, summary: str, until: datetime) -> None:
        needs = summary.removeprefix("wait for ").partition(":")[0]
        if self._screened and needs in ("approval", "result"):
            self._begin(_PENDING, events.Pending(call=self._screened.but(needs=needs, deadline=until)))
        elif summary != "max_duration":
            self._begin(key, events.Wait(why=summary, until=until))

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
