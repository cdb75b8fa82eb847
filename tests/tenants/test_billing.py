"""What a provider bills is on record, also when no reply is stored."""

import asyncio

from outlast import Usage
from outlast.errors import StoreError
from outlast.plugin import Harness, Plugin, Reply, Support, Text
from outlast.providers import catalogue
from tests.support.provider import Say
from tests.support.rig import until

BUDGET = '[tenants.acme]\nbudget = { tokens = 25, per = "month" }'


class Looping(Harness):
    """Its turn makes as many requests as the prompt says, of ten tokens each, or one and then hangs."""

    id = label = "looping"
    requests = 0

    def supports(self, query):
        return Support(True, priority=1)

    async def run_attempt(self, attempt):
        usage = Usage()
        for _ in range(int(attempt.prompt.text) or 1):
            await attempt.before_request()
            self.requests += 1
            attempt.call.on_usage(usage := usage + Usage(input=10))
        if attempt.prompt.text == "0":
            await asyncio.Event().wait()
        return Reply(parts=(Text(text="Done."),), usage=usage)


async def serve_looping(rig, **settings):
    plugin = Plugin("looping")
    plugin.add_harness(harness := Looping())
    await rig.serve(plugins=[plugin], more=BUDGET, **settings)
    return harness


async def on_record(rig):
    return [(each.calls, each.usage.total) for each in await rig.store.spending.spent([], tenant="acme")]


async def test_a_harnesss_turn_is_billed_by_request_and_stops_at_the_budget(rig):
    harness = await serve_looping(rig)
    assert (await rig.run("2", tenant="acme")).status == "completed"
    assert await on_record(rig) == [(2, 20)]
    stopped = await rig.run("100", tenant="acme")
    assert (stopped.error.reason, stopped.usage.total, harness.requests) == ("limit_reached", 10, 3)
    assert await on_record(rig) == [(3, 30)]


async def test_a_harnesss_turn_stops_at_the_runs_own_limits(rig):
    harness = await serve_looping(rig, provider="models.large.price = { input = 1e5, output = 1e5 }")
    for limit in ({"max_total_tokens": 25}, {"max_cost": 2.5}):
        harness.requests = 0
        result = await rig.run("100", **limit)
        assert (result.error.reason, result.cost, harness.requests) == ("limit_reached", 3, 3)


async def test_a_harnesss_short_requests_are_not_priced_as_one_long_one(rig, monkeypatch):
    monkeypatch.setattr(catalogue, "cost", lambda *given: given[-1].total ** 2)
    await serve_looping(rig)
    assert (await rig.run("3")).cost == 3 * 10**2


async def test_the_result_of_a_lost_turn_has_what_it_had_spent(rig, monkeypatch):
    await serve_looping(rig)
    commit, lost = rig.store.runs.commit, []

    async def losing_the_reply(run, key, *more):
        if key == "call:1" and not lost:
            lost.append(key)
            raise StoreError("The store is down.")
        return await commit(run, key, *more)

    monkeypatch.setattr(rig.store.runs, "commit", losing_the_reply)
    result = await rig.run("2", tenant="acme")
    assert (result.error.reason, result.usage.total) == ("harness_error", 20)
    assert await on_record(rig) == [(2, 20)]


async def test_an_aborted_call_is_billed(rig):
    harness = await serve_looping(rig)
    run = await rig.start("0", tenant="acme")
    await until(lambda: harness.requests)
    await run.abort()
    result = await run.result()
    assert (result.status, result.usage.total) == ("aborted", 10)
    assert await on_record(rig) == [(1, 10)]


async def test_a_reply_that_comes_after_its_run_lost_the_session_is_billed(rig):
    await rig.serve(more=BUDGET)
    release = asyncio.Event()
    rig.script(lambda seen: Say("Late.", then=release))
    run = await rig.start(tenant="acme")
    await until(lambda: rig.log)
    holder = (await rig.store.runs.occupancy(rig.session)).holder
    await rig.store.runs.evict(rig.session, holder)
    release.set()
    assert (await run.result()).status == "failed"
    assert await on_record(rig) == [(1, rig.log[0].tokens + 10)]
