"""An operator's changes to a session. They run under its workflow ID, so they never race a run."""

from typing import Any

from temporalio import workflow

from outlast.contracts.messages import EDIT_SESSION, Edit
from outlast.contracts.result import Result, Status
from outlast.policy import overflow
from outlast.workflows import steps
from outlast.workflows.active_run import ActiveRun, Ended
from outlast.workflows.compaction import compact
from outlast.workflows.lifecycle import Lifecycle
from outlast.workflows.loops import Loops


@workflow.defn
class SessionEdit:
    @workflow.run
    async def run(self, edit: Edit) -> bool:
        return await steps.uninterrupted(steps.local(EDIT_SESSION, edit, edit.action, timeout_s=600))


@workflow.defn
class SessionCompact:
    def __init__(self) -> None:
        self.lifecycle = Lifecycle(prompted=False)

    @workflow.run
    async def run(self, *input: Any) -> Result:
        return await self.lifecycle.live(input, _compact_now)

    @workflow.query
    def status(self) -> Status:
        return self.lifecycle.status()


async def _compact_now(run: ActiveRun) -> None:
    if refusal := await compact(run, Loops(run, overflow.for_summary(run.recovery)), "manual"):
        raise Ended(refusal.error)
