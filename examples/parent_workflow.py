"""A Temporal workflow of your own that runs an agent as its child, and acts on its typed answer."""

import asyncio
import sys
import uuid

from temporalio import workflow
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
        result = await outlast.run_as_child(
            ticket,
            session=workflow.info().workflow_id,
            task_queue=outlast_queue,
            agent="triage",
            output_schema=TRIAGE,
        )
        if result.status != "completed":  # Outlast has tried all that there is to try
            return f"a person, because of {result.error.reason if result.error else 'an abort'}"
        return str(result.output["team"])


async def main(ticket: str) -> None:
    triage = outlast.Agent("triage", instructions="Say which team should get the ticket.")
    async with outlast.Worker(agents=[triage]) as agents:
        temporal = agents.client.temporal  # or a client of your own
        async with Worker(temporal, task_queue="tickets", workflows=[RouteTicket]):
            team = await temporal.execute_workflow(
                RouteTicket.run,
                args=[ticket, agents.client.task_queue],
                id=f"ticket-{uuid.uuid4()}",
                task_queue="tickets",
            )
    print(f"Send it to {team}.")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
