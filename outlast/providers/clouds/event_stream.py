"""Reads AWS's binary event stream. It needs no botocore, so an API key works without the extra.

A frame is its length, its headers' length, a checksum of those two, the headers, the payload, and a
checksum of all that. Numbers are big-endian, and checksums CRC-32.
"""

import json
import struct
from collections.abc import AsyncGenerator, AsyncIterator
from zlib import crc32

from outlast.providers.decoding import broken
from outlast.providers.framing import events_in
from outlast.providers.loose import as_text

_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
_STRING = 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""By the type of a header's value. One of any other type begins with its own length."""

# The status that each has when it comes before the stream, so that both are judged alike.
_STATUSES = {
    "validationexception": 400,
    "accessdeniedexception": 403,
    "modeltimeoutexception": 408,
    "modelstreamerrorexception": 424,
    "throttlingexception": 429,
    "internalserverexception": 500,
    "serviceunavailableexception": 503,
}


def begins(head: bytes) -> bool:
    """The length of any frame under 16 MiB begins with a zero, and no text does."""
    return head.startswith(b"\0")


async def events(head: bytes, chunks: AsyncIterator[bytes]) -> AsyncGenerator[tuple[str, str]]:
    """The name and JSON text of each whole frame. Every kind of failure has the name `error`."""
    pending = bytearray()
    chunk: bytes | None = head
    while chunk is not None:
        pending += chunk
        while frame := _take_frame(pending):
            yield _event(*frame)
        chunk = await anext(chunks, None)


def _take_frame(pending: bytearray) -> tuple[dict[str, str], str] | None:
    if len(pending) < _PRELUDE.size:
        return None
    length, headers_length, checksum = _PRELUDE.unpack_from(pending)
    payload_at, checksum_at = _PRELUDE.size + headers_length, length - _CHECKSUM_BYTES
    if checksum != crc32(pending[: _PRELUDE.size - _CHECKSUM_BYTES]) or payload_at > checksum_at:
        raise broken("A frame of the reply is garbled.")
    if len(pending) < length:
        return None
    frame = bytes(pending[:length])
    del pending[:length]
    if int.from_bytes(frame[checksum_at:]) != crc32(frame[:checksum_at]):
        raise broken("A frame of the reply is garbled.")
    return _headers(frame[_PRELUDE.size : payload_at]), frame[payload_at:checksum_at].decode(errors="replace")


def _headers(data: bytes) -> dict[str, str]:
    """Those whose value is text."""
    headers, at = {}, 0
    while at < len(data):
        kind_at = at + 1 + data[at]
        name, kind = data[at + 1 : kind_at], int.from_bytes(data[kind_at : kind_at + 1])
        at = kind_at + 1
        if (size := _FIXED_SIZES.get(kind)) is None:
            size, at = int.from_bytes(data[at : at + 2]), at + 2
        if kind == _STRING:
            headers[name.decode(errors="replace")] = data[at : at + size].decode(errors="replace")
        at += size
    return headers


def _event(headers: dict[str, str], payload: str) -> tuple[str, str]:
    if headers.get(":message-type", "event") == "event":
        return headers.get(":event-type", ""), payload
    kind = headers.get(":exception-type") or headers.get(":error-code", "")
    body = next(iter(events_in(payload) or ()), {})
    said = (as_text(body.get(name)) for name in ("message", "Message", "originalMessage"))
    message = " ".join(dict.fromkeys(filter(None, said))) or headers.get(":error-message", "")
    status = body.get("originalStatusCode") or _STATUSES.get(kind.lower())
    return "error", json.dumps({"message": message, "type": kind, "status": status})
