"""Sits out a restart of Temporal."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from temporalio.service import RPCError

from outlast.client.connection import PASSING

T = TypeVar("T")

OUTAGE_PATIENCE_S = 300
_SAME_OUTAGE_S = 120


async def patiently(work: Callable[[], Awaitable[T]]) -> T:
    """Begins the work again after each passing error, until one outage has lasted too long."""
    clock = asyncio.get_running_loop().time
    down_since = last_error = float("-inf")
    while True:
        try:
            return await work()
        except RPCError as error:
            down_since = down_since if clock() - last_error < _SAME_OUTAGE_S else clock()
            last_error = clock()
            if error.status not in PASSING or last_error - down_since > OUTAGE_PATIENCE_S:
                raise
        await asyncio.sleep(1)
