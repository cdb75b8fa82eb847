"""The span of a whole run.

A run outlives any one worker, and a span lives in one process. So each worker starts the run's span for
itself, with the same ids, parent and start time, and only the worker that ends the run ends it.
A span that is never ended is never exported.
"""

from collections import OrderedDict
from datetime import timedelta

from opentelemetry import propagate, trace
from opentelemetry.context import Context
from temporalio.client import Client, WorkflowExecutionDescription

from outlast.contracts.messages import TRACE_MEMO
from outlast.contracts.names import SESSION_PREFIX
from outlast.telemetry.ids import derived_from

_KEPT_SPANS = 1000
_RPC_TIMEOUT = timedelta(seconds=2)


class RunSpans:
    def __init__(self, tracer: trace.Tracer, temporal: Client) -> None:
        self._tracer, self._temporal = tracer, temporal
        self._spans: OrderedDict[str, trace.Span] = OrderedDict()

    async def of(self, workflow_id: str, token: str) -> trace.Span:
        """`token` is the id of the run's first execution."""
        if span := self._spans.get(token):
            return span
        first = await self._describe(workflow_id, token)
        parent, began = await self._parent(first), int(first.start_time.timestamp() * 1e9)
        with derived_from(token):
            self._spans[token] = span = self._tracer.start_span("invoke_agent", parent, start_time=began)
        if len(self._spans) > _KEPT_SPANS:
            self._spans.popitem(last=False)
        return span

    async def _parent(self, execution: WorkflowExecutionDescription) -> Context:
        """The run that delegated to this one, else the caller's span, if there is one."""
        if execution.parent_id and execution.parent_id.startswith(SESSION_PREFIX):
            parent = await self._describe(execution.parent_id, execution.parent_run_id)
            return trace.set_span_in_context(await self.of(parent.id, parent.raw_info.first_run_id))
        memo = await execution.memo_value(TRACE_MEMO, None)
        carrier = {name: str(value) for name, value in memo.items()} if isinstance(memo, dict) else {}
        return propagate.extract(carrier, Context())

    async def _describe(self, workflow_id: str, execution: str | None) -> WorkflowExecutionDescription:
        handle = self._temporal.get_workflow_handle(workflow_id, run_id=execution)
        return await handle.describe(rpc_timeout=_RPC_TIMEOUT)
