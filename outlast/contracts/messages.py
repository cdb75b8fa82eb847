"""What clients, runs and queues send each other, and leave for each other in memos."""

from typing import Any, Literal

from pydantic import Field

from outlast.contracts.base import Model, Typed
from outlast.contracts.result import Error
from outlast.contracts.steps import Step

ID_MEMO = "id"
TRACE_MEMO = "trace"
RESULT_MEMO = "result"
"""Holds an aborted run's result, since a Canceled workflow returns none."""
SETTLED_MEMO = "settled:"
"""With a run's id appended, holds its `Settled` in the memo of the queue."""

MAX_QUEUED_PROMPTS = 1000
MAX_QUEUED_BYTES = 1_900_000  # all that waits must fit in one payload when the queue continues as new


class Submission(Model):
    id: str
    request: dict[str, Any]
    trace: dict[str, str] = Field(default_factory=dict)
    """The caller's trace context."""


class Backlog(Model):
    waiting: tuple[Submission, ...] = ()
    interrupts: int = 0
    """How many at the front went ahead of the others."""


class Settled(Model):
    """The outcome of a prompt that left the queue without a run of its own: aborted, unless it has
    an error or joined another run."""

    error: Error | None = None
    joined: str | None = None


class Joined(Model):
    id: str
    host: str


class Verdict(Typed):
    """The argument of the updates `approve` and `deny`."""

    call_id: str
    reason: str = Field(default="", max_length=10_000)
    by: str | None = Field(default=None, max_length=200)
    """Who decided."""


class ClientResult(Typed):
    """The argument of the update `tool_result`."""

    call_id: str
    result: Any
    is_error: bool = False


class Edit(Model):
    """A change to a stored session, made while holding its workflow ID."""

    action: Literal["reset", "restore", "branch", "delete"]
    checkpoint: int | None = None
    source: str | None = None
    """For a branch: the key or id of the session to copy."""
    idle_since: float | None = None
    """For a delete: spare the session if it was used after this time."""


class Snapshot(Model):
    """An attempt's heartbeat details: the end of its text so far."""

    offset: int = 0
    text: str = ""


BUSY_MODE = Step[str, str]("if_busy", str)
AWAIT_SESSION = Step[str, bool]("await_session", bool)
EDIT_SESSION = Step[Edit, bool]("edit_session", bool)
