"""Sits out a restart of Temporal, and its rate limits."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from temporalio.service import RPCError

from outlast.client.connection import is_passing, is_throttled, translated

T = TypeVar("T")

OUTAGE_PATIENCE_S = 300
PAUSE_S = 1
_LONGEST_PAUSE_S = 10
_SAME_OUTAGE_S = 120


async def patiently(work: Callable[[], Awaitable[T]], through: Callable[[RPCError], bool] = is_passing) -> T:
    """Begins the work again after each passing error, until one outage has lasted too long."""
    clock = asyncio.get_running_loop().time
    down_since = last_error = float("-inf")
    while True:
        try:
            return await work()
        except RPCError as error:
            down_since = down_since if clock() - last_error < _SAME_OUTAGE_S else clock()
            last_error = clock()
            if not through(error) or last_error - down_since > OUTAGE_PATIENCE_S:
                raise
            # Callers that are throttled together must ask less often, and not all at once.
            spread = min(last_error - down_since + PAUSE_S, _LONGEST_PAUSE_S) if is_throttled(error) else 0
        await asyncio.sleep(PAUSE_S + random.uniform(0, spread))


async def asking(work: Callable[[], Awaitable[T]]) -> T:
    """For a user's request, which waits out a rate limit but says at once that Temporal is down."""
    with translated():
        return await patiently(work, through=is_throttled)
