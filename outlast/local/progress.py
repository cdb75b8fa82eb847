"""How a slow start tells the user what it is doing."""

import time
from collections.abc import Callable

Say = Callable[[str], None]
"""Shows one line of progress."""

_SECONDS_BETWEEN_LINES = 2


def quiet(_line: str) -> None:
    pass


class Meter:
    """Reports a download in whole lines, which read as well in a log as on a terminal."""

    def __init__(self, name: str, say: Say) -> None:
        self._name = name
        self._say = say
        self._said_at = time.monotonic()

    def show(self, done: float, total: float | None) -> None:
        if time.monotonic() - self._said_at >= _SECONDS_BETWEEN_LINES:
            self._said_at = time.monotonic()
            out_of = f" of {total / 1e6:.0f}" if total else ""
            self._say(f"  {self._name}: {done / 1e6:.0f}{out_of} MB")
