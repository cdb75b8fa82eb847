"""The test's own loop plays the user's, and a second thread the engine."""

import asyncio
import contextvars
import sys
import threading
import time
from contextlib import asynccontextmanager, nullcontext

import pytest

from outlast.tools import user_code
from outlast.tools.user_code import Exited, UserLoop
from outlast.worker.engine import on_own_thread

colour = contextvars.ContextVar("colour")


@pytest.fixture
async def engine():
    """Runs a function of the user's loop on another thread."""
    async with on_own_thread(nullcontext(UserLoop())) as elsewhere:
        yield elsewhere


async def test_async_code_runs_on_the_users_loop_with_the_callers_context(engine):
    async def where():
        return asyncio.get_running_loop(), colour.get()

    async def step(user):
        colour.set("teal")
        return [await user.call("a", where), await user.call("b", lambda: where())]

    assert await engine.run(step) == [(asyncio.get_running_loop(), "teal")] * 2


async def test_while_the_loop_is_blocked_plain_code_runs_and_a_cancelled_call_never_begins(engine):
    began, blocked, done = [], threading.Event(), threading.Event()

    async def pay():
        began.append("pay")

    async def step(user):
        await asyncio.to_thread(blocked.wait)
        await user.call("plain", lambda: began.append("plain"))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(user.call("pay", pay), 0.05)
        done.set()

    stepping = asyncio.create_task(engine.run(step))
    await asyncio.sleep(0)
    blocked.set()
    assert done.wait(30)
    await stepping
    assert began == ["plain"]


async def test_a_cancel_waits_for_the_clean_up_but_not_for_ever(engine, monkeypatch, caplog):
    notes, release = [], asyncio.Event()

    async def cancelled(function):
        began = asyncio.Event()
        calling = asyncio.create_task(
            engine.run(lambda user: user.call("tool slow", lambda: function(began)))
        )
        await began.wait()
        calling.cancel()
        return (await asyncio.gather(calling, return_exceptions=True))[0]

    async def tidy(began):
        try:
            began.set()
            await release.wait()
        finally:
            await asyncio.sleep(0.05)
            notes.append("tidied")

    async def reporting(began):
        began.set()
        try:
            await release.wait()
        except asyncio.CancelledError:
            return "half done"

    async def stubborn(began):
        await reporting(began)
        await release.wait()

    assert isinstance(await cancelled(tidy), asyncio.CancelledError) and notes == ["tidied"]
    assert await cancelled(reporting) == "half done"
    monkeypatch.setattr(user_code, "CLEAN_UP_S", 0.05)
    assert isinstance(await cancelled(stubborn), asyncio.CancelledError)
    await engine.run(lambda _: asyncio.sleep(0.2))
    assert "tool slow goes on" in caplog.text
    release.set()


async def test_an_exit_ends_neither_loop(engine):
    async def leave():
        sys.exit(2)

    with pytest.raises(Exited):
        await engine.run(lambda user: user.call("leave", leave))


async def test_a_tool_that_blocks_is_named_while_it_does(engine, monkeypatch, caplog):
    monkeypatch.setattr(user_code, "BLOCKING_S", 0.1)

    async def report():
        deadline = time.monotonic() + 30
        while "tool report has blocked" not in caplog.text and time.monotonic() < deadline:
            time.sleep(0.02)

    async def step(user):
        watching = asyncio.create_task(user.report_blocking())
        await user.call("tool report", report)
        watching.cancel()

    await engine.run(step)
    assert "tool report has blocked" in caplog.text


async def test_an_engine_that_fails_later_ends_the_block_with_its_error():
    entered = threading.Event()

    async def fail():
        await asyncio.to_thread(entered.wait)
        raise LookupError("no such namespace")

    @asynccontextmanager
    async def failing():
        async with asyncio.TaskGroup() as running:
            running.create_task(fail())
            yield

    with pytest.raises(LookupError, match="no such namespace"):
        async with on_own_thread(failing()):
            entered.set()
            await asyncio.Event().wait()
    assert not asyncio.current_task().cancelling()
