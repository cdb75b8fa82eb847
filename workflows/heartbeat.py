"""`HeartbeatPoll`: what the Schedule starts. It adds a time to the workflow ID, so it cannot start a run."""

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError, WorkflowAlreadyStartedError

from outlast.contracts.heartbeat import ORIGIN, PLAN_POLL, RAISE_ALERT, Outcome
from outlast.contracts.launch import launch
from outlast.contracts.names import RunName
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
                **launch(
                    RunName(poll.session, id), {"prompt": poll.prompt, "lane": "cron", "origin": ORIGIN}
                ),
                result_type=Result,
                static_summary="heartbeat",
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            )
        except WorkflowAlreadyStartedError:
            return "busy"
        except ChildWorkflowError:  # the run's own outcome says why
            return "no_answer"
        return "alert" if await steps.local(RAISE_ALERT, result, "read the answer") else "quiet"
