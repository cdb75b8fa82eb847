"""The moments at which a plugin is called, and what it is told of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from outlast.contracts.hook_events import BeforeToolCall as BeforeToolCall
from outlast.contracts.hook_events import Deps
from outlast.contracts.hook_events import Event as Event
from outlast.contracts.request import Request
from outlast.contracts.result import Result
from outlast.tools.contract import ToolOutput


@dataclass(frozen=True)
class BeforeRun(Event[Deps]):
    """Return `Deny` to refuse the request, before anything is stored or spent."""

    guards = True
    request: Request


@dataclass(frozen=True)
class ResolveTenant(Event[Deps]):
    """Return a `Tenant` with its keys and budget, or None to leave it to the config."""

    guards = True
    tenant: str = field(kw_only=True)


@dataclass(frozen=True)
class BeforeModelResolve(Event[Deps]):
    """Return `"provider/model"` to use that one first."""

    request: Request
    model: str | None


@dataclass(frozen=True)
class Deny:
    reason: str
    """Is shown to the model for a tool call, and to the caller for a run."""


@dataclass(frozen=True)
class AfterToolCall(Event[Deps]):
    tool: str
    arguments: Mapping[str, Any]
    output: ToolOutput


@dataclass(frozen=True)
class BeforeCompaction(Event[Deps]):
    trigger: str
    tokens_before: int


@dataclass(frozen=True)
class AfterCompaction(Event[Deps]):
    trigger: str
    tokens_before: int
    tokens_after: int
    summary: str


@dataclass(frozen=True)
class RunEnded(Event[Deps]):
    result: Result


@dataclass(frozen=True)
class HeartbeatAlert(Event[Deps]):
    """A heartbeat poll was answered with more than `HEARTBEAT_OK`."""

    text: str


HOOKS: dict[str, type[Event]] = {
    "before_run": BeforeRun,
    "resolve_tenant": ResolveTenant,
    "before_model_resolve": BeforeModelResolve,
    "before_tool_call": BeforeToolCall,
    "after_tool_call": AfterToolCall,
    "before_compaction": BeforeCompaction,
    "after_compaction": AfterCompaction,
    "run_ended": RunEnded,
    "heartbeat_alert": HeartbeatAlert,
}
