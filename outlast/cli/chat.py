"""`outlast chat`."""

import asyncio
import secrets
import shlex
import sys
from functools import partial
from typing import Any

import click

from outlast import Client, InvalidRequest, OutlastError, Run
from outlast.cli import inputs
from outlast.cli.common import embedded_services
from outlast.cli.displays import view_for
from outlast.cli.live_run import follow, or_abort
from outlast.cli.output import is_terminal, say
from outlast.cli.run_commands import conclude_aborted, request_options

_FAREWELLS = ("exit", "quit", "/exit", "/quit")


@click.command()
@request_options
def chat(session: str | None, **options: Any) -> None:
    """Hold a conversation, with line editing.

    Enter sends, and Alt-Enter begins a new line. Ctrl-C aborts the turn. Ctrl-D or `exit` leaves.

    \b
    Example:
      outlast chat --session review
    """
    if not (is_terminal(sys.stdin) and is_terminal(sys.stdout)):
        raise InvalidRequest("A chat needs a terminal. From a script, use `outlast run --session SESSION -`.")
    from prompt_toolkit import PromptSession
    from prompt_toolkit.key_binding import KeyBindings

    session = secrets.token_hex(6) if session is None else session
    inputs.check_request("-", session, options)
    services = embedded_services()
    bindings = KeyBindings()
    bindings.add("escape", "enter")(lambda press: press.current_buffer.insert_text("\n"))
    editor: PromptSession[str] = PromptSession([("bold", "> ")], key_bindings=bindings)

    client = asyncio.run(Client.connect(services.address if services else None))
    say(f"Session {session}. Ctrl-C aborts a turn, and Ctrl-D leaves.", dim=True)
    while True:
        try:
            prompt = editor.prompt()
            if prompt.strip().lower() in _FAREWELLS:
                break
            if prompt.strip():
                # A loop for each turn: each has its own first Ctrl-C, and leaves no task to the next.
                start = client.start(prompt, session=session, **options)
                asyncio.run(or_abort(start, _show_turn, partial(conclude_aborted, as_json=False)))
                say("")
        except KeyboardInterrupt:
            continue
        except EOFError:
            break
        except OutlastError as error:
            say(f"Error: {error}", fg="red")
    say(f"To go on: outlast chat --session {shlex.quote(session)}", dim=True)


async def _show_turn(run: Run) -> None:
    view = view_for(run.name)
    view.conclude(await follow(run, view), streamed=view.streams)
