"""Fixtures for `outlast.testing`. pytest loads this wherever Outlast is installed, so it imports little."""

import asyncio
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

import pytest

if TYPE_CHECKING:
    from temporalio.client import Client

T = TypeVar("T")


@pytest.fixture(scope="session")
def outlast_server() -> Iterator["Client"]:
    """A client of the throwaway Temporal server that all tests share."""
    from outlast.testing.server import start_server

    server = _run(start_server())
    yield server.client
    _run(server.shutdown())


@pytest.fixture
def outlast_temporal(outlast_server: "Client") -> "Client":
    """A client of a fresh namespace on the shared server, for `environment(outlast_temporal, …)`."""
    from outlast.testing.server import in_new_namespace

    return _run(in_new_namespace(outlast_server))


def _run(work: Coroutine[Any, Any, T]) -> T:
    """On a thread, which leaves alone the event loop of whichever plugin runs the async tests."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()
