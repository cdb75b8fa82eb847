"""Many runs at once, and what a run costs on Temporal Cloud. The rows are as in `measures`."""

import asyncio
import os
import re
import sys
import tempfile
import time
import uuid
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import httpx
from aiohttp import web

from benchmarks.bench import CONFIG, Bench, start_rival
from outlast import Client
from outlast.local.server import TUNING
from tests.support.servers import Postgres, Temporal, free_port

RUNS, PER_SECOND, BURST = 120, 3, 6
OUTAGE_S = 70
SESSIONS, STEPS = 1000, 3


@asynccontextmanager
async def deployment(provider, *, top="", more="", workers=1, peer=False):
    """A server and workers of its own, so that nothing is left from another measure."""
    async with AsyncExitStack() as stack:
        home, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
        flags = ["--headless", f"--metrics-port={port}", *TUNING]
        server = stack.enter_context(Temporal(home / "temporal.db", flags))
        (home / "outlast.toml").write_text(CONFIG.format(url=provider.url, top=top, more=more))
        settings = {
            "TEMPORAL_ADDRESS": server.address,
            "OUTLAST_HOME": str(home),
            "OUTLAST_LOG_LEVEL": "error",
        }
        pids = {"peer": start_rival("peer", server.address, provider.url, stack)} if peer else {}
        for number in range(workers):
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-m", "outlast", "worker", env=os.environ | settings
            )
            stack.push_async_callback(process.wait)
            stack.callback(process.kill)
            pids[f"worker {number}"] = process.pid
        bench = Bench(await Client.connect(server.address), provider, pids, None)
        bench.metrics_url = f"http://127.0.0.1:{port}/metrics"
        await asyncio.gather(bench.outlast(0), *[bench.peer(0) for _ in range(peer)])
        yield bench


async def actions(bench):
    provider = bench.provider

    async def billed(own):
        await asyncio.sleep(2)  # the server publishes its counts once a second
        async with httpx.AsyncClient(trust_env=False) as http:
            counts = re.findall(r"(?m)^action\{.*\} (\S+)$", (await http.get(own.metrics_url)).text)
        return round(sum(map(float, counts)))

    async def cost(own, run, steps, silence_s=0):
        before, provider.silence_s = await billed(own), silence_s
        await run(steps)
        provider.silence_s = 0
        return await billed(own) - before

    for heartbeat, target in ((1, 15), (10, 2)):
        async with deployment(provider, top=f"worker.heartbeat = {heartbeat}", peer=True) as own:
            what = f"actions with `heartbeat = {heartbeat}`"
            quick, silent = await cost(own, own.outlast, 0), await cost(own, own.outlast, 0, 10)
            yield f"{what}: a one-call run", f"{quick}, peer {await cost(own, own.peer, 0)}"
            yield f"{what}: 10 s of silence add", str(silent - quick), silent - quick, "<=", target
            ours, peer = [await cost(own, run, 5, 3) for run in (own.outlast, own.peer)]
            yield f"{what}: six calls of 3 s and five tools", f"{ours}, peer {peer}"


async def _batch(bench, runs=RUNS, steps=0):
    """Returns the times of all requests, and how many runs completed."""
    jobs = [uuid.uuid4().hex for _ in range(runs)]
    started = [await bench.client.start(f"JOB {job} {steps} 10", session=job) for job in jobs]
    statuses = Counter([(await run.result()).status for run in started])
    return sorted(at for job in jobs for at in bench.provider.arrivals[job]), statuses["completed"]


def _bucket(message, headers):
    level, filled_at = BURST, time.monotonic()

    def refuse():
        nonlocal level, filled_at
        level, filled_at = min(BURST, level + (time.monotonic() - filled_at) * PER_SECOND), time.monotonic()
        if level < 1:
            return web.json_response({"error": {"message": message}}, status=429, headers=headers)
        level -= 1
        return None

    return refuse


async def pacing(bench):
    stated = {"retry-after": "1", "x-ratelimit-limit-requests": str(60 * PER_SECOND)}
    for what, more, headers, target in (
        ("from `limits`", f"limits.requests_per_minute = {60 * PER_SECOND}", stated, 0.1),
        ("that the provider states", "", stated, 1.3),
        ("that nobody states", "", {}, 1.5),
    ):
        async with deployment(bench.provider, more=more) as own:
            own.provider.refuse = _bucket("Too many requests.", headers)
            requests, completed = await _batch(own)
            own.provider.refuse = lambda: None
        refusals, slack = len(requests) / RUNS - 1, (requests[-1] - requests[0]) * PER_SECOND / (RUNS - BURST)
        figures = f"{completed} of {RUNS} completed, in {slack:.2f} times the limit's own time"
        yield f"refusals a run, under a limit {what}", figures, refusals, "<=", target


async def outage(bench):
    async with deployment(bench.provider) as own:
        back = time.perf_counter() + OUTAGE_S
        own.provider.refuse = lambda: web.Response(status=503) if time.perf_counter() < back else None
        requests, completed = await _batch(own)
    figures = f"{completed} of {RUNS} completed, the last {requests[-1] - back:.0f} s after it"
    yield (
        f"calls a run in an outage of {OUTAGE_S} s",
        figures,
        sum(at < back for at in requests) / RUNS,
        "<=",
        2,
    )


async def sessions(bench):
    with Postgres() as postgres:
        async with deployment(bench.provider, top=f'store = "{postgres.new_database()}"', workers=2) as own:
            # No call is answered until every session has begun, so that they are all open at once.
            jobs, peak, began = [uuid.uuid4().hex for _ in range(SESSIONS)], 0, time.perf_counter()
            own.provider.hold = hold = asyncio.Event()
            runs = [await own.client.start(f"JOB {job} {STEPS} 1000", session=job) for job in jobs]
            hold.set()
            own.provider.hold = None
            results = asyncio.gather(*(run.result() for run in runs))
            while not (await asyncio.wait([results], timeout=1))[0]:
                peak = max(peak, *(each.memory_info().rss / 1e6 for each in own.processes.values()))
            took = time.perf_counter() - began
    completed = sum(each.text == "Done." for each in results.result())
    repeated = sum(len(own.provider.arrivals[job]) - STEPS - 1 for job in jobs)
    what = f"{SESSIONS:,} sessions of {STEPS} steps on two workers and PostgreSQL"
    figures = f"{completed} completed in {took:.0f} s, {repeated} model calls repeated"
    yield f"{what}: lost", figures, SESSIONS - completed, "<=", 0
    yield f"{what}: a worker's memory", f"{peak:.0f} MB of 500", peak / 500, "<=", 1
