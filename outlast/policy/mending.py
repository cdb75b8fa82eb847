"""Cures that change the request and send it again, to the same model with the same key."""

from typing import Any

from outlast.contracts.base import THINKING_LEVELS, Thinking
from outlast.contracts.steps import Fault
from outlast.contracts.transcript import SetAside, Shrink
from outlast.policy.state import NextStep, Recovery

MODEST_OUTPUT_CAP = 4096


def mend(state: Recovery, fault: Fault) -> NextStep | None:
    diagnosis = fault.diagnosis
    if diagnosis.reason == "auth" and fault.refreshable and state.profile not in (None, *state.refreshed):
        return NextStep(state.but(refreshed=(*state.refreshed, state.profile)), "mend", "fetch a fresh token")
    if diagnosis.switch and diagnosis.switch not in state.tuning.switches:
        reworded = state.tuned(switches=(*state.tuning.switches, diagnosis.switch))
        return NextStep(reworded, "mend", f"reword the request: {diagnosis.switch.replace('_', ' ')}")
    match diagnosis.reason, diagnosis.rejected:
        case "thinking_unsupported", _:
            return _other_thinking(state, diagnosis.thinking_levels)
        case "image_too_large", _:
            return _once(state, "shrink the images", mark=Shrink(edge=diagnosis.image_edge_limit))
        case "bad_request", "output_cap":
            return lower_output_cap(state, diagnosis.output_limit)
        case "bad_request", "reasoning":
            return _once(state, "leave out earlier reasoning", mark=SetAside(what="reasoning"))
        case "bad_request", "image":
            return _once(state, "leave out earlier images", mark=SetAside(what="earlier_images"))
    return None


def lower_output_cap(state: Recovery, limit: int | None) -> NextStep | None:
    asked = state.tuning.max_output_tokens or 2 * MODEST_OUTPUT_CAP
    cap = limit or max(min(asked // 2, MODEST_OUTPUT_CAP), 1)
    return _once(state.tuned(max_output_tokens=cap), "lower the output cap")


def step_down(level: Thinking | None) -> Thinking:
    return THINKING_LEVELS[max(_rank(level) - 1, 0)]


def _once(state: Recovery, cure: str, **what: Any) -> NextStep | None:
    if cure in state.here.mends:
        return None
    return NextStep(state.noting(mends=(*state.here.mends, cure)), "mend", cure, **what)


def _other_thinking(state: Recovery, stated: tuple[Thinking, ...] | None) -> NextStep | None:
    """The nearest level that the model may take, the lower of two, and at last no setting at all."""
    level = state.tuning.thinking
    refused = (*state.here.refused_thinking, level)
    levels = THINKING_LEVELS if stated is None else stated
    nearest = sorted(levels, key=lambda each: (abs(_rank(each) - _rank(level)), _rank(each)))
    if level != "off":  # whoever asked for some thinking would rather have more than none
        nearest.sort(key=lambda each: each == "off")
    for other in (*nearest, None):
        if other not in refused:
            mended = state.noting(refused_thinking=refused).tuned(thinking=other)
            return NextStep(mended, "mend", f"think at level {other}" if other else "send no thinking level")
    return None


def _rank(level: Thinking | None) -> int:
    return THINKING_LEVELS.index(level or "medium")
