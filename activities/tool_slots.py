"""Keeps a worker to `lanes.tools`, whichever task queue a tool call comes by."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from outlast.config.schema import Lanes


class ToolSlots:
    """A call on the main task queue is quicker to start, but takes a slot that is meant for model calls."""

    def __init__(self, lanes: Lanes) -> None:
        self._free = asyncio.Semaphore(lanes.tools)
        self._spare = min(lanes.tools, lanes.models // 8)
        self._calls = 0

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        self._calls += 1
        try:
            async with self._free:
                yield
        finally:
            self._calls -= 1

    def have_room(self, model_calls: int) -> bool:
        """Each model call that is under way may be about to ask for a tool too."""
        return self._calls + model_calls < self._spare
