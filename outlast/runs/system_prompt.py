"""Puts together an agent's system prompt. It holds nothing that varies, for the provider's cache."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from outlast.config import AgentSettings
from outlast.errors import ConfigError
from outlast.policy.tokens import clip

HEARTBEAT_FILE = "HEARTBEAT.md"
ALWAYS = ("AGENTS.md", "SOUL.md", "TOOLS.md", "IDENTITY.md", "USER.md")
MAIN_LANE_ONLY = (HEARTBEAT_FILE, "BOOTSTRAP.md", "MEMORY.md")
MAX_FILE_CHARS = 12_000
MAX_TOTAL_CHARS = 60_000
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
    """A warning for each file that was cut. The same cut gives the same words."""


def system_prompt(
    agent: AgentSettings, *, main_lane: bool, progress: bool, schema: dict[str, Any] | None
) -> SystemPrompt:
    sections, cuts = [agent.instructions.strip()], []
    left = MAX_TOTAL_CHARS
    for name in (*ALWAYS, *(MAIN_LANE_ONLY if main_lane else ())):
        if not (text := bootstrap_file(agent, name)):
            continue
        allowed = min(left, MAX_FILE_CHARS) if left >= _LEAST_WORTH_SHOWING else 0
        if len(text) > allowed:
            cuts.append(
                f"{Path(agent.bootstrap or '', name)} was cut from {len(text):,} to {allowed:,} characters. "
                f"Keep each file within {MAX_FILE_CHARS:,}, and all within {MAX_TOTAL_CHARS:,}."
            )
            text = clip(text, allowed - _CUT_NOTE_CHARS, head_share=0.75) if allowed else ""
        left -= len(text)
        sections.append(text and f"## {name}\n{text}")
    if progress:
        sections.append(PROGRESS_SECTION)
    if schema is not None:
        sections.append(_SCHEMA_SECTION + json.dumps(schema, ensure_ascii=False))
    return SystemPrompt("\n\n".join(filter(None, sections)), cuts)


def bootstrap_file(agent: AgentSettings, name: str) -> str | None:
    """The text of a file in the agent's `bootstrap` folder, whatever the letter case of its name."""
    if agent.bootstrap is None:
        return None
    path = Path(agent.bootstrap)
    try:
        found = sorted(
            each for each in path.iterdir() if each.name.lower() == name.lower() and each.is_file()
        )
        if not found:
            return None
        path = found[0]
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{path} is over {MAX_FILE_BYTES >> 20} MB. Move it out of `bootstrap`.")
        return path.read_text(encoding="utf-8-sig").strip()
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise ConfigError(
            f"Cannot read {path}: {error.strerror}. Create it, or change `bootstrap`."
        ) from None
