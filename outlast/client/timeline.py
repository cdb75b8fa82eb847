"""All that a run has done so far."""

from datetime import datetime
from typing import Literal

import temporalio.client

from outlast.client import events, lookup
from outlast.client.event_stream import Followed
from outlast.client.history import History
from outlast.contracts.base import Model
from outlast.contracts.names import session_workflow
from outlast.contracts.result import PendingCall, Result


class Timeline(Model):
    run: str
    status: Literal["queued", "running", "completed", "failed", "aborted"]
    prompt: str | None = None
    """Known once the run has started."""
    started_at: datetime | None = None
    ended_at: datetime | None = None
    steps: tuple[events.Step, ...] = ()
    """In the order in which they began."""
    result: Result | None = None

    @property
    def pending(self) -> list[PendingCall]:
        return [step.call for step in self.steps if isinstance(step, events.Pending) and not step.outcome]


async def timeline_of(temporal: temporalio.client.Client, run: Followed) -> Timeline:
    place = await run.place()
    if isinstance(place, lookup.InQueue):
        return Timeline(run=run.name, status="queued")
    if not isinstance(place, lookup.Started):
        settled = await run.result()
        return Timeline(run=run.name, status=settled.status, result=settled)
    steps: dict[int, events.Step] = {}
    history = History(temporal, session_workflow(run.session), place.execution, steps.__setitem__)
    await history.read(wait=False)
    result = await run.result() if history.ended_at else None
    return Timeline(
        run=run.name,
        status=result.status if result else "running",
        prompt=history.prompt,
        started_at=history.started_at,
        ended_at=history.ended_at,
        steps=tuple(steps.values()),
        result=result,
    )
