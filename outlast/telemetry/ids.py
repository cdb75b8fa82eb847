"""Span and trace ids that every worker can work out for itself."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

_digest: ContextVar[bytes | None] = ContextVar("digest", default=None)


@contextmanager
def derived_from(seed: str) -> Iterator[None]:
    """A span that starts in here has the same ids wherever it is started."""
    before = _digest.set(hashlib.sha256(seed.encode()).digest())
    try:
        yield
    finally:
        _digest.reset(before)


class Ids(RandomIdGenerator):
    def generate_trace_id(self) -> int:
        return int.from_bytes(digest[:16]) if (digest := _digest.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return int.from_bytes(digest[16:24]) if (digest := _digest.get()) else super().generate_span_id()
