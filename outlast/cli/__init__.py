"""The `outlast` command. Each subcommand is imported when it is used, so that `run` starts quickly."""

import pkgutil
from typing import Any

import click

from outlast.errors import OutlastError

COMMANDS = {
    "run": "running:run",
    "wait": "running:wait",
    "abort": "running:abort",
    "up": "embedded:up",
    "down": "embedded:down",
}


class Outlast(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS, *self.commands]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return self.commands.get(cmd_name)
        command: click.Command = pkgutil.resolve_name(f"{__name__}.{COMMANDS[cmd_name]}")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except OutlastError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=Outlast, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="outlast")
def cli() -> None:
    """Runs an LLM agent's turn to its end, on Temporal."""
