"""What a run's workflow and its activities tell each other: references and decisions, never the
transcript, so that history grows by the same few bytes at every step."""

from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from pydantic import AliasChoices, Field

from outlast.contracts.base import Lane, Model
from outlast.contracts.calls import Diagnosis, Tuning
from outlast.contracts.names import RunName
from outlast.contracts.request import Request
from outlast.contracts.result import Error, Failure, Flaw, PendingCall, Result, Usage
from outlast.contracts.transcript import Body, SetAside

EDITION = 2


class RunRef(Model):
    token: str
    """The id of its first execution. The store takes writes only from the token that holds the session."""
    session: str
    id: str

    @property
    def name(self) -> RunName:
        return RunName(self.session, self.id)


class OfRun(Model):
    run: RunRef


# Before the first call


class Begin(OfRun):
    request: Request | None
    """None for a compaction that an operator asked for."""


class Candidate(Model):
    id: str
    supported: bool
    priority: int = 0
    reason: str | None = None


class Selection(Model):
    harness: str
    reason: Literal[
        "pinned",
        "forced_builtin",
        "forced_plugin",
        "forced_plugin_fallback_to_builtin",
        "auto_plugin",
        "auto_builtin_fallback",
    ]
    candidates: tuple[Candidate, ...] = ()


class Plan(Model):
    """The part of a run's settings that its decisions depend on. The rest stays in the store."""

    edition: int = 1
    """Of the workflow's order of steps. A run keeps the one that it began with."""
    routes: tuple[str, ...]
    profiles: int = 1
    selection: Selection = Field(default_factory=lambda: Selection(harness="builtin", reason="pinned"))
    lane: Lane = "main"
    tuning: Tuning = Field(default_factory=Tuning)
    patience_s: float = 900
    rotation_caps: dict[str, int] = Field(default_factory=dict)
    correction_caps: dict[Flaw, int] = Field(default_factory=dict)
    max_duration_s: float | None = None
    max_steps: int = 200
    max_total_tokens: int | None = None
    max_cost: float | None = None
    max_children: int = 8
    attempt_timeout_s: float = 3600
    compaction_timeout_s: float = 900
    approval_timeout_s: float = 86400
    client_tool_timeout_s: float = 3600
    warnings: tuple[str, ...] = ()
    tenant: str | None = None

    @property
    def builtin(self) -> bool:
        return self.selection.harness == "builtin"


class Prepared(Model):
    plan: Plan | None = None
    result: Result | None = None
    """In place of a plan, when a run of this name has ended before."""


# Keys


class KeyLookup(OfRun):
    route: str
    skip: tuple[str, ...] = ()


class KeyStock(Model):
    """A route's keys at one moment."""

    usable: tuple[str, ...] = ()
    """The best first."""
    due_in_s: float | None = None
    """When the first rate-limited one is free."""
    trouble: Error | None = None
    """Why the others cannot be used."""
    dead: dict[str, float] = Field(default_factory=dict)
    """Those that are revoked or out of credit, and when each last failed."""


# One call


class Ask(OfRun):
    number: int
    route: str
    profile: str
    tuning: Tuning
    fresh_key: bool = False
    trims: int = Field(default=0, validation_alias=AliasChoices("trims", "squeezes"))
    """How often the request was cut down for lack of room."""


class CallRef(Model):
    """A tool call in the transcript."""

    position: int
    index: int
    id: str
    name: str
    kind: Literal["tool", "client", "delegate"] = "tool"
    needs_approval: bool = False
    idempotent: bool = False
    timeout_s: float = 300


class Replied(Model):
    usage: Usage = Field(default_factory=Usage)
    cost: float | None = None
    calls: tuple[CallRef, ...] = ()
    flaw: Flaw | None = None
    flaw_detail: str = ""
    report: str | None = None
    side_effects: bool = False
    offset: int = 0
    """For a summary: how much of the text is now covered."""


