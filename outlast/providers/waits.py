"""How long a provider asks to be left alone."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from outlast.providers.complaint import WAIT_FIGURES, Complaint

MAX_WAIT_S = 32 * 86400

_UNITS = {
    r"ms|milliseconds?|毫秒": 0.001,
    r"s|secs?|seconds?|秒": 1,
    r"m|mins?|minutes?|分钟?": 60,
    r"h|hrs?|hours?|小时": 3600,
    r"d|days?|天": 86400,
    r"weeks?": 7 * 86400,
}
_AMOUNT = rf"(\d{{1,12}}(?:\.\d+)?) ?({'|'.join(_UNITS)})(?![a-z])"
_DURATION = rf"(?:{_AMOUNT}(?:,? ?(?:and )?))+"
_IN_WORDS = (
    re.compile(
        rf"(?:again|retry|resets?|available|wait|back)(?: \w+)??(?: in| after| for)?:? "
        rf"~?(?:about )?({_DURATION})"
    ),
    re.compile(rf"({_DURATION}) ?之?后"),
)
_MOMENT_IN_WORDS = re.compile(
    r"(?:again|resets?|access|until)\D{1,12}(\d{4}-\d\d-\d\d)(?:t| at | )([\d:.]{5,15})"
    r" ?(?:utc|gmt)? ?(?:([+-]\d\d:?\d\d)|z|(?<=utc|gmt)(?![+-]))"
)


def stated_wait(complaint: Complaint, is_throttle: bool) -> float | None:
    waits = (wait for wait in _candidates(complaint, is_throttle) if wait is not None and wait >= 0)
    return next((round(min(wait, MAX_WAIT_S), 3) for wait in waits), None)


def _candidates(complaint: Complaint, is_throttle: bool) -> Iterator[float | None]:
    headers, now = complaint.headers, _now(complaint)
    for name in ("retry-after-ms", "x-ms-retry-after-ms"):
        yield _seconds(f"{headers.get(name, '')}ms", now)
    yield _seconds(headers.get("retry-after", ""), now)
    for name in WAIT_FIGURES:
        yield _seconds(complaint.figures.get(name, ""), now)
    for pattern in _IN_WORDS:
        if found := pattern.search(complaint.words):
            yield _seconds(found[1], now)
    if found := _MOMENT_IN_WORDS.search(complaint.words):
        yield _seconds(f"{found[1]}T{found[2]}{found[3] or 'Z'}", now)
    if is_throttle:  # these headers come with every response
        yield _reset(headers, now)


def _reset(headers: dict[str, str], now: datetime) -> float | None:
    """When the last of the spent limits is back or, if none is shown as spent, the first of any."""
    resets = {
        name: wait
        for name, value in headers.items()
        if re.search("rate-?limit.*reset", name) and (wait := _seconds(value, now)) is not None
    }
    spent = [wait for name, wait in resets.items() if headers.get(name.replace("reset", "remaining")) == "0"]
    return max(spent) if spent else min((wait for wait in resets.values() if wait > 0), default=None)


def _now(complaint: Complaint) -> datetime:
    """By the server's clock, which made the dates that are compared with it."""
    return _moment(complaint.headers.get("date", "")) or datetime.now(UTC)


def _moment(text: str) -> datetime | None:
    for read in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = read(text)
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def _seconds(text: str, now: datetime) -> float | None:
    text = text.strip()[:100]
    if re.fullmatch(r"\d+(\.\d+)?", text):
        number = float(text)
        if number < 1e9:
            return number
        return (number / 1000 if number > 1e12 else number) - now.timestamp()  # a Unix time
    moment = _moment(text)
    return (moment - now).total_seconds() if moment else duration_s(text)


def duration_s(text: str) -> float | None:
    """Reads such as "250ms" and "2 hours and 5 minutes"."""
    if not re.fullmatch(_DURATION, text):
        return None
    return sum(
        float(amount) * factor
        for amount, unit in re.findall(_AMOUNT, text)
        for names, factor in _UNITS.items()
        if re.fullmatch(names, unit)
    )
