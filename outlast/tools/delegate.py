"""`delegate`: hands a task to a sub-agent. The workflow runs it as a child."""

from collections.abc import Mapping
from typing import Any

from outlast.contracts.request import Request, ToolSpec

DELEGATE = "delegate"


def spec(agents: list[str]) -> ToolSpec:
    """The first of `agents` is the default."""
    return ToolSpec(
        name=DELEGATE,
        description="Gives a task to a sub-agent and returns its answer. The sub-agent sees nothing of this "
        "conversation, so say all that it needs to know.",
        parameters={
            "type": "object",
            "properties": {
                "task": {"type": "string", "minLength": 1},
                "agent": {"type": "string", "enum": agents, "description": f"Default: {agents[0]}."},
            },
            "required": ["task"],
            "additionalProperties": False,
        },
    )


def depth(origin: Mapping[str, Any]) -> int:
    found = origin.get("depth")
    return found if isinstance(found, int) else 0


def task(
    arguments: Mapping[str, Any],
    agent: str,
    run: str,
    origin: Mapping[str, Any],
    inherited: Mapping[str, Any] | None = None,
) -> Request:
    """`inherited` are fields of the parent's request. Its `model` is only for a copy of the same agent.

    The parent's origin carries over too, so that hooks judge a sub-agent's calls like the parent's.
    """
    chosen = arguments.get("agent", agent)
    return Request.parse(
        {
            **(inherited or {}),
            **({} if chosen == agent else {"model": None}),
            "prompt": arguments["task"],
            "agent": chosen,
            "lane": "subagent",
            "origin": {**origin, "spawned_by": run, "depth": depth(origin) + 1},
        }
    )
