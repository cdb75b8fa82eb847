"""An `AgentRun` as the child of another workflow: the user's own, or a run that delegates."""

from typing import Any

from temporalio import workflow
from temporalio.exceptions import (
    ApplicationError,
    CancelledError,
    ChildWorkflowError,
    WorkflowAlreadyStartedError,
)

from outlast.contracts.launch import launch
from outlast.contracts.names import TASK_QUEUE, RunName, checked_session
from outlast.contracts.request import Request
from outlast.contracts.result import TERMINATED, Result
from outlast.errors import InvalidRequest

FIRST_WAIT_S, LONGEST_WAIT_S = 1, 60


async def run_as_child(
    prompt: str, *, session: str | None = None, task_queue: str = TASK_QUEUE, **fields: Any
) -> Result:
    """Runs a prompt from inside a workflow of your own. `fields` are those of a `Request`.

    A run that fails or is aborted returns its result too. A busy session is waited for. Cancelling or
    closing your workflow aborts the run.
    """
    try:
        request = Request.parse({"prompt": prompt, **fields})
        name = RunName(
            checked_session(session or workflow.uuid4().hex[:12]), request.id or workflow.uuid4().hex[:12]
        )
    except InvalidRequest as error:  # any other exception would stall the workflow, and not fail it
        raise ApplicationError(str(error), type=error.reason, non_retryable=True) from None
    wait_s = FIRST_WAIT_S
    while True:
        try:
            answer = await workflow.execute_child_workflow(
                **launch(name, request.to_wire()),
                task_queue=task_queue,
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            )
            return Result.model_validate(answer)
        except WorkflowAlreadyStartedError:
            await workflow.sleep(wait_s, summary="wait for the session's current run")
            wait_s = min(2 * wait_s, LONGEST_WAIT_S)
        except ChildWorkflowError as error:
            if workflow.cancellation_reason() is not None:
                raise
            unknown = Result.without_answer(
                name, None if isinstance(error.cause, CancelledError) else TERMINATED
            )
            return result_of(error) or unknown.but(replay_invalid=True, tenant=request.tenant)


def result_of(error: ChildWorkflowError) -> Result | None:
    """That of a run that failed. One that was aborted or terminated sends none."""
    if isinstance(error.cause, ApplicationError) and error.cause.details:
        return Result.model_validate(error.cause.details[0])
    return None
