"""What to tell a model whose reply is no answer."""

from dataclasses import replace

from outlast.contracts.result import Error, Flaw
from outlast.contracts.steps import Plan
from outlast.contracts.transcript import Correction
from outlast.policy.mending import step_down, thinking_warning
from outlast.policy.routes import fall_back, give_up, next_route
from outlast.policy.state import Closed, NextStep, Recovery

CAPS: dict[Flaw, int] = {"planning_only": 2, "reasoning_only": 2, "empty_response": 1, "invalid_output": 2}
LEAKED_CALL_CAP = 2

LEAKED_CALL, CUT_SHORT = "leaked_call", "cut_short"
"""Kinds of `invalid_output`."""

_UNKNOWN = "unknown"
"""Stands for a flaw that a newer worker found."""

FLAWS: dict[str, str] = {
    _UNKNOWN: "The model's reply is no answer.",
    "planning_only": "The model announced a plan and did not act on it.",
    "reasoning_only": "The model reasoned but gave no answer.",
    "empty_response": "The model's reply was empty.",
    "invalid_output": "The answer does not match `output_schema`.",
    CUT_SHORT: "The answer was cut off before its JSON was complete.",
    LEAKED_CALL: "The model wrote a tool call as text, so nothing ran. Check its server's tool-call parser.",
}

_INSTRUCTIONS: dict[str, str] = {
    _UNKNOWN: "Your last reply could not be used. Write the answer or make the next tool call now.",
    "planning_only": "You described what you would do, but nothing was done. Call a tool now to carry out "
    "the first step. If something prevents that, say what it is.",
    "reasoning_only": "Your last reply held reasoning only, which the user cannot see. Build on it, and "
    "write the answer or make the next tool call now.",
    "empty_response": "Your last reply was empty. Carry on from this point, and write the answer or make "
    "the next tool call. Do not repeat work that is done.",
    "invalid_output": "Your last reply does not match the required JSON Schema. Send the corrected JSON "
    "value and nothing else.",
    CUT_SHORT: "Your last reply was cut off at the output limit. Send a shorter JSON value that is complete.",
    LEAKED_CALL: "Your last reply held a tool call written as text, so nothing was run. Make the call "
    "through the tool-calling interface, with no markup in your text. If it was only an example, put it in "
    "a code block and explain it.",
}
_ASK_AGAIN = "tell the model, and ask again"
_LANGUAGE = "Keep to the user's language."

GO_AHEAD = Correction(
    text="The user has agreed. Without restating the plan, begin with the first tool call that it needs, "
    f"and keep any comment short. {_LANGUAGE}"
)


def describe(flaw: Flaw, detail: str, kind: str | None = None) -> str:
    return f"{_wording(FLAWS, flaw, kind)} {detail}".strip()


def correct(
    plan: Plan, state: Recovery, flaw: Flaw, detail: str = "", kind: str | None = None
) -> NextStep | None:
    """None delivers the reply as it is."""
    error = Error(reason=flaw, message=describe(flaw, detail, kind))
    instruction = _wording(_INSTRUCTIONS, flaw, kind)
    mark = Correction(text=" ".join(filter(None, (instruction, detail, _LANGUAGE))))
    if kind == LEAKED_CALL:
        return _after_a_leak(plan, state, error, mark)
    given = state.corrections.count(flaw)
    if given >= plan.correction_caps.get(flaw, 0):
        if flaw == "planning_only":
            return None
        return give_up(state, error)
    step = NextStep(state.but(corrections=(*state.corrections, flaw)), "correct", _ASK_AGAIN, mark=mark)
    if flaw == "reasoning_only" and given and (before := state.tuning.thinking) != "off":
        level = step_down(before)
        return replace(
            step,
            state=step.state.tuned(thinking=level),
            why=f"{_ASK_AGAIN} at thinking level {level}",
            warning=thinking_warning(state.route, before, level),
        )
    return step


def _wording(texts: dict[str, str], flaw: Flaw, kind: str | None) -> str:
    return texts.get(kind or flaw) or texts.get(flaw) or texts[_UNKNOWN]


def _after_a_leak(plan: Plan, state: Recovery, error: Error, mark: Correction) -> NextStep:
    """The fault often lies with the server, so each route gets its own tries."""
    if state.here.mends.count(LEAKED_CALL) < LEAKED_CALL_CAP:
        return NextStep(
            state.noting(mends=(*state.here.mends, LEAKED_CALL)), "correct", _ASK_AGAIN, mark=mark
        )
    state = state.noting(closed=Closed(error=error))
    return replace(fall_back(plan, state), mark=mark) if next_route(plan, state) else give_up(state, error)
