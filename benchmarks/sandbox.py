"""What the sandbox adds to a command. `python -m benchmarks.sandbox` measures just this."""

import asyncio
import os
import tempfile
import time
from pathlib import Path
from statistics import median

from outlast.contracts.sandbox import Sandbox
from outlast.tools.shell import run_command

ROUNDS = 50
TARGET_MS = 60


async def sandbox(_bench=None):
    with tempfile.TemporaryDirectory() as folder:

        async def milliseconds(confinement):
            began = time.perf_counter()
            output = await run_command("true", workspace, {"PATH": os.defpath}, confinement, 60)
            assert not output.is_error, output
            return 1000 * (time.perf_counter() - began)

        workspace = Path(folder).resolve()  # noqa: ASYNC240
        # In turn, so that a slow spell falls on both alike. The median leaves out the first use's trial.
        pairs = [(await milliseconds(None), await milliseconds(Sandbox())) for _ in range(ROUNDS)]
    plain, sandboxed = map(median, zip(*pairs, strict=True))
    figures = f"{sandboxed:.0f} ms, {plain:.0f} ms without it"
    yield "what the sandbox adds to a command, in ms", figures, sandboxed - plain, "<=", TARGET_MS


async def main():
    async for what, figures, added, *_ in sandbox():
        print(f"{what}: {added:.0f} ({figures})")


if __name__ == "__main__":
    asyncio.run(main())
