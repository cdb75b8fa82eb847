"""Cures that change the request and send it again, to the same model with the same key."""

from dataclasses import replace
from typing import Any

from outlast.contracts.base import THINKING_LEVELS, Thinking
from outlast.contracts.steps import Fault
from outlast.contracts.transcript import Correction, SetAside, Shrink
from outlast.policy.state import NextStep, Recovery

MODEST_OUTPUT_CAP = 4096
ROOM_FOR_ALL_THINKING = 32_000
"""The least output cap that cuts no thinking budget."""
MOST_CAP_CUTS = 3
MOST_CALL_CORRECTIONS = 2
CAP_SHARE = 0.75
"""Of the room or the balance that is left, both of which shrink with each step of the run."""

_LOWER_CAP = "lower the output cap"
_CORRECT_CALL = "tell the model, and ask again"
_BAD_CALL = (
    "Your last tool call was refused, so it did not run. Call only the tools that you were given, with "
    "arguments that are valid JSON and match the tool's schema. If you have no tools, answer in words. "
    "The reason given was: "
)


def mend(state: Recovery, fault: Fault) -> NextStep | None:
    diagnosis = fault.diagnosis
    if diagnosis.reason == "auth" and fault.refreshable and state.profile not in (None, *state.refreshed):
        return NextStep(state.but(refreshed=(*state.refreshed, state.profile)), "mend", "fetch a fresh token")
    if diagnosis.switch and diagnosis.switch not in state.tuning.switches:
        reworded = state.tuned(switches=(*state.tuning.switches, diagnosis.switch))
        return NextStep(reworded, "mend", f"reword the request: {diagnosis.switch.replace('_', ' ')}")
    if diagnosis.malformed_call:
        return _correct_call(state, diagnosis.message)
    match diagnosis.reason, diagnosis.rejected:
        case "thinking_unsupported", _:
            return _other_thinking(state, diagnosis.thinking_levels)
        case "image_too_large", _:
            return _once(state, "shrink the images", mark=Shrink(edge=diagnosis.image_edge_limit))
        case "bad_request", "output_cap":
            return lower_output_cap(state, diagnosis.output_limit)
        case "billing", "output_cap" if diagnosis.output_limit:
            return _cap_to_afford(state, diagnosis.output_limit)
        case "bad_request", "reasoning":
            warning = f"{state.route} refused its earlier reasoning, and was called without it."
            return _once(
                state, "leave out earlier reasoning", mark=SetAside(what="reasoning"), warning=warning
            )
        case "bad_request", "image":
            return _once(state, "leave out earlier images", mark=SetAside(what="earlier_images"))
    return None


def lower_output_cap(state: Recovery, limit: int | None) -> NextStep | None:
    """To the stated limit, or else to a guess. None when that is no lower, or was tried often enough."""
    asked = state.tuning.max_output_tokens
    cap = limit or min((asked or 2 * MODEST_OUTPUT_CAP) // 2, MODEST_OUTPUT_CAP)
    if not cap or (asked and cap >= asked) or state.here.mends.count(_LOWER_CAP) >= MOST_CAP_CUTS:
        return None
    bounds_thinking = state.tuning.thinking not in (None, "off") and cap < ROOM_FOR_ALL_THINKING
    warning = f"{state.route} was called with a lower output cap, which also leaves it less room to think."
    lowered = _noted(state.tuned(max_output_tokens=cap), _LOWER_CAP)
    return NextStep(lowered, "mend", _LOWER_CAP, warning=warning if bounds_thinking else None)


def cap_to_fit(state: Recovery, fault: Fault) -> NextStep | None:
    """For a prompt that fits the window, but not beside the output cap. None if too little room is left."""
    diagnosis, sizes = fault.diagnosis, fault.sizes
    if (diagnosis.reason, diagnosis.rejected) != ("context_overflow", "output_cap") or not sizes:
        return None
    room = diagnosis.output_limit or sizes.window - sizes.prompt
    # If a cap within that room was refused, our estimate of the prompt is too low.
    cap = int(min(room, state.tuning.max_output_tokens or room) * CAP_SHARE)
    return lower_output_cap(state, cap) if cap >= min(MODEST_OUTPUT_CAP, sizes.window // 8) else None


def thinking_warning(route: str, asked: Thinking | None, used: Thinking | None) -> str | None:
    """None if the model thinks no less than it was asked to."""
    if asked == "off" or (used and _rank(used) >= _rank(asked)):
        return None
    before = f"level {asked}" if asked else "its default"
    after = {None: "with no thinking setting", "off": "with thinking off"}.get(
        used, f"at thinking level {used}"
    )
    return f"{route} was called {after}, in place of {before}."


def step_down(level: Thinking | None) -> Thinking:
    return THINKING_LEVELS[max(_rank(level) - 1, 0)]


def _once(state: Recovery, cure: str, **what: Any) -> NextStep | None:
    if cure in state.here.mends:
        return None
    return NextStep(_noted(state, cure), "mend", cure, **what)


def _noted(state: Recovery, cure: str) -> Recovery:
    return state.noting(mends=(*state.here.mends, cure))


def _correct_call(state: Recovery, objection: str) -> NextStep | None:
    if state.here.mends.count(_CORRECT_CALL) >= MOST_CALL_CORRECTIONS:
        return None
    # A summary request does not show the transcript's end, so it is only made again.
    mark = None if state.summarising else Correction(text=_BAD_CALL + objection)
    return NextStep(_noted(state, _CORRECT_CALL), "correct", _CORRECT_CALL, mark=mark)


def _cap_to_afford(state: Recovery, affordable: int) -> NextStep | None:
    lowered = lower_output_cap(state, int(affordable * CAP_SHARE))
    warning = f"The credit for {state.route} is low, so the output cap was lowered to what it covers."
    return lowered and replace(lowered, warning=warning)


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
            why = f"think at level {other}" if other else "send no thinking level"
            return NextStep(mended, "mend", why, warning=thinking_warning(state.route, refused[0], other))
    return None


def _rank(level: Thinking | None) -> int:
    return THINKING_LEVELS.index(level or "medium")
