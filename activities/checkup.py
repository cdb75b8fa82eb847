"""A worker's answer to `outlast doctor`."""

from temporalio import activity

from outlast.activities.services import Activities
from outlast.contracts.checkup import REPORT, WorkerReport


class Checkups(Activities):
    @activity.defn(name=REPORT.name)
    async def report(self, _: None) -> WorkerReport:
        config_file = self.services.config_file
        config_file.read()
        return WorkerReport(identity=activity.client().identity, config_fault=config_file.fault)
