"""An agent that code defines."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter, ValidationError

from outlast.config import AgentSettings
from outlast.contracts.base import Name, explain
from outlast.errors import ConfigError
from outlast.tools.contract import Tool


class Agent:
    """An agent with the keys of `[agents.NAME]`, as in `Agent("support", model="…", tools=[refund, "read"])`.

    It inherits from `[agents.default]`, except `tools` and `approve`. A key that is None counts as not given.
    """

    def __init__(self, name: str, *, tools: Iterable[Tool | str] = (), **keys: Any) -> None:
        if isinstance(tools, str | Tool):
            raise ConfigError(f"Agent {name!r}: `tools` takes a list.")
        tools = list(tools)
        for each in tools:
            if not isinstance(each, str | Tool):
                what = getattr(each, "__name__", type(each).__name__)
                raise ConfigError(f"Agent {name!r}: {what} is neither a tool nor its name. Add @tool to it.")
        try:
            self.name: str = TypeAdapter(Name).validate_python(name)
            settings = AgentSettings.model_validate(as_in_a_file(keys | {"tools": tools}))
        except ValidationError as error:
            raise ConfigError(f"Agent {name!r}: {explain(error)}") from None
        self.tools = [each for each in tools if isinstance(each, Tool)]
        """Those that it brings, and does not only name."""
        self.section = settings.model_dump(exclude_unset=True)
        """Its keys, checked, and with paths made absolute."""

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"


def as_in_a_file(value: Any) -> Any:
    """Lets code give an object where a file would have its name, path or number of seconds."""
    match value:
        case Agent():
            return value.name
        case Tool():
            return value.spec.name
        case os.PathLike():
            return os.fspath(value)
        case timedelta():
            return value.total_seconds()
        case Mapping():
            return {key: as_in_a_file(each) for key, each in value.items() if each is not None}
        case list() | tuple():
            return [as_in_a_file(each) for each in value]
    return value
