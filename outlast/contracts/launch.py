"""How an `AgentRun` is started, by a client, a queue, a schedule or a parent workflow alike."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from temporalio.common import Priority

from outlast.contracts.messages import ID_MEMO, TRACE_MEMO
from outlast.contracts.names import RunName, session_workflow

PRIORITIES = {"main": 1, "subagent": 3, "cron": 5}

# Shorter than Temporal's 10 s, so that a run whose worker died in a workflow task resumes within 10 s.
WORKFLOW_TASK_TIMEOUT = timedelta(seconds=7)


def priority(lane: str) -> Priority:
    return Priority(priority_key=PRIORITIES.get(lane))


def launch(
    name: RunName, request: Mapping[str, Any], trace: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """The arguments of `start_workflow` and `start_child_workflow`. `request` is in its wire form."""
    return {
        "workflow": "AgentRun",
        "arg": {**request, "id": name.id},
        "id": session_workflow(name.session),
        "memo": {ID_MEMO: name.id} | ({TRACE_MEMO: trace} if trace else {}),
        "task_timeout": WORKFLOW_TASK_TIMEOUT,
        "priority": priority(request.get("lane", "main")),
    }
