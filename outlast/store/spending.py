"""What each model call used and cost."""

import time
from collections.abc import Sequence
from typing import Literal

import sqlalchemy as sa

from outlast.contracts.base import Model
from outlast.contracts.result import Usage
from outlast.contracts.steps import Ask
from outlast.store.database import Database, Work
from outlast.store.tables import spending

Grouping = Literal["session", "model", "profile", "tenant", "agent"]


class Spent(Model):
    group: dict[Grouping, str | None]
    """None for calls without a tenant. The first release recorded neither tenant nor agent."""
    calls: int
    usage: Usage
    cost: float | None
    """Of the calls that have a price."""
    unpriced_calls: int


class Spending:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def spent(
        self,
        by: Sequence[Grouping],
        *,
        since: float = 0,
        until: float | None = None,
        session: str | None = None,
        tenant: str | None = None,
    ) -> list[Spent]:
        groups = [spending.c[name] for name in by]
        sums = [sa.func.sum(spending.c[name]).label(name) for name in (*Usage.model_fields, "cost")]
        counts = sa.func.count().label("calls"), sa.func.count(spending.c.cost).label("priced")
        query = (
            sa.select(*groups, *sums, *counts)
            .where(spending.c.at >= since)
            .group_by(*groups)
            .order_by(*(each.nulls_first() for each in groups))
        )
        if until is not None:
            query = query.where(spending.c.at < until)
        if tenant is not None:
            query = query.where(spending.c.tenant == tenant)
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


def charging(ask: Ask, usage: Usage, cost: float | None) -> Work[object]:
    call = {"run": ask.run.token, "key": str(ask.number), "session": ask.run.session, "at": time.time()}
    row = call | {"model": ask.route, "profile": ask.profile, "cost": cost} | usage.model_dump()
    return lambda db: db.execute(spending.insert(), row)
