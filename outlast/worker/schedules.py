"""Keeps a task queue's heartbeat Schedule in line with the config.

The Schedule holds only the interval. Each poll reads the other settings when it fires.
"""

import asyncio
import logging
import math
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import NoReturn

from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleIntervalSpec,
    SchedulePolicy,
    ScheduleSpec,
    ScheduleUpdate,
    ScheduleUpdateInput,
)
from temporalio.service import RPCError, RPCStatusCode

from outlast.config import Config, ConfigFile
from outlast.errors import ConfigError

LOOK_EVERY_S = 2.0
RETRY_AFTER_S = 30.0
# Polls that were missed while Temporal was down are not made up for.
CATCH_UP = timedelta(minutes=1)

log = logging.getLogger(__name__)


def interval(config: Config) -> timedelta | None:
    """None when there is nothing to poll. A Schedule counts in whole seconds."""
    heartbeat = config.agents["default"].heartbeat
    return timedelta(seconds=math.ceil(heartbeat.every)) if heartbeat.on and heartbeat.poll else None


class HeartbeatSchedule:
    def __init__(self, temporal: Client, task_queue: str) -> None:
        self._temporal, self._task_queue = temporal, task_queue
        self.handle = temporal.get_schedule_handle(f"heartbeat:{task_queue}")

    async def follow(self, config_file: ConfigFile) -> NoReturn:
        """Writes at first and after a change only, so that workers whose configs differ do not fight."""
        in_line, applied = False, None
        while True:
            try:
                with suppress(ConfigError):  # each run says what is wrong, and the Schedule stays
                    wanted = interval(config_file.read())
                    if not in_line or wanted != applied:
                        await self.apply(wanted)
                        in_line, applied = True, wanted
            except RPCError as error:
                log.warning("cannot update the heartbeat's Schedule, and will try again: %s", error)
                in_line = False
                await asyncio.sleep(RETRY_AFTER_S)
            await asyncio.sleep(LOOK_EVERY_S)

    async def apply(self, every: timedelta | None) -> None:
        await (self._set(every) if every else self._delete())

    async def _set(self, every: timedelta) -> None:
        spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(every)])
        action = ScheduleActionStartWorkflow("HeartbeatPoll", id=self.handle.id, task_queue=self._task_queue)

        def retimed(found: ScheduleUpdateInput) -> ScheduleUpdate | None:
            """Leaves the rest as it is, such as an operator's pause."""
            schedule = found.description.schedule
            if [each.every for each in schedule.spec.intervals] == [every]:
                return None
            return ScheduleUpdate(replace(schedule, spec=spec))

        try:
            await self._temporal.create_schedule(
                self.handle.id, Schedule(action, spec, SchedulePolicy(catchup_window=CATCH_UP))
            )
        except ScheduleAlreadyRunningError:
            await self.handle.update(retimed)
        log.info("heartbeat scheduled", extra={"fields": {"every_s": every.total_seconds()}})

    async def _delete(self) -> None:
        try:
            await self.handle.delete()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
