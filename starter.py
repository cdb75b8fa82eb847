"""The entry of the `outlast` command."""

import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path


def worker() -> None:
    """Run a worker in the foreground, until SIGTERM or Ctrl-C.

    \b
    Example:
      TEMPORAL_ADDRESS=localhost:7233 outlast worker
    """
    # First on the path, since a user's folder may have a `worker` or `workflows` of its own.
    sys.path.insert(0, str(Path(__file__).parent))
    import asyncio

    from worker import serve

    gc.freeze()
    asyncio.run(serve())


def main(arguments: Sequence[str] | None = None) -> None:
    os.environ["OUTLAST_STARTER"] = str(Path(__file__).absolute())
    # Imports leave many objects and no garbage. To search them would slow each command's start and exit.
    gc.disable()
    from outlast.cli import cli

    gc.freeze()
    gc.enable()
    cli.command()(worker)
    cli(arguments, prog_name="outlast")


if __name__ == "__main__":
    main()
