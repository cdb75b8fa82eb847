"""What every activity gets: heartbeats, log fields, and errors that Temporal knows how to treat."""

import asyncio
import logging
import time
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from typing import Any

from temporalio import activity, worker
from temporalio.exceptions import ApplicationError, FailureError

from outlast.contracts.messages import Snapshot
from outlast.contracts.steps import OfRun
from outlast.errors import OutlastError, StoreError
from outlast.secrets.redaction import redact, redact_unfinished
from outlast.telemetry import logs

# An abort reaches an activity in the answer to a heartbeat.
QUICKEST_BEAT_S, SLOWEST_BEAT_S = 0.2, 1.5
BEATS_PER_SECOND = 200
"""For the whole worker. Each is a write in Temporal, and a small server that is kept busy loses some."""
SNAPSHOT_CHARS = 8000
STORE_OUTAGE = timedelta(minutes=5)

log = logging.getLogger(__name__)


class Stream:
    """The text of an attempt so far."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._shown = Snapshot()
        self._held_back = ""

    def write(self, text: str) -> None:
        self._pieces.append(text)

    def snapshot(self) -> Snapshot:
        if self._pieces:
            fresh = redact(self._held_back + "".join(self._pieces))
            safe = redact_unfinished(fresh)
            self._pieces, self._held_back = [], fresh[len(safe) :]
            text = self._shown.text + safe.encode(errors="replace").decode()
            dropped = max(len(text) - SNAPSHOT_CHARS, 0)
            self._shown = Snapshot(offset=self._shown.offset + dropped, text=text[dropped:])
        return self._shown


stream: ContextVar[Stream] = ContextVar("stream")


class Supervision(worker.Interceptor):
    def __init__(self, stream_interval_s: float) -> None:
        self._stream_interval_s = stream_interval_s
        self._beating = 0

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Supervised(next, self)

    async def beat(self, text: Stream) -> None:
        self._beating += 1
        snapshot, taken = Snapshot(), 0.0
        try:
            while True:
                await asyncio.sleep(
                    min(max(self._beating / BEATS_PER_SECOND, QUICKEST_BEAT_S), SLOWEST_BEAT_S)
                )
                if self._stream_interval_s and time.monotonic() - taken >= self._stream_interval_s:
                    snapshot, taken = text.snapshot(), time.monotonic()
                activity.heartbeat(*([snapshot] if snapshot.text else []))
        finally:
            self._beating -= 1


class _Supervised(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, supervision: Supervision) -> None:
        super().__init__(next)
        self._supervision = supervision

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        info = activity.info()
        if input.args and isinstance(step := input.args[0], OfRun):
            logs.about_run(step.run)
        stream.set(text := Stream())
        beating = None if info.is_local else asyncio.create_task(self._supervision.beat(text))
        try:
            return await self.next.execute_activity(input)
        except FailureError:
            raise
        except StoreError as error:
            lost = datetime.now(UTC) - info.scheduled_time > STORE_OUTAGE
            failure = ApplicationError(str(error), type=error.reason, non_retryable=lost)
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
