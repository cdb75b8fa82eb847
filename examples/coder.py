"""An agent fixes a failing test in a small git repository, with its commands in the sandbox.

The model is scripted, so this needs no key. It needs Linux and git.
"""

import asyncio
import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import temporalio.client

from outlast import Agent
from outlast.testing import Call, environment

FILES = {
    "AGENTS.md": "Amounts are whole cents. Run the tests before you commit.\n",
    "prices.py": "def with_tax(cents, rate):\n    return int(cents * (1 + rate))\n",
    "test_prices.py": """\
import unittest

from prices import with_tax


class Prices(unittest.TestCase):
    def test_tax_is_rounded(self):
        self.assertEqual(with_tax(999, 0.2), 1199)
""",
}

RUN_TESTS = Call("exec", command=f"{shlex.quote(os.path.realpath(sys.executable))} -B -m unittest")
REPLIES = [
    RUN_TESTS,
    Call("grep", pattern="def with_tax", around=1),
    Call("edit", path="prices.py", old_text="int(", new_text="round("),
    RUN_TESTS,
    Call("exec", command="git commit -am 'Round the tax'"),
]


def make_repository(folder: Path) -> None:
    for name, text in FILES.items():
        (folder / name).write_text(text)
    for command in (
        "init -q",
        "config user.name Coder",
        "config user.email coder@example.com",
        "add .",
        "commit -qm Begin",
    ):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)


async def fix(repository: Path, temporal: temporalio.client.Client | None = None) -> None:
    make_repository(repository)
    coder = Agent(
        "coder",
        tools=["read", "write", "edit", "grep", "find", "exec"],
        workspace=str(repository),
        project_instructions=True,
        # This Python may be installed outside /usr, where a command would not see it.
        sandbox={"read": [sys.base_prefix], "memory": "1GB"},
    )
    replies = [*REPLIES, "The tax was cut off, not rounded. The test passes now."]
    async with environment(temporal, agents=[coder], replies=replies) as test:
        result = await test.client.run("Fix the failing test.", agent="coder")
    if result.error:
        sys.exit(result.error.message)
    for call, output in zip(REPLIES, test.requests[-1].results, strict=True):
        print(f"> {call.name} {call.arguments}\n{output}\n")
    print(result.text)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        asyncio.run(fix(Path(folder)))
