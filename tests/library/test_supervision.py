import asyncio
from itertools import pairwise
from types import SimpleNamespace

import pytest

from outlast.activities import supervision
from outlast.activities.supervision import StoreOutages, Stream, Supervision, beat_s, heartbeat_timeout_s
from outlast.config.schema import WorkerSettings
from outlast.errors import StoreError
from outlast.plugin import Plugin
from tests.support.provider import Say
from tests.support.rig import until


class SkippingLoop(asyncio.SelectorEventLoop):
    """Its clock jumps to the next timer, so that a test of minutes takes none."""

    def __init__(self):
        super().__init__()
        self._now, select = 0.0, self._selector.select

        def skip(timeout):
            self._now += timeout or 0
            return select(0)

        self._selector.select = skip

    def time(self):
        return self._now


@pytest.fixture
def beats(monkeypatch):
    """The time and text of each beat of a step that lasts `seconds`, and writes a word at `words_at`."""

    async def step(seconds, settings, timeout_s, words_at):
        loop, text, sent = asyncio.get_running_loop(), Stream(), []

        def heartbeat(*details):
            sent.append((loop.time(), details[0].text if details else ""))

        monkeypatch.setattr(supervision, "activity", SimpleNamespace(heartbeat=heartbeat))
        for at in words_at:
            loop.call_at(at, text.write, "word ")
        every_s = beat_s(timeout_s or heartbeat_timeout_s(settings.heartbeat))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(Supervision(settings).beat(text, every_s), seconds)
        return sent

    def run(seconds, timeout_s=None, words_at=(), **settings):
        with asyncio.Runner(loop_factory=SkippingLoop) as runner:
            return runner.run(step(seconds, WorkerSettings(**settings), timeout_s, words_at))

    return run


def test_a_silent_step_beats_each_second(beats):
    assert [at for at, _ in beats(10.5)] == pytest.approx(range(1, 11))


def test_it_beats_fast_only_while_there_is_new_text(beats):
    sent = beats(10.5, words_at=[3.5 + n / 100 for n in range(100)])
    quick = [later for (earlier, _), (later, _) in pairwise(sent) if later - earlier < 0.9]
    assert quick == pytest.approx([3.5, 3.7, 3.9, 4.1, 4.3, 4.5])
    assert sent[-1][1] == "word " * 100


def test_a_slow_heartbeat_holds_for_text_too_unless_that_has_its_own_interval(beats):
    words = [n / 10 for n in range(200)]
    assert len(beats(20.5, words_at=words, heartbeat="10s")) == 2
    assert len(beats(20.5, words_at=words, heartbeat="10s", stream_interval=2)) == 10


def test_a_step_with_a_long_timeout_beats_seldom(beats):
    assert len(beats(600, timeout_s=50)) <= 4 * 10


async def test_the_timeout_grows_with_the_heartbeat(rig):
    guard = Plugin("guard")
    guard.hook("before_run")(lambda _: None)  # which makes `prepare` a regular activity
    await rig.serve(more='[worker]\nheartbeat = "10s"', plugins=[guard])
    rig.script(lambda _: Say("Once", then="hang"))
    await rig.start()
    await until(lambda: rig.log)
    scheduled = (event.activity_task_scheduled_event_attributes for event in await rig.history())
    assert [each.heartbeat_timeout.seconds for each in scheduled if each.activity_id] == [25, 25]


def test_a_stores_outage_counts_from_a_steps_first_failure():
    outages = StoreOutages()
    assert outages.note("a", began=0, now=900) == 0
    assert [outages.note("a", now - 30, now) for now in (932, 1100, 1300)] == [32, 200, 400]
    assert outages.note("b", began=1290, now=1320) == 0
    assert outages.note("a", began=1302, now=1900) == 0  # the store was back when this try began
    assert outages.note("b", began=8970, now=9000) == 0


async def test_a_step_is_retried_for_want_of_the_store_until_its_outage_is_too_long(rig, monkeypatch):
    await rig.serve()
    tries = []

    async def down(*_, **__):
        tries.append(1)
        if len(tries) == 3:
            monkeypatch.setattr(supervision, "STORE_OUTAGE_S", 0.1)
        raise StoreError("The store is down.")

    monkeypatch.setattr(rig.store.runs, "begin", down)
    result = await rig.run()
    assert (len(tries), result.error.message) == (3, "The store is down.")


async def test_an_abort_wins_over_a_store_that_stays_down(rig, monkeypatch):
    await rig.serve()
    tries = []

    async def down(*_, **__):
        tries.append(1)
        raise StoreError("The store is down.")

    monkeypatch.setattr(rig.store.runs, "begin", down)
    run = await rig.start()
    await until(lambda: tries)
    await rig.workflow().cancel()
    monkeypatch.setattr(supervision, "STORE_OUTAGE_S", 0.1)
    assert (await run.result()).status == "aborted"


async def test_no_model_call_is_repeated_while_the_store_takes_no_write(rig, monkeypatch):
    await rig.serve()
    refused, write = [], rig.store.database.write

    async def full(work):
        if rig.log and len(refused) < 5:
            refused.append(len(rig.log))
            raise StoreError("The store is full.")
        return await write(work)

    monkeypatch.setattr(rig.store.database, "write", full)
    rig.script(lambda _: "Done.")
    assert (await rig.run()).text == "Done."
    assert (refused, len(rig.log)) == ([1] * 5, 2)
