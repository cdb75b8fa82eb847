"""Installs Temporal's CLI and llama.cpp from conda-forge, once for each user."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from outlast.local.cache import Say, cache, filling, quiet
from outlast.local.errors import DownloadError


def temporal_cli(say: Say = quiet) -> Path:
    return _installed("temporal", "temporalio-cli >=1.7,<2", say)


def llama_server(say: Say = quiet) -> Path:
    return _installed("llama-server", "llama.cpp >=9222 cpu_*", say)


def _installed(program: str, spec: str, say: Say) -> Path:
    prefix = cache() / "programs" / program
    # A prefix cannot be moved into place, since its path is written into its files.
    complete = prefix / ".complete"
    with filling(prefix):
        if not complete.exists() or complete.read_text() != spec:
            say(f"Installing {program} from conda-forge. This happens once.")
            shutil.rmtree(prefix, ignore_errors=True)
            with ThreadPoolExecutor() as thread:  # the caller's thread may have an event loop
                thread.submit(asyncio.run, _install(spec, prefix, say)).result()
            complete.write_text(spec)
    return prefix / "bin" / program


async def _install(spec: str, prefix: Path, say: Say) -> None:
    import rattler

    try:
        records = await rattler.solve(
            ["conda-forge"],
            [spec],
            gateway=rattler.Gateway(cache() / "conda" / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache() / "conda" / "packages", show_progress=False)
    except Exception as error:
        raise DownloadError(f"{spec} cannot be installed from conda-forge: {error}") from error
