"""Which cures are left when a provider refuses the schema of one of Outlast's own tools."""

import re

from pydantic_core import to_json

from outlast.contracts.calls import Diagnosis
from outlast.runs.setup import Setup
from outlast.tools.toolbox import is_built_in


def keeping_built_in_tools(diagnosis: Diagnosis, setup: Setup) -> Diagnosis:
    """Such a tool is never left out: a coding agent without `exec` would only seem to do its work.

    Its schema is simple already, so a simpler one is worth a call only if the refusal names a part of it.
    """
    offered = setup.tools.get(diagnosis.refused_tool or "")
    if not (offered and is_built_in(offered.spec)):
        return diagnosis
    parts = re.findall(r'"(\w+)":', to_json(offered.spec.parameters).decode())
    names_a_part = _words(" ".join(parts)) & _words(diagnosis.message)
    return diagnosis.but(refused_tool=None, switch=diagnosis.switch if names_a_part else None)


def _words(text: str) -> set[str]:
    """Without case or underscores, since Google writes `minLength` as `min_length`."""
    return set(re.findall(r"\w+", text.lower().replace("_", "")))
