"""The harnesses of one worker."""

import logging

from outlast.contracts.base import fold
from outlast.errors import ConfigError
from outlast.harnesses.contract import BUILTIN, Harness

log = logging.getLogger(__name__)


class Registry:
    def __init__(self, builtin: Harness) -> None:
        self._builtin = builtin
        self.plugged_in: dict[str, Harness] = {}

    def add(self, *harnesses: Harness) -> None:
        """Adds all of them or none."""
        new: dict[str, Harness] = {}
        for harness in harnesses:
            id = fold(harness.id)
            if not id:
                raise ValueError("a harness needs an id that is not blank")
            if id in (BUILTIN, "auto", *self.plugged_in, *new):
                raise ValueError(f"the harness id {id!r} is taken")
            new[id] = harness
        self.plugged_in |= new

    def __getitem__(self, id: str) -> Harness:
        if id != BUILTIN and id not in self.plugged_in:
            raise ConfigError(f"This worker has no harness {id!r}. Install its plugin on every worker.")
        return self.plugged_in.get(id, self._builtin)

    async def dispose(self) -> None:
        for harness in self.plugged_in.values():
            try:
                await harness.dispose()
            except Exception:
                log.exception("harness %s failed to dispose", harness.id)
