"""Hands work to its session: a direct start if that is free, else a place in its queue."""

from contextlib import suppress
from typing import Any

from temporalio.exceptions import WorkflowAlreadyStartedError

from outlast.client.finder import QUEUE_TERMINATED, Finder
from outlast.client.lookup import InQueue, Place, Started, if_running
from outlast.contracts.launch import WORKFLOW_TASK_TIMEOUT, in_utf8, launch, launch_submission, priority
from outlast.contracts.messages import NOT_THE_SENDERS, Settled, Submission
from outlast.contracts.names import RunName, queue_workflow, session_workflow
from outlast.contracts.request import Resume
from outlast.contracts.result import Error
from outlast.errors import SessionBusy

# A queue that has a worker continues as new long before these. Temporal's own limits are not far above.
MAX_HISTORY_EVENTS = 4000
MAX_HISTORY_BYTES = 12 * 2**20
RECENT_EXECUTIONS = 20
"""How far back the client looks for a prompt's id. The worker knows the older ones from the store."""

_UNATTENDED = Error(
    reason="queue_full",
    message="The session's queue is full, and no worker is taking prompts from it. Start one, and try again.",
)


def submission_of(id: str, request: dict[str, Any], workflow: str = "AgentRun") -> Submission:
    return Submission(id=id, request=request | {"id": id}, trace=_trace_context(), workflow=workflow)


async def submit(
    finder: Finder, task_queue: str, submission: Submission, *, may_repeat: bool = False
) -> Place:
    """With `may_repeat`, the caller chose the name, and may have sent it before."""
    temporal, session = finder.temporal, finder.name.session
    if may_repeat and (
        twin := await _twin(finder, await finder.now(among_last=RECENT_EXECUTIONS), submission)
    ):
        return twin
    queue = await if_running(temporal, queue_workflow(session))
    if queue is None:
        with suppress(WorkflowAlreadyStartedError):
            run = await temporal.start_workflow(
                **launch_submission(session, submission), task_queue=task_queue
            )
            return Started(run.result_run_id or "")
        if twin := await _twin(finder, await finder.as_current(), submission):
            return twin
    elif queue.history_length > MAX_HISTORY_EVENTS or queue.raw_info.history_size_bytes > MAX_HISTORY_BYTES:
        return Settled(error=_UNATTENDED)
    elif queue.raw_description.workflow_extended_info.cancel_requested:
        submission = submission.but(after_cancel_of=queue.run_id)
    handle = await temporal.start_workflow(
        "SessionQueue",
        {},
        id=queue_workflow(session),
        task_queue=task_queue,
        task_timeout=WORKFLOW_TASK_TIMEOUT,
        priority=priority("", submission.tenant),
        start_signal="submit",
        start_signal_args=[in_utf8(submission.model_dump(exclude_defaults=True))],
    )
    return InQueue(handle.result_run_id or "", submission.tenant)


async def resume(finder: Finder, task_queue: str, request: Resume) -> Started:
    """A retry never queues, since whatever it waited for would move the session on."""
    if begun := await begun_retry(finder, RunName.parse(request.resume)):
        return begun
    arguments = launch(finder.name, request.to_wire(), _trace_context())
    with suppress(WorkflowAlreadyStartedError):
        run = await finder.temporal.start_workflow(**arguments, task_queue=task_queue)
        return Started(run.result_run_id or "")
    if twin := await finder.as_current():
        return twin
    raise SessionBusy(
        f"{request.resume} cannot be retried, since its session is busy: it has not ended, "
        "or the session has moved on."
    )


async def begun_retry(finder: Finder, of: RunName) -> Started | None:
    """A run's retry, unless there is none or the worker refused it. A refusal does not use up the name."""
    place = await finder.now(newer_than=of.id)
    if not isinstance(place, Started):
        return None
    is_running = await if_running(finder.temporal, session_workflow(of.session), place.execution)
    return place if is_running or (await finder.labels(place)).resumes else None


async def _twin(finder: Finder, place: Place | None, submission: Submission) -> Place | None:
    """What an earlier prompt of this name means for this one. No tenant gets another's result."""
    if place is None or (isinstance(place, Settled) and place.error == QUEUE_TERMINATED):
        return None
    labels = await finder.labels(place)
    if labels.tenant == submission.tenant:
        return place
    return None if labels.reason == "invalid_request" else Settled(error=NOT_THE_SENDERS)


def _trace_context() -> dict[str, str]:
    from opentelemetry.propagate import inject

    carrier: dict[str, str] = {}
    inject(carrier)
    return carrier
