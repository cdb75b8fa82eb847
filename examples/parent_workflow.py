"""A Temporal workflow of your own that calls `AgentRun` as a child, and acts on its typed answer."""

import asyncio
import sys
import uuid

from temporalio import workflow
from temporalio.exceptions import ApplicationError, ChildWorkflowError
from temporalio.worker import Worker

# Passed through only to save time: the sandbox would import it anew for each workflow.
with workflow.unsafe.imports_passed_through():
    import outlast

TRIAGE = {
    "type": "object",
    "properties": {"team": {"enum": ["billing", "engineering", "sales"]}},
    "required": ["team"],
}


@workflow.defn
class RouteTicket:
    @workflow.run
    async def run(self, ticket: str, outlast_queue: str) -> str:
        request = outlast.Request(
            prompt=f"Which team should get this ticket?\n\n{ticket}", output_schema=TRIAGE
        )
        try:
            answer = await workflow.execute_child_workflow(
                "AgentRun",
                request.to_wire(),
                id=f"session:{workflow.info().workflow_id}",  # the ID names the session
                task_queue=outlast_queue,
                # A run that is cancelled cleans up after itself. The default would terminate it.
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            )
        except ChildWorkflowError as error:
            if isinstance(error.cause, ApplicationError):  # Outlast has tried all that there is to try
                return f"a person, because of {error.cause.type}"
            raise
        return str(outlast.Result.model_validate(answer).output["team"])


async def main(ticket: str) -> None:
    client = await outlast.Client.connect()  # any Temporal client will do
    async with Worker(client.temporal, task_queue="tickets", workflows=[RouteTicket]):
        team = await client.temporal.execute_workflow(
            RouteTicket.run,
            args=[ticket, client.task_queue],
            id=f"ticket-{uuid.uuid4()}",
            task_queue="tickets",
        )
    print(f"Send it to {team}.")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
