"""The folder for downloads, which all of a user's homes share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from outlast.local.errors import DownloadError


def cache() -> Path:
    folder = os.environ.get("OUTLAST_CACHE", "").strip() or user_cache_path("outlast")
    return Path(folder).expanduser().absolute()


@contextmanager
def holding(entry: Path) -> Iterator[None]:
    """Gives an entry of the cache to one process at a time."""
    try:
        with FileLock(f"{entry}.lock"):
            yield
    except OSError as error:
        raise DownloadError(
            f"{entry} cannot be written: {error.strerror or error}. "
            "Make room there, or set OUTLAST_CACHE to another folder."
        ) from error
