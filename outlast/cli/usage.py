"""`outlast usage`."""

import time

import click

from outlast.cli.common import asynchronous, duration, json_option
from outlast.cli.output import counted, dollars, say, show_json
from outlast.cli.storage import open_store
from outlast.cli.tables import cell, show_table
from outlast.store.spending import Grouping, Spent

_GROUPINGS: dict[str, Grouping] = {"session": "session", "model": "model", "key": "profile"}


@click.command()
@click.option(
    "--by",
    type=click.Choice(list(_GROUPINGS), case_sensitive=False),
    multiple=True,
    default=list(_GROUPINGS),
    help="What makes a row. May be repeated. Default: all three.",
)
@click.option("--since", type=duration, help="Only the calls of this long ago or later, such as 7d.")
@click.option("--session", "-s", metavar="SESSION", help="Only this session's.")
@json_option
@asynchronous
async def usage(by: tuple[str, ...], since: float | None, session: str | None, as_json: bool) -> None:
    """Sum tokens and cost by session, model and key.

    \b
    Example:
      outlast usage --by model --since 7d
    """
    groups = {name: _GROUPINGS[name] for name in by}
    start = 0 if since is None else time.time() - since
    with open_store() as store:
        rows = await store.spending.spent(list(groups.values()), since=start, session=session)
        totals = await store.spending.spent([], since=start, session=session)
    if as_json:
        show_json({"rows": rows, "total": totals[0] if totals else None})
    elif not rows:
        say("No model was called.")
    else:
        figures = [">Calls", ">Input", ">Output", ">Cache read", ">Cache write", ">Cost"]
        total = ["Total", *[""] * (len(groups) - 1), *_figures(totals[0])]
        show_table(
            [*map(str.capitalize, groups), *figures],
            [
                *([*row.group.values(), *_figures(row)] for row in rows),
                [cell(each, "bold") for each in total],
            ],
        )
        if unpriced := totals[0].unpriced_calls:
            say(f"The cost leaves out {counted(unpriced, 'call')} to models with no `price` in the config.")


def _figures(spent: Spent) -> list[str]:
    return [f"{spent.calls:,}", *(f"{count:,}" for _, count in spent.usage), dollars(spent.cost)]
