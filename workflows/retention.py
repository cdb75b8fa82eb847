"""`RetentionSweep`: deletes idle sessions, a batch in each execution."""

import asyncio
from typing import Literal

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError, WorkflowAlreadyStartedError

from outlast.contracts.launch import priority
from outlast.contracts.messages import Edit
from outlast.contracts.names import session_workflow
from outlast.contracts.schedules import FIND_IDLE, Sweep
from outlast.workflows import steps


@workflow.defn
class RetentionSweep:
    @workflow.run
    async def run(self, sweep: Sweep) -> Sweep:
        idle = await steps.regular(FIND_IDLE, sweep.after, "find idle sessions", timeout_s=120)
        outcomes = await asyncio.gather(*(_delete(key, idle.idle_since) for key in idle.keys))
        sweep = Sweep(
            after=idle.keys[-1] if idle.keys else sweep.after,
            deleted=sweep.deleted + outcomes.count("deleted"),
            spared=sweep.spared + outcomes.count("spared"),
            failed=sweep.failed + outcomes.count("failed"),
        )
        if not idle.is_last:
            workflow.continue_as_new(sweep)
        return sweep


async def _delete(session: str, idle_since: float) -> Literal["deleted", "spared", "failed"]:
    """Under the session's workflow ID, which a run that is open still has."""
    try:
        deleted = await workflow.execute_child_workflow(
            "SessionEdit",
            Edit(action="delete", idle_since=idle_since),
            id=session_workflow(session),
            static_summary="retention",
            priority=priority("cron"),
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
        )
    except WorkflowAlreadyStartedError:
        return "spared"
    except ChildWorkflowError:  # its own failure says why, and the next sweep tries again
        return "failed"
    return "deleted" if deleted else "spared"
