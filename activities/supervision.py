"""What every activity gets: heartbeats, log fields, and errors that Temporal knows how to treat."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn, TypeVar

from temporalio import activity, worker
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory, FailureError

from outlast.activities.slow import IsSlow
from outlast.config.schema import WorkerSettings
from outlast.contracts.messages import Snapshot
from outlast.contracts.steps import HEARTBEAT_TIMEOUT_S, SLOW, OfRun
from outlast.errors import OutlastError, StoreError
from outlast.secrets.redaction import redact, redact_unfinished
from outlast.telemetry import logs

T = TypeVar("T")

# An abort reaches an activity in the answer to a heartbeat, and streamed text leaves in one.
USUAL_BEAT_S = 1
BEATS_PER_SECOND = 200
"""For the whole worker. Each is a write in Temporal, and a small server that is kept busy loses some."""
BUSY_BEAT_S = 1.5
"""The most that a busy worker stretches its beats to."""
SNAPSHOT_CHARS = 8000
STORE_OUTAGE_S = 300
_LONGEST_FAILING_TRY_S = 120
"""A try that lasted longer than this must have had the store at first."""
_FORGET_AFTER_S = 1800

log = logging.getLogger(__name__)


def heartbeat_timeout_s(beat_s: float) -> float:
    """Allows for one lost beat, and for a busy server."""
    return HEARTBEAT_TIMEOUT_S + 2 * (beat_s - USUAL_BEAT_S)


def beat_s(timeout_s: float) -> float:
    """The inverse, so that any worker keeps to the timeout that a run began with."""
    return max(USUAL_BEAT_S + (timeout_s - HEARTBEAT_TIMEOUT_S) / 2, min(timeout_s / 4, 0.5))


async def until_shutdown(waiting: Awaitable[T]) -> T:
    """For a step that only waits: it moves to another worker at once, and holds up no drain."""
    tasks = asyncio.ensure_future(waiting), asyncio.create_task(activity.wait_for_worker_shutdown())
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if tasks[0].done():
            return tasks[0].result()
        raise ApplicationError("Its worker is stopping.", category=ApplicationErrorCategory.BENIGN)
    finally:
        for task in tasks:
            task.cancel()


class Stream:
    """The text of an attempt so far. Any thread may write to it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._pieces: deque[str] = deque()
        self._shown = Snapshot()
        self._held_back = ""
        self.grown = asyncio.Event()
        """Is set while there is text that no snapshot has."""

    def write(self, text: str) -> None:
        if text:
            self._pieces.append(text)
            if not self.grown.is_set():
                self._loop.call_soon_threadsafe(self.grown.set)

    def snapshot(self) -> Snapshot:
        self.grown.clear()
        if pieces := [self._pieces.popleft() for _ in range(len(self._pieces))]:
            fresh = redact(self._held_back + "".join(pieces))
            safe = redact_unfinished(fresh)
            self._held_back = fresh[len(safe) :]
            text = self._shown.text + safe.encode(errors="replace").decode()
            dropped = max(len(text) - SNAPSHOT_CHARS, 0)
            self._shown = Snapshot(offset=self._shown.offset + dropped, text=text[dropped:])
        return self._shown


stream: ContextVar[Stream] = ContextVar("stream")


class _Failing(NamedTuple):
    since: float
    last: float


class StoreOutages:
    """How long each step has been failing for want of the store, as far as this worker has seen."""

    def __init__(self) -> None:
        self._steps: dict[object, _Failing] = {}
        """The one that failed longest ago comes first."""

    def note(self, step: object, began: float, now: float) -> float:
        """Notes a failed try, and returns the seconds since the first failure of its outage."""
        while self._steps and now - self._steps[oldest := next(iter(self._steps))].last > _FORGET_AFTER_S:
            del self._steps[oldest]
        earlier = self._steps.pop(step, None)
        since = earlier.since if earlier and now - began <= _LONGEST_FAILING_TRY_S else now
        self._steps[step] = _Failing(since, now)
        return now - since


class Supervision(worker.Interceptor):
    def __init__(self, settings: WorkerSettings) -> None:
        self._stream_interval_s = settings.text_every_s
        self.heartbeat_timeout_s = heartbeat_timeout_s(settings.heartbeat)
        self._beating = 0
        self.outages = StoreOutages()

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Supervised(next, self)

    async def beat(self, text: Stream, every_s: float) -> NoReturn:
        """Temporal Cloud bills each beat, so they come faster than `every_s` only with new text."""
        is_counted = every_s <= BUSY_BEAT_S
        self._beating += is_counted
        try:
            while True:
                busy_s = min(self._beating / BEATS_PER_SECOND, BUSY_BEAT_S)
                least_s = max(min(self._stream_interval_s, every_s), busy_s)
                await asyncio.sleep(least_s)
                with suppress(TimeoutError):
                    async with asyncio.timeout(every_s - least_s):
                        await text.grown.wait()
                snapshot = text.snapshot()
                activity.heartbeat(*([snapshot] if snapshot.text else []))
        finally:
            self._beating -= is_counted


class _Supervised(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, supervision: Supervision) -> None:
        super().__init__(next)
        self._supervision = supervision

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        info, began, beating = activity.info(), time.monotonic(), None
        if input.args and isinstance(step := input.args[0], OfRun):
            logs.about_run(step.run)
        stream.set(text := Stream())
        if info.heartbeat_timeout and not info.is_local:
            every_s = beat_s(info.heartbeat_timeout.total_seconds())
            beating = asyncio.create_task(self._supervision.beat(text, every_s))
        try:
            return await self.next.execute_activity(input)
        except FailureError:
            raise
        except IsSlow:
            failure = ApplicationError(
                "This step goes on as a regular activity.",
                self._supervision.heartbeat_timeout_s,
                type=SLOW,
                non_retryable=True,
                category=ApplicationErrorCategory.BENIGN,
            )
        except StoreError as error:
            down_s = self._supervision.outages.note(
                (info.workflow_run_id, info.activity_id), began, time.monotonic()
            )
            failure = ApplicationError(str(error), type=error.reason, non_retryable=down_s > STORE_OUTAGE_S)
        except OutlastError as error:
            failure = ApplicationError(redact(str(error)), type=error.reason, non_retryable=True)
        except Exception as error:
            log.exception("%s failed", info.activity_type)
            message = redact(f"{info.activity_type} failed: {error!r}")[:500] + ". The worker's log has more."
            failure = ApplicationError(message, type="internal", non_retryable=True)
        finally:
            if beating:
                beating.cancel()
        raise failure  # outside the handlers, or Temporal would record the unredacted cause
