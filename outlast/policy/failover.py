"""The failover table: another key, another model, or give up."""

from typing import Literal, NamedTuple

from outlast.contracts.result import Reason

Stage = Literal["retry_limit", "prompt", "assistant"]
Exit = Literal["continue_normal", "rotate_profile", "fallback_model", "surface_error", "return_error_payload"]

_NOT_ESCALATED = (None, "timeout", "model_not_found", "bad_request")


class Failover(NamedTuple):
    exit: Exit
    reason: Reason | Literal["unknown"] | None = None


def retry_limit(profiles: int) -> int:
    return min(max(24 + 8 * profiles, 32), 160)


def failover(
    stage: Stage,
    reason: Reason | None,
    *,
    has_fallback: bool,
    can_rotate: bool = False,
    failed: bool = True,
    timed_out: bool = False,
    during_compaction: bool = False,
    aborted: bool = False,
    external_abort: bool = False,
) -> Failover:
    """`prompt` is a failure before the stream, and `assistant` one within it.

    `can_rotate` is false when no key is left, and when another key cannot cure the fault.
    """
    if external_abort:
        return Failover("surface_error", reason)
    match stage:
        case "retry_limit":
            if has_fallback and reason not in _NOT_ESCALATED:
                return Failover("fallback_model", reason)
            return Failover("return_error_payload")
        case "prompt":
            if failed and can_rotate and reason != "timeout":
                return Failover("rotate_profile", reason)
            if failed and has_fallback:
                return Failover("fallback_model", reason or "unknown")
        case "assistant":
            troubled = (not aborted and (failed or reason)) or (timed_out and not during_compaction)
            if not troubled:
                return Failover("continue_normal")
            if can_rotate:
                return Failover("rotate_profile", reason)
            if has_fallback:
                return Failover("fallback_model", "timeout" if timed_out else reason or "unknown")
    return Failover("surface_error", reason)
