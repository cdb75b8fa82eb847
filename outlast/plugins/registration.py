"""How a plugin says what it adds."""

from collections.abc import Callable
from typing import Any, TypeVar

from outlast.contracts.base import unknown
from outlast.harnesses.contract import Harness
from outlast.plugins.hooks import HOOKS, Event
from outlast.tools.contract import Tool

Hook = TypeVar("Hook", bound=Callable[[Any], Any])
AnyTool = TypeVar("AnyTool", bound=Tool)


class Plugin:
    """What a module adds to a worker. The module names it `plugin`, or an entry point names it."""

    def __init__(self, id: str) -> None:
        self.id = id.strip()
        self.harnesses: list[Harness] = []
        self.tools: list[Tool] = []
        self.hooks: list[tuple[type[Event], Callable[[Any], Any]]] = []

    def add_harness(self, harness: Harness) -> None:
        harness.plugin_id = self.id
        self.harnesses.append(harness)

    def add_tool(self, tool: AnyTool) -> AnyTool:
        """Also works as a decorator, above `@tool`."""
        self.tools.append(tool)
        return tool

    def hook(self, name: str) -> Callable[[Hook], Hook]:
        """Decorates a function, plain or async, that takes the hook's event."""
        if name not in HOOKS:
            raise ValueError(unknown("hook", name, HOOKS))

        def register(function: Hook) -> Hook:
            self.hooks.append((HOOKS[name], function))
            return function

        return register
