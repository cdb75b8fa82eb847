"""Bounds a sandboxed command's memory, without the privileges that a control group would need.

The kernel refuses any one process more than the limit. What they hold together is measured from outside.
"""

import asyncio
import os
import re
from asyncio.subprocess import Process
from contextlib import suppress
from pathlib import Path

import psutil

from outlast.tools.sandbox.view import SCRATCH

MEASURE_EVERY_S = 0.05

REFUSED = re.compile(
    r"MemoryError|bad_alloc|out of memory|memory exhausted|can.?not allocate|unable to allocate"
    r"|failed to allocate|allocation .{0,40}failed|insufficient memory|not enough (space|memory)"
    r"|can't start new thread|No space left on device",
    re.IGNORECASE,
)
"""How programs report that they were refused memory. The kernel keeps no record of it."""


def limiting(limit: int | None) -> str:
    """A line of shell. The limit is soft, for a program that reserves far more than it uses."""
    return f"ulimit -S -d {limit // 1024} 2>/dev/null" if limit else ":"


async def outgrows(bwrap: Process, limit: int) -> bool:
    """Waits until the command ends, or holds more than `limit`."""
    root: Path | None = None
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(MEASURE_EVERY_S):
                await bwrap.wait()
                return False
        root = root or await asyncio.to_thread(_root_of, bwrap.pid)
        if root is not None and await asyncio.to_thread(_is_over, root, limit):
            return True


def _root_of(bwrap: int) -> Path | None:
    """The sandbox's own file system, once its first process has moved into it."""
    with suppress(psutil.Error):
        for first in psutil.Process(bwrap).children():
            root = Path(f"/proc/{first.pid}/root")
            with suppress(OSError):
                if (root / "proc").stat().st_dev != Path("/proc").stat().st_dev:
                    return root
    return None


def _is_over(root: Path, limit: int) -> bool:
    try:
        processes = [each for each in (root / "proc").iterdir() if each.name.isdigit()]
        disks = [os.statvfs(f"{root}{folder}") for folder in SCRATCH]
    except OSError:  # it has just ended
        return False
    files = sum((disk.f_blocks - disk.f_bfree) * disk.f_frsize for disk in disks)

    def total(held: list[tuple[int, int]]) -> int:
        # Shared memory is mostly those same files, mapped.
        return sum(private for private, _ in held) + max(files, sum(shared for _, shared in held))

    # The shares are taken twice, since a process that ends meanwhile has its pages counted again.
    return all(total([*map(measure, processes)]) > limit for measure in (_resident, _its_share, _its_share))


def _resident(process: Path) -> tuple[int, int]:
    """Its private and its shared memory. A page that forked processes have in common counts for each."""
    sizes = _sizes(process / "status")
    return sizes.get("RssAnon", 0), sizes.get("RssShmem", 0)


def _its_share(process: Path) -> tuple[int, int]:
    """The same with such a page divided among them, which takes the kernel far longer to work out."""
    sizes = _sizes(process / "smaps_rollup")
    return (sizes["Pss_Anon"], sizes["Pss_Shmem"]) if "Pss_Anon" in sizes else _resident(process)


def _sizes(file: Path) -> dict[str, int]:
    try:
        text = file.read_text(errors="replace")
    except OSError:
        return {}
    return {name: 1024 * int(size) for name, size in re.findall(r"^(\w+):\s+(\d+) kB$", text, re.MULTILINE)}
