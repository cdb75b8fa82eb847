"""A handle on one run, wherever it is."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

import temporalio.client
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from temporalio.client import WorkflowFailureError, WorkflowHandle, WorkflowUpdateFailedError
from temporalio.exceptions import ApplicationError, CancelledError
from temporalio.service import RPCError

from outlast.client.connection import translated
from outlast.client.event_stream import Watch
from outlast.client.events import Event
from outlast.client.lookup import InQueue, Lookup, Place, Started, if_running, is_missing
from outlast.client.outages import patiently
from outlast.client.timeline import Timeline, timeline_of
from outlast.contracts.messages import ID_MEMO, RESULT_MEMO, Settled
from outlast.contracts.names import RunName, queue_workflow, session_workflow
from outlast.contracts.result import Error, Result, Status
from outlast.errors import InvalidRequest, NotFound

_LISTING_LAG_S = (0.1, 0.4, 1)
_WITHDRAWAL_S = 2


class Run:
    def __init__(
        self,
        temporal: temporalio.client.Client,
        name: RunName,
        place: Place | None = None,
        output_type: type[BaseModel] | None = None,
    ) -> None:
        self._temporal, self._name, self._place, self._output_type = temporal, name, place, output_type
        self.name = str(name)
        """`<session>@<id>`."""
        self.session = name.session

    async def result(self) -> Result:
        """Waits for the outcome, also through a restart of Temporal. A failed run raises nothing."""
        with translated():
            return self._typed(await patiently(self._outcome))

    def events(self, *, text_interval: float | None = 0.15) -> AsyncGenerator[Event, None]:
        """All that happens in the run, from its beginning to `Finished`, also through a restart of Temporal.

        Text is looked for every `text_interval` seconds. With None, it comes whole, at the end.
        """
        return Watch(self._temporal, self).follow(text_interval)

    async def timeline(self) -> Timeline:
        """Its steps so far. Needs no worker."""
        with translated():
            return await timeline_of(self._temporal, self)

    async def abort(self) -> bool:
        """Aborts this run and no other. False if it had ended."""
        with translated():
            place = await self.place()
            if was_queued := isinstance(place, InQueue):
                await unless_gone(
                    self._temporal.get_workflow_handle(queue_workflow(self.session)).signal(
                        "withdraw", self._name.id
                    )
                )
                # It may be starting this very moment. With no worker there is nothing to wait for.
                with suppress(TimeoutError):
                    place = await asyncio.wait_for(self.turn(), _WITHDRAWAL_S)
            if isinstance(place, Started) and (handle := await self._if_current()):
                return await unless_gone(handle.cancel())
            return was_queued

    async def status(self) -> Status:
        """What it is doing now. A run that has started needs a worker to say so."""
        with translated():
            place = await self.place()
            if isinstance(place, InQueue):
                return Status(run=self.name, doing="queued")
            if handle := await self._if_current():
                return Status.model_validate(await handle.query("status"))
        result = await self.result()
        return Status(run=self.name, doing=result.status, usage=result.usage)

    async def approve(self, call_id: str) -> None:
        await self._update("approve", {"call_id": call_id})

    async def deny(self, call_id: str, reason: str = "") -> None:
        await self._update("deny", {"call_id": call_id, "reason": reason})

    async def tool_result(self, call_id: str, result: Any, *, is_error: bool = False) -> None:
        """Answers a call of one of the request's `client_tools`, with text or anything that JSON can hold."""
        await self._update(
            "tool_result", {"call_id": call_id, "result": to_jsonable_python(result), "is_error": is_error}
        )

    async def place(self) -> Place:
        """Where it is now. A prompt that steered another run is wherever that run is."""
        if self._place is None or isinstance(self._place, InQueue):
            self._place = await self._find()
        while isinstance(self._place, Settled) and self._place.joined:
            self._name = self._name._replace(id=self._place.joined)
            self._place = await self._find()
        return self._place

    async def turn(self) -> Started | Settled:
        """Waits until it has left the queue."""
        place = self._place if isinstance(self._place, InQueue) else await self.place()
        while isinstance(place, InQueue):
            self._place = await Lookup(self._temporal, self._name).after_queue(place)
            place = await self.place()
        return place

    async def _find(self) -> Place:
        lookup = Lookup(self._temporal, self._name)
        for pause in (0, *_LISTING_LAG_S):
            await asyncio.sleep(pause)
            if place := await lookup.now():
                return place
            await lookup.catch_up()
        raise NotFound(f"Temporal has no run {self.name}. Check the name; `outlast runs` lists recent ones.")

    async def _outcome(self) -> Result:
        place = await self.turn()
        if isinstance(place, Settled):
            return Result.without_answer(self._name, place.error)
        return await outcome_of(self._temporal, self._name, place.execution)

    async def _if_current(self) -> WorkflowHandle[Any, Any] | None:
        """A handle that follows this run across continue-as-new, but never reaches the next run."""
        current = await if_running(self._temporal, session_workflow(self.session))
        if current is None:
            return None
        if (
            self._place != Started(current.run_id)
            and await current.memo_value(ID_MEMO, None) != self._name.id
        ):
            return None
        return self._temporal.get_workflow_handle(
            current.id, first_execution_run_id=current.raw_info.first_run_id
        )

    async def _update(self, name: str, argument: dict[str, Any]) -> None:
        with translated():
            await self.place()
            handle = await self._if_current()
            try:
                if not handle or not await unless_gone(handle.execute_update(name, argument)):
                    raise NotFound(f"{self.name} is not running, so no call of it waits.")
            except WorkflowUpdateFailedError as error:
                raise InvalidRequest(getattr(error.cause, "message", str(error.cause))) from None

    def _typed(self, result: Result) -> Result:
        if self._output_type is None or result.status != "completed":
            return result
        return result.but(output=self._output_type.model_validate(result.output))


async def outcome_of(temporal: temporalio.client.Client, name: RunName, execution: str) -> Result:
    workflow_id = session_workflow(name.session)
    try:
        return Result.model_validate(
            await temporal.get_workflow_handle(workflow_id, run_id=execution).result()
        )
    except WorkflowFailureError as failure:
        cause = failure.cause
    if isinstance(cause, ApplicationError) and cause.details:
        return Result.model_validate(cause.details[0])
    if isinstance(cause, CancelledError):
        return await _aborted(temporal, name, execution)
    stopped = Error(
        reason="terminated",
        message=f"The workflow was stopped from outside ({cause}). Send the prompt again.",
    )
    return Result.without_answer(name, stopped).but(replay_invalid=True)


async def _aborted(temporal: temporalio.client.Client, name: RunName, execution: str) -> Result:
    closing = temporalio.client.WorkflowHistoryEventFilterType.CLOSE_EVENT
    while True:
        handle = temporal.get_workflow_handle(session_workflow(name.session), run_id=execution)
        if (result := await (await handle.describe()).memo_value(RESULT_MEMO, None)) is not None:
            return Result.model_validate(result)
        last = await anext(handle.fetch_history_events(event_filter_type=closing))
        if not (execution := last.workflow_execution_continued_as_new_event_attributes.new_execution_run_id):
            return Result.without_answer(name, None)


async def unless_gone(request: Any) -> bool:
    """Awaits a request to a workflow. False if that has closed, or never was."""
    try:
        await request
    except RPCError as error:
        if not is_missing(error):
            raise
        return False
    return True
