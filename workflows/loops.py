"""The turn, and the three loops that get each of its model calls answered.

Nothing is decided here. `outlast.policy` decides, and this carries it out.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from temporalio import workflow

from outlast.contracts.calls import Diagnosis
from outlast.contracts.result import Failure
from outlast.contracts.steps import AUTH_PROFILE, RECORD, Fault, KeyLookup, Record, Replied
from outlast.policy import corrections, overflow, routes
from outlast.policy.recovery import decide
from outlast.policy.state import NextStep, Recovery
from outlast.workflows.active_run import ActiveRun, Ended
from outlast.workflows.calls import Faulted, attempt
from outlast.workflows.compaction import compact
from outlast.workflows.inbox import Inbox
from outlast.workflows.tools import run_tools

Call = Callable[[Recovery], Awaitable[Replied]]


async def take_turn(run: ActiveRun, inbox: Inbox) -> None:
    """Returns once the model has answered."""
    loops = Loops(run, run.recovery)
    while True:
        if limit := run.tally.limit_reached(run.plan):
            raise Ended(limit)
        reply = await loops.serve(partial(attempt, run, inbox))
        if reply.calls:
            await run_tools(run, inbox, reply.calls)
            loops.state = loops.state.after_progress()
        elif reply.flaw and (
            decision := corrections.correct(run.plan, loops.state, reply.flaw, reply.flaw_detail)
        ):
            await loops.carry_out(
                decision,
                Diagnosis(reason=reply.flaw, message=corrections.describe(reply.flaw, reply.flaw_detail)),
            )
        else:
            return


class Loops:
    def __init__(self, run: ActiveRun, state: Recovery) -> None:
        self.run, self.state = run, state

    async def serve(self, call: Call) -> Replied:
        while True:  # while there is patience left
            while route := self.state.route:  # L1: the model, then each fallback
                while await self.auth_profile(route):  # L2: keys, mends and compaction
                    try:
                        return await call(self.state)  # L3: one API call
                    except Faulted as failed:
                        await self.recover(failed.fault)
            await self.run.sleep(max(self.state.wake_at - workflow.time(), 0.001), self.state.waiting_for)
            self.state = routes.awake(self.run.plan, self.state)

    async def auth_profile(self, route: str) -> str | None:
        """The key to use, or None once the route has been left."""
        while self.state.route == route and not self.state.profile:
            lookup = KeyLookup(run=self.run.ref, route=route, skip=self.state.used_up)
            keys = await self.run.local(AUTH_PROFILE, lookup, f"find a key for {route}")
            self.state, fault = routes.take_key(self.state, keys)
            if fault:
                await self.recover(fault)
        return self.state.profile if self.state.route == route else None

    async def recover(self, fault: Fault) -> None:
        decision = decide(self.run.plan, self.state, fault, workflow.time(), workflow.random().random())
        await self.carry_out(decision, fault.diagnosis)
        if decision.compact and fault.sizes:
            summaries = Loops(self.run, overflow.for_summary(self.state))
            if refusal := await compact(self.run, summaries, decision.compact, fault.sizes.room):
                self.state, fault = overflow.not_cured(self.state, fault, refusal)
                await self.recover(fault)
            else:
                self.state = overflow.after_compaction(self.state)

    async def carry_out(self, decision: NextStep, diagnosis: Diagnosis) -> None:
        run, before, self.state = self.run, self.state, decision.state
        failure = Failure(
            model=before.current,
            profile=before.profile,
            reason=diagnosis.reason,
            message=diagnosis.message,
            retry_after_s=diagnosis.retry_after_s,
            action=decision.action,
        )
        wait_s = decision.delay_s if self.state.route else max(self.state.wake_at - workflow.time(), 0)
        await run.report(failure, decision.why, wait_s)
        if decision.error:
            raise Ended(decision.error)
        if decision.mark:
            await run.local(
                RECORD, Record(run=run.ref, key=f"mark:{run.tally.calls}", body=decision.mark), decision.why
            )
        if decision.delay_s:
            await run.sleep(decision.delay_s, f"{decision.why} ({diagnosis.reason})")
