"""`outlast worker`."""

import asyncio
import gc

import click


@click.command()
def worker() -> None:
    """Run a worker in the foreground, until SIGTERM or Ctrl-C.

    \b
    Example:
      TEMPORAL_ADDRESS=localhost:7233 outlast worker
    """
    from outlast.worker.assembly import serve

    gc.freeze()
    asyncio.run(serve())
