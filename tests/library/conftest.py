import pytest
from temporalio.client import Client

from outlast.testing.server import in_new_namespace


@pytest.fixture
async def namespace(temporal):
    """As the fixture `outlast_temporal`, but on the server that the other tests use."""
    return await in_new_namespace(await Client.connect(temporal.address))
