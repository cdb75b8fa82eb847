"""`outlast approve` and `deny`."""

import click

from outlast import Client, InvalidRequest, NotFound, PendingCall, Run
from outlast.cli.common import asynchronous
from outlast.cli.displays import spelled_out
from outlast.cli.output import say
from outlast.cli.worker_notice import minding_workers
from outlast.contracts.names import RunName


@click.command()
@click.argument("run")
@click.argument("call_id", required=False)
@asynchronous
async def approve(run: str, call_id: str | None) -> None:
    """Let the tool call that a run waits on go ahead.

    With CALL_ID, only if that is the call that waits.

    \b
    Example:
      outlast approve review@first
    """
    client, found, call = await _waiting_call(run, call_id)
    await minding_workers(client, found.session, found.approve(call.call_id))
    say(f"Approved {spelled_out(call)}")


@click.command()
@click.argument("run")
@click.argument("call_id", required=False)
@click.option("--reason", default="", help="What the model is told.")
@asynchronous
async def deny(run: str, call_id: str | None, reason: str) -> None:
    """Refuse the tool call that a run waits on. The run goes on.

    With CALL_ID, only if that is the call that waits.

    \b
    Example:
      outlast deny review@first --reason "Only read, please."
    """
    client, found, call = await _waiting_call(run, call_id)
    await minding_workers(client, found.session, found.deny(call.call_id, reason))
    say(f"Denied {spelled_out(call)}")


async def _waiting_call(name: str, call_id: str | None) -> tuple[Client, Run, PendingCall]:
    RunName.parse(name)
    client = await Client.connect()
    run = client.get(name)
    timeline = await run.timeline()
    call = next((each for each in timeline.pending if each.needs == "approval"), None)
    if call is None:
        raise NotFound(f"No call of {name} waits for approval. The run is {timeline.status}.")
    if call_id not in (None, call.call_id):
        raise InvalidRequest(f"The call that waits is {call.call_id!r}, not {call_id!r}: {spelled_out(call)}")
    return client, run, call
