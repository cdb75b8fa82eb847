"""How workflows run activities."""

import asyncio
from collections.abc import Coroutine
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, FailureError

from outlast.contracts.names import watch_queue
from outlast.contracts.result import REASONS, Error
from outlast.contracts.steps import HEARTBEAT_TIMEOUT_S, SLOW, Step
from outlast.errors import StoreMismatch

In = TypeVar("In")
Out = TypeVar("Out")

LOCAL_TIMEOUT_S = 120
# For a lost worker or store. Every other failure is final for Temporal, and the workflow decides.
RETRY = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=2))


async def local(
    step: Step[In, Out], input: In, summary: str | None = None, timeout_s: float = LOCAL_TIMEOUT_S
) -> Out:
    """For a step that is short as a rule. One that has something slow to do is run as a regular activity."""
    try:
        return await _to_its_end(_locally(step, [input], summary, timeout_s))
    except FailureError as error:
        if not (isinstance(cause := cause_of(error), ApplicationError) and cause.type == SLOW):
            raise
        heartbeat_timeout_s = next(iter(cause.details), HEARTBEAT_TIMEOUT_S)
    if step.abortable and (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
    queue = watch_queue(workflow.info().task_queue)
    running = regular(
        step,
        input,
        summary or step.name,
        timeout_s=timeout_s,
        task_queue=queue,
        heartbeat_timeout_s=heartbeat_timeout_s,
    )
    output = await (running if step.abortable else _to_its_end(asyncio.create_task(running)))
    return await _to_its_end(_locally(step, [input, output], summary, timeout_s)) if step.marked else output


def _locally(
    step: Step[In, Out], args: list[Any], summary: str | None, timeout_s: float
) -> asyncio.Task[Out]:
    """A second argument is the result, which the worker hands straight back."""
    return workflow.start_local_activity(
        step.name,
        args=args,
        result_type=step.returns,
        summary=brief(summary),
        start_to_close_timeout=timedelta(seconds=timeout_s),
        retry_policy=RETRY,
    )


async def _to_its_end(running: asyncio.Task[Out]) -> Out:
    """Outlasts a cancel, which the caller learns of by `cancellation_reason`."""
    try:
        await workflow.wait_condition(running.done)
    except asyncio.CancelledError:
        await workflow.wait_condition(running.done)
    return running.result()


async def regular(
    step: Step[In, Out],
    input: In,
    summary: str,
    *,
    timeout_s: float,
    task_queue: str | None = None,
    priority: Priority = Priority.default,
    heartbeat_timeout_s: float = HEARTBEAT_TIMEOUT_S,
) -> Out:
    """On a cancel it waits until the activity has let go of its connection or its processes."""
    output: Out = await workflow.execute_activity(
        step.name,
        input,
        result_type=step.returns,
        summary=brief(summary),
        task_queue=task_queue,
        start_to_close_timeout=timedelta(seconds=timeout_s),
        heartbeat_timeout=timedelta(seconds=heartbeat_timeout_s),
        retry_policy=RETRY,
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        priority=priority,
    )
    return output


async def uninterrupted(work: Coroutine[Any, Any, Out]) -> Out:
    """Keeps the workflow's cancellation from the work, which asks `cancellation_reason` where it can stop."""
    task = asyncio.create_task(work)
    try:
        await workflow.wait_condition(task.done)
    except asyncio.CancelledError:
        if workflow.cancellation_reason() is None:  # the worker is evicting this workflow
            raise
        await workflow.wait_condition(task.done)
    return task.result()


def brief(summary: str | None) -> str | None:
    """Temporal refuses a summary over 400 bytes, and a codec adds some."""
    return summary and summary.encode()[:200].decode(errors="ignore")


def cause_of(error: FailureError) -> BaseException:
    """A regular activity's error comes wrapped, and a local one's bare."""
    return error.cause if isinstance(error, ActivityError) and error.cause else error


def lost_its_store(failure: FailureError) -> bool:
    return isinstance(cause := cause_of(failure), ApplicationError) and cause.type == StoreMismatch.reason


def error_of(failure: FailureError) -> Error:
    cause = cause_of(failure)
    reason: Any = cause.type if isinstance(cause, ApplicationError) and cause.type in REASONS else "internal"
    if lost_its_store(failure):
        reason = "config"
    return Error(reason=reason, message=cause.message if isinstance(cause, FailureError) else str(cause))
