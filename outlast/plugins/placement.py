"""Gives a user's tools, hooks and harnesses their `deps`, and moves their calls to the user's loop."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar, cast

from outlast.contracts.hook_events import Event
from outlast.contracts.transcript import Reply
from outlast.harnesses.contract import Attempt, Harness, HarnessSession
from outlast.tools import user_code
from outlast.tools.contract import Tool, ToolContext, ToolOutput
from outlast.tools.functions import TypedCall
from outlast.tools.user_code import UserLoop

T = TypeVar("T")


@dataclass(frozen=True)
class Placement:
    loop: UserLoop
    deps: object = None

    def tool(self, tool: Tool) -> Tool:
        name = f"tool {tool.spec.name}"

        async def run(arguments: dict[str, Any], context: ToolContext) -> ToolOutput:
            context = replace(context, deps=self.deps)
            if isinstance(tool.run, TypedCall):  # a plain function need not wait for the user's loop
                return await tool.run(arguments, context, partial(self.loop.call, name))
            return await self.loop.run(name, partial(tool.run, arguments, context))

        approve = self.hook(f"`approve` of {name}", tool.approve) if callable(tool.approve) else tool.approve
        return replace(tool, run=run, approve=approve)

    def hook(self, name: str, hook: Callable[[Any], object]) -> Callable[[Event], Awaitable[object]]:
        async def call(event: Event) -> object:
            return await self.loop.call(name, partial(hook, replace(event, deps=self.deps)))

        return call

    def harness(self, harness: Harness) -> Harness:
        return cast(Harness, _PlacedHarness(harness, self.loop))


class _PlacedHarness:
    """Stands in for a harness. What is not async is the harness's own."""

    def __init__(self, harness: Harness, loop: UserLoop) -> None:
        self._harness, self._loop = harness, loop

    def __getattr__(self, name: str) -> Any:
        return getattr(self._harness, name)

    async def run_attempt(self, attempt: Attempt) -> Reply:
        return await self._run(self._harness.run_attempt, _for_another_loop(attempt))

    async def compact(self, attempt: Attempt) -> None:
        await self._run(self._harness.compact, _for_another_loop(attempt))

    async def reset(self, session: HarnessSession) -> None:
        await self._run(self._harness.reset, session)

    async def dispose(self) -> None:
        await self._run(self._harness.dispose)

    async def _run(self, method: Callable[..., Awaitable[T]], *arguments: object) -> T:
        return await self._loop.run(f"harness {self._harness.id}", partial(method, *arguments))


def _for_another_loop(attempt: Attempt) -> Attempt:
    engine = asyncio.get_running_loop()

    async def save_state(state: Mapping[str, Any]) -> None:
        await user_code.on_loop(engine, partial(attempt.save_state, state), "save_state")

    return replace(attempt, save_state=save_state)
