"""The policy of the first release, frozen. Never change what it decides.

That release recorded no decisions, so a replay of its runs must come to the same ones again. Nothing else
uses this module, and it can go once no such run can still be open.
"""

from typing import Any, Literal

from outlast.contracts.base import Thinking
from outlast.contracts.result import Error, Flaw, Reason
from outlast.contracts.steps import CompactionClass, Fault, NotCompacted, Plan, Trigger
from outlast.contracts.transcript import Correction, SetAside, Shrink
from outlast.policy.advice import ADVICE, duration
from outlast.policy.state import Closed, NextStep, Recovery

OUTAGES = ("overloaded", "server_error", "timeout")
DEAD_KEY = ("auth", "billing")
KEY_FAULTS = (*DEAD_KEY, "rate_limit", "config")  # `config`: it cannot be read

QUICK_RETRIES = 2
QUICK_DELAY_S = 0.5
LONGEST_QUICK_DELAY_S = 3
FIRST_BACKOFF_S, LAST_BACKOFF_S = 2, 60


def decide(plan: Plan, state: Recovery, fault: Fault, now: float, jitter: float) -> NextStep:
    """`jitter` is a random number from 0 to 1."""
    reason = fault.diagnosis.reason
    state = state.but(
        failures=state.failures + (not fault.predicted), troubled_since=state.troubled_since or now
    )
    error = _error(state, fault)

    if fault.side_effects:
        warning = "The turn may have had side effects, so it was not tried again."
        return give_up(state, error.but(message=f"{error.message} {warning}"))
    if reason in ("refusal", "harness_error"):
        return give_up(state, error)
    if state.failures >= retry_limit(plan.profiles) and not (
        reason in KEY_FAULTS and _spare_keys(state, fault)
    ):
        return _at_the_retry_limit(plan, state, error)
    return (
        make_room(plan, state, fault)
        or mend(state, fault)
        or _retry_quickly(state, fault, jitter)
        or _fail_over(plan, state, fault, error, now, jitter)
    )


def _error(state: Recovery, fault: Fault) -> Error:
    if fault.diagnosis.reason == "context_overflow":
        return overflow_error(state, fault)
    return Error(reason=fault.diagnosis.reason, message=fault.diagnosis.message)


def _at_the_retry_limit(plan: Plan, state: Recovery, error: Error) -> NextStep:
    spent = Error(
        reason="retry_limit", message=f"{state.failures} calls in a row failed, the last: {error.message}"
    )
    state = state.noting(closed=Closed(error=spent))
    if failover("retry_limit", error.reason, has_fallback=bool(next_route(plan, state))):
        return fall_back(plan, state.but(failures=0))
    return give_up(state, spent)


def _retry_quickly(state: Recovery, fault: Fault, jitter: float) -> NextStep | None:
    diagnosis, here = fault.diagnosis, state.here
    allowed = 1 if diagnosis.idle else QUICK_RETRIES
    stated = diagnosis.retry_after_s or 0
    # A route that was down before gets one call for each backoff.
    if (
        diagnosis.reason not in OUTAGES
        or here.outages
        or here.retries >= allowed
        or stated > LONGEST_QUICK_DELAY_S
    ):
        return None
    delay = stated + QUICK_DELAY_S * 2**here.retries * (1 + jitter) / 2
    return NextStep(state.noting(retries=here.retries + 1), "retry", f"retry in {delay:.1f} s", delay_s=delay)


def _fail_over(
    plan: Plan, state: Recovery, fault: Fault, error: Error, now: float, jitter: float
) -> NextStep:
    reason, here = fault.diagnosis.reason, state.here
    curable = reason in KEY_FAULTS or (reason == "overloaded" and not here.outages)
    spare = curable and _spare_keys(state, fault)
    if state.profile:
        state = state.noting(tried=(*here.tried, state.profile))
        if reason in DEAD_KEY:
            state = state.but(rejected=(*state.rejected, state.profile))
    left = state.noting(
        closed=_closed(state, fault, error, now).but(has_spare_key=spare),
        outages=here.outages + (reason in OUTAGES),
    )
    fallback = next_route(plan, left, other_than=state.route)
    # A cap only lets an untried model go first. This route keeps its spare keys for afterwards.
    cap = plan.rotation_caps.get(reason)
    capped = (
        cap is not None and here.rotations >= cap and fallback is not None and not left.on(fallback).closed
    )

    match failover(
        "assistant" if fault.diagnosis.in_stream else "prompt",
        reason,
        has_fallback=fallback is not None,
        can_rotate=spare and not capped,
    ):
        case "rotate_profile":
            rotated = state.noting(rotations=here.rotations + (cap is not None)).but(profile=None)
            return NextStep(rotated, "rotate_profile", "try another key")
        case "fallback_model":
            return fall_back(plan, left)
        case _:
            return wait_or_give_up(plan, left, now, jitter)


