"""Puts together an agent's system prompt. It holds nothing that varies, for the provider's cache."""

import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from outlast.config import AgentSettings
from outlast.contracts.sandbox import Sandbox, in_megabytes
from outlast.errors import ConfigError
from outlast.policy.tokens import clip
from outlast.tools.confined import located, regular_file
from outlast.tools.contract import ToolError
from outlast.tools.workspace import real_path, root_of

HEARTBEAT_FILE = "HEARTBEAT.md"
ALWAYS = ("AGENTS.md", "SOUL.md", "TOOLS.md", "IDENTITY.md", "USER.md")
MAIN_LANE_ONLY = (HEARTBEAT_FILE, "BOOTSTRAP.md", "MEMORY.md")
PROJECT_FILE = "AGENTS.md"
FILE_CHARS = 12_000
FILE_CHARS_WITH_A_PROJECT = 64_000
FILES_IN_ALL = 5
"""All the files together get the budget of this many."""
MAX_FILE_BYTES = 64 * 2**20
_LEAST_WORTH_SHOWING = 64
_CUT_NOTE_CHARS = 50

PROGRESS_SECTION = """\
## Progress reports
In work that takes many steps, now and then write one short sentence beside your tool calls, saying \
what is done and what comes next. The user sees the latest one while waiting."""

_SCHEMA_SECTION = """\
## Form of the answer
Your final reply is read by a program. It must be one JSON value that is valid against this JSON \
Schema, with no other text:
"""


class SystemPrompt(NamedTuple):
    text: str
    cuts: list[str]
    """A warning for each file that was cut or left out. The same cut gives the same words."""


def system_prompt(
    agent: AgentSettings,
    *,
    main_lane: bool,
    progress: bool,
    schema: dict[str, Any] | None,
    workspace: Path,
    sandbox: Sandbox | None,
) -> SystemPrompt:
    sections, cuts = [agent.instructions.strip()], list[str]()
    usual = FILE_CHARS_WITH_A_PROJECT if agent.project_instructions else FILE_CHARS
    each = agent.instruction_file_chars or usual
    left = FILES_IN_ALL * each
    for title, path, text in _files(agent, main_lane, workspace, sandbox, cuts):
        allowed = min(left, each) if left >= _LEAST_WORTH_SHOWING else 0
        if len(text) > allowed:
            cuts.append(
                f"{path} was cut from {len(text):,} to {allowed:,} characters. "
                f"Keep each file within {each:,}, and all within {FILES_IN_ALL * each:,}, "
                "or raise `instruction_file_chars`."
            )
            text = clip(text, allowed - _CUT_NOTE_CHARS, head_share=0.75) if allowed else ""
        left -= len(text)
        sections.append(text and f"## {title}\n{text}")
    if sandbox and "exec" in map(str.lower, agent.tools):
        sections.append(_sandbox_section(sandbox))
    if progress:
        sections.append(PROGRESS_SECTION)
    if schema is not None:
        sections.append(_SCHEMA_SECTION + json.dumps(schema, ensure_ascii=False))
    return SystemPrompt("\n\n".join(filter(None, sections)), cuts)


def _sandbox_section(sandbox: Sandbox) -> str:
    limits = sandbox.limits
    sentences = (
        "Commands run in a sandbox, where only the workspace and /tmp can be written.",
        "Each command gets an empty /tmp, and all its processes end with it, background ones too.",
        "" if limits.network else "There is no network.",
        f"These can also be read: {', '.join(limits.read)}." if limits.read else "",
        f"A command may use {in_megabytes(limits.memory)} of memory." if limits.memory else "",
    )
    return "## Sandbox\n" + " ".join(filter(None, sentences))


def _files(
    agent: AgentSettings, main_lane: bool, workspace: Path, sandbox: Sandbox | None, warnings: list[str]
) -> Iterator[tuple[str, Path, str]]:
    """The title, path and text of each file that has any."""
    exposed = _exposed_bootstrap(agent, workspace) if sandbox else None
    texts = []
    for name in (*ALWAYS, *(MAIN_LANE_ONLY if main_lane else ())):
        if text := _untrusted(exposed, name, warnings) if exposed else bootstrap_file(agent, name):
            texts.append(text)
            yield name, Path(agent.bootstrap or "", name), text
    if agent.project_instructions:
        text = _untrusted(workspace, PROJECT_FILE, warnings)
        if text and text not in texts:  # the workspace may be the `bootstrap` folder too
            yield f"The project's {PROJECT_FILE}", workspace / PROJECT_FILE, text


def _exposed_bootstrap(agent: AgentSettings, *workspaces: Path) -> Path | None:
    """The `bootstrap` folder if it is in a workspace, by a path that follows no link in that workspace."""
    if agent.bootstrap is None:
        return None
    named = Path(os.path.normpath(agent.bootstrap))
    for root in (*([root_of(agent.workspace)] if agent.workspace else []), *workspaces):
        for folder in (named, real_path(named)):
            for outer in (root, real_path(root)):
                if folder.is_relative_to(outer):
                    return real_path(root) / folder.relative_to(outer)
    return None


def _untrusted(folder: Path, name: str, warnings: list[str]) -> str | None:
    """Anyone may have written the file, so it cannot fail the run, or bring in one from outside `folder`."""
    try:
        if not folder.is_dir() or not (path := _named(folder, name)):
            return None
        with located(folder, path.name) as target, regular_file(target) as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise OSError(f"It is over {MAX_FILE_BYTES >> 20} MB")
            return io.TextIOWrapper(file, encoding="utf-8-sig").read(MAX_FILE_BYTES).strip()
    except UnicodeDecodeError:
        why = "It is not UTF-8 text. Save it again as UTF-8."
    except (ToolError, OSError) as error:
        why = str(error)
    warnings.append(f"{folder / name} was left out of the system prompt. {why}")
    return None


def _named(folder: Path, name: str) -> Path | None:
    found = (each for each in folder.iterdir() if each.name.lower() == name.lower() and each.is_file())
    return min(found, default=None)


def bootstrap_file(agent: AgentSettings, name: str) -> str | None:
    """The text of a file in the agent's `bootstrap` folder, whatever the letter case of its name."""
    if agent.bootstrap is None:
        return None
    if agent.sandbox and (exposed := _exposed_bootstrap(agent)):
        return _untrusted(exposed, name, [])
    path = Path(agent.bootstrap)
    try:
        if not (found := _named(path, name)):
            return None
        path = found
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{path} is over {MAX_FILE_BYTES >> 20} MB. Move it out of `bootstrap`.")
        return path.read_text(encoding="utf-8-sig").strip()
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise ConfigError(
            f"Cannot read {path}: {error.strerror}. Create it, or change `bootstrap`."
        ) from None
