import asyncio
import time

import alembic.command
import alembic.config
import pytest
import sqlalchemy as sa

from outlast import InvalidRequest, Usage
from outlast.config.tenants import Budget
from outlast.contracts.calls import Tuning
from outlast.contracts.request import Request
from outlast.contracts.steps import Ask, RunRef
from outlast.store import Store
from outlast.store.owners import tenant_for
from outlast.store.spending import charging
from outlast.tenants.budgets import BudgetSpent, check_budget
from outlast.tenants.tenancy import Tenancy
from tests.test_store import store, url  # noqa: F401

ASK = Ask(run=RunRef(token="t", session="s", id="1"), number=1, route="a/x", profile="a:1", tuning=Tuning())
NEW_YEAR = 1798761600  # 2027-01-01 00:00 UTC


async def test_each_call_counts_once_in_its_hour_day_and_month(store, monkeypatch):  # noqa: F811
    def charge(tenant, at):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: at)
            return charging(ASK, Usage(input=2, cache_read=1), 0.1, tenant=tenant, agent="default")

    times = [NEW_YEAR - 1, *[NEW_YEAR] * 8, NEW_YEAR + 3600, NEW_YEAR + 86400]
    charges = [*(charge("acme", at) for at in times), charge("Acme", NEW_YEAR), charge(None, NEW_YEAR)]
    await asyncio.gather(*map(store.database.write, charges * 2))

    totals = [await store.spending.total("acme", per, NEW_YEAR) for per in ("hour", "day", "month")]
    assert [tokens for tokens, _ in totals] == [24, 27, 30]
    spent = await store.spending.spent(["tenant"], since=NEW_YEAR, until=NEW_YEAR + 86400)
    assert {each.group["tenant"]: each.calls for each in spent} == {None: 1, "Acme": 1, "acme": 9}

    acme = Tenancy(name="acme", budget=Budget(cost=1, per="month"))
    with pytest.raises(
        BudgetSpent, match=r"\$1.00 of its budget of \$1.00 .* resets at 2027-02-01 00:00 UTC"
    ):
        await check_budget(acme, store.spending, NEW_YEAR)
    await check_budget(acme, store.spending, NEW_YEAR + 31 * 86400)


async def test_the_first_releases_sessions_and_usage_have_no_tenant(home):
    engine = sa.create_engine(f"sqlite:///{home}/first.db")
    with engine.begin() as db:
        settings = alembic.config.Config(attributes={"connection": db})
        settings.set_main_option("script_location", "outlast.store:migrations")
        alembic.command.upgrade(settings, "0001")
        db.exec_driver_sql("INSERT INTO sessions VALUES ('1', 's', 's', NULL, NULL, 0, NULL, '{}', 1, 1)")
        db.exec_driver_sql("INSERT INTO spending VALUES ('t', '1', 's', 'a/x', 'a:1', 5, 2, 0, 0, NULL, 1)")
    engine.dispose()

    opened = Store("sqlite:///first.db")
    [spent] = await opened.spending.spent(["tenant", "agent"])
    assert (spent.group, spent.usage.total) == ({"tenant": None, "agent": None}, 7)
    assert tenant_for(await opened.runs.occupancy("s"), Request(prompt="Hi")) is None
    with pytest.raises(InvalidRequest):
        tenant_for(await opened.runs.occupancy("s"), Request(prompt="Hi", tenant="acme"))
    opened.close()
