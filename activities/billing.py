"""Counts what a provider bills for one request, once, however the request ends."""

import asyncio
import logging
from collections.abc import Callable

from outlast.contracts.result import Usage
from outlast.contracts.steps import Ask
from outlast.errors import StoreError
from outlast.runs.setup import Setup
from outlast.store import Store
from outlast.store.database import Work
from outlast.store.spending import charging

log = logging.getLogger(__name__)


class Bill:
    def __init__(self, store: Store, setup: Setup, ask: Ask, price: Callable[[Usage], float | None]) -> None:
        self._store, self._setup, self._ask, self._price = store, setup, ask, price
        self.usage = Usage()
        """What the provider has reported so far."""
        self._charge: Work[object] | None = None

    def note(self, usage: Usage) -> None:
        self.usage = usage

    def charge(self, usage: Usage) -> Work[object]:
        """For the transaction that stores the reply."""
        setup = self._setup
        self._charge = self._charge or charging(
            self._ask, usage, self._price(usage), tenant=setup.plan.tenant, agent=setup.agent_name
        )
        return self._charge

    async def charge_apart(self, usage: Usage) -> None:
        """For a request that failed, was aborted, or whose reply came too late to be stored."""
        if not usage.total:
            return
        try:
            await asyncio.shield(self._store.database.write(self.charge(usage)))
        except StoreError as error:
            log.error("a call's usage was not recorded: %s", error, extra={"fields": usage.model_dump()})
