"""The folder for downloads, which all of a user's homes share."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from outlast.local.errors import DownloadError

Say = Callable[[str], None]
"""Shows one line of progress."""


def quiet(_line: str) -> None:
    pass


def cache() -> Path:
    return (
        Path(os.environ.get("OUTLAST_CACHE", "").strip() or user_cache_path("outlast"))
        .expanduser()
        .absolute()
    )


@contextmanager
def filling(entry: Path) -> Iterator[None]:
    """Lets one process at a time make an entry of the cache."""
    try:
        with FileLock(f"{entry}.lock"):
            yield
    except OSError as error:
        raise DownloadError(
            f"{entry} cannot be written: {error.strerror}. Make room, or set OUTLAST_CACHE to another folder."
        ) from error
