"""What a tool is."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from outlast.contracts.request import Image, ToolSpec
from outlast.contracts.sandbox import Sandbox

MAX_OUTPUT_CHARS = 200_000
"""The most that is stored of one result. The model is shown a share of that."""


@dataclass(frozen=True)
class ToolContext:
    """What a tool is told of its call."""

    session: str
    run: str
    agent: str
    idempotency_key: str
    """The same on every try of this call, and on no other call."""
    workspace: Path
    timeout_s: float
    origin: Mapping[str, Any] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The worker's variables without any key, for child processes."""
    tenant: str | None = None
    sandbox: Sandbox | None = None
    """Where `exec` runs its commands. A function tool runs outside it."""


@dataclass(frozen=True)
class ToolOutput:
    text: str
    images: tuple[Image, ...] = ()
    is_error: bool = False


class ToolError(Exception):
    """The call failed in a way that the model should read about."""


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    run: Callable[[dict[str, Any], ToolContext], Awaitable[ToolOutput]]
    """Is given arguments that are valid against the spec, and is cancelled on an abort."""
    idempotent: bool = False
    """It may run again after a crash, and beside other idempotent calls."""
    timeout_s: float | None = None
    """None takes the agent's `timeouts.tool`."""
    if_unknown: Literal["tell_model", "fail"] = "tell_model"
    """What follows when its worker dies and nobody knows whether it took effect."""
