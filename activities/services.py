"""What a worker's activities share."""

import asyncio
import logging
from collections import Counter, OrderedDict
from dataclasses import dataclass, field

import httpx

from outlast.activities.admission import Admission
from outlast.activities.slow import slow
from outlast.activities.tool_slots import ToolSlots
from outlast.config import Config
from outlast.config.last_good import LastGoodConfig
from outlast.content import images
from outlast.contracts.steps import RunRef
from outlast.errors import ConfigError, StoreMismatch
from outlast.harnesses.registry import Registry
from outlast.plugins.hooks import Event
from outlast.plugins.host import PluginHost
from outlast.policy.context import View, view
from outlast.providers.clouds.endpoints import Endpoints
from outlast.providers.local_servers import LocalServers
from outlast.runs.setup import Setup
from outlast.secrets.keys import Keys
from outlast.store import Store
from outlast.store.fleet import Gate
from outlast.store.transcripts import Live
from outlast.tenants.connections import ConnectionSlots
from outlast.tools.toolbox import Toolbox

_CACHED_SETUPS = 1000

log = logging.getLogger(__name__)


@dataclass
class Services:
    config_file: LastGoodConfig
    store: Store
    http: httpx.AsyncClient
    keys: Keys
    harnesses: Registry
    toolbox: Toolbox
    plugins: PluginHost
    tool_slots: ToolSlots
    endpoints: Endpoints = field(default_factory=Endpoints)
    local_servers: LocalServers = field(default_factory=LocalServers)
    connection_slots: ConnectionSlots = field(default_factory=ConnectionSlots)
    calls_under_way: Counter[Gate] = field(default_factory=Counter)
    skips_waits: bool = False
    _setups: OrderedDict[str, Setup] = field(default_factory=OrderedDict)

    @property
    def admission(self) -> Admission:
        return Admission(self.plugins)

    async def config(self) -> Config:
        """The config as it is now, with its plugins loaded and its keys known to redaction."""
        config = self.config_file.read()
        await self.keys.learn(config)
        if self.plugins.untried(config.plugins):
            slow()
            await self.plugins.load(config.plugins)
            return await self.config()  # only now can its tools be checked
        return config

    async def setup(self, run: RunRef, *, with_keys: bool = True) -> Setup:
        """With keys that come from a tenant's hook, it fails if the hook does."""
        if run.store not in (None, self.store.database.id):
            raise StoreMismatch(
                f"{self.store.database} is not the one that this run began in. "
                "Give every worker of a task queue the same `store`."
            )
        if setup := self._setups.get(run.token):
            return setup
        try:
            await self.config()  # another worker may have begun the run, after a change
        except ConfigError as error:
            log.warning("going on with the run's own settings: %s", error)
        setup = await self.store.runs.setup(run, Setup)
        return self.keep(run, await self.admission.with_keys(run, setup) if with_keys else setup)

    def keep(self, run: RunRef, setup: Setup) -> Setup:
        if not setup.tenancy.awaits_keys:
            self._setups[run.token] = setup
        if len(self._setups) > _CACHED_SETUPS:
            self._setups.popitem(last=False)
        return setup

    def forget(self, run: RunRef) -> None:
        self._setups.pop(run.token, None)

    def will_call(self, hooks: type[Event]) -> None:
        """Users' hooks may take their time. Call it before the step's first write."""
        if self.plugins.listens_to(hooks):
            slow()

    async def live(self, run: RunRef) -> Live:
        return await self.store.transcripts.live(run.session, run.token, run.length)

    async def look(
        self, run: RunRef, window: int, *, trimmed: bool = False, max_images: int | None = None
    ) -> tuple[Live, View]:
        """The session as a model with this window is shown it."""
        frame = (await self.setup(run)).frame
        live = await self.live(run)

        def see() -> View:
            return view(
                live.entries, run.token, frame, window, images.shrunk, trimmed=trimmed, max_images=max_images
            )

        scales_images = any(entry.body.kind == "shrink" for entry in live.entries)
        return live, await asyncio.to_thread(see) if scales_images else see()


class Activities:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.store = services.store
