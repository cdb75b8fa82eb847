import asyncio
from contextlib import asynccontextmanager

import pytest

import worker
from outlast.client import connection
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
        temporal = await connection.connect(converter=worker.CONVERTER)
        async with worker.open_services() as services, worker.open_observers(services, temporal) as observers:
            config = services.config_file.read()
            workers = worker.build_workers(temporal, rig.client.task_queue, services, config, observers)
            running = [asyncio.create_task(each.run()) for each in workers]
            try:
                yield
            finally:
                await asyncio.gather(*(each.shutdown() for each in workers), *running)

    return serving
