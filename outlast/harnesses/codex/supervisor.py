"""Runs a command until a pipe closes, then kills every process that came from it.

    python supervisor.py LIFELINE_FD COMMAND...

The worker holds the pipe's other end, so it closes also when the worker is killed. Codex gives each
command a process group of its own, so descent is all that its processes have in common.
"""

import ctypes
import os
import sys
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36


def supervise(lifeline: int, command: list[str]) -> None:
    os.set_inheritable(lifeline, False)
    if sys.platform == "linux":  # orphans become our children, instead of init's
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.posix_spawn(command[0], command, os.environ)
    # The worker learns of the command's end when its pipes close, so it must be their only holder.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)

    import psutil  # only now, so that the command does not wait for it

    os.read(lifeline, 1)
    while processes := psutil.Process().children(recursive=True):
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        os.wait()


if __name__ == "__main__":
    supervise(int(sys.argv[1]), sys.argv[2:])
