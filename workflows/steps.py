"""How workflows run activities."""

import asyncio
from collections.abc import Coroutine
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, FailureError

from outlast.contracts.result import REASONS, Error
from outlast.contracts.steps import Step

In = TypeVar("In")
Out = TypeVar("Out")

# A busy server can hold a heartbeat up for 4 s, and a dead worker's run must go on within 10.
HEARTBEAT_TIMEOUT = timedelta(seconds=7)
LOCAL_TIMEOUT_S = 120
# For a lost worker or store. Every other failure is final for Temporal, and the workflow decides.
RETRY = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=2))


async def local(
    step: Step[In, Out], input: In, summary: str | None = None, timeout_s: float = LOCAL_TIMEOUT_S
) -> Out:
    """For a short step. It runs to its end even if its task is cancelled meanwhile."""
    running = workflow.start_local_activity(
        step.name,
        input,
        result_type=step.returns,
        summary=brief(summary),
        start_to_close_timeout=timedelta(seconds=timeout_s),
        retry_policy=RETRY,
    )
    try:
        await workflow.wait_condition(running.done)
    except asyncio.CancelledError:
        await workflow.wait_condition(running.done)
    output: Out = running.result()
    return output


async def regular(
    step: Step[In, Out],
    input: In,
    summary: str,
    *,
    timeout_s: float,
    task_queue: str | None = None,
    priority: Priority = Priority.default,
) -> Out:
    """On a cancel it waits until the activity has let go of its connection or its processes."""
    output: Out = await workflow.execute_activity(
        step.name,
        input,
        result_type=step.returns,
        summary=brief(summary),
        task_queue=task_queue,
        start_to_close_timeout=timedelta(seconds=timeout_s),
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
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


def error_of(failure: FailureError) -> Error:
    cause = cause_of(failure)
    reason: Any = cause.type if isinstance(cause, ApplicationError) and cause.type in REASONS else "internal"
    return Error(reason=reason, message=cause.message if isinstance(cause, FailureError) else str(cause))
