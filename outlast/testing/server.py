"""A throwaway Temporal server, and keeping apart the tests that share one."""

import asyncio
import uuid
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import (
    Client,
    Interceptor,
    OutboundInterceptor,
    StartWorkflowInput,
    WorkflowHandle,
)
from temporalio.service import RPCError
from temporalio.testing import WorkflowEnvironment

from outlast.client.core_logs import forward_core_logs
from outlast.client.lookup import if_running
from outlast.contracts.names import QUEUE_PREFIX, SESSION_PREFIX, queue_workflow, session_workflow
from outlast.local.programs import temporal_cli
from outlast.local.server import TUNING


async def start_server() -> WorkflowEnvironment:
    """It keeps everything in memory. Its program is the embedded server's, which is installed once."""
    forward_core_logs()
    return await WorkflowEnvironment.start_local(
        dev_server_existing_path=str(await asyncio.to_thread(temporal_cli)),
        dev_server_log_level="never",
        dev_server_extra_args=TUNING,
        dev_server_startup_timeout=timedelta(minutes=1),  # a busy CI machine needs more than the usual 5 s
    )


async def in_new_namespace(client: Client) -> Client:
    """A session is a workflow ID, so tests that use the same keys need a namespace each."""
    request = RegisterNamespaceRequest(namespace=f"test-{uuid.uuid4().hex}")
    request.workflow_execution_retention_period.FromTimedelta(timedelta(days=1))
    await client.workflow_service.register_namespace(request)
    return Client(client.service_client, namespace=request.namespace)


class Leftovers(Interceptor):
    """Notes the sessions that a test uses, since a run that it leaves open would hold one for ever."""

    def __init__(self) -> None:
        self._sessions: set[str] = set()

    def intercept_client(self, next: OutboundInterceptor) -> OutboundInterceptor:
        return _Noting(next, self._sessions)

    async def terminate(self, client: Client, task_queue: str) -> None:
        async def end(session: str) -> None:
            for id in (queue_workflow(session), session_workflow(session)):
                if (found := await if_running(client, id)) and found.task_queue == task_queue:
                    with suppress(RPCError):  # it has ended meanwhile
                        await client.get_workflow_handle(id, run_id=found.run_id).terminate(
                            reason="Its test has ended."
                        )

        await asyncio.gather(*map(end, self._sessions))


class _Noting(OutboundInterceptor):
    def __init__(self, next: OutboundInterceptor, sessions: set[str]) -> None:
        super().__init__(next)
        self._sessions = sessions

    async def start_workflow(self, input: StartWorkflowInput) -> WorkflowHandle[Any, Any]:
        if input.id.startswith((SESSION_PREFIX, QUEUE_PREFIX)):
            self._sessions.add(input.id.partition(":")[2])
        return await super().start_workflow(input)
