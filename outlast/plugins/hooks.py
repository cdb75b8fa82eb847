"""The moments at which a plugin is called, and what it is told of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from outlast.contracts.request import Request
from outlast.contracts.result import Result
from outlast.tools.contract import ToolOutput


@dataclass(frozen=True)
class Event:
    session: str
    run: str
    agent: str
    origin: Mapping[str, Any]
    tenant: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class BeforeModelResolve(Event):
    """Return `"provider/model"` to use that one first."""

    request: Request
    model: str | None


@dataclass(frozen=True)
class BeforeToolCall(Event):
    """Return `Deny` to stop the call. A hook that raises stops it too."""

    tool: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Deny:
    reason: str
    """Is shown to the model."""


@dataclass(frozen=True)
class AfterToolCall(Event):
    tool: str
    arguments: Mapping[str, Any]
    output: ToolOutput


@dataclass(frozen=True)
class BeforeCompaction(Event):
    trigger: str
    tokens_before: int


@dataclass(frozen=True)
class AfterCompaction(Event):
    trigger: str
    tokens_before: int
    tokens_after: int
    summary: str


@dataclass(frozen=True)
class RunEnded(Event):
    result: Result


@dataclass(frozen=True)
class HeartbeatAlert(Event):
    """A heartbeat poll was answered with more than `HEARTBEAT_OK`."""

    text: str


HOOKS: dict[str, type[Event]] = {
    "before_model_resolve": BeforeModelResolve,
    "before_tool_call": BeforeToolCall,
    "after_tool_call": AfterToolCall,
    "before_compaction": BeforeCompaction,
    "after_compaction": AfterCompaction,
    "run_ended": RunEnded,
    "heartbeat_alert": HeartbeatAlert,
}
