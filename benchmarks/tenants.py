"""What one tenant notices of the others. The rows are as in `measures`."""

import asyncio
import time
import uuid
from contextlib import contextmanager
from statistics import median

import sqlalchemy as sa

from outlast.config import home
from outlast.store import Store, tables

CROWD = 1000
TENANTS = 10_000
CALLS = 1_000_000
BUDGET = 'budget = { tokens = 1000000000000, per = "month" }'


@contextmanager
def configured(more):
    path = home() / "outlast.toml"
    usual = path.read_text()
    path.write_text(usual + more)
    try:
        yield
    finally:
        path.write_text(usual)


async def fairness(bench):
    """The worker is paused until the whole crowd is queued, and behind it the two runs that are timed."""

    async def ended(run):
        assert (await run.result()).status == "completed"
        return time.perf_counter()

    with configured("[tenants.default]\n"):
        with bench.paused():
            crowd = await bench.start_many(CROWD, 2, tenant="crowd")
            last = await bench.start_many(1, 2, tenant="crowd") | await bench.start_many(1, 2, tenant="other")
        began = time.perf_counter()
        own, other = await asyncio.gather(*map(ended, last.values()))
        for run in crowd.values():
            await ended(run)
    first = sum(bench.provider.arrivals[job][-1] < other for job in crowd)
    what = f"a run behind another tenant's {CROWD:,}"
    yield what, f"{other - began:.1f} s, and {own - began:.1f} s for one more of that tenant's"
    yield "the same: how many of those end first", f"{first} of {CROWD:,}", first / CROWD, "<=", 0.1


async def many_tenants(bench):
    """Each has a budget and a key of its own, which was used and is benched. The measured one's is not."""
    (keys := home() / "tenant-keys").mkdir(exist_ok=True)

    async def step_ms(count):
        sections = []
        for name in (f"t{number}" for number in range(count)):
            (keys / name).write_text(f"sk-{uuid.uuid4().hex}")
            sections.append(f'[tenants.{name}]\nkeys.bench = [{{ file = "{keys / name}" }}]\n{BUDGET}\n')
        with configured("".join(sections)):
            return median([bench.step_ms(await bench.outlast(30, tenant="t0")) for _ in range(5)])

    alone = await step_ms(1)
    store = Store(bench.store_url)
    await store.database.write(_fill)
    crowded = await step_ms(TENANTS)
    await store.database.write(_empty)
    store.close()
    what = f"a step with {TENANTS:,} tenants and {CALLS:,} calls on record"
    yield what, f"{crowded:.1f} ms, with one tenant {alone:.1f} ms", crowded / alone, "<=", 1.3


def _fill(db):
    now, month = time.time(), time.strftime("%Y-%m", time.gmtime())
    others = [f"t{number}" for number in range(1, TENANTS)]
    bench = {"model": "", "fingerprint": "", "reason": "auth", "message": "", "strikes": 1, "failed_at": now}
    db.execute(
        tables.totals.insert(), [{"tenant": t, "period": month, "tokens": 1, "cost": 0} for t in others]
    )
    db.execute(tables.profiles.insert(), [{"profile": f"bench:1@{t}", "used_at": now} for t in others])
    db.execute(tables.benches.insert(), [bench | {"profile": f"bench:1@{t}", "until": now} for t in others])
    call = {
        "run": "earlier",
        "session": "earlier",
        "model": "bench/large",
        "profile": "bench:1@t0",
        "at": now,
    }
    call |= {"tenant": "t0", "input": 1, "output": 1, "cache_read": 0, "cache_write": 0}
    for first in range(0, CALLS, 50_000):
        db.execute(tables.spending.insert(), [call | {"key": str(n)} for n in range(first, first + 50_000)])


def _empty(db):
    """So that the measures after this one find the store as it was."""
    db.execute(tables.spending.delete().where(tables.spending.c.run == "earlier"))
    for table in (tables.totals, tables.benches):
        db.execute(sa.delete(table))
    db.execute(tables.profiles.delete().where(tables.profiles.c.profile.contains("@")))