def _spare_keys(state: Recovery, fault: Fault) -> bool:
    return bool(set(fault.keys.usable) - {state.profile, *state.used_up})


def _closed(state: Recovery, fault: Fault, error: Error, now: float) -> Closed:
    reason, keys, stated = fault.diagnosis.reason, fault.keys, fault.diagnosis.retry_after_s
    if reason in OUTAGES:
        backoff = min(FIRST_BACKOFF_S * 2 ** min(state.here.outages, 10), LAST_BACKOFF_S)
        return Closed(error=error, due=now + (stated or backoff), due_is_a_guess=not stated)
    if reason not in KEY_FAULTS:
        return Closed(error=error)
    if set(keys.usable) - set(state.rejected):  # a key that was tried earlier has come free
        return Closed(error=error, due=now)
    return Closed(
        error=error, due=None if keys.due_in_s is None else now + keys.due_in_s, dead_keys=keys.dead
    )


Stage = Literal["retry_limit", "prompt", "assistant"]
Exit = Literal["rotate_profile", "fallback_model"]


def retry_limit(profiles: int) -> int:
    return min(max(24 + 8 * profiles, 32), 160)


def failover(stage: Stage, reason: Reason, *, has_fallback: bool, can_rotate: bool = False) -> Exit | None:
    """`prompt` is a failure before the stream, and `assistant` one within it.

    `can_rotate` is false when no key is left, and when another key cannot cure the fault.
    """
    if stage == "retry_limit":
        has_fallback = has_fallback and reason not in ("timeout", "model_not_found", "bad_request")
    elif can_rotate and (stage, reason) != ("prompt", "timeout"):
        return "rotate_profile"
    return "fallback_model" if has_fallback else None


SHORTEST_WAIT_S = 0.5
MOST_JITTER_S = 5


def next_route(plan: Plan, state: Recovery, other_than: str | None = None) -> str | None:
    """The first route that is open, else the first that was left with a key still untried."""
    standing = {route: state.on(route).closed for route in plan.routes if route != other_than}
    fresh = (route for route, closed in standing.items() if not closed)
    spare = (route for route, closed in standing.items() if closed and closed.has_spare_key)
    return next(fresh, None) or next(spare, None)


def fall_back(plan: Plan, state: Recovery) -> NextStep:
    route = next_route(plan, state, other_than=state.route)
    return NextStep(
        state.but(route=route, profile=None).noting(closed=None), "fallback_model", f"go on to {route}"
    )


def wait_or_give_up(plan: Plan, state: Recovery, now: float, jitter: float) -> NextStep:
    deadline = (state.troubled_since or now) + plan.patience_s
    closed = _closed_routes(state)
    # A backoff is our own guess, so it is cut short for one last try. A provider's word is not.
    dues = {
        route: min(each.due, deadline) if each.due_is_a_guess else each.due
        for route, each in closed.items()
        if each.due is not None
    }
    first = min(dues, key=dues.__getitem__, default=None)
    if first and now < deadline and dues[first] <= deadline:
        wait = max(dues[first] - now, SHORTEST_WAIT_S)
        wait += jitter * min(max(wait / 10, SHORTEST_WAIT_S), MOST_JITTER_S)
        due = {first} | {r for r, each in closed.items() if each.due is not None and each.due <= now + wait}
        why, cause = f"wait {duration(wait)} for {first}", closed[first].error.reason
        return NextStep(_reopened(plan, state, due), "wait", why, delay_s=wait, cause=cause)
    if probe := _probe(state):
        return probe
    if first is None:
        return give_up(state, closed[state.route].error)
    late = f"`patience` ({duration(plan.patience_s)}) is spent."
    if now < deadline:
        late = (
            f"{first} is due in {duration(dues[first] - now)}, past `patience` ({duration(plan.patience_s)})."
        )
    return give_up(state, closed[state.route].error, late)


def _reopened(plan: Plan, state: Recovery, due: set[str]) -> Recovery:
    """The state after a wait, by which time these routes are due."""
    routes = {
        route: standing.but(closed=None, tried=(), rotations=0) if route in due else standing
        for route, standing in state.routes.items()
    }
    state = state.but(routes=routes, profile=None, failures=0)
    return state.but(route=next_route(plan, state))


