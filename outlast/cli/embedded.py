"""`outlast up` and `outlast down`."""

import os

import click

from outlast.errors import InvalidRequest


@click.command()
def up() -> None:
    """Start the embedded Temporal server and worker in the background."""
    from outlast.local import embedded

    if os.environ.get("TEMPORAL_ADDRESS", "").strip():
        raise InvalidRequest(
            "TEMPORAL_ADDRESS is set, so runs would not go to the embedded server. "
            "Unset it, or start a worker for that server with `outlast worker`."
        )
    services = embedded.ensure_up(_say)
    click.echo(f"Temporal  {services.address}\nUI        {services.ui_url}")


@click.command()
def down() -> None:
    """Stop the embedded server, worker and local model. Their data stays."""
    from outlast.local import embedded

    _say("Stopped." if embedded.down(_say) else "Nothing was running.")


def _say(line: str) -> None:
    click.echo(line, err=True)
