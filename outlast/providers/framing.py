"""Takes JSON events out of a stream whose framing may be bent."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress

from outlast.providers.loose import Json, as_objects, parse_all

_FIELD = re.compile(rb"(data|event|id|retry)?:|[\r\n]")
_OUTSIDE_AN_EVENT = re.compile(rb"""(?:^|[\r\n])(?:[{\[]|error:)""")
_END_MARKER = re.compile(r'"?\[done\]"?$', re.IGNORECASE)
_KEEP_ALIVE = re.compile(
    r"\W*(ping|pong|keep.?alive|heartbeat|null|(\w+ )?processing)\W*|(\[\]|[^\w{\[])*", re.IGNORECASE
)


async def reframed(head: bytes, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Makes an event of JSON that stands outside any. A parser would skip it, and it is often an error."""
    pending, is_outside = bytearray(), False

    def framed(lines: bytes) -> bytes:
        nonlocal is_outside
        if not is_outside and not _OUTSIDE_AN_EVENT.search(lines):
            return lines
        mended = bytearray()
        for line in lines.splitlines(keepends=True):
            if line.startswith(b"error:"):
                mended += b"\nevent: error\ndata:" + line.removeprefix(b"error:") + b"\n"
            elif _FIELD.match(line):
                mended += b"\n" + line if is_outside else line
                is_outside = False
            elif is_outside or line.startswith((b"{", b"[")):
                mended += (b"data:" if is_outside else b"\ndata:") + line
                is_outside = True
        return bytes(mended)

    chunk: bytes | None = head
    while chunk is not None:
        if end := max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1:
            yield framed(bytes(pending) + chunk[:end])
            pending.clear()
        pending += chunk[end:]
        chunk = await anext(chunks, None)
    yield framed(bytes(pending) + b"\n\n")  # httpx-sse drops a last event that lacks its blank line


def split_end_marker(data: str) -> tuple[str, bool]:
    """An event's data without `[DONE]`, and whether it had that."""
    data = data.strip().removeprefix("data:").lstrip()  # a proxy may frame what is framed already
    marker = _END_MARKER.search(data, max(len(data) - 8, 0))
    return (data[: marker.start()], True) if marker else (data, False)


def is_keep_alive(data: str) -> bool:
    return len(data) < 100 and bool(_KEEP_ALIVE.fullmatch(data))


def events_in(data: str) -> list[Json] | None:
    """The objects in one JSON value, or in several that ran together. None for anything else."""
    with suppress(ValueError):
        return [each for value in parse_all(data) for each in as_objects(value)]
    return None
