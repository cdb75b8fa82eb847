"""What to tell a model whose reply is no answer."""

from outlast.contracts.result import Error, Flaw
from outlast.contracts.steps import Plan
from outlast.contracts.transcript import Correction
from outlast.policy.mending import step_down
from outlast.policy.routes import give_up
from outlast.policy.state import NextStep, Recovery

CAPS: dict[Flaw, int] = {"planning_only": 2, "reasoning_only": 2, "empty_response": 1, "invalid_output": 2}

FLAWS: dict[Flaw, str] = {
    "planning_only": "The model announced a plan and did not act on it.",
    "reasoning_only": "The model reasoned but gave no answer.",
    "empty_response": "The model's reply was empty.",
    "invalid_output": "The answer does not match `output_schema`.",
}

_INSTRUCTIONS: dict[Flaw, str] = {
    "planning_only": "You described what you would do, but nothing was done. Call a tool now to carry out "
    "the first step. If something prevents that, say what it is.",
    "reasoning_only": "Your last reply held reasoning only, which the user cannot see. Build on it, and "
    "write the answer or make the next tool call now.",
    "empty_response": "Your last reply was empty. Carry on from this point, and write the answer or make "
    "the next tool call. Do not repeat work that is done.",
    "invalid_output": "Your last reply does not match the required JSON Schema. Send the corrected JSON "
    "value and nothing else.",
}
_LANGUAGE = "Keep to the user's language."

GO_AHEAD = Correction(
    text="The user has agreed. Without restating the plan, begin with the first tool call that it needs, "
    f"and keep any comment short. {_LANGUAGE}"
)


def describe(flaw: Flaw, detail: str) -> str:
    return f"{FLAWS[flaw]} {detail}".strip()


def correct(plan: Plan, state: Recovery, flaw: Flaw, detail: str = "") -> NextStep | None:
    """None delivers the reply as it is."""
    given = state.corrections.count(flaw)
    if given >= plan.correction_caps.get(flaw, 0):
        if flaw == "planning_only":
            return None
        return give_up(state, Error(reason=flaw, message=describe(flaw, detail)))
    state, why = state.but(corrections=(*state.corrections, flaw)), "tell the model, and ask again"
    if flaw == "reasoning_only" and given and state.tuning.thinking != "off":
        state = state.tuned(thinking=step_down(state.tuning.thinking))
        why += f" at thinking level {state.tuning.thinking}"
    text = " ".join(filter(None, (_INSTRUCTIONS[flaw], detail, _LANGUAGE)))
    return NextStep(state, "correct", why, mark=Correction(text=text))
