"""`HeartbeatPoll`: what the Schedule starts. It adds a time to the workflow ID, so it cannot start a run."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import Priority
from temporalio.exceptions import ChildWorkflowError, WorkflowAlreadyStartedError

from outlast.contracts.heartbeat import ORIGIN, PLAN_POLL, RAISE_ALERT, Outcome
from outlast.contracts.messages import ID_MEMO
from outlast.contracts.names import PRIORITIES, WORKFLOW_TASK_TIMEOUT_S, session_workflow
from outlast.contracts.result import Result
from outlast.workflows import steps


@workflow.defn
class HeartbeatPoll:
    @workflow.run
    async def run(self) -> Outcome:
        poll = await steps.local(PLAN_POLL, None, "is a poll due?")
        if poll.skip:
            return poll.skip
        id = f"heartbeat-{workflow.now():%Y%m%d-%H%M%S}-{workflow.uuid4().hex[:4]}"
        try:
            result = await workflow.execute_child_workflow(
                "AgentRun",
                {"prompt": poll.prompt, "id": id, "lane": "cron", "origin": ORIGIN},
                id=session_workflow(poll.session),
                result_type=Result,
                memo={ID_MEMO: id},
                static_summary="heartbeat",
                task_timeout=timedelta(seconds=WORKFLOW_TASK_TIMEOUT_S),
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                priority=Priority(priority_key=PRIORITIES["cron"]),
            )
        except WorkflowAlreadyStartedError:
            return "busy"
        except ChildWorkflowError:  # the run's own outcome says why
            return "no_answer"
        return "alert" if await steps.local(RAISE_ALERT, result, "read the answer") else "quiet"
