"""Installs a package from conda-forge, with no need for conda."""

from pathlib import Path

import rattler
from anyio.from_thread import start_blocking_portal
from rattler import exceptions

from outlast.local.cache import cache
from outlast.local.errors import DownloadError
from outlast.local.progress import Meter, Say


def install(spec: str, prefix: Path, say: Say) -> None:
    try:
        with start_blocking_portal() as portal:  # the caller's thread may have an event loop of its own
            portal.call(_install, spec, prefix, say)
    except exceptions.SolverError as error:
        raise DownloadError(
            f"conda-forge has no {spec} for this machine. Install it yourself. Put a tool on the PATH, and "
            f"name a server in TEMPORAL_ADDRESS or in a provider's base_url.\n{error}"
        ) from error
    except (exceptions.GatewayError, exceptions.InstallerError, exceptions.IoError) as error:
        raise DownloadError(
            f"{spec} cannot be installed from conda-forge. Check the network and the room in {cache()}, "
            f"then try again.\n{error}"
        ) from error


async def _install(spec: str, prefix: Path, say: Say) -> None:
    downloads = cache() / "conda"
    packages = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    size = sum(package.size or 0 for package in packages)
    reporter = _Reporter(Meter(prefix.name, say), size)  # type: ignore[abstract]  # its other hooks do nothing
    await rattler.install(packages, prefix, cache_dir=downloads / "packages", reporter=reporter)


class _Reporter(rattler.InstallerReporter):
    """Adds up the packages, which arrive side by side."""

    def __init__(self, meter: Meter, total: int) -> None:
        self._meter = meter
        self._total = total
        self._received: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        self._meter.show(sum(self._received.values()), self._total)
