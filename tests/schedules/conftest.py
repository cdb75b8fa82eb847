import pytest

from outlast.worker.schedules import Schedules


@pytest.fixture
async def rig(rig):
    """Tests share a Temporal server, so no Schedule may be left to fire there."""
    yield rig
    await Schedules(rig.client.temporal, rig.client.task_queue).apply({})


@pytest.fixture
def schedules(rig):
    """As a worker keeps them."""
    return Schedules(rig.client.temporal, rig.client.task_queue)
