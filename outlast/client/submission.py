"""Hands a prompt to its session: a direct start if it is free, else a place in its queue."""

from contextlib import suppress

import temporalio.client
from temporalio.exceptions import WorkflowAlreadyStartedError

from outlast.client.lookup import InQueue, Lookup, Place, Started, if_running
from outlast.contracts.launch import WORKFLOW_TASK_TIMEOUT, launch
from outlast.contracts.messages import Settled, Submission
from outlast.contracts.names import (
    RunName,
    queue_workflow,
)
from outlast.contracts.request import Input
from outlast.contracts.result import Error

# A queue that has a worker continues as new long before these. Temporal's own limits are not far above.
MAX_HISTORY_EVENTS = 4000
MAX_HISTORY_BYTES = 12 * 2**20

_UNATTENDED = Error(
    reason="queue_full",
    message="The session's queue is full, and no worker is taking prompts from it. Start one, and try again.",
)


async def submit(temporal: temporalio.client.Client, task_queue: str, name: RunName, request: Input) -> Place:
    wire, trace = request.but(id=name.id).to_wire(), _trace_context()
    queue = await if_running(temporal, queue_workflow(name.session))
    if queue is None:
        with suppress(WorkflowAlreadyStartedError):
            run = await temporal.start_workflow(**launch(name, wire, trace), task_queue=task_queue)
            return Started(run.result_run_id or "")
        if twin := await Lookup(temporal, name).as_current():
            return twin
    elif queue.history_length > MAX_HISTORY_EVENTS or queue.raw_info.history_size_bytes > MAX_HISTORY_BYTES:
        return Settled(error=_UNATTENDED)
    handle = await temporal.start_workflow(
        "SessionQueue",
        {},
        id=queue_workflow(name.session),
        task_queue=task_queue,
        task_timeout=WORKFLOW_TASK_TIMEOUT,
        start_signal="submit",
        start_signal_args=[Submission(id=name.id, request=wire, trace=trace).model_dump()],
    )
    return InQueue(handle.result_run_id or "")


def _trace_context() -> dict[str, str]:
    from opentelemetry.propagate import inject

    carrier: dict[str, str] = {}
    inject(carrier)
    return carrier
