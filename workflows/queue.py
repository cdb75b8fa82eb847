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

from outlast.contracts.launch import launch_submission
from outlast.contracts.messages import (
    ADMIT,
    AWAIT_SESSION,
    BUSY_MODE,
    MAX_QUEUED_BYTES,
    MAX_QUEUED_PROMPTS,
    NOT_THE_SENDERS,
    SETTLED_MEMO,
    WITHDRAW,
    Admitted,
    Applicant,
    Backlog,
    Joined,
    Labels,
    Settled,
    Submission,
)
from outlast.contracts.names import QUEUE_PREFIX, session_workflow, watch_queue
from outlast.contracts.result import Error
from outlast.workflows import steps

# Open queues replay their checks of this and of the two `MAX_QUEUED` limits, so a change needs a patch.
LONG_HISTORY = 1000
WATCH_TIMEOUT_S = 86400
# Temporal Cloud bills each activity heartbeat, and after a worker's death the queue must go on in a minute.
WATCH_HEARTBEAT_TIMEOUT_S = 50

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
        self.sizes = {each.id: _size(each) for each in self.waiting}
        self.seen = {(each.id, each.tenant) for each in self.waiting}
        self.withdrawn: set[str] = set()
        self.inbox: deque[Callable[[], Awaitable[None]]] = deque()
        self.busy: asyncio.Future[Any] | None = None
        """Done when the session may be free."""
        self.child_id: str | None = None

    @workflow.run
    async def run(self, backlog: Backlog) -> None:
        await steps.uninterrupted(self._serve())
        while self.inbox or self._next_cancelled():  # something came in the same instant
            await steps.uninterrupted(self._serve())
        if self.waiting:
            left = Backlog(waiting=tuple(self.waiting), interrupts=self.interrupts)
            workflow.continue_as_new(left, memo={"session": self.session})
        if _is_cancelled():
            raise asyncio.CancelledError

    @workflow.signal
    def submit(self, submission: Submission) -> None:
        self.inbox.append(partial(self._admit, submission))

    @workflow.signal
    def withdraw(self, id: str) -> None:
        self.withdrawn.add(id)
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
            elif cancelled := self._next_cancelled():
                await self._drop(cancelled.id)
            elif _is_cancelled() or (self._free() and not self.waiting) or _is_outgrown():
                return
            elif self._free():
                await self._start_next()
            else:
                await workflow.wait_condition(lambda: bool(self.inbox) or self._free() or _is_cancelled())

    async def _admit(self, submission: Submission) -> None:
        id, request = submission.id, submission.request
        if (id, submission.tenant) in self.seen:
            return
        self.seen.add((id, submission.tenant))
        size = _size(submission)
        if len(self.waiting) >= MAX_QUEUED_PROMPTS or sum(self.sizes.values()) + size > MAX_QUEUED_BYTES:
            _settle(submission, Settled(error=QUEUE_FULL))
            return
        admission = await self._admission(submission)
        if admission.settled:
            _settle(submission, admission.settled)
            return
        mode = "followup" if admission.must_wait else request.get("if_busy") or admission.if_busy
        submission = submission.but(request=request | {"if_busy": mode})
        self.sizes[id] = size
        self.waiting.insert(self.interrupts if mode == "interrupt" else len(self.waiting), submission)
        self.interrupts += mode == "interrupt"
        with suppress(FailureError):  # the session is free
            if mode == "interrupt" and not _was_cancelled(submission):
                await self._current().cancel()
            elif mode == "steer":  # it waits here too, until the run says that it took the prompt in
                await self._current().signal("steer", submission)

    async def _admission(self, submission: Submission) -> Admitted:
        request = submission.request
        # A queue that the first release began belongs to no tenant, so it need only check those who name one.
        if not (_is_after_first_release() or (submission.tenant and workflow.patched("admit-tenants"))):
            agent = str(request.get("agent") or "default")
            return Admitted(if_busy=request.get("if_busy") or await steps.local(BUSY_MODE, agent))
        if submission.id in self.sizes:  # under another tenant
            return Admitted(settled=Settled(error=NOT_THE_SENDERS))
        may_interrupt = request.get("if_busy") in (None, "interrupt")
        applicant = self._applicant(submission).but(request=request if may_interrupt else None)
        try:
            admission = await steps.local(ADMIT, applicant, f"admit {submission.id}")
        except FailureError:  # the run will check again, in its turn
            return Admitted(must_wait=True)
        is_unwanted = submission.id in self.withdrawn or _was_cancelled(submission)
        return admission.but(must_wait=True) if is_unwanted else admission

    async def _start_next(self) -> None:
        submission, self.child_id = self.waiting[0], None
        try:
            self.busy = await workflow.start_child_workflow(
                **launch_submission(self.session, submission),
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            )
        except WorkflowAlreadyStartedError:
            # Only an activity can wait for a workflow that this one did not start.
            watch = steps.regular(
                AWAIT_SESSION,
                self.session,
                "wait for the session's current run",
                timeout_s=WATCH_TIMEOUT_S,
                task_queue=watch_queue(workflow.info().task_queue),
                heartbeat_timeout_s=WATCH_HEARTBEAT_TIMEOUT_S,
            )
            self.busy = asyncio.ensure_future(watch)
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
        submission, settled = self._remove(id), Settled()
        is_steering = submission.request.get("if_busy") == "steer"
        if is_steering and _is_after_first_release():  # the run may have taken it in, or be about to
            with suppress(FailureError):
                settled = await steps.local(WITHDRAW, self._applicant(submission), f"withdraw {id}")
        _settle(submission, settled)
        if is_steering:
            with suppress(FailureError):
                await self._current().signal("withdraw", id)

    async def _join(self, joined: Joined) -> None:
        if joined.id in self.sizes:
            _settle(self._remove(joined.id), Settled(joined=joined.host))

    def _remove(self, id: str) -> Submission:
        place = next(n for n, each in enumerate(self.waiting) if each.id == id)
        self.interrupts -= place < self.interrupts
        del self.sizes[id]
        return self.waiting.pop(place)

    def _next_cancelled(self) -> Submission | None:
        return next(filter(_was_cancelled, self.waiting), None) if _is_cancelled() else None

    def _applicant(self, submission: Submission) -> Applicant:
        return Applicant(session=self.session, id=submission.id, labels=Labels.of(submission.request))

    def _current(self) -> workflow.ExternalWorkflowHandle[Any]:
        return workflow.get_external_workflow_handle(session_workflow(self.session))

    def _free(self) -> bool:
        return self.busy is None or self.busy.done()


def _settle(submission: Submission, settled: Settled) -> None:
    workflow.upsert_memo({SETTLED_MEMO + submission.id: settled.but(tenant=submission.tenant)})


def _size(submission: Submission) -> int:
    """It names the fields, so that a new one does not change what a replay admits."""
    return len(to_json(submission, include={"id", "request", "trace"}))


def _was_cancelled(submission: Submission) -> bool:
    """The queue's cancellation ends what was sent before it. The rest goes on in a new execution."""
    return _is_cancelled() and not (
        submission.after_cancel_of == workflow.info().run_id and _is_after_first_release()
    )


def _is_cancelled() -> bool:
    return workflow.cancellation_reason() is not None


def _is_outgrown() -> bool:
    info = workflow.info()
    return info.is_continue_as_new_suggested() or info.get_current_history_length() > LONG_HISTORY


def _is_after_first_release() -> bool:
    """False in an execution that the first release began."""
    return workflow.patched("admit")
