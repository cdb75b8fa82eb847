"""The `outlast` command. Each subcommand is imported when it is used, so that `run` starts quickly."""

import io
import pkgutil
import sys
from typing import Any

import click

from outlast.cli.output import INTERRUPTED, harmless
from outlast.errors import OutlastError

COMMANDS = {
    "run": "run_commands:run",
    "chat": "chat:chat",
    "wait": "run_commands:wait",
    "retry": "retry:retry",
    "abort": "run_commands:abort",
    "approve": "approvals:approve",
    "deny": "approvals:deny",
    "runs": "past_runs:runs",
    "show": "past_runs:show",
    "usage": "usage:usage",
    "sessions": "sessions:sessions",
    "keys": "keys:keys",
    "init": "init:init",
    "doctor": "doctor:doctor",
    "worker": "worker:worker",
    "up": "embedded:up",
    "down": "embedded:down",
}


class Outlast(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = pkgutil.resolve_name(f"{__name__}.{COMMANDS[cmd_name]}")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand:  # click suggests only among the commands that are loaded
            raise click.NoSuchCommand(args[0], possibilities=self.list_commands(ctx), ctx=ctx) from None

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal's encoding may lack a model's characters
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit with 1
            click.echo(err=True)
            raise click.exceptions.Exit(INTERRUPTED) from None
        except OutlastError as error:
            raise click.ClickException(harmless(str(error))) from None
        except click.ClickException as error:
            vars(error)["message"] = harmless(error.message)
            raise


@click.group(cls=Outlast, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="outlast")
def cli() -> None:
    """Runs an LLM agent's turn to its end, on Temporal.

    \b
    Example:
      outlast run "Name three rivers."
    """
