"""Runs the tool calls of one message."""

import asyncio
from collections.abc import Sequence
from itertools import groupby

from pydantic_core import to_json
from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError

from outlast.contracts.launch import launch
from outlast.contracts.names import tool_queue
from outlast.contracts.request import Request
from outlast.contracts.result import Result
from outlast.contracts.steps import (
    COLLECT,
    RECORD,
    SCREEN,
    SETTLE,
    TOOL,
    CallRef,
    Collect,
    Dispatch,
    Invoke,
    Record,
    RunRef,
    Settle,
    claim_key,
)
from outlast.policy.advice import NOT_RUN, duration, unknown_outcome
from outlast.policy.tokens import clip
from outlast.workflows import steps
from outlast.workflows.active_run import ActiveRun, Ended
from outlast.workflows.child import result_of
from outlast.workflows.dispatch import dispatch
from outlast.workflows.inbox import Inbox

# Temporal takes no payload over 2 MB, and a workflow that sends one is stuck for good.
MAX_RESULT_BYTES = 1_500_000


async def run_tools(run: ActiveRun, inbox: Inbox, calls: Sequence[CallRef]) -> None:
    """Neighbouring idempotent calls run side by side, and the others in order."""
    for together, group in groupby(calls, key=lambda call: call.idempotent and call.is_plain):
        if together:
            for outcome in await asyncio.gather(
                *(_invoke(run, call) for call in group), return_exceptions=True
            ):
                if outcome:
                    raise outcome
                run.wrote()
        else:
            for call in group:
                await (_invoke(run, call) if call.is_plain else _pause(run, inbox, call))
                run.wrote()


async def _invoke(run: ActiveRun, call: CallRef, *, screened: bool = False) -> None:
    run.check()
    had_side_effects = run.risk(not call.idempotent)
    task_queue = None if call.on_main_queue else tool_queue(workflow.info().task_queue)
    invoked = await run.regular(
        TOOL,
        Invoke(run=run.ref, call=call, screened=screened),
        f"tool {call.name}",
        call.timeout_s,
        task_queue,
    )
    had_side_effects(invoked.ran and not call.idempotent)
    if invoked.error:
        raise Ended(invoked.error)


async def _pause(run: ActiveRun, inbox: Inbox, call: CallRef) -> None:
    """For a call that waits on a person, the caller, a sub-agent or a worker. It holds no slot meanwhile."""
    plan = run.plan
    screened = await run.local(SCREEN, Invoke(run=run.ref, call=call), f"check {call.name}")
    if not (pending := screened.pending):
        return None
    if call.needs_approval and not screened.waived:
        verdict = await inbox.wait_for(run, pending, plan.approval_timeout_s)
        if verdict is None:
            late = f"The call was not run: nobody approved it within {duration(plan.approval_timeout_s)}."
            return await _settle(run, call, late, "no approval in time")
        if verdict.is_error:
            return await _settle(run, call, f"The user denied this call. {verdict.result}".strip(), "denied")
        if call.kind != "tool" and plan.edition > 1:  # a tool's own activity makes its claim
            claim = Record(run=run.ref, key=claim_key(call.position, call.index))
            await run.local(RECORD, claim, f"{call.name}: approved")
    if screened.task:
        return await _delegate(run, call, screened.task)
    if screened.dispatch:
        return await _dispatch(run, call, screened.dispatch)
    if call.kind == "tool":
        return await _invoke(run, call, screened=True)
    run.note(replay_invalid=True)
    if answer := await inbox.wait_for(run, pending.but(needs="result"), plan.client_tool_timeout_s):
        return await _settle(run, call, answer.result, "result from the caller", is_error=answer.is_error)
    late = f"No result came within {duration(plan.client_tool_timeout_s)}, so the outcome is unknown."
    return await _settle(run, call, late, "no result in time")


async def _settle(
    run: ActiveRun, call: CallRef, result: object, summary: str, *, is_error: bool = True, ran: bool = False
) -> None:
    # Stored even after an abort: the caller was told that its result was taken.
    await steps.local(
        SETTLE,
        Settle(run=run.ref, call=call, result=_sendable(result), is_error=is_error, ran=ran),
        f"{call.name}: {summary}",
    )


def _sendable(result: object) -> object:
    if len(encoded := to_json(result)) <= MAX_RESULT_BYTES:
        return result
    text = result if isinstance(result, str) else encoded.decode()
    chars = len(text)
    while len(to_json(clipped := clip(text, chars))) > MAX_RESULT_BYTES:
        chars = chars * 3 // 4
    return clipped


async def _dispatch(run: ActiveRun, call: CallRef, target: Dispatch) -> None:
    had_side_effects = run.risk(not call.idempotent)
    done = await dispatch(run, call, target)
    had_side_effects(done.ran and not call.idempotent)
    await _settle(
        run, call, done.text, "failed" if done.is_error else "done", is_error=done.is_error, ran=done.ran
    )
    if done.is_unknown and target.fails_if_unknown:
        raise Ended(unknown_outcome(call.name, call.id))


async def _delegate(run: ActiveRun, call: CallRef, task: Request) -> None:
    if run.tally.children >= run.plan.max_children:
        spent = f"This run has used its {run.plan.max_children} sub-agents. Do the task yourself."
        return await _settle(run, call, spent, "too many sub-agents")
    if limit := run.tally.limit_reached(run.plan.but(max_steps=run.tally.steps + 1)):
        if run.plan.edition > 1:  # or its claim would say that it may have run
            await _settle(run, call, NOT_RUN, "over a limit")
        raise Ended(limit)
    run.check()
    had_side_effects = run.risk()
    run.note(children=run.tally.children + 1)
    child = RunRef(token="", session=f"sub-{workflow.uuid4().hex[:16]}", id=str(run.tally.children))
    run.show(f"wait for sub-agent {child.name}")
    result: Result | None = None
    try:
        result = await workflow.execute_child_workflow(
            **launch(child.name, run.tally.within_what_is_left(run.plan, task).to_wire()),
            result_type=Result,
            static_summary=f"sub-agent {task.agent}"[:60],
            parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
        )
    except ChildWorkflowError as error:
        result = result_of(error)
    # Also after an abort, so that what the sub-agent spent is counted.
    result = await steps.local(
        COLLECT, Collect(run=run.ref, call=call, child=child, result=result), f"result of {child.name}"
    )
    run.spend(result.usage, result.cost)
    had_side_effects(result.replay_invalid)
    return None
