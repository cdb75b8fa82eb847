"""`SessionQueue`: the prompts that wait for a busy session. It starts each in turn, and ends when empty."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic_core import to_json
from temporalio import workflow
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError

from outlast.contracts.launch import launch
from outlast.contracts.messages import (
    AWAIT_SESSION,
    BUSY_MODE,
    MAX_QUEUED_BYTES,
    MAX_QUEUED_PROMPTS,
    SETTLED_MEMO,
    Backlog,
    Joined,
    Settled,
    Submission,
)
from outlast.contracts.names import (
    QUEUE_PREFIX,
    RunName,
    session_workflow,
    watch_lane,
)
from outlast.contracts.result import Error
from outlast.workflows import steps

LONG_HISTORY = 1000
WATCH_TIMEOUT_S = 86400

QUEUE_FULL = Error(
    reason="queue_full",
    message=f"The session's queue is full ({MAX_QUEUED_PROMPTS} prompts or {MAX_QUEUED_BYTES:,} bytes). "
    "Send the prompt again later, under a new id.",
)


@workflow.defn
class SessionQueue:
    """Signals only take a place in `inbox`, and one loop handles them in the order in which they came."""

    @workflow.init
    def __init__(self, backlog: Backlog) -> None:
        self.session = workflow.info().workflow_id.removeprefix(QUEUE_PREFIX)
        self.waiting = list(backlog.waiting)
        self.interrupts = backlog.interrupts
        self.sizes = {each.id: len(to_json(each)) for each in self.waiting}
        self.seen = set(self.sizes)
        self.inbox: deque[Callable[[], Awaitable[None]]] = deque()
        self.busy: asyncio.Future[Any] | None = None
        """Done when the session may be free."""
        self.child_id: str | None = None

    @workflow.run
    async def run(self, backlog: Backlog) -> None:
        await steps.uninterrupted(self._serve())
        while self.inbox:  # a signal came in the same instant
            await steps.uninterrupted(self._serve())
        if self._cancelled():
            raise asyncio.CancelledError
        if self.waiting:
            left = Backlog(waiting=tuple(self.waiting), interrupts=self.interrupts)
            workflow.continue_as_new(left, memo={"session": self.session})

    @workflow.signal
    def submit(self, submission: Submission) -> None:
        self.inbox.append(partial(self._admit, submission))

    @workflow.signal
    def withdraw(self, id: str) -> None:
        self.inbox.append(partial(self._abort, id))

    @workflow.signal
    def clear(self) -> None:
        """Aborts all that came before this signal, and nothing that comes after it."""
        self.inbox.append(partial(self._abort, None))

    @workflow.signal
    def joined(self, joined: Joined) -> None:
        self.inbox.append(partial(self._join, joined))

    async def _serve(self) -> None:
        while True:
            if self.inbox:
                await self.inbox.popleft()()
            elif self._cancelled() and self.waiting:
                await self._drop(self.waiting[0].id)
            elif self._cancelled() or (self._free() and not self.waiting) or self._outgrown():
                return
            elif self._free():
                await self._start_next()
            else:
                await workflow.wait_condition(lambda: bool(self.inbox) or self._free() or self._cancelled())

    async def _admit(self, submission: Submission) -> None:
        id, request = submission.id, submission.request
        if id in self.seen:
            return
        self.seen.add(id)
        size = len(to_json(submission))
        if len(self.waiting) >= MAX_QUEUED_PROMPTS or sum(self.sizes.values()) + size > MAX_QUEUED_BYTES:
            self._settle(id, Settled(error=QUEUE_FULL))
            return
        mode = request.get("if_busy") or await steps.local(BUSY_MODE, str(request.get("agent") or "default"))
        submission = submission.but(request=request | {"if_busy": mode})
        self.sizes[id] = size
        self.waiting.insert(self.interrupts if mode == "interrupt" else len(self.waiting), submission)
        self.interrupts += mode == "interrupt"
        with suppress(FailureError):  # the session is free
            if mode == "interrupt" and not self._cancelled():
                await self._current().cancel()
            elif mode == "steer":  # it waits here too, until the run says that it took the prompt in
                await self._current().signal("steer", submission)

    async def _start_next(self) -> None:
        submission, self.child_id = self.waiting[0], None
        try:
            self.busy = await workflow.start_child_workflow(
                **launch(RunName(self.session, submission.id), submission.request, submission.trace),
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            )
        except WorkflowAlreadyStartedError:
            # Only an activity can wait for a workflow that this one did not start.
            lane = watch_lane(workflow.info().task_queue)
            summary = "wait for the session's current run"
            self.busy = asyncio.ensure_future(
                steps.regular(
                    AWAIT_SESSION, self.session, summary, timeout_s=WATCH_TIMEOUT_S, task_queue=lane
                )
            )
        else:
            self.child_id = submission.id
            self._remove(submission.id)
        # The outcome belongs to whoever sent the prompt. The queue goes on after any.
        self.busy.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def _abort(self, id: str | None) -> None:
        for each in [each.id for each in self.waiting if id in (None, each.id)]:
            await self._drop(each)
        if self.busy and self.child_id and id in (None, self.child_id):
            self.busy.cancel()

    async def _drop(self, id: str) -> None:
        submission = self._remove(id)
        self._settle(id, Settled())
        if submission.request.get("if_busy") == "steer":
            with suppress(FailureError):
                await self._current().signal("withdraw", id)

    async def _join(self, joined: Joined) -> None:
        if joined.id in self.sizes:
            self._remove(joined.id)
            self._settle(joined.id, Settled(joined=joined.host))

    def _remove(self, id: str) -> Submission:
        place = next(n for n, each in enumerate(self.waiting) if each.id == id)
        self.interrupts -= place < self.interrupts
        del self.sizes[id]
        return self.waiting.pop(place)

    def _settle(self, id: str, settled: Settled) -> None:
        workflow.upsert_memo({SETTLED_MEMO + id: settled})

    def _current(self) -> workflow.ExternalWorkflowHandle[Any]:
        return workflow.get_external_workflow_handle(session_workflow(self.session))

    def _free(self) -> bool:
        return self.busy is None or self.busy.done()

    def _cancelled(self) -> bool:
        return workflow.cancellation_reason() is not None

    def _outgrown(self) -> bool:
        info = workflow.info()
        return info.is_continue_as_new_suggested() or info.get_current_history_length() > LONG_HISTORY
