"""Waits for a call's turn, where many runs share a key or a route is down."""

from typing import TypeVar

from temporalio import workflow

from outlast.contracts.result import Failure
from outlast.contracts.steps import AUTH_PROFILE, PACE, Ask, Fault, KeyLookup
from outlast.policy.advice import duration
from outlast.workflows.active_run import ActiveRun

A = TypeVar("A", bound=Ask)


async def await_turn(run: ActiveRun, ask: A, *, may_continue_as_new: bool) -> A | Fault:
    """Returns the call with its turn, or why it should go elsewhere."""
    turn = await run.local(PACE, ask)
    if turn.sleep_s:
        failure = Failure(
            model=ask.route, profile=ask.profile, reason="rate_limit", message=turn.why, action="wait"
        )
        await run.report(failure, f"wait about {duration(turn.due_in_s)} for a turn", turn.due_in_s)
    while turn.sleep_s:
        began = workflow.time()
        await run.sleep(turn.sleep_s, f"wait for a turn on {ask.profile}, behind {turn.ahead} (rate_limit)")
        run.note(paced_s=run.tally.paced_s + workflow.time() - began)
        if may_continue_as_new:
            run.stop_if_outgrown()
        turn = await run.local(PACE, ask.but(may_leave=False))
    if turn.fault and not turn.fault.down:
        lookup = KeyLookup(run=run.ref, route=ask.route, skip=(ask.profile,))
        return turn.fault.but(keys=await run.local(AUTH_PROFILE, lookup, f"find a key for {ask.route}"))
    return turn.fault or ask.but(turn=turn.granted)
