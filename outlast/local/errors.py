"""What goes wrong with the programs that Outlast runs on this machine."""

from outlast.errors import OutlastError


class DownloadError(OutlastError):
    """A program or a model cannot be fetched."""


class StartError(OutlastError):
    """The server, the model or the worker does not come up."""
