"""Cuts long output between words. Redaction knows only whole keys, so half of one would get past it."""

import string

from outlast.secrets.keys import MAX_KEY_CHARS
from outlast.secrets.redaction import redact

# Quotes, commas, brackets and all that is not ASCII end a word too, or minified JSON and Chinese
# text would be a single word each.
_WORD = string.ascii_letters + string.digits + "!#$%&*+-./:=?@^_|~"


def without_last_word(text: str) -> str:
    return text.rstrip(_WORD)


class Excerpt:
    """The start and the end of a stream of any length, in about `max_bytes` of memory."""

    def __init__(self, max_bytes: int) -> None:
        self._half = max_bytes // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._size = 0

    def add(self, data: bytes) -> None:
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._half]
        self._size += len(data)

    def text(self) -> str:
        if self._size <= 2 * self._half:
            return (self._head + self._tail).decode(errors="replace")
        # A word that is longer than any key is cut inside. With whole keys redacted, that cut splits none.
        head, tail = (redact(part.decode(errors="ignore")) for part in (self._head, self._tail))
        head = head[:-MAX_KEY_CHARS] + without_last_word(head[-MAX_KEY_CHARS:])
        tail = tail[:MAX_KEY_CHARS].lstrip(_WORD) + tail[MAX_KEY_CHARS:]
        left_out = self._size - len(head.encode()) - len(tail.encode())
        return f"{head}\n[{left_out:,} of {self._size:,} bytes are left out here.]\n{tail}"
