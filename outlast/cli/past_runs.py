"""`outlast runs` and `show`."""

import click

from outlast import Client, NotFound
from outlast.cli.common import asynchronous, json_option
from outlast.cli.drawing import color_of, draw
from outlast.cli.output import clock, say, show_json
from outlast.cli.tables import cell, console, show_table
from outlast.policy.advice import duration


@click.command()
@click.option("--session", "-s", metavar="SESSION", help="Only this session's.")
@click.option(
    "--limit", "-n", type=click.IntRange(min=1), default=20, metavar="N", help="How many. Default: 20."
)
@json_option
@asynchronous
async def runs(session: str | None, limit: int, as_json: bool) -> None:
    """List recent runs.

    \b
    Example:
      outlast runs --session review
    """
    found = await (await Client.connect()).runs(session=session, limit=limit)
    if as_json:
        show_json(found)
    elif not found:
        say("There are no runs. `outlast run` starts one.")
    else:
        rows = (
            (
                each.run,
                cell(each.status, color_of(each.status)),
                clock(each.started_at),
                duration((each.ended_at - each.started_at).total_seconds()) if each.ended_at else "",
            )
            for each in found
        )
        show_table(["Run", "Status", "Started", ">Took"], rows)


@click.command()
@click.argument("run", metavar="[RUN|SESSION]", required=False)
@json_option
@asynchronous
async def show(run: str | None, as_json: bool) -> None:
    """Draw a run's attempts, decisions and tools as a timeline.

    Given a session, it draws that session's latest run. Given nothing, the first that `outlast runs` lists.

    \b
    Examples:
      outlast show
      outlast show review@first
    """
    client = await Client.connect()
    if run is None or "@" not in run:
        if not (latest := await client.runs(session=run, limit=1)):
            whose = "There are" if run is None else f"Session {run!r} has"
            raise NotFound(f"{whose} no runs. `outlast run` starts one, and `outlast runs` lists them.")
        run = latest[0].run
    timeline = await client.get(run).timeline()
    if as_json:
        show_json(timeline)
    else:
        screen = console()
        screen.print(draw(timeline, screen.width))
