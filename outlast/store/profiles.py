"""What all runs share about providers: benched keys, their use and cost, and stated context limits."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal

import sqlalchemy as sa

from outlast.contracts.base import Model
from outlast.contracts.result import Usage
from outlast.contracts.steps import Ask
from outlast.policy.cooldowns import EVERY_MODEL, Bench
from outlast.store.database import Database, Work, insert
from outlast.store.tables import benches, profiles, spending, windows

Grouping = Literal["session", "model", "profile"]

# A server can be restarted with a larger context, so what it stated is believed for a day.
STATED_WINDOW_LIFE_S = 86400


_STATED = sa.select(windows.c.stated).where(
    windows.c.model == sa.bindparam("model"),
    windows.c.configured == sa.bindparam("configured"),
    windows.c.at > sa.bindparam("since"),
)


class Spent(Model):
    group: dict[Grouping, str]
    calls: int
    usage: Usage
    cost: float | None
    """Of the calls that have a price."""
    unpriced_calls: int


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
                _upsert(db, benches, bench.model_dump())
            return read_benches(db)

        return await self._database.write(work)

    async def reset(self, names: Collection[str]) -> None:
        await self._database.write(
            lambda db: db.execute(benches.delete().where(benches.c.profile.in_(names)))
        )

    async def window(self, model: str, configured: int) -> int:
        """The configured window, or the smaller one that the provider stated since that last changed."""
        given = {"model": model, "configured": configured, "since": time.time() - STATED_WINDOW_LIFE_S}
        return await self._database.read(lambda db: db.scalar(_STATED, given)) or configured

    async def state_window(self, model: str, configured: int, stated: int) -> None:
        row = {"model": model, "configured": configured, "stated": stated, "at": time.time()}
        await self._database.write(lambda db: _upsert(db, windows, row))

    async def spent(
        self, by: Sequence[Grouping], *, since: float = 0, session: str | None = None
    ) -> list[Spent]:
        groups = [spending.c[name] for name in by]
        sums = [sa.func.sum(spending.c[name]).label(name) for name in (*Usage.model_fields, "cost")]
        counts = sa.func.count().label("calls"), sa.func.count(spending.c.cost).label("priced")
        query = (
            sa.select(*groups, *sums, *counts)
            .where(spending.c.at >= since)
            .group_by(*groups)
            .order_by(*groups)
        )
        if session is not None:
            query = query.where(spending.c.session == session)
        return [
            Spent(
                group={name: row[name] for name in by},
                calls=row["calls"],
                usage=Usage.model_validate(dict(row)),
                cost=row["cost"],
                unpriced_calls=row["calls"] - row["priced"],
            )
            for row in await self._database.read(lambda db: db.execute(query).mappings().all())
            if row["calls"]
        ]


def read_benches(db: sa.Connection) -> list[Bench]:
    return [Bench.model_validate(row._asdict()) for row in db.execute(benches.select())]


def read_last_used(db: sa.Connection) -> dict[str, float]:
    return {row.profile: row.used_at for row in db.execute(profiles.select())}


def mark_used(db: sa.Connection, profile: str) -> None:
    _upsert(db, profiles, {"profile": profile, "used_at": time.time()})


_FORGIVE = benches.delete().where(
    benches.c.profile == sa.bindparam("key"),
    sa.or_(benches.c.model == EVERY_MODEL, benches.c.model == sa.bindparam("route")),
    benches.c.failed_at <= sa.bindparam("began"),
)


def forgiving(ask: Ask, began: float) -> Work[object]:
    """A success clears the key's record, but not a failure that came after the call began."""
    return lambda db: db.execute(_FORGIVE, {"key": ask.profile, "route": ask.route, "began": began})


def charging(ask: Ask, usage: Usage, cost: float | None) -> Work[object]:
    call = {"run": ask.run.token, "key": str(ask.number), "session": ask.run.session, "at": time.time()}
    row = call | {"model": ask.route, "profile": ask.profile, "cost": cost} | usage.model_dump()
    return lambda db: db.execute(spending.insert(), row)


def _upsert(db: sa.Connection, table: sa.Table, row: dict[str, Any]) -> None:
    db.execute(
        insert(db, table).values(row).on_conflict_do_update(index_elements=list(table.primary_key), set_=row)
    )
