"""The public interface for plugins: all that one needs is imported from here."""

from collections.abc import Callable
from typing import Any, TypeVar

from outlast.config import home
from outlast.contracts.base import unknown
from outlast.contracts.calls import Diagnosis
from outlast.contracts.request import Image, ToolSpec
from outlast.contracts.result import Usage
from outlast.contracts.transcript import Prompt, Reply, Text
from outlast.harnesses.contract import Attempt, Harness, HarnessSession, Query, Support
from outlast.hooks import (
    HOOKS,
    AfterCompaction,
    AfterToolCall,
    BeforeCompaction,
    BeforeModelResolve,
    BeforeToolCall,
    Deny,
    Event,
    HeartbeatAlert,
    RunEnded,
)
from outlast.providers.base import ProviderError
from outlast.providers.errors import diagnose
from outlast.tools.contract import Tool, ToolContext, ToolError, ToolOutput
from outlast.tools.functions import tool

__all__ = [
    "AfterCompaction",
    "AfterToolCall",
    "Attempt",
    "BeforeCompaction",
    "BeforeModelResolve",
    "BeforeToolCall",
    "Deny",
    "Diagnosis",
    "Harness",
    "HarnessSession",
    "HeartbeatAlert",
    "Image",
    "Plugin",
    "Prompt",
    "ProviderError",
    "Query",
    "Reply",
    "RunEnded",
    "Support",
    "Text",
    "Tool",
    "ToolContext",
    "ToolError",
    "ToolOutput",
    "ToolSpec",
    "Usage",
    "diagnose",
    "home",
    "tool",
]

Hook = TypeVar("Hook", bound=Callable[[Any], Any])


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

    def add_tool(self, tool: Tool) -> Tool:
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
