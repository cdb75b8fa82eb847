"""A worker for the floor: a bare workflow with two empty activities a step."""

import asyncio
import os
import time
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker


@activity.defn
async def empty() -> float:
    return time.perf_counter()


@workflow.defn
class Floor:
    @workflow.run
    async def run(self, steps: int, second_queue: str) -> list[float]:
        """Returns when each step began."""
        began, timeout = [], timedelta(seconds=10)
        for _ in range(steps + 1):
            began.append(await workflow.execute_activity(empty, start_to_close_timeout=timeout))
            await workflow.execute_activity(empty, start_to_close_timeout=timeout, task_queue=second_queue)
        return began


async def serve():
    temporal = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    runner = UnsandboxedWorkflowRunner()
    first = Worker(
        temporal, task_queue="floor", workflows=[Floor], activities=[empty], workflow_runner=runner
    )
    await asyncio.gather(first.run(), Worker(temporal, task_queue="floor-tools", activities=[empty]).run())


def main():
    asyncio.run(serve())
