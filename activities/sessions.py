"""What the session's queue and the operator's edits need."""

import logging
from contextlib import suppress

from temporalio import activity
from temporalio.client import WorkflowHistoryEventFilterType
from temporalio.service import RPCError, RPCStatusCode

from outlast.activities.services import Activities
from outlast.activities.takeover import take_over
from outlast.client.lookup import if_running
from outlast.contracts.messages import AWAIT_SESSION, BUSY_MODE, EDIT_SESSION, Edit
from outlast.contracts.names import SESSION_PREFIX, queue_workflow, session_workflow
from outlast.errors import ConfigError
from outlast.harnesses.contract import HarnessSession
from outlast.store.sessions import Session

log = logging.getLogger(__name__)


class SessionSteps(Activities):
    @activity.defn(name=BUSY_MODE.name)
    async def if_busy(self, agent: str) -> str:
        with suppress(ConfigError, KeyError):  # the run will say what is wrong, in its turn
            return self.services.config_file.read().agents[agent].if_busy
        return "followup"

    @activity.defn(name=AWAIT_SESSION.name)
    async def await_session(self, session: str) -> bool:
        """Returns when the session's current execution has closed."""
        handle = activity.client().get_workflow_handle(session_workflow(session))
        closing = WorkflowHistoryEventFilterType.CLOSE_EVENT
        try:
            async for _ in handle.fetch_history_events(wait_new_event=True, event_filter_type=closing):
                break
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                log.warning("lost sight of session %s: %s", session, error)
        return True

    @activity.defn(name=EDIT_SESSION.name)
    async def edit_session(self, edit: Edit) -> bool:
        """False if the session was spared."""
        info, sessions = activity.info(), self.store.sessions
        key, new_id = (info.workflow_id or "").removeprefix(SESSION_PREFIX), info.workflow_run_id or ""
        before = await sessions.current(key)
        if before and edit.idle_since is not None:
            was_used = before.updated_at.timestamp() > edit.idle_since
            if was_used or await if_running(activity.client(), queue_workflow(key)):
                return False
        await take_over(self.store, key)
        match edit.action:
            case "reset":
                await sessions.reset(key, new_id)
            case "restore":
                await sessions.restore(key, edit.checkpoint or 0, new_id)
            case "branch":
                await sessions.branch(edit.source or "", edit.checkpoint, key, new_id)
            case "delete":
                await sessions.delete(key)
        if before and before.id != new_id:
            await self._tell_harnesses(before)
        return True

    async def _tell_harnesses(self, session: Session) -> None:
        with suppress(ConfigError):
            await self.services.config()
        for id, harness in self.services.harnesses.plugged_in.items():
            if id == session.state.harness or id in session.state.harness_state:
                try:
                    await harness.reset(
                        HarnessSession(session.key, session.id, session.state.harness_state.get(id, {}))
                    )
                except Exception:
                    log.exception("harness %s failed to reset session %s", id, session.key)
