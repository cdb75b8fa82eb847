"""A handle on one run, wherever it is."""

import asyncio
import uuid
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from temporalio.client import WorkflowHandle, WorkflowUpdateFailedError

from outlast.client.connection import translated
from outlast.client.event_stream import Watch
from outlast.client.events import Event
from outlast.client.finder import Finder
from outlast.client.lookup import InQueue, Place, Started, if_running, unless_gone
from outlast.client.outages import asking, patiently
from outlast.client.outcomes import outcome_of
from outlast.client.queue_log import QueueLogs
from outlast.client.timeline import Timeline, timeline_of
from outlast.contracts.messages import ID_MEMO, Settled
from outlast.contracts.names import RunName, queue_workflow, session_workflow
from outlast.contracts.result import Result, Status
from outlast.errors import InvalidRequest, NotFound

_LISTING_LAG_S = (0.1, 0.4, 1)
_WITHDRAWAL_S = 2


class Run:
    """Get one from a `Client`."""

    def __init__(
        self,
        queues: QueueLogs,
        task_queue: str,
        name: RunName,
        place: Place | None = None,
        output_type: type[BaseModel] | None = None,
    ) -> None:
        self._queues, self._temporal, self._task_queue = queues, queues.temporal, task_queue
        self._finder, self._place = Finder(queues, name), place
        self.name = str(name)
        """`<session>@<id>`."""
        self.session = name.session
        self.output_type = output_type

    async def result(self) -> Result:
        """Waits for the outcome, also through a restart of Temporal. A failed run raises nothing."""
        with translated():
            return self._typed(await patiently(self._outcome))

    def events(self, *, text_interval: float | None = 0.15) -> AsyncGenerator[Event, None]:
        """All that happens in the run, from its beginning to `Finished`, also through a restart of Temporal.

        Text is looked for every `text_interval` seconds. With None, only the answer comes, whole, at the end.
        """
        return Watch(self._temporal, self._task_queue, self).follow(text_interval)

    async def timeline(self) -> Timeline:
        """Its steps so far. Needs no worker."""
        return await asking(partial(timeline_of, self._queues, self))

    async def abort(self) -> bool:
        """Aborts this run and no other. False if it had ended."""
        return await asking(self._abort)

    async def status(self) -> Status:
        """What it is doing now. A run that has started needs a worker to say so."""
        return await asking(self._status)

    async def approve(self, call_id: str, *, by: str | None = None) -> None:
        """`by` says who decided, and shows in the timeline."""
        await self._update("approve", {"call_id": call_id, **_signed(by)})

    async def deny(self, call_id: str, reason: str = "", *, by: str | None = None) -> None:
        await self._update("deny", {"call_id": call_id, "reason": reason, **_signed(by)})

    async def tool_result(self, call_id: str, result: Any, *, is_error: bool = False) -> None:
        """Answers a call of one of the request's `client_tools`, with text or anything that JSON can hold."""
        await self._update(
            "tool_result", {"call_id": call_id, "result": to_jsonable_python(result), "is_error": is_error}
        )

    async def place(self) -> Place:
        """Where it is now. A prompt that steered another run is wherever that run is."""
        return await self._locate(wait=False)

    async def turn(self) -> Started | Settled:
        """Waits until it has left the queue."""
        while isinstance(place := await self._locate(wait=True), InQueue):
            pass
        return place

    async def _locate(self, *, wait: bool) -> Place:
        place = self._place
        if isinstance(place, InQueue):
            place = await self._finder.follow(place, wait=wait)
        place = place or await self._find()
        while isinstance(place, Settled) and place.joined:
            self._finder = Finder(self._queues, RunName(self.session, place.joined))
            self._place = place
            place = await self._find()
        self._place = place
        return place

    async def _find(self) -> Place:
        for pause in (0, *_LISTING_LAG_S):
            await asyncio.sleep(pause)
            if place := await self._finder.now():
                return place
            await self._finder.catch_up()
        raise NotFound(f"Temporal has no run {self.name}. Check the name; `outlast runs` lists recent ones.")

    async def _outcome(self) -> Result:
        place = await self.turn()
        if isinstance(place, Settled):
            return Result.without_answer(self._finder.name, place.error).but(tenant=place.tenant)
        return await outcome_of(self._temporal, self._finder.name, place.execution)

    async def _abort(self) -> bool:
        place = await self.place()
        if was_queued := isinstance(place, InQueue):
            # The current run is told too, since it may hold the prompt as steering.
            for workflow_id in (queue_workflow(self.session), session_workflow(self.session)):
                handle = self._temporal.get_workflow_handle(workflow_id)
                await unless_gone(handle.signal("withdraw", self._finder.name.id))
            # It may be starting this very moment. With no worker there is nothing to wait for.
            with suppress(TimeoutError):
                place = await asyncio.wait_for(self.turn(), _WITHDRAWAL_S)
        if isinstance(place, Started) and (current := await self._if_current()):
            return await unless_gone(current.cancel())
        return was_queued

    async def _status(self) -> Status:
        place = await self.place()
        if isinstance(place, InQueue):
            return Status(run=self.name, doing="queued")
        if handle := await self._if_current():
            return Status.model_validate(await handle.query("status"))
        result = await self.result()
        return Status(run=self.name, doing=result.status, usage=result.usage)

    async def _if_current(self) -> WorkflowHandle[Any, Any] | None:
        """A handle that follows this run across continue-as-new, but never reaches another run."""
        if not isinstance(self._place, Started):
            return None
        current = await if_running(self._temporal, session_workflow(self.session))
        if current is None:
            return None
        is_ours = self._place.execution in (current.run_id, current.raw_info.first_run_id)
        if not is_ours and await current.memo_value(ID_MEMO, None) != self._finder.name.id:
            return None
        return self._temporal.get_workflow_handle(
            current.id, first_execution_run_id=current.raw_info.first_run_id
        )

    async def _update(self, name: str, argument: dict[str, Any]) -> None:
        id = uuid.uuid4().hex  # so that an update that is sent again is not refused as a second one

        async def send() -> bool:
            await self.place()
            handle = await self._if_current()
            return handle is not None and await unless_gone(handle.execute_update(name, argument, id=id))

        try:
            if not await asking(send):
                raise NotFound(f"{self.name} is not running, so no call of it waits.")
        except WorkflowUpdateFailedError as error:
            raise InvalidRequest(getattr(error.cause, "message", str(error.cause))) from None

    def _typed(self, result: Result) -> Result:
        if self.output_type is None or result.status != "completed":
            return result
        return result.but(output=self.output_type.model_validate(result.output))


def _signed(by: str | None) -> dict[str, str]:
    return {} if by is None else {"by": by}
