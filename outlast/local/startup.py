"""Brings the services of a home in line with the caller's config and environment."""

import sys
from pathlib import Path
from urllib.request import getproxies_environment

from outlast.config import Config, config_path, load_config
from outlast.config.known import KNOWN
from outlast.config.loading import LOCAL_URL
from outlast.config.schema import Local
from outlast.local import environment, llama, server
from outlast.local.cache import cache, holding
from outlast.local.loopback import HOST, free_port
from outlast.local.models import model_file
from outlast.local.process import Program, launch
from outlast.local.programs import llama_server, temporal_cli
from outlast.local.progress import Say
from outlast.local.state import Role, Service, State, digest, folder

WORKER_COMMAND = [sys.executable, "-P", "-m", "outlast", "worker"]
_SECONDS_TO_EXIT = 10
"""What a worker gets beyond its drain."""


def bring_up(state: State, say: Say) -> None:
    config = load_config()
    state.settled_for = None
    state.variables = environment.variables_of(config)
    state.sweep()

    caller = environment.of_caller()
    held = environment.settings(state.worker_environment(), state.variables)
    offered = environment.settings(caller, state.variables)
    wanted = environment.merged(held, offered)

    addresses = {"TEMPORAL_ADDRESS": f"{HOST}:{_server(state, say).ports[0]}"}
    needs_model = wants_local_model(config, inherited=wanted.keys() - offered)
    if needs_model:
        addresses[LOCAL_URL] = llama.url(_model(state, config.local, say).ports[0])
    _worker(state, config, caller | _past_the_proxy() | wanted | addresses, say, is_outdated=wanted != held)
    if not needs_model:
        state.retire("model")


def bring_up_without_worker(state: State, config: Config, say: Say) -> str | None:
    """For a program that has a worker of its own. Returns the local model's URL, if it needs that."""
    before = dict(state.services)
    _server(state, say)
    model = _model(state, config.local, say) if wants_local_model(config, inherited=set()) else None
    if state.services != before:  # the background worker, if there is one, may have to follow
        state.settled_for = None
        state.save()
    return llama.url(model.ports[0]) if model else None


def wants_local_model(config: Config, inherited: set[str]) -> bool:
    """`config` was read in the caller's environment; the worker also has the `inherited` variables."""
    if "local" in config.providers:
        return False  # the user serves it
    routes = [route for agent in config.agents.values() for route in (agent.model or "", *agent.fallbacks)]
    if any(route.startswith("local/") for route in routes):
        return True
    has_model = any(agent.model for agent in config.agents.values())
    has_provider = any(
        name in inherited for known in KNOWN.values() for name in known.key_variables or [known.url_variable]
    )
    return not has_model and not has_provider


def _server(state: State, say: Say) -> Service:
    if live := state.live("server"):
        return live
    cli = temporal_cli(say)
    say("Starting the Temporal server.")
    with holding(cache() / "ports"):  # or two homes could both find the usual ports free
        ports = _ports(state, "server", server.USUAL_PORTS)
        return _start(state, "server", server.program(cli, folder(), *ports), ports, recipe="")


def _model(state: State, local: Local, say: Say) -> Service:
    file = model_file(local.model, say, relative_to=config_path().parent)
    recipe = digest(file, local.context_window)
    if (live := state.live("model")) and live.recipe == recipe:
        return live
    binary = llama_server(say)
    say(f"Starting the local model, {file.name}.")
    if live:
        live.process.stop()  # first, since two models may not fit in memory
    (port,) = _ports(state, "model", [0])
    return _start(
        state, "model", llama.program(binary, file, local.context_window, folder(), port), [port], recipe
    )


def _worker(state: State, config: Config, variables: dict[str, str], say: Say, *, is_outdated: bool) -> None:
    recipe = digest(
        state.services["server"].process,  # a worker that lost its server is slow to poll the next one
        variables.get(LOCAL_URL),
        Path(__file__).stat().st_mtime_ns,  # an upgrade
        config.model_dump(include={"store", "plugins", "lanes", "worker"}),  # read only as a worker starts
    )
    live = state.live("worker")
    if live and live.recipe == recipe and not is_outdated:
        return
    say("Restarting the worker, since its keys or settings have changed." if live else "Starting the worker.")
    log = folder() / "worker.log"
    program = Program(
        name="worker",
        command=WORKER_COMMAND,
        environment=variables,
        log=log,
        is_ready=lambda: b"worker ready" in log.read_bytes(),
        cure="Fix that, and run the command again.",
        grace=config.worker.drain + _SECONDS_TO_EXIT,
    )
    # The old worker goes only once the new one is ready, so a failed restart loses neither it nor its keys.
    _start(state, "worker", program, [], recipe)


def _past_the_proxy() -> dict[str, str]:
    """A proxy cannot reach this machine's loopback."""
    proxies = getproxies_environment()
    exempt = proxies.pop("no", "")
    return {"no_proxy": f"{HOST},{exempt}".rstrip(",")} if proxies and exempt != "*" else {}


def _ports(state: State, role: Role, usual: list[int]) -> list[int]:
    """Those that the service had, if they are free, so that links and waiting clients still find it."""
    before = state.services.get(role)
    return [free_port(port) for port in (before.ports if before else usual)]


def _start(state: State, role: Role, program: Program, ports: list[int], recipe: str) -> Service:
    state.services[role] = Service(launch(program, on_spawn=state.note), ports, recipe)
    state.save()
    state.sweep()
    return state.services[role]
