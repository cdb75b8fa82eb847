"""Follows a live run: its steps from the history, and its text from each attempt's activity heartbeats."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from typing import Protocol

import temporalio.client
from temporalio.service import RPCError

from outlast.client import events, lookup
from outlast.client.connection import is_passing, translated
from outlast.client.conversations import read_messages
from outlast.client.history import History
from outlast.client.outages import PAUSE_S, patiently
from outlast.client.workers import Neglect
from outlast.contracts.conversations import PageRequest
from outlast.contracts.messages import Settled, Snapshot
from outlast.contracts.names import queue_workflow, session_workflow
from outlast.contracts.result import Result
from outlast.contracts.steps import Replied
from outlast.errors import OutlastError

WORKER_CHECK_S = 1.5
LONG_REMARK_PATIENCE_S = 10


class Followed(Protocol):
    name: str
    session: str

    async def place(self) -> lookup.Place: ...
    async def turn(self) -> lookup.Started | Settled: ...
    async def result(self) -> Result: ...


class ShownText:
    """The text that a watcher has been given, which each snapshot extends or contradicts."""

    def __init__(self) -> None:
        self._text = ""

    def extend(self, snapshot: Snapshot) -> Iterator[events.Event]:
        # Another worker has begun the attempt again, and the model words it differently.
        if not snapshot.text.startswith(self._text[snapshot.offset :][: len(snapshot.text)]):
            yield from self.withdraw("replaced")
        # After a gap, the rest has to wait for the result.
        if (known := len(self._text) - snapshot.offset) >= 0 and (fresh := snapshot.text[known:]):
            self._text += fresh
            yield events.Text(text=fresh)

    def complete(self, answer: str) -> Iterator[events.Event]:
        if not answer.startswith(self._text):
            yield from self.withdraw("replaced")
        yield from self.extend(Snapshot(text=answer))

    def withdraw(self, reason: str) -> Iterator[events.Event]:
        if text := self._text:
            self._text = ""
            yield events.TextWithdrawn(text=text, reason=reason)


class Watch:
    def __init__(self, temporal: temporalio.client.Client, task_queue: str, run: Followed) -> None:
        self._temporal, self._run, self._workflow_id = temporal, run, session_workflow(run.session)
        self._task_queue = task_queue
        self._news: asyncio.Queue[events.Event | Exception] = asyncio.Queue()
        self._draft = ShownText()
        self._history: History | None = None
        self._attempt: int | None = None
        """The number of the one whose text may be the answer."""

    async def follow(self, text_interval: float | None) -> AsyncGenerator[events.Event, None]:
        sources = [
            self._read(with_remarks=bool(text_interval)),
            self._mind_workers(),
            *([self._poll(text_interval)] if text_interval else []),
        ]
        tasks = [asyncio.create_task(source) for source in sources]
        for task in tasks:
            task.add_done_callback(self._pass_on_failure)
        try:
            while True:
                if isinstance(event := await self._news.get(), Exception):
                    raise event
                yield event
                if isinstance(event, events.Finished):
                    return
        finally:
            for task in tasks:
                task.cancel()

    async def _read(self, *, with_remarks: bool) -> None:
        with translated():
            if isinstance(await patiently(self._run.place), lookup.InQueue):
                self._tell(events.Queued())
            if isinstance(place := await patiently(self._run.turn), lookup.Started):
                remark = self._remark if with_remarks else None
                history = History(self._temporal, self._workflow_id, place.execution, self._step, remark)
                self._history = history
                await patiently(lambda: history.read(wait=True))
        result = await self._run.result()
        if result.status != "completed":
            self._tell(*self._draft.withdraw(result.status))
        self._tell(*self._draft.complete(result.text), events.Finished(result=result))

    def _step(self, _key: int, step: events.Step) -> None:
        if isinstance(step, events.Attempt) and step.purpose == "answer":
            self._attempt = None if step.outcome else step.number
            # A flawed reply stands until it is corrected, since it is delivered once the cap is spent.
            if step.outcome not in ("answer", "planning_only"):
                self._tell(*self._draft.withdraw(step.outcome or "replaced"))
        elif isinstance(step, events.Decision):
            self._tell(*self._draft.withdraw(step.failure.reason))
        self._tell(step)

    async def _remark(self, replied: Replied) -> None:
        """Finishes what the model said before its calls, since the last activity heartbeat came earlier."""
        if text := await self._stored_remark(replied) if replied.remark is None else replied.remark:
            self._tell(*self._draft.complete(text))

    async def _stored_remark(self, replied: Replied) -> str:
        """One that is too long for the history. Empty if no worker can give it, or the session is gone."""
        assert self._history
        call, tenant = replied.calls[0], self._history.tenant
        wanted = PageRequest(session=self._run.session, tenant=tenant, limit=1, before=call.position + 1)
        with suppress(OutlastError, TimeoutError):
            async with asyncio.timeout(LONG_REMARK_PATIENCE_S):
                for message in await read_messages(self._temporal, self._task_queue, wanted):
                    if any(each.id == call.id for each in message.calls) and not message.is_cut:
                        return message.text
        return ""

    async def _poll(self, interval: float) -> None:
        while True:
            await asyncio.sleep(interval)
            if self._history and (attempt := self._attempt):
                try:
                    snapshot = await self._snapshot(self._history, attempt)
                except RPCError:  # the reader of the history judges how long an outage may last
                    await asyncio.sleep(PAUSE_S)
                    continue
                if snapshot and attempt == self._attempt:
                    self._tell(*self._draft.extend(snapshot))

    async def _snapshot(self, history: History, attempt: int) -> Snapshot | None:
        found = await lookup.describe(self._temporal, self._workflow_id, history.execution)
        for activity in found.raw_description.pending_activities if found else ():
            if (
                history.activities.get(activity.activity_id) == attempt
                and activity.heartbeat_details.payloads
            ):
                details = await self._temporal.data_converter.decode(activity.heartbeat_details.payloads)
                return Snapshot.model_validate(details[0])
        return None

    async def _mind_workers(self) -> None:
        neglect, is_down = Neglect(self._temporal), False
        while True:
            await asyncio.sleep(WORKER_CHECK_S)
            queue = [] if self._history else [queue_workflow(self._run.session)]
            try:
                if task_queue := await neglect.look(self._workflow_id, *queue):
                    self._tell(events.NoWorker(task_queue=task_queue))
                is_down = False
            except RPCError as error:
                if is_passing(error) and not is_down:
                    is_down = True
                    self._tell(events.Outage())

    def _tell(self, *news: events.Event) -> None:
        for event in news:
            self._news.put_nowait(event)

    def _pass_on_failure(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._news.put_nowait(error)
