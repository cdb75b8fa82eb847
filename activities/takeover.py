"""Frees a session that a terminated run still holds in the store."""

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from outlast.client.lookup import if_running
from outlast.store import Store
from outlast.store.runs import Occupancy
from outlast.store.transcripts import Superseded


async def take_over(store: Store, session: str, found: Occupancy | None, token: str | None = None) -> None:
    """`token` is the caller's own, if it is a run."""
    if found and found.holder and found.holder != token:
        # A workflow ID has one live execution. The dead one may be ours: an activity outlives its workflow.
        if not await _is_alive():
            raise Superseded
        await store.runs.evict(session, found.holder)


async def _is_alive() -> bool:
    info = activity.info()
    try:
        return await if_running(activity.client(), info.workflow_id or "", info.workflow_run_id) is not None
    except RPCError as error:
        raise ApplicationError(f"Temporal did not say whether this run is alive: {error}") from None
