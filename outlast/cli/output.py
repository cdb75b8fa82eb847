"""Everything that a command prints passes through here, so that no foreign text controls the terminal."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any, TextIO

import click
from pydantic_core import to_json

INTERRUPTED = 130
"""The exit code that shells give a command after Ctrl-C."""

# Control characters besides tab and newline, and those that reorder a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """With each control character spelled out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r", ""))


def one_line(text: str, limit: int = 300) -> str:
    line = harmless(" ".join(text.split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def styled(text: str, **style: Any) -> str:
    """click takes the style off again where the output is no terminal."""
    text = harmless(text)
    return click.style(text, **style) if style and not os.environ.get("NO_COLOR") else text


def say(text: str, **style: Any) -> None:
    """A remark, on stderr."""
    click.echo(styled(text, **style), err=True)


def show(text: str, **style: Any) -> None:
    """What was asked for, on stdout."""
    click.echo(styled(text, **style))


def show_json(value: object) -> None:
    click.echo(to_json(value, ensure_ascii=True))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tally(words: Iterable[str | None]) -> str:
    """Such as ` (7 overloaded, 2 auth)`, or nothing."""
    counts = Counter(filter(None, words)).most_common()
    return f" ({', '.join(f'{count:,} {word}' for word, count in counts)})" if counts else ""


def dollars(cost: float | None) -> str:
    return "no price" if cost is None else f"${cost:,.4f}"


def clock(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"
