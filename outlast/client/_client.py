"""The Python client."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack

import temporalio.client
from pydantic import BaseModel, JsonValue
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError

from outlast.client import connection
from outlast.client._run import Run, unless_gone
from outlast.client.connection import translated
from outlast.client.listing import RunInfo, recent_runs
from outlast.client.lookup import Lookup, Started, if_running
from outlast.client.submission import submit
from outlast.contracts.base import IfBusy, Lane, Thinking
from outlast.contracts.messages import ID_MEMO, Edit
from outlast.contracts.names import TASK_QUEUE, RunName, checked_session, queue_workflow, session_workflow
from outlast.contracts.request import MAX_REQUEST_BYTES, Image, Request, ToolSpec
from outlast.contracts.result import Result
from outlast.errors import InvalidRequest, OutlastError, SessionBusy

_REST_OF_A_REQUEST_BYTES = 100_000


class Options(TypedDict, total=False):
    """The fields of a `Request` besides its prompt."""

    id: str | None
    agent: str | None
    model: str | None
    thinking: Thinking | None
    profile: str | None
    harness: str | None
    workspace: str | None
    images: Sequence[Image | bytes]
    output_schema: Mapping[str, Any] | type[BaseModel] | None
    client_tools: Sequence[ToolSpec | Mapping[str, Any]]
    disable_tools: bool
    lane: Lane
    if_busy: IfBusy | None
    patience: float | str | None
    max_duration: float | str | None
    max_steps: int | None
    max_total_tokens: int | None
    max_cost: float | None
    origin: Mapping[str, JsonValue]


class Client:
    def __init__(self, temporal: temporalio.client.Client, *, task_queue: str = TASK_QUEUE) -> None:
        """Takes any Temporal client, whatever its data converter."""
        self.temporal, self.task_queue = temporal, task_queue

    @classmethod
    async def connect(cls, address: str | None = None, *, task_queue: str | None = None) -> Self:
        """By Temporal's client settings, such as TEMPORAL_ADDRESS, or else to the embedded server."""
        return cls(await connection.connect(address), task_queue=task_queue or connection.task_queue())

    async def start(self, prompt: str, *, session: str | None = None, **options: Unpack[Options]) -> Run:
        """Returns once the prompt is accepted, which needs no worker. The default session is a fresh one."""
        fields: dict[str, Any] = {"prompt": prompt, **options}
        schema = options.get("output_schema")
        output_type = schema if isinstance(schema, type) else None
        if output_type:
            fields["output_schema"] = output_type.model_json_schema()
        if given := options.get("images"):
            fields["images"] = _fitted(
                given, MAX_REQUEST_BYTES - _REST_OF_A_REQUEST_BYTES - len(prompt.encode(errors="replace"))
            )
        request = Request.parse(fields)
        key = secrets.token_hex(6) if session is None else checked_session(session)
        name = RunName(key, request.id or secrets.token_hex(6))
        with translated():
            twin = await Lookup(self.temporal, name).now() if request.id and session else None
            return Run(
                self.temporal,
                name,
                twin or await submit(self.temporal, self.task_queue, name, request),
                output_type,
            )

    async def run(self, prompt: str, *, session: str | None = None, **options: Unpack[Options]) -> Result:
        """Starts a run and waits for its outcome."""
        return await (await self.start(prompt, session=session, **options)).result()

    def get(self, run: str) -> Run:
        """A queued, running or finished run, by its name."""
        return Run(self.temporal, RunName.parse(run))

    async def wait(self, run: str) -> Result:
        return await self.get(run).result()

    async def runs(self, *, session: str | None = None, limit: int = 20) -> list[RunInfo]:
        """This task queue's running runs, then those that ended last. Queued prompts are not among them."""
        with translated():
            return await recent_runs(self.temporal, self.task_queue, session, limit)

    async def abort(self, session: str, *, all: bool = False) -> bool:
        """Aborts the session's current run and, with `all`, what is queued. False if there was nothing."""
        run = self.temporal.get_workflow_handle(session_workflow(checked_session(session)))
        queue = self.temporal.get_workflow_handle(queue_workflow(session))
        with translated():
            # The queue first, or it would start its next prompt.
            cleared = all and await unless_gone(queue.signal("clear"))
            # Temporal accepts the cancellation of a workflow that has closed.
            is_running = await if_running(self.temporal, run.id) is not None
            return (await unless_gone(run.cancel()) and is_running) or cleared

    async def compact(self, session: str) -> Run:
        """Starts to summarise a session's older turns. Raises SessionBusy during a run."""
        name = RunName(session, secrets.token_hex(6))
        handle = await self._holding(session, "SessionCompact", {}, {ID_MEMO: name.id})
        return Run(self.temporal, name, Started(handle.result_run_id or ""))

    async def edit(self, session: str, edit: Edit) -> bool:
        """Resets, restores, branches to or deletes a session. Raises SessionBusy during a run."""
        handle = await self._holding(session, "SessionEdit", edit.model_dump(), {})
        try:
            with translated():
                return bool(await handle.result())
        except WorkflowFailureError as failure:
            cause = failure.cause
            kind = (
                InvalidRequest
                if isinstance(cause, ApplicationError) and cause.type == "invalid_request"
                else OutlastError
            )
            raise kind(getattr(cause, "message", str(cause))) from None

    async def _holding(
        self, session: str, workflow: str, input: dict[str, Any], memo: dict[str, str]
    ) -> temporalio.client.WorkflowHandle[Any, Any]:
        id = session_workflow(checked_session(session))
        try:
            with translated():
                return await self.temporal.start_workflow(
                    workflow, input, id=id, task_queue=self.task_queue, memo=memo
                )
        except WorkflowAlreadyStartedError:
            raise SessionBusy(f"Session {session!r} is busy. Wait for its run, or abort it.") from None


def _fitted(given: Sequence[Image | bytes], max_bytes: int) -> list[Image]:
    from outlast.content import images  # Pillow is slow to import, and most requests have no image

    loaded = [
        images.load(each) if isinstance(each, bytes) else images.checked(Image.model_validate(each))
        for each in given
    ]
    return images.fit_together(loaded, max_bytes)
