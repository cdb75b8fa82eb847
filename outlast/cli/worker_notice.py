"""Says so when a command's work waits for a worker."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from outlast import Client
from outlast.cli.displays import no_worker
from outlast.cli.output import say
from outlast.client.connection import translated
from outlast.client.event_stream import WORKER_CHECK_S
from outlast.client.workers import Neglect
from outlast.contracts.names import session_workflow

T = TypeVar("T")


async def minding_workers(client: Client, session: str, work: Coroutine[Any, Any, T]) -> T:
    task, neglect = asyncio.create_task(work), Neglect(client.temporal)
    try:
        while not (await asyncio.wait([task], timeout=WORKER_CHECK_S))[0]:
            with translated():
                if task_queue := await neglect.look(session_workflow(session)):
                    say(no_worker(task_queue), fg="yellow")
        return task.result()
    finally:
        task.cancel()
