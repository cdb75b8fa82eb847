"""Changes a stored session, for the workflow that holds its ID."""

import logging
from contextlib import suppress

from temporalio import activity

from outlast.activities.services import Activities
from outlast.activities.slow import slow
from outlast.activities.takeover import take_over
from outlast.client.lookup import if_running
from outlast.contracts.messages import EDIT_SESSION, Edit
from outlast.contracts.names import SESSION_PREFIX, queue_workflow
from outlast.errors import ConfigError, InvalidRequest
from outlast.harnesses.contract import HarnessSession
from outlast.store.conversations import importing
from outlast.store.sessions import Session

log = logging.getLogger(__name__)


class SessionSteps(Activities):
    @activity.defn(name=EDIT_SESSION.name)
    async def edit_session(self, edit: Edit) -> bool:
        """False if the session was spared."""
        slow()  # a transcript may be long, and a harness is someone else's code
        info, sessions = activity.info(), self.store.sessions
        key, new_id = (info.workflow_id or "").removeprefix(SESSION_PREFIX), info.workflow_run_id or ""
        before = await sessions.current(key)
        if before and edit.idle_since is not None:
            was_used = before.updated_at.timestamp() > edit.idle_since
            if was_used or await if_running(activity.client(), queue_workflow(key)):
                return False
        await take_over(self.store, key, await self.store.runs.occupancy(key))
        match edit.action:
            case "reset":
                await sessions.reset(key, new_id)
            case "restore":
                await sessions.restore(key, edit.checkpoint or 0, new_id)
            case "branch":
                await sessions.branch(edit.source or "", edit.checkpoint, key, new_id)
            case "delete":
                await sessions.delete(key)
            case "import":
                await self.store.database.write(importing(key, edit.tenant, edit.source or ""))
                return True
            case _:
                raise InvalidRequest(f"This worker cannot {edit.action} a session. Upgrade it.")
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
