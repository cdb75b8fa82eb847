"""Outlast runs an LLM agent's turn to its end, on Temporal."""

from outlast.client import Client, Run, RunInfo, Timeline, events
from outlast.contracts.request import Image, Request, ToolSpec
from outlast.contracts.result import Error, Failure, PendingCall, Result, Status, Usage
from outlast.errors import (
    ConfigError,
    InvalidRequest,
    NotFound,
    OutlastError,
    SessionBusy,
    StoreError,
    TemporalUnreachable,
)

__all__ = [
    "Client",
    "ConfigError",
    "Error",
    "Failure",
    "Image",
    "InvalidRequest",
    "NotFound",
    "OutlastError",
    "PendingCall",
    "Request",
    "Result",
    "Run",
    "RunInfo",
    "SessionBusy",
    "Status",
    "StoreError",
    "TemporalUnreachable",
    "Timeline",
    "ToolSpec",
    "Usage",
    "events",
]
