"""The failover table: another key, another model, or neither."""

from typing import Literal

from outlast.contracts.result import Reason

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
