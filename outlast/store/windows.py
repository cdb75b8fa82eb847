"""The context limits that providers have stated."""

import time

import sqlalchemy as sa

from outlast.store.database import Database, upsert
from outlast.store.tables import windows

# A server can be restarted with a larger context, so what it stated is believed for a day.
STATED_WINDOW_LIFE_S = 86400


_STATED = sa.select(windows.c.stated).where(
    windows.c.model == sa.bindparam("model"),
    windows.c.configured == sa.bindparam("configured"),
    windows.c.at > sa.bindparam("since"),
)


class Windows:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def of(self, model: str, configured: int) -> int:
        """The configured window, or the smaller one that the provider stated since that last changed."""
        given = {"model": model, "configured": configured, "since": time.time() - STATED_WINDOW_LIFE_S}
        return await self._database.read(lambda db: db.scalar(_STATED, given)) or configured

    async def state(self, model: str, configured: int, stated: int) -> None:
        row = {"model": model, "configured": configured, "stated": stated, "at": time.time()}
        await self._database.write(lambda db: upsert(db, windows, row))
