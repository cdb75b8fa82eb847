"""Finds a run by its name: in the session's current execution, else its queue, else earlier executions."""

import asyncio
import json
from functools import partial

from temporalio.api.enums.v1 import PendingWorkflowTaskState
from temporalio.client import WorkflowExecution, WorkflowExecutionStatus

from outlast.client.lookup import InQueue, Place, Started, describe, if_running, labels_of, request_of
from outlast.client.queue_log import QueueLog, QueueLogs, place_of
from outlast.contracts.messages import ID_MEMO, SETTLED_MEMO, Labels, Settled
from outlast.contracts.names import RunName, queue_workflow, session_workflow
from outlast.contracts.result import Error

_PAGE = 200
_TASK_STARTED = PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_STARTED
QUEUE_TERMINATED = Error(
    reason="terminated",
    message="The session's queue was terminated before this prompt's turn. Send it again.",
)


class Finder:
    def __init__(self, queues: QueueLogs, name: RunName) -> None:
        self._queues, self.temporal, self.name = queues, queues.temporal, name
        self._session, self._queue = session_workflow(name.session), queue_workflow(name.session)

    async def now(self, *, among_last: int | None = None, newer_than: str | None = None) -> Place | None:
        """The search of earlier executions ends after `among_last`, or at the run of the id `newer_than`."""
        return (
            await self.as_current()
            or await self._in_current_queue()
            or await self._earlier(among_last, newer_than)
        )

    async def as_current(self) -> Started | None:
        current = await describe(self.temporal, self._session)
        return Started(current.run_id) if current and await self._id_of(current) == self.name.id else None

    async def follow(self, queued: InQueue, *, wait: bool) -> Place | None:
        """Where a queued prompt is now or, with `wait`, once it has left. None if it was never let in."""
        while True:
            log = self._queues.of(self.name.session, queued.execution)
            if wait:
                await log.read_until(partial(self._has_left, log, queued))
            elif not self._has_left(log, queued):
                if not (queue := await describe(self.temporal, self._queue, queued.execution)):
                    return None
                await self._read_all(log, queue)
            place = self._seen_in(log, queued)
            if self._has_left(log, queued):
                return place
            if not log.has_ended:
                return queued
            if not log.successor:
                if not (place and log.was_terminated):
                    return None
                return await self.as_current() or Settled(error=QUEUE_TERMINATED, tenant=queued.tenant)
            queued = queued._replace(execution=log.successor)

    async def labels(self, place: Place) -> Labels:
        if isinstance(place, InQueue):
            return Labels(tenant=place.tenant)
        if isinstance(place, Settled):
            return Labels(tenant=place.tenant, reason=place.error and place.error.reason)
        found = await describe(self.temporal, self._session, place.execution)
        return await labels_of(self.temporal, found) if found else Labels()

    async def catch_up(self) -> None:
        """Waits out the queue's workflow task. Prompts that arrive during one are hidden until it ends."""
        if (began := await self._task_began()) is not None:
            while await self._task_began() == began:  # noqa: ASYNC110
                await asyncio.sleep(0.1)

    async def _task_began(self) -> int | None:
        queue = await if_running(self.temporal, self._queue)
        task = queue.raw_description.pending_workflow_task if queue else None
        return task.started_time.ToNanoseconds() if task and task.state == _TASK_STARTED else None

    async def _id_of(self, execution: WorkflowExecution) -> object:
        id = await execution.memo_value(ID_MEMO, None)
        if id is None and execution.status == WorkflowExecutionStatus.RUNNING:
            # A plain start that no worker has seen yet.
            id = (await request_of(self.temporal, execution)).get("id")
        return id or execution.run_id

    async def _in_current_queue(self) -> Place | None:
        queue = await describe(self.temporal, self._queue)
        return await self._in_queue(queue) if queue else None

    async def _earlier(self, limit: int | None, newer_than: str | None) -> Place | None:
        """By Temporal's list of executions, which lags a moment behind."""
        ids = (json.dumps(each, ensure_ascii=False) for each in (self._session, self._queue))
        query = " OR ".join(f"WorkflowId = {each}" for each in ids)
        async for execution in self.temporal.list_workflows(query, limit=limit, page_size=limit or _PAGE):
            if execution.id == self._session:
                if (id := await self._id_of(execution)) == self.name.id:
                    return Started(execution.run_id)
                if id == newer_than:
                    break
            elif (settled := await execution.memo_value(SETTLED_MEMO + self.name.id, None)) is not None:
                return place_of(Settled.model_validate(settled))
            elif execution.status == WorkflowExecutionStatus.TERMINATED and (
                place := await self._in_queue(execution)
            ):
                return place
        return None

    async def _in_queue(self, queue: WorkflowExecution) -> Place | None:
        log = self._queues.of(self.name.session, queue.run_id)
        await self._read_all(log, queue)
        # The name is the owner's, also when another tenant has tried it.
        place = min(log.places.get(self.name.id, {}).values(), key=_was_refused, default=None)
        return await self.follow(place, wait=False) if isinstance(place, InQueue) and log.has_ended else place

    @staticmethod
    async def _read_all(log: QueueLog, queue: WorkflowExecution) -> None:
        is_running = queue.status == WorkflowExecutionStatus.RUNNING
        await log.read_until(lambda: is_running and log.length >= queue.history_length)

    def _seen_in(self, log: QueueLog, queued: InQueue) -> Place | None:
        return log.places.get(self.name.id, {}).get(queued.tenant)

    def _has_left(self, log: QueueLog, queued: InQueue) -> bool:
        return isinstance(self._seen_in(log, queued), Started | Settled)


def _was_refused(place: Place) -> bool:
    return isinstance(place, Settled) and place.error is not None and place.error.reason == "invalid_request"
