"""Shares a provider's `max_concurrency` among tenants."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary


class ConnectionSlots:
    def __init__(self) -> None:
        self._semaphores: WeakValueDictionary[tuple[object, ...], asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def taken(self, provider: str, limit: int, tenant: str | None) -> AsyncIterator[None]:
        """A tenant's backlog waits in a line of its own, so another tenant's call gets the next free slot."""
        own, shared = (
            self._semaphores.setdefault(name, asyncio.Semaphore(limit))
            for name in ((provider, limit, tenant), (provider, limit))
        )
        async with own, shared:
            yield
