import os
import uuid
from contextlib import AsyncExitStack

import pytest

from outlast import Client
from outlast.config.known import KNOWN
from tests.support.provider import Provider
from tests.support.rig import KEYS, Rig
from tests.support.servers import Postgres, Temporal, postgres_programs


def pytest_configure():
    """No test may see the developer's keys, config or servers."""
    known = {name for usual in KNOWN.values() for name in (*usual.key_variables, usual.url_variable)}
    for name in list(os.environ):
        if name in known or (name.startswith(("OUTLAST_", "TEMPORAL_", "OTEL_")) and name != "OUTLAST_CACHE"):
            del os.environ[name]
    os.environ["TEMPORAL_CONFIG_FILE"] = os.devnull
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("OUTLAST_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def temporal():
    with Temporal() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    if postgres_programs() is None and not os.environ.get("CI"):
        pytest.skip("PostgreSQL is not installed; set POSTGRES_BIN to the folder that has initdb")
    with Postgres() as server:
        yield server


@pytest.fixture
async def rig(temporal, home, monkeypatch):
    """No worker runs until the test calls `serve` or `spawn_worker`."""
    settings = {"TEMPORAL_ADDRESS": temporal.address, "OUTLAST_TASK_QUEUE": uuid.uuid4().hex, **KEYS}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    async with Provider() as provider, AsyncExitStack() as stack:
        rig = Rig(provider, home, stack)
        rig.client = await Client.connect()
        yield rig
    assert not provider.invalid
