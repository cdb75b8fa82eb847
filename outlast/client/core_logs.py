"""Keeps the warnings of Temporal's Rust core off stdout, where it writes them by default."""

import logging
from contextlib import suppress
from dataclasses import replace

from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig


def forward_core_logs() -> None:
    """Call it before connecting. A program that already has a default runtime keeps it."""
    forwarding = LogForwardingConfig(logging.getLogger("temporalio.core"), append_target_to_name=False)
    telemetry = TelemetryConfig(logging=replace(LoggingConfig.default, forwarding=forwarding))
    with suppress(RuntimeError):
        Runtime.prevent_default()  # raises if there is one, so that no second thread pool is started
        Runtime.set_default(Runtime(telemetry=telemetry))
