"""Which environment the embedded worker should have, given its own and the caller's."""

import os
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

from outlast.config import Config, config_path, home
from outlast.config.clouds import CLOUDS
from outlast.config.known import KNOWN
from outlast.config.loading import LOCAL_URL
from outlast.contracts.names import TASK_QUEUE

Environment = Mapping[str, str]

# Left unset, each of these means its default, and not "whatever the worker has".
_ALWAYS_THE_CALLERS = ("OUTLAST_CONFIG", "OUTLAST_TASK_QUEUE", "OUTLAST_CODEC")
_NOT_SETTINGS = ("OUTLAST_HOME", "OUTLAST_CACHE", LOCAL_URL)


def variables_of(config: Config) -> list[str]:
    """The variables, beside OUTLAST_*, that a worker with this config depends on."""
    names: list[str | None] = ["PYTHONPATH"] if config.plugins else []
    for known in KNOWN.values():
        names += [*known.key_variables, known.url_variable]
    names += [key.env for key in (*config.shared_keys, *config.tenants_keys)]
    for cloud in config.routed_clouds:
        names += chain(*CLOUDS[cloud])
    for server in config.mcp.values():
        names += server.variables
    for agent in config.agents.values():
        names += agent.env
    return sorted({name for name in names if name})


def of_caller() -> dict[str, str]:
    """This process's environment, made to mean the same in another folder and on the embedded server."""
    caller = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
    caller["OUTLAST_HOME"] = str(home())
    caller["OUTLAST_TASK_QUEUE"] = caller.get("OUTLAST_TASK_QUEUE", "").strip() or TASK_QUEUE
    if caller.get("OUTLAST_CONFIG", "").strip():
        caller["OUTLAST_CONFIG"] = str(config_path())
    if paths := caller.get("PYTHONPATH"):
        caller["PYTHONPATH"] = os.pathsep.join(str(Path(path).absolute()) for path in paths.split(os.pathsep))
    return caller


def settings(environment: Environment, variables: Iterable[str]) -> dict[str, str]:
    """The part of an environment that is worth a restart. A blank variable counts as unset."""
    own = [name for name in environment if name.startswith("OUTLAST_") and name not in _NOT_SETTINGS]
    return {name: environment[name] for name in (*own, *variables) if environment.get(name, "").strip()}


def merged(held: Environment, offered: Environment) -> dict[str, str]:
    """What the caller offers, and what else the worker holds: a shell without a key takes none away."""
    kept = {name: value for name, value in held.items() if name not in _ALWAYS_THE_CALLERS}
    for known in KNOWN.values():
        # A key is sent only to the address that it was exported with.
        if any(name in offered for name in known.key_variables):
            kept.pop(known.url_variable, None)
        if known.url_variable in offered and offered[known.url_variable] != held.get(known.url_variable):
            kept = {name: value for name, value in kept.items() if name not in known.key_variables}
    for names in (set(chain(*variables)) for variables in CLOUDS.values()):
        # Half of one login and half of another would be neither.
        if any(offered[name] != held.get(name) for name in names & offered.keys()):
            kept = {name: value for name, value in kept.items() if name not in names}
    return kept | dict(offered)
