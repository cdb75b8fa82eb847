"""What `outlast doctor` finds out about sandboxes and the search tools, on the machine that it runs on."""

import os
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from outlast.cli.findings import Finding, ok, problem, warning
from outlast.config import Config, config_path, home
from outlast.errors import ConfigError
from outlast.harnesses.contract import Harness
from outlast.harnesses.selection import require_sandbox_kept
from outlast.tools import ripgrep, search
from outlast.tools.contract import ToolError
from outlast.tools.sandbox import bubblewrap
from outlast.tools.sandbox.planning import private_files, sandbox_for
from outlast.tools.workspace import workspace_for

_AS_ROOT = "Its commands are root too, without root's powers. Run the worker as an ordinary user."


async def check_sandboxes(
    config: Config, harnesses: Mapping[str, Harness], store: Path | None
) -> AsyncIterator[Finding]:
    for name, agent in config.agents.items():
        if not agent.sandbox:
            continue
        subject = f"sandbox of {name}"
        try:
            workspace = workspace_for(agent.workspace, "main", None, home())
            sandbox_for(agent, None, workspace, config.agents, private_files(config, config_path(), store))
            if agent.harness in harnesses:
                require_sandbox_kept(agent.harness, harnesses[agent.harness])
            works = f"It works, with {await bubblewrap.program()}."
        except ConfigError as error:
            yield problem(subject, error)
        else:
            yield ok(subject, works) if os.getuid() else warning(subject, f"{works} {_AS_ROOT}")

    listed = {tool.lower() for agent in config.agents.values() for tool in agent.tools} - config.mcp.keys()
    if any(tool.spec.name in listed for tool in search.TOOLS):
        try:
            yield ok("search", f"It uses {await ripgrep.program()}.")
        except ToolError as error:
            yield problem("search", error)
