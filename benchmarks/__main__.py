"""Measures Outlast, the peer and the floor on one embedded Temporal server: all measures, or NAMES."""

import asyncio
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks.measures import MEASURES, Bench
from benchmarks.provider import Provider
from outlast import Client
from outlast.local import embedded
from outlast.local.state import State
from tests.conftest import pytest_configure as forget_the_environment

CONFIG = """
plugins = ["benchmarks.tool"]
[agents.default]
model = "bench/large"
tools = ["fill"]
[providers.bench]
base_url = "{url}"
models.large.context_window = 1000000
"""


async def measure(names, home, stack):
    provider = Provider()
    async with provider.serving() as url:
        (home / "outlast.toml").write_text(CONFIG.format(url=url))
        stack.callback(embedded.down)
        address = embedded.ensure_up().address
        environment = os.environ | {"TEMPORAL_ADDRESS": address, "BENCHMARK_URL": url}
        pids = {name: service.process.pid for name, service in State.load().services.items()}
        for module in ("peer", "floor"):
            command = [sys.executable, "-c", f"from benchmarks.{module} import main; main()"]
            process = subprocess.Popen(command, env=environment)  # noqa: ASYNC220
            stack.callback(process.kill)
            pids[module] = process.pid
        bench = Bench(await Client.connect(address), provider, pids, f"sqlite:///{home / 'outlast.db'}")
        await asyncio.gather(bench.outlast(10), bench.peer(10), bench.floor(10, "floor-tools"))  # warm-up

        click.echo("| measure | figures | ratio | target | met |\n|---|---|---|---|---|")
        for name in names:
            async for what, figures, *goal in MEASURES[name](bench):
                click.echo(f"| {what} | {figures} | {verdict(*goal) if goal else '| |'} |")


def verdict(ratio, comparison, target):
    met = ratio >= target if comparison == ">=" else ratio <= target
    return f"{ratio:.3g} | {comparison} {target} | {'yes' if met else 'no'}"


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(MEASURES)))
def main(names):
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="outlast-benchmark-")))
        forget_the_environment()
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or a command's time is that of the compiler
        root = str(Path(__file__).parents[1])
        os.environ.update(OUTLAST_HOME=str(home), PYTHONPATH=root)
        asyncio.run(measure(names or MEASURES, home, stack))


main()
