"""Finds a run by its name: in the session's current execution, else its queue, else earlier executions."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from typing import Any, NamedTuple

import temporalio.client
from temporalio.api.common.v1 import Payload, Payloads
from temporalio.api.enums.v1 import PendingWorkflowTaskState
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowExecution, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from outlast.contracts.messages import ID_MEMO, SETTLED_MEMO, Settled
from outlast.contracts.names import RunName, queue_workflow, session_workflow
from outlast.contracts.result import Error

_TASK_STARTED = PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_STARTED
_QUEUE_TERMINATED = Error(
    reason="terminated",
    message="The session's queue was terminated before this prompt's turn. Send it again.",
)


class Started(NamedTuple):
    execution: str
    """The id of one of the run's executions. Following it leads to the last."""


class InQueue(NamedTuple):
    execution: str
    """Of the queue."""


Place = Started | InQueue | Settled


class Lookup:
    def __init__(self, temporal: temporalio.client.Client, name: RunName) -> None:
        self._temporal, self._name = temporal, name

    async def now(self) -> Place | None:
        return await self.as_current() or await self._in_current_queue() or await self._earlier()

    async def as_current(self) -> Started | None:
        current = await describe(self._temporal, session_workflow(self._name.session))
        return Started(current.run_id) if current and await self._is_ours(current) else None

    async def after_queue(self, queued: InQueue) -> Started | Settled | None:
        """Waits until the prompt has left the queue. None if the queue never took it in."""
        place = await self._in_queue(queued.execution, wait=True)
        assert not isinstance(place, InQueue)
        return place

    async def catch_up(self) -> None:
        """Waits out the queue's workflow task. Prompts that arrive during one are hidden until it ends."""
        if (began := await self._task_began()) is not None:
            while await self._task_began() == began:  # noqa: ASYNC110
                await asyncio.sleep(0.1)

    async def _task_began(self) -> int | None:
        queue = await if_running(self._temporal, queue_workflow(self._name.session))
        task = queue.raw_description.pending_workflow_task if queue else None
        return task.started_time.ToNanoseconds() if task and task.state == _TASK_STARTED else None

    async def _is_ours(self, execution: WorkflowExecution) -> bool:
        id = await execution.memo_value(ID_MEMO, None)
        if id is None and execution.status == WorkflowExecutionStatus.RUNNING:
            # A plain start that no worker has seen yet.
            handle = self._temporal.get_workflow_handle(execution.id, run_id=execution.run_id)
            first = await anext(handle.fetch_history_events(page_size=1))
            id = (
                await first_object(self._temporal, first.workflow_execution_started_event_attributes.input)
            ).get("id")
        return bool((id or execution.run_id) == self._name.id)

    async def _in_current_queue(self) -> Place | None:
        queue = await describe(self._temporal, queue_workflow(self._name.session))
        return await self._in_queue(queue.run_id) if queue else None

    async def _earlier(self) -> Place | None:
        """By Temporal's list of executions, which lags a moment behind."""
        ids = session_workflow(self._name.session), queue_workflow(self._name.session)
        query = " OR ".join(f"WorkflowId = {json.dumps(each, ensure_ascii=False)}" for each in ids)
        async for execution in self._temporal.list_workflows(query):
            if execution.id == ids[0]:
                if await self._is_ours(execution):
                    return Started(execution.run_id)
            elif (settled := await execution.memo_value(SETTLED_MEMO + self._name.id, None)) is not None:
                return Settled.model_validate(settled)
            elif execution.status == WorkflowExecutionStatus.TERMINATED and (
                place := await self._in_queue(execution.run_id)
            ):
                return place
        return None

    async def _in_queue(self, execution: str, *, wait: bool = False) -> Place | None:
        id, is_queued, starting = self._name.id, False, None
        async for event in events(self._temporal, queue_workflow(self._name.session), execution, wait=wait):
            match event.WhichOneof("attributes"):
                case "workflow_execution_started_event_attributes":
                    backlog = await first_object(
                        self._temporal, event.workflow_execution_started_event_attributes.input
                    )
                    is_queued = any(each["id"] == id for each in backlog.get("waiting", ()))
                case "workflow_execution_signaled_event_attributes" if not is_queued:
                    signal = event.workflow_execution_signaled_event_attributes
                    is_queued = (
                        signal.signal_name == "submit"
                        and (await first_object(self._temporal, signal.input)).get("id") == id
                    )
                case "start_child_workflow_execution_initiated_event_attributes":
                    memo = event.start_child_workflow_execution_initiated_event_attributes.memo.fields
                    starting = await self._memo(memo, ID_MEMO)
                case "child_workflow_execution_started_event_attributes" if starting == id:
                    return Started(
                        event.child_workflow_execution_started_event_attributes.workflow_execution.run_id
                    )
                case "workflow_properties_modified_event_attributes":
                    memo = event.workflow_properties_modified_event_attributes.upserted_memo.fields
                    if (settled := await self._memo(memo, SETTLED_MEMO + id)) is not None:
                        return Settled.model_validate(settled)
                case "workflow_execution_terminated_event_attributes" if is_queued:
                    return await self.as_current() or Settled(error=_QUEUE_TERMINATED)
        return InQueue(execution) if is_queued and not wait else None

    async def _memo(self, fields: Mapping[str, Payload], key: str) -> Any:
        return (await self._temporal.data_converter.decode([fields[key]]))[0] if key in fields else None


async def first_object(temporal: temporalio.client.Client, input: Payloads) -> dict[str, Any]:
    """The first argument if it is a JSON object. A plain client may have sent anything."""
    try:
        values = await temporal.data_converter.decode(input.payloads[:1])
    except (KeyError, RuntimeError):  # an unknown encoding, or broken JSON
        return {}
    return values[0] if values and isinstance(values[0], dict) else {}


async def describe(
    temporal: temporalio.client.Client, workflow_id: str, execution: str | None = None
) -> WorkflowExecutionDescription | None:
    try:
        return await temporal.get_workflow_handle(workflow_id, run_id=execution).describe()
    except RPCError as error:
        if is_missing(error):
            return None
        raise


async def if_running(
    temporal: temporalio.client.Client, workflow_id: str, execution: str | None = None
) -> WorkflowExecutionDescription | None:
    found = await describe(temporal, workflow_id, execution)
    return found if found and found.status == WorkflowExecutionStatus.RUNNING else None


def is_missing(error: RPCError) -> bool:
    """The workflow, that is, and not the whole namespace."""
    return error.status == RPCStatusCode.NOT_FOUND and not error.message.lower().startswith("namespace")


async def events(
    temporal: temporalio.client.Client, workflow_id: str, execution: str, *, wait: bool = False
) -> AsyncIterator[HistoryEvent]:
    """The history of an execution, and of those that it continued as."""
    while execution:
        handle, execution = temporal.get_workflow_handle(workflow_id, run_id=execution), ""
        async for event in handle.fetch_history_events(wait_new_event=wait):
            execution = event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id
            yield event
