"""Starts, follows and aborts runs. It needs Temporal and nothing else."""

from outlast.client._client import Client
from outlast.client._run import Run

__all__ = ["Client", "Run"]
