"""Converts an `openclaw.json` to a config."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from outlast.cli.openclaw.agents import convert_agents
from outlast.cli.openclaw.document import Document
from outlast.cli.openclaw.providers import Providers
from outlast.config.loading import Table


class Conversion(NamedTuple):
    toml: str
    left_out: list[str]
    to_do: list[str]


def convert(path: Path) -> Conversion:
    document = Document(path)
    providers = Providers(document)
    agents = convert_agents(document, providers)
    if not agents["default"]["model"]:
        document.to_do.append(
            "Set `model` in [agents.default], or Outlast uses the providers whose keys it finds."
        )
    if any("exec" in each.get("tools", ()) for each in agents.values()) and not agents["default"]["sandbox"]:
        document.to_do.append(
            "Consider `sandbox = true` for agents with `exec`, which can do all that you can."
        )
    lines = ["# Converted from OpenClaw's config. `outlast doctor` checks it."]
    for name, agent in agents.items():
        lines += _section("agents", name, _without_empty(agent) if name == "default" else agent)
    for name, provider in providers.sections.items():
        if section := _without_empty(provider):
            lines += _section("providers", name, section)
    return Conversion("\n".join([*lines, ""]), document.left_out(), document.to_do)


def _without_empty(table: Table) -> Table:
    inner = {key: _without_empty(each) if isinstance(each, dict) else each for key, each in table.items()}
    return {key: each for key, each in inner.items() if each not in (None, [], {}) and each is not False}


def _section(kind: str, name: str, table: Table) -> Iterator[str]:
    yield f"\n[{kind}.{_key(name)}]"
    for key, value in table.items():
        if key == "models":
            yield from (f"models.{_key(id)} = {_value(model)}" for id, model in value.items())
        elif value is not None:
            yield f"{key} = {_value(value)}"


def _key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _value(key)


def _value(value: Any) -> str:
    """TOML writes strings, numbers and booleans as JSON does."""
    if isinstance(value, dict):
        pairs = (f"{_key(key)} = {_value(each)}" for key, each in value.items() if each is not None)
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value, ensure_ascii=False)
