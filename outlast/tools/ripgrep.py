"""Runs ripgrep, and reads its output as it comes."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path

from outlast.local import programs
from outlast.local.errors import DownloadError
from outlast.tools.contract import ToolError
from outlast.tools.processes import pipe, supervised

MAX_RECORD_BYTES = 2**16
# A .gitignore may be a link to a device that never ends.
_WITHIN_2_GB = ("/bin/sh", "-c", 'ulimit -d 2097152 2>/dev/null; exec "$@"', "sh")
# Its messages about files could quote one that a link leads to.
_ALWAYS = ("--no-config", "--no-messages", "--no-ignore-messages", "--threads=2")


async def program() -> Path:
    try:
        return programs.on_path("rg") or await programs.fetched(programs.ripgrep)
    except DownloadError as error:
        raise ToolError(f"`grep` and `find` need ripgrep. Install it on the worker's PATH. {error}") from None


@asynccontextmanager
async def output(
    arguments: Sequence[str], folder: Path, *, end: bytes, descriptors: Sequence[int] = ()
) -> AsyncIterator[AsyncIterator[bytes]]:
    """Gives the records, each of which ends with `end`. To leave early stops the search."""
    command = (*_WITHIN_2_GB, str(await program()), *_ALWAYS, *arguments)
    stream = asyncio.StreamReader()

    async def records() -> AsyncIterator[bytes]:
        rest = b""
        while chunk := await stream.read(MAX_RECORD_BYTES):
            *whole, rest = (rest[:MAX_RECORD_BYTES] + chunk).split(end)
            for record in whole:
                yield record
        code = await process.wait()
        errors.seek(0)
        complaint = errors.read(2000).decode(errors="replace").removeprefix("rg: ").strip()
        # 1 means that nothing was found, and a silent 2 that some file could not be read.
        if code not in (0, 1) and (complaint or code != 2):
            raise ToolError(f"The search failed: {complaint or f'ripgrep ended with {code}.'}")

    reading, writing = pipe()
    with reading, writing, tempfile.TemporaryFile() as errors:
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stream), reading)
        with closing(transport):
            async with supervised(
                command, folder, {}, writing, errors=errors, descriptors=descriptors
            ) as process:
                writing.close()
                yield records()