def give_up(state: Recovery, error: Error, remark: str = "") -> NextStep:
    """The error has the last failure's reason, and says what each route said."""
    tried = {route: closed.error for route, closed in _closed_routes(state).items()} | {state.route: error}
    lines = [f"{route} ({each.reason}): {each.message}" for route, each in tried.items()]
    lines += [remark, *dict.fromkeys(ADVICE.get(each.reason, "") for each in tried.values())]
    return NextStep(state, "fail", "give up", error=error.but(message="\n".join(filter(None, lines))))


def _closed_routes(state: Recovery) -> dict[str, Closed]:
    return {route: standing.closed for route, standing in state.routes.items() if standing.closed}


def _probe(state: Recovery) -> NextStep | None:
    """Someone may have paid the bill: try the dead key that failed longest ago, once."""
    dead = [
        (failed_at, route, profile)
        for route, closed in _closed_routes(state).items()
        for profile, failed_at in closed.dead_keys.items()
    ]
    if state.probed or state.rejected or not dead:
        return None
    _, route, profile = min(dead, key=lambda each: each[0])
    probing = state.but(route=route, profile=profile, probed=True).noting(closed=None)
    return NextStep(probing, "retry", f"try {profile} once, in case it was mended")


MODEST_OUTPUT_CAP = 4096
THINKING_LEVELS: tuple[Thinking, ...] = ("off", "minimal", "low", "medium", "high", "xhigh")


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


MAX_OVERFLOW_COMPACTIONS = 3
MAX_TIMEOUT_COMPACTIONS = 2
SLOW_SHARE = 0.65
MAX_PIECE_HALVINGS = 4
SUMMARY_TOKENS = 8192

NOTHING_TO_COMPACT: tuple[CompactionClass, ...] = (
    "no_compactable_entries",
    "below_threshold",
    "already_compacted_recently",
)


def make_room(plan: Plan, state: Recovery, fault: Fault) -> NextStep | None:
    diagnosis, sizes, here = fault.diagnosis, fault.sizes, state.here
    overflow = diagnosis.reason == "context_overflow"
    if state.summarising:
        halve = overflow and here.trims < MAX_PIECE_HALVINGS
        return _trim(state, "summarise a smaller piece") if halve else None
    if not sizes or not plan.builtin:
        return None
    if diagnosis.reason == "timeout":
        spent = sum(each.compactions.count("timeout") for each in state.routes.values())
        if (
            sizes.prompt > SLOW_SHARE * sizes.window
            and spent < MAX_TIMEOUT_COMPACTIONS
            and not here.not_compacted
        ):
            return _compact(state, "timeout")
    if not overflow or sizes.fixed > sizes.window * 1.15:
        return None
    spent = len(here.compactions) - here.compactions.count("timeout")
    if spent < MAX_OVERFLOW_COMPACTIONS and not here.not_compacted:
        return _compact(state, "threshold" if fault.predicted else "overflow")
    if diagnosis.rejected == "output_cap" and (lowered := lower_output_cap(state, diagnosis.output_limit)):
        return lowered
    return None if here.trims else _trim(state, "truncate tool results")


def for_summary(state: Recovery) -> Recovery:
    """Summary requests begin where the run stands, with their own counts, and think little."""
    tunings = {
        route: tuning.but(
            thinking="low" if tuning.thinking in ("medium", "high", "xhigh") else tuning.thinking,
            max_output_tokens=SUMMARY_TOKENS,
        )
        for route, tuning in state.tunings.items()
    }
    return Recovery(route=state.route, profile=state.profile, tunings=tunings, summarising=True)


def after_compaction(state: Recovery) -> Recovery:
    return state.but(profile=None)


def not_cured(state: Recovery, fault: Fault, refusal: NotCompacted) -> tuple[Recovery, Fault]:
    """The fault stands, to be decided again without that cure."""
    message = f"{fault.diagnosis.message} Not compacted, {refusal.error.message}"
    again = fault.but(diagnosis=fault.diagnosis.but(message=message))
    return state.noting(not_compacted=refusal).but(failures=state.failures - (not fault.predicted)), again


def overflow_error(state: Recovery, fault: Fault) -> Error:
    refusal, sizes = state.here.not_compacted, fault.sizes
    if refusal and refusal.kind not in NOTHING_TO_COMPACT:
        return refusal.error
    message = fault.diagnosis.message
    if sizes and not fault.predicted:
        message += f" (The request has about {sizes.prompt} tokens, and the window {sizes.window}.)"
    return Error(reason="context_overflow", message=message)


def _compact(state: Recovery, trigger: Trigger) -> NextStep:
    counted = state.noting(compactions=(*state.here.compactions, trigger))
    return NextStep(counted, "compact", "summarise older turns", compact=trigger)


def _trim(state: Recovery, why: str) -> NextStep:
    return NextStep(state.noting(trims=state.here.trims + 1), "mend", why)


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
