import asyncio
from contextlib import asynccontextmanager

import pytest

from outlast.client import connection
from outlast.worker import assembly
from tests.telemetry.collector import Collector


@pytest.fixture
async def collector(monkeypatch):
    async with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        yield collector


@pytest.fixture
def exporting_worker(rig, collector):
    """A worker in this process. The collector has all its spans and metrics once it has stopped."""

    @asynccontextmanager
    async def serving():
        temporal = await connection.connect(converter=assembly.CONVERTER)
        async with (
            assembly.open_services() as services,
            assembly.open_observers(services, temporal) as observers,
        ):
            config = services.config_file.read()
            workers = assembly.build_workers(temporal, rig.client.task_queue, services, config, observers)
            running = [asyncio.create_task(each.run()) for each in workers]
            try:
                yield
            finally:
                await asyncio.gather(*(each.shutdown() for each in workers), *running)

    return serving
