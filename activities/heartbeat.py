"""A heartbeat poll's steps: before the run and after it."""

import logging
from datetime import datetime
from zoneinfo import ZoneInfo

from temporalio import activity

from outlast.activities.services import Activities
from outlast.client.lookup import if_running
from outlast.contracts.heartbeat import ORIGIN, PLAN_POLL, RAISE_ALERT, Poll
from outlast.contracts.names import checked_session, queue_workflow
from outlast.contracts.result import Result
from outlast.plugins.hooks import HeartbeatAlert
from outlast.policy import heartbeat
from outlast.runs.system_prompt import HEARTBEAT_FILE, bootstrap_file
from outlast.secrets.redaction import redact

log = logging.getLogger(__name__)


class Heartbeats(Activities):
    @activity.defn(name=PLAN_POLL.name)
    async def plan_poll(self, _: None) -> Poll:
        agent = (await self.services.config()).agents["default"]
        settings = agent.heartbeat
        if not settings.on or settings.poll is None:  # the Schedule is about to go
            return Poll(skip="off")
        now = datetime.now().astimezone(ZoneInfo(settings.timezone) if settings.timezone else None)
        checklist = bootstrap_file(agent, HEARTBEAT_FILE)
        # A run in progress refuses the start by itself, but a queue leaves the session free between two.
        busy = await if_running(activity.client(), queue_workflow(checked_session(settings.poll))) is not None
        if skip := heartbeat.skip(now.time(), settings.active_hours, checklist, busy=busy):
            return Poll(skip=skip)
        return Poll(session=settings.poll, prompt=heartbeat.prompt(now, checklist and redact(checklist)))

    @activity.defn(name=RAISE_ALERT.name)
    async def raise_alert(self, result: Result) -> bool:
        """False if the answer calls for none."""
        if (text := heartbeat.alert(result.text)) is None:
            return False
        log.warning("heartbeat alert", extra={"fields": {"session": result.session, "run": result.run}})
        await self.services.plugins.notify(
            HeartbeatAlert(result.session, result.run, "default", dict(ORIGIN), text)
        )
        return True
