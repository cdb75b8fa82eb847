"""The embedded Temporal server."""

# A stock dev server takes about four times as long for each activity.
TUNING = [
    "--sqlite-pragma=journal_mode=WAL",
    "--dynamic-config-value=history.transferProcessorMaxPollRPS=1000",
    "--dynamic-config-value=system.enableActivityEagerExecution=true",
    '--dynamic-config-value=history.workflowIdReuseMinimalInterval="0s"',
]
