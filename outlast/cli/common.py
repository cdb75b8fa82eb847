"""What several commands need: options, an event loop, and a way to Temporal."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, ParamSpec

import click
from pydantic import TypeAdapter, ValidationError

from outlast.cli.output import say
from outlast.client import connection
from outlast.contracts.base import Seconds, explain

if TYPE_CHECKING:
    from outlast.local.embedded import Addresses

P = ParamSpec("P")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def duration(text: str) -> float:
    """The type of an option such as `--since 2h`."""
    try:
        seconds: float = TypeAdapter(Seconds).validate_python(text)
    except ValidationError as error:
        raise ValueError(explain(error)) from None
    return seconds


def asynchronous(command: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    @functools.wraps(command)
    def blocking(*args: P.args, **kwargs: P.kwargs) -> None:
        asyncio.run(command(*args, **kwargs))

    return blocking


def embedded_services() -> "Addresses | None":
    """Brings them up, unless another Temporal server is configured."""
    if connection.configured_address():
        return None
    from outlast.local import embedded

    return embedded.ensure_up(say)
