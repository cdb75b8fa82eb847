"""Finds Temporal's CLI and llama.cpp, and installs each at its first use."""

import shutil
from pathlib import Path

from outlast.local.cache import cache, holding
from outlast.local.progress import Say, quiet


def temporal_cli(say: Say = quiet) -> Path:
    return _installed("temporal", "temporalio-cli >=1.7,<2", say)


def llama_server(say: Say = quiet) -> Path:
    return _installed("llama-server", "llama.cpp >=9222 cpu_*", say)


def _installed(program: str, spec: str, say: Say) -> Path:
    prefix = cache() / "programs" / program
    # A prefix cannot be built aside and moved into place, since its path is written into its files.
    complete = prefix / ".complete"
    with holding(prefix):
        if not complete.exists() or complete.read_text() != spec:
            from outlast.local import conda

            say(f"Installing {program} from conda-forge. This happens once.")
            shutil.rmtree(prefix, ignore_errors=True)
            conda.install(spec, prefix, say)
            complete.write_text(spec)
    return prefix / "bin" / program
