"""The events that both hooks and tools are given. `outlast.plugins.hooks` has the others."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, cast

from typing_extensions import TypeVar

Deps = TypeVar("Deps", default=Any, covariant=True)
"""The type of a worker's `deps`."""


@dataclass(frozen=True)
class Event(Generic[Deps]):
    session: str
    run: str
    agent: str
    origin: Mapping[str, Any]
    tenant: str | None = field(default=None, kw_only=True)
    deps: Deps = field(default=cast(Deps, None), kw_only=True, repr=False)

    guards: ClassVar[bool] = False
    """Its hooks guard money or access, so one that fails counts as a `Deny`."""


@dataclass(frozen=True)
class BeforeToolCall(Event[Deps]):
    """Return `Deny` to stop the call. A hook that raises stops it too."""

    guards = True
    tool: str
    arguments: Mapping[str, Any]
