"""The rate limits that a provider states, in any response's headers and in the words of a refusal."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from outlast.contracts.calls import StatedLimits
from outlast.providers.complaint import Complaint
from outlast.providers.loose import as_count
from outlast.providers.waits import duration_s

Unit = Literal["requests", "tokens"]

_HEADERS: dict[Unit, tuple[str, ...]] = {
    "requests": (
        "x-ratelimit-{}-requests-minute",  # Cerebras
        "x-ratelimit-{}-req-minute",  # Mistral
        "x-ratelimit-{}-requests",  # OpenAI, Azure and Groq
        "anthropic-ratelimit-requests-{}",
    ),
    "tokens": (
        "x-ratelimit-{}-tokens-minute",
        "x-ratelimit-{}-tokens",
        "anthropic-ratelimit-input-tokens-{}",
        "anthropic-ratelimit-tokens-{}",
    ),
}
"""The place is for `limit`, `remaining` or `reset`. The first that a response has is read."""

_MINUTE = r"(?:per|/|a) ?min(?:ute)?\b"
_HALF_A_DAY_S = 43200


class _Limit(NamedTuple):
    per_minute: float | None
    remaining: int | None = None


def limits_in_headers(headers: Mapping[str, str]) -> StatedLimits | None:
    """`headers` must find names in lower case."""
    return _stated(_in_headers("requests", headers), _in_headers("tokens", headers))


def limits_in_error(complaint: Complaint) -> StatedLimits | None:
    """The words come first, since they name the limit that was hit."""
    return _stated(
        next(_in_words("requests", complaint), None) or _in_headers("requests", complaint.headers),
        next(_in_words("tokens", complaint), None) or _in_headers("tokens", complaint.headers),
    )


def _stated(requests: _Limit | None, tokens: _Limit | None) -> StatedLimits | None:
    if not (requests or tokens):
        return None
    requests, tokens = requests or _Limit(None), tokens or _Limit(None)
    return StatedLimits(
        requests_per_minute=requests.per_minute,
        tokens_per_minute=tokens.per_minute,
        requests_remaining=requests.remaining,
        tokens_remaining=tokens.remaining,
    )


def _in_headers(unit: Unit, headers: Mapping[str, str]) -> _Limit | None:
    for name in _HEADERS[unit]:
        limit, left, reset, period = (
            headers.get(name.format(each), "").strip()[:100]
            for each in ("limit", "remaining", "reset", "renewalperiod")
        )
        count = as_count(limit)  # Azure says -1 where it does not know
        remaining = as_count(left) if left.isdecimal() and len(left) < 10 else None
        if not count and remaining is None:
            continue
        period_s = as_count(period) or 60
        if period_s > 60 or (unit == "requests" and _is_daily(count, remaining, duration_s(reset))):
            return None
        return _Limit(count * 60 / period_s or None, remaining)
    return None


def _is_daily(limit: int, remaining: int | None, reset_s: float | None) -> bool:
    """Groq, and OpenAI on its lower tiers, count requests by the day under the usual name.

    It shows in how slowly the used part comes back.
    """
    if not reset_s or remaining is None or remaining >= limit:
        return False
    return reset_s * limit / (limit - remaining) > _HALF_A_DAY_S


def _in_words(unit: Unit, complaint: Complaint) -> Iterator[_Limit]:
    for quota, size in complaint.quotas.items():
        if re.search(f"(?<!output){unit}.*perminute", quota.lower()) and as_count(size):
            yield _Limit(as_count(size), 0)
    for pattern in (
        rf"(?<!output ){unit} {_MINUTE}(?: \(\w+\))?\W+limit\W+(?P<limit>\d+)(?:\W+used\W+(?P<used>\d+))?",
        rf"(?<![\d.])(?P<limit>\d+) (?:input |prompt )?{unit} {_MINUTE}",
    ):
        if (found := re.search(pattern, complaint.words)) and (limit := as_count(found["limit"])):
            used = found.groupdict().get("used")
            yield _Limit(limit, max(limit - as_count(used), 0) if used else None)