class Sizes(Model):
    """Of a request, in tokens."""

    window: int
    prompt: int
    fixed: int
    """The part that no compaction removes: system prompt, tools and the run's own prompts."""
    room: int
    """What a compaction may count on, on the scale of our own estimate."""


class Fault(Model):
    """The first detail of a failed attempt's error."""

    diagnosis: Diagnosis
    keys: KeyStock = Field(default_factory=KeyStock)
    cost: float | None = None
    sizes: Sizes | None = None
    predicted: bool = False
    """No call was made, since it could not have worked."""
    refreshable: bool = False
    side_effects: bool = False


class Decided(OfRun):
    failure: Failure
    why: str
    wait_s: float = 0
    """How long the run will now sleep."""


class Record(OfRun):
    key: str
    body: Body


class Steer(OfRun):
    request: Request


# Tools


class Invoke(OfRun):
    call: CallRef
    screened: bool = False


class Invoked(Model):
    ran: bool = False
    is_error: bool = False
    error: Error | None = None
    """Ends the run."""


class Screened(Model):
    """Empty when the call was refused, and has its result."""

    pending: PendingCall | None = None
    task: Request | None = None
    """For a sub-agent."""


class Settle(OfRun):
    call: CallRef
    result: Any
    is_error: bool = False


class Collect(OfRun):
    call: CallRef
    child: RunRef
    result: Result | None


# Compaction

Trigger = Literal["threshold", "overflow", "timeout", "manual"]
CompactionClass = Literal[
    "no_compactable_entries",
    "below_threshold",
    "already_compacted_recently",
    "live_context_still_exceeds_target",
    "guard_blocked",
    "summary_failed",
    "timeout",
    "provider_error_4xx",
    "provider_error_5xx",
    "unknown",
]


class NotCompacted(Model):
    kind: CompactionClass
    detail: str

    @property
    def error(self) -> Error:
        return Error(reason="compaction_failed", message=f"{self.kind}: {self.detail}")


class Survey(OfRun):
    route: str
    trigger: Trigger
    room: int | None = None


class Cut(Model):
    """What a compaction will replace."""

    trigger: Trigger
    window: int
    room: int
    kept_from: int
    pinned: tuple[int, ...]
    tokens_before: int
    length: int
    """Of the text to summarise, in characters."""


class Summarise(Ask):
    cut: Cut
    offset: int
    draft: int | None
    """The number of the request that made the summary so far."""


class Commit(OfRun):
    cut: Cut
    draft: int


class CompactionState(Model):
    cut: Cut | None = None
    tokens_after: int | None = None
    refusal: NotCompacted | None = None


# The end


class Finish(OfRun):
    result: Result
    set_aside: SetAside | None = None
    prompted: bool = True
    """False when the run only compacted."""


In = TypeVar("In", contravariant=True)
Out = TypeVar("Out")


@dataclass(frozen=True)
class Step(Generic[In, Out]):
    """An activity's name and types, so that workflows need not import its code."""

    name: str
    returns: type[Out]


PREPARE = Step[Begin, Prepared]("prepare", Prepared)
AUTH_PROFILE = Step[KeyLookup, KeyStock]("auth_profile", KeyStock)
ATTEMPT = Step[Ask, Replied]("attempt", Replied)
DECISION = Step[Decided, Failure]("decision", Failure)
RECORD = Step[Record, bool]("record", bool)
STEER = Step[Steer, bool]("steer", bool)
TOOL = Step[Invoke, Invoked]("tool", Invoked)
SCREEN = Step[Invoke, Screened]("screen_call", Screened)
SETTLE = Step[Settle, Invoked]("settle_call", Invoked)
COLLECT = Step[Collect, Result]("collect_child", Result)
SURVEY = Step[Survey, CompactionState]("plan_compaction", CompactionState)
SUMMARISE = Step[Summarise, Replied]("compaction", Replied)
COMMIT = Step[Commit, CompactionState]("commit_compaction", CompactionState)
HARNESS_COMPACT = Step[Ask, Replied]("harness_compaction", Replied)
FINISH = Step[Finish, Result]("finish", Result)
