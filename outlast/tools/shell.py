"""The tool `exec`, which runs a shell command. It is no sandbox."""

import asyncio
import math
import shutil
from contextlib import closing, suppress
from typing import Annotated

from pydantic import Field

from outlast.tools.contract import MAX_OUTPUT_CHARS, Tool, ToolContext, ToolError, ToolOutput
from outlast.tools.excerpt import Excerpt
from outlast.tools.functions import tool
from outlast.tools.processes import groups_in, pipe, supervised

SHELL = shutil.which("bash") or "/bin/sh"
MAX_COMMAND_BYTES = 131_071  # the longest argument that Linux takes
GRACE_S = 0.25
"""How long background processes get to finish printing, or to detach, once the command has ended."""
_ROOM_FOR_NOTES = 1000


class _Output(asyncio.Protocol):
    def __init__(self) -> None:
        self.excerpt = Excerpt(MAX_OUTPUT_CHARS - _ROOM_FOR_NOTES)
        self.ended = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self.excerpt.add(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()


async def _exec(
    context: ToolContext,
    command: Annotated[str, Field(min_length=1)],
    timeout: Annotated[
        float | None, Field(ge=0, description="Seconds, to stop it sooner than usual.")
    ] = None,
) -> ToolOutput:
    """Run a shell command in the workspace, and get its output and exit code. It cannot read input.
    Background processes are stopped when it ends."""
    if "\0" in command:
        raise ToolError("The command contains a NUL character. Write it as an escape, as in printf '\\0'.")
    if len(command.encode()) > MAX_COMMAND_BYTES:
        raise ToolError(f"The command is over {MAX_COMMAND_BYTES:,} bytes. Split it, or run it from a file.")

    reading, writing = pipe()
    with reading, writing:
        transport, output = await asyncio.get_running_loop().connect_read_pipe(_Output, reading)
        with closing(transport):
            limit_s = min(timeout or math.inf, context.timeout_s)
            argv = (SHELL, "-c", command)
            async with supervised(argv, context.workspace, context.environment, writing) as shell:
                writing.close()
                with suppress(TimeoutError):
                    async with asyncio.timeout(limit_s):
                        await shell.wait()
                code = shell.returncode
                left_behind = code is not None and await _outlasts_grace(shell.pid)
            # A process that has detached itself may hold the pipe for ever.
            with suppress(TimeoutError):
                async with asyncio.timeout(GRACE_S):
                    await output.ended.wait()

    printed = output.excerpt.text().removesuffix("\n")
    note = _ending(code, limit_s, left_behind)
    return ToolOutput(f"{printed}\n{note}" if printed else note, is_error=code != 0)


EXEC: Tool = tool(name="exec")(_exec)


async def _outlasts_grace(session: int) -> bool:
    if not groups_in(session):
        return False
    await asyncio.sleep(GRACE_S)
    return bool(groups_in(session))


def _ending(code: int | None, limit_s: float, left_behind: bool) -> str:
    if code is None:
        return f"[Timed out after {limit_s:g} s, and was killed.]"
    status = f"Exit code {code}." if code >= 0 else f"Killed by signal {-code}."
    if left_behind:
        status += " Its background processes were stopped. To keep one: setsid COMMAND >LOG 2>&1 &"
    return f"[{status}]"
