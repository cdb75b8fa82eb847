"""What a worker says of itself when it is asked whether it is there."""

from outlast.contracts.base import Model
from outlast.contracts.steps import Step


class WorkerReport(Model):
    identity: str
    config_fault: str | None = None
    """Why it goes on with its last good config."""


REPORT = Step[None, WorkerReport]("report", WorkerReport)
