"""A run as its workflow knows it: the plan, the tally, and whether it must stop."""

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from typing import Any, TypeVar

from temporalio import workflow

from outlast.contracts.base import Model
from outlast.contracts.launch import priority
from outlast.contracts.result import Error, Failure, Usage
from outlast.contracts.steps import DECISION, Decided, Plan, Ruling, RunRef, Step
from outlast.policy.state import Recovery
from outlast.policy.tally import Tally
from outlast.workflows import steps

In = TypeVar("In")
Out = TypeVar("Out")

# Activities enforce their own timeouts, so that they can say what happened. Temporal's is a backstop.
TIMEOUT_MARGIN_S = 180


class Ended(Exception):
    """The run ends with an error or, without one, as aborted."""

    def __init__(self, error: Error | None) -> None:
        self.error = error


class Outgrown(Exception):
    """The history is long, and this is a safe place to continue as new."""


class Carried(Model):
    """All that a run takes along when it continues as new."""

    ref: RunRef
    plan: Plan
    tally: Tally
    recovery: Recovery
    deadline: float | None


class ActiveRun:
    def __init__(self, carried: Carried) -> None:
        self.ref, self.plan, self.tally = carried.ref, carried.plan, carried.tally
        self.recovery, self.deadline = carried.recovery, carried.deadline
        self.halted: Ended | None = None
        self.doing = "starting"
        self.until: datetime | None = None

    def carried(self) -> Carried:
        return Carried(
            ref=self.ref, plan=self.plan, tally=self.tally, recovery=self.recovery, deadline=self.deadline
        )

    def check(self) -> None:
        """An activity that succeeds as a cancel arrives swallows it, so each new step asks again."""
        if workflow.cancellation_reason() is not None:
            raise Ended(None)
        if self.halted:
            raise self.halted

    def stop_if_outgrown(self) -> None:
        info = workflow.info()
        if info.is_continue_as_new_suggested() or info.get_current_history_length() > self.plan.long_history:
            raise Outgrown

    def patience_clock(self) -> float:
        """The time as the policy sees it. It stands still while the run is in line for a key."""
        return workflow.time() - self.tally.paced_s + self.tally.skipped_s

    def show(self, doing: str, for_s: float | None = None) -> None:
        self.doing = doing
        self.until = None if for_s is None else workflow.now() + timedelta(seconds=for_s)
        until = f" until {self.until:%H:%M:%S} UTC" if self.until else ""
        lines = [doing + until, *filter(None, [self.tally.progress])]
        # Indented, so that the UI's Markdown shows a model's words as they are.
        workflow.set_current_details("\n".join(f"    {' '.join(line.split())}" for line in lines))

    def local(self, step: Step[In, Out], input: In, summary: str | None = None) -> Awaitable[Out]:
        self.check()
        return steps.local(step, input, summary)

    def regular(
        self, step: Step[In, Out], input: In, summary: str, timeout_s: float, task_queue: str | None = None
    ) -> Awaitable[Out]:
        self.check()
        self.show(summary)
        timeout_s += TIMEOUT_MARGIN_S
        return steps.regular(
            step,
            input,
            summary,
            timeout_s=timeout_s,
            task_queue=task_queue,
            priority=priority(self.plan.lane, self.plan.tenant),
            heartbeat_timeout_s=self.plan.heartbeat_timeout_s,
        )

    async def sleep(self, seconds: float, summary: str) -> None:
        self.check()
        if self.plan.skips_waits:
            self.note(skipped_s=self.tally.skipped_s + seconds)
            return
        self.show(summary, seconds)
        await workflow.sleep(seconds, summary=steps.brief(summary))

    def note(self, **changes: object) -> None:
        self.tally = self.tally.but(**changes)

    def wrote(self, position: int | None = None) -> None:
        """Notes an entry of the transcript, so that a store that has lost it is found out."""
        self.ref = self.ref.but(length=position or self.ref.length + 1)

    def risk(self, is_possible: bool = True) -> Callable[[bool], None]:
        """Assumes that a step has side effects. Tell the returned function whether it really had."""
        before = self.tally.replay_invalid
        self.note(replay_invalid=before or is_possible)
        return lambda had_one: self.note(replay_invalid=before or had_one)

    def spend(self, usage: Usage, cost: float | None) -> None:
        self.tally = self.tally.spending(usage, cost)

    async def report(
        self, failure: Failure, why: str, wait_s: float, step: dict[str, Any] | None = None
    ) -> Ruling:
        """Puts a failure and its cure in the history, the result and the log. Returns the history's."""
        decided = Decided(run=self.ref, failure=failure, why=why, wait_s=wait_s, step=step)
        ruling = await self.local(DECISION, decided, decided.summary)
        self.tally = self.tally.failing(Failure.model_validate(ruling.model_dump(exclude={"step"})))
        return ruling
