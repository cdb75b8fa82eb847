"""The Temporal server, worker and local model that Outlast keeps in the background.

Every `outlast run` passes through here, so finding that all is up takes no lock and parses no config.
"""

import os
from pathlib import Path
from typing import NamedTuple

from outlast.config import Config, config_path
from outlast.config.loading import LOCAL_URL, added_keys_folder
from outlast.local import environment
from outlast.local.loopback import HOST
from outlast.local.progress import Say, quiet
from outlast.local.state import Service, State, changing, digest, folder


class Addresses(NamedTuple):
    address: str
    ui_url: str


def ensure_up(say: Say = quiet) -> Addresses:
    """Starts what is missing, and replaces what no longer fits the caller's config and environment."""
    state = State.load()
    if not _fits(state):
        from outlast.local.startup import bring_up

        with changing(say) as state:
            fingerprint = _fingerprint()  # taken first, so that an edit made meanwhile is not missed
            bring_up(state, say)
            state.settled_for = fingerprint
            state.save()
    return _addresses(state.services["server"])


def ensure_server(config: Config, say: Say = quiet) -> tuple[Addresses, str | None]:
    """Starts the server and no worker. Also returns the local model's URL, if the config needs that."""
    from outlast.local.startup import bring_up_without_worker

    with changing(say) as state:
        local_url = bring_up_without_worker(state, config, say)
    return _addresses(state.services["server"]), local_url


def running() -> Addresses | None:
    """The server, if it is up. Starts nothing."""
    server = State.load().live("server")
    return _addresses(server) if server else None


def has_worker_on(address: str, task_queue: str) -> bool:
    """Whether this is the embedded server, and the background worker takes this task queue's runs."""
    state = State.load()
    if (
        not (server := state.live("server"))
        or address.replace("localhost", HOST) != _addresses(server).address
    ):
        return False
    return state.worker_environment().get("OUTLAST_TASK_QUEUE") == task_queue


def down(say: Say = quiet) -> bool:
    """Stops everything and keeps the data. Tells whether anything was running."""
    if not folder().is_dir():
        return False
    with changing(say) as state:
        was_up = any(process.is_alive() for process in state.launched)
        if state.live("worker"):
            say("Stopping the worker, once it has finished the steps that it has begun.")
        state.settled_for = None
        state.sweep()
        state.retire("worker", "model", "server")  # a worker needs the other two while it drains
    return was_up


def _addresses(server: Service) -> Addresses:
    port, ui_port = server.ports
    return Addresses(f"{HOST}:{port}", f"http://{HOST}:{ui_port}")


def _fits(state: State) -> bool:
    held = environment.settings(state.worker_environment(), state.variables)
    offered = environment.settings(environment.of_caller(), state.variables)
    return (
        state.settled_for == _fingerprint()
        and all(map(state.live, state.services))
        and environment.merged(held, offered) == held
    )


def _fingerprint() -> str:
    """Changes with the config, the added keys, and the installed copy of Outlast."""
    files = [config_path(), *sorted(added_keys_folder().glob("*/*")), Path(__file__)]
    return digest(os.environ.get(LOCAL_URL), [(file, _edition(file)) for file in files])


def _edition(file: Path) -> tuple[int, int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
