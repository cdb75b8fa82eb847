"""What all runs share about keys: which are benched, and when each was last used."""

import time
from collections.abc import Callable, Collection

import sqlalchemy as sa

from outlast.contracts.steps import Ask
from outlast.policy.cooldowns import EVERY_MODEL, Bench
from outlast.store.database import Database, Work, upsert
from outlast.store.tables import benches, profiles


class Profiles:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def benches(self) -> list[Bench]:
        return await self._database.read(read_benches)

    async def last_used(self) -> dict[str, float]:
        return await self._database.read(read_last_used)

    async def bench(self, profile: str, judge: Callable[[list[Bench]], Bench | None]) -> list[Bench]:
        """Applies `judge` to the benches as they are, and returns them as they are then."""

        def work(db: sa.Connection) -> list[Bench]:
            mark_used(db, profile)  # also locks out whoever judges the same key
            if bench := judge(read_benches(db)):
                upsert(db, benches, bench.model_dump())
            return read_benches(db)

        return await self._database.write(work)

    async def reset(self, names: Collection[str]) -> None:
        await self._database.write(
            lambda db: db.execute(benches.delete().where(benches.c.profile.in_(names)))
        )


def read_benches(db: sa.Connection) -> list[Bench]:
    return [Bench.model_validate(row._asdict()) for row in db.execute(benches.select())]


def read_last_used(db: sa.Connection) -> dict[str, float]:
    return {row.profile: row.used_at for row in db.execute(profiles.select())}


def mark_used(db: sa.Connection, profile: str) -> None:
    upsert(db, profiles, {"profile": profile, "used_at": time.time()})


_FORGIVE = benches.delete().where(
    benches.c.profile == sa.bindparam("key"),
    sa.or_(benches.c.model == EVERY_MODEL, benches.c.model == sa.bindparam("route")),
    benches.c.failed_at <= sa.bindparam("began"),
)


def forgiving(ask: Ask, began: float) -> Work[object]:
    """A success clears the key's record, but not a failure that came after the call began."""
    return lambda db: db.execute(_FORGIVE, {"key": ask.profile, "route": ask.route, "began": began})
