"""OpenTelemetry traces and metrics. Only `settings` is imported until an export is asked for."""
