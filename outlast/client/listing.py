"""Lists recent runs, by Temporal's list of executions, which lags a moment behind."""

import json
from datetime import datetime
from typing import Literal

import temporalio.client
from temporalio.client import WorkflowExecutionStatus

from outlast.contracts.base import Model
from outlast.contracts.messages import ID_MEMO
from outlast.contracts.names import SESSION_PREFIX, RunName, checked_session, session_workflow

RunStatus = Literal["running", "completed", "failed", "aborted"]

_STATUSES: dict[WorkflowExecutionStatus | None, RunStatus] = {
    WorkflowExecutionStatus.RUNNING: "running",
    WorkflowExecutionStatus.COMPLETED: "completed",
    WorkflowExecutionStatus.CANCELED: "aborted",
}


class RunInfo(Model):
    run: str
    session: str
    status: RunStatus
    started_at: datetime
    """Of its latest execution, if it has continued as new."""
    ended_at: datetime | None


async def recent_runs(
    temporal: temporalio.client.Client, task_queue: str, session: str | None, limit: int
) -> list[RunInfo]:
    wanted = {"WorkflowType": "AgentRun", "TaskQueue": task_queue}
    if session is not None:
        wanted["WorkflowId"] = session_workflow(checked_session(session))
    terms = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in wanted.items()]
    query = " AND ".join([*terms, 'ExecutionStatus != "ContinuedAsNew"'])
    runs = []
    async for execution in temporal.list_workflows(query, limit=limit, page_size=min(limit, 1000)):
        key = execution.id.removeprefix(SESSION_PREFIX)
        runs.append(
            RunInfo(
                run=str(RunName(key, await execution.memo_value(ID_MEMO, execution.run_id))),
                session=key,
                status=_STATUSES.get(execution.status, "failed"),
                started_at=execution.start_time,
                ended_at=execution.close_time,
            )
        )
    return runs
