"""All that a run has done so far."""

from datetime import datetime
from typing import Literal

from outlast.client import events, lookup
from outlast.client.event_stream import Followed
from outlast.client.finder import Finder
from outlast.client.history import History
from outlast.client.queue_log import QueueLogs
from outlast.client.submission import begun_retry
from outlast.contracts.base import Model
from outlast.contracts.names import RunName, session_workflow
from outlast.contracts.result import PendingCall, Result


class Timeline(Model):
    run: str
    status: Literal["queued", "running", "completed", "failed", "aborted"]
    prompt: str | None = None
    """Known once the run has started. A retry has none."""
    resumes: str | None = None
    """The run that this one is a retry of."""
    retried_as: str | None = None
    """The retry of this one."""
    started_at: datetime | None = None
    ended_at: datetime | None = None
    steps: tuple[events.Step, ...] = ()
    """In the order in which they began."""
    result: Result | None = None

    @property
    def pending(self) -> list[PendingCall]:
        return [step.call for step in self.steps if isinstance(step, events.Pending) and not step.outcome]


async def timeline_of(queues: QueueLogs, run: Followed) -> Timeline:
    place = await run.place()
    if isinstance(place, lookup.InQueue):
        return Timeline(run=run.name, status="queued")
    if not isinstance(place, lookup.Started):
        settled = await run.result()
        return Timeline(run=run.name, status=settled.status, result=settled)
    steps: dict[int, events.Step] = {}
    history = History(queues.temporal, session_workflow(run.session), place.execution, steps.__setitem__)
    await history.read(wait=False)
    result = await run.result() if history.ended_at else None
    return Timeline(
        run=run.name,
        status=result.status if result else "running",
        prompt=history.prompt,
        resumes=history.resumes,
        retried_as=await _retry_of(queues, result),
        started_at=history.started_at,
        ended_at=history.ended_at,
        steps=tuple(steps.values()),
        result=result,
    )


async def _retry_of(queues: QueueLogs, result: Result | None) -> str | None:
    if result is None or result.status == "completed":
        return None
    name = RunName.parse(result.run)
    return str(name.retry) if await begun_retry(Finder(queues, name.retry), name) else None
