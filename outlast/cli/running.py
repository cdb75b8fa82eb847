"""`outlast run`, `wait` and `abort`."""

import asyncio
import json
import sys

import click

from outlast import Client, Run
from outlast.client import connection


def _address() -> str:
    if address := connection.configured_address():
        return address
    from outlast.local import embedded

    return embedded.ensure_up(lambda line: click.echo(line, err=True)).address


async def _report(run: Run, as_json: bool) -> None:
    result = await run.result()
    if as_json:
        click.echo(result.model_dump_json())
    elif result.status == "completed":
        click.echo(result.text)
    for line in (*result.warnings, *([result.error.message] if result.error else [])):
        click.echo(line, err=True)
    sys.exit(result.status != "completed")


@click.command()
@click.argument("prompt")
@click.option("--session")
@click.option("--agent")
@click.option("--id")
@click.option("--detach", is_flag=True)
@click.option("--json", "as_json", is_flag=True)
def run(
    prompt: str, session: str | None, agent: str | None, id: str | None, detach: bool, as_json: bool
) -> None:
    """Send a prompt, and print the answer."""
    text = sys.stdin.buffer.read().decode("utf-8-sig") if prompt == "-" else prompt
    address = _address()

    async def start() -> None:
        run = await (await Client.connect(address)).start(text, session=session, agent=agent, id=id)
        if detach:
            click.echo(json.dumps({"run": run.name}) if as_json else run.name)
        else:
            await _report(run, as_json)

    asyncio.run(start())


@click.command()
@click.argument("run")
@click.option("--json", "as_json", is_flag=True)
def wait(run: str, as_json: bool) -> None:
    """Print the outcome of a queued, running or finished run."""

    async def follow() -> None:
        await _report((await Client.connect()).get(run), as_json)

    asyncio.run(follow())


@click.command()
@click.argument("session")
def abort(session: str) -> None:
    """Abort a session's current run."""

    async def cancel() -> None:
        await (await Client.connect()).abort(session)

    asyncio.run(cancel())
