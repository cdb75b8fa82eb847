"""Loads plugins into a worker, and calls their hooks."""

import asyncio
import inspect
import logging
import pkgutil
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial
from importlib.metadata import entry_points
from typing import Any

from outlast.errors import ConfigError
from outlast.harnesses.registry import Registry
from outlast.plugins.hooks import Deny, Event
from outlast.plugins.registration import Plugin
from outlast.secrets.redaction import redact
from outlast.tools.toolbox import Toolbox

ENTRY_POINT_GROUP = "outlast.plugins"
HOOK_TIMEOUT_S = 30

log = logging.getLogger(__name__)


class PluginHost:
    def __init__(self, harnesses: Registry, toolbox: Toolbox) -> None:
        self._harnesses, self._toolbox = harnesses, toolbox
        self.loaded: dict[str, Plugin] = {}
        """By the entry point or module that each came from."""
        self.failed: dict[str, str] = {}

    def load_installed(self) -> None:
        for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda each: each.name):
            self._load(entry.name, entry.load)

    def load_modules(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.loaded and name not in self.failed:
                self._load(name, partial(pkgutil.resolve_name, name))

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.loaded and all(name != plugin.id for plugin in self.loaded.values()):
                raise ConfigError(
                    f"The agent needs the plugin {name!r}, which is not loaded. {self.trouble}".strip()
                )

    @property
    def trouble(self) -> str:
        return " ".join(f"Plugin {name!r} failed to load: {why}." for name, why in self.failed.items())

    def listens_to(self, kind: type[Event]) -> bool:
        return any(each is kind for plugin in self.loaded.values() for each, _ in plugin.hooks)

    async def notify(self, event: Event) -> None:
        async for _ in self.answers(event):
            pass

    async def answers(self, event: Event) -> AsyncIterator[object]:
        """Calls each hook in turn, and yields what it returns."""
        for plugin in list(self.loaded.values()):
            for kind, hook in plugin.hooks:
                if not isinstance(event, kind):
                    continue
                try:
                    answer = await asyncio.wait_for(_call(hook, event), HOOK_TIMEOUT_S)
                except Exception:
                    log.exception("a hook of plugin %s failed on %s", plugin.id, kind.__name__)
                    # A guard that breaks must not let the call through.
                    answer = Deny(f"plugin {plugin.id} could not check it") if kind.guards else None
                if answer is not None:
                    yield answer

    def _load(self, name: str, find: Callable[[], object]) -> None:
        try:
            found = find()
            plugin = found if isinstance(found, Plugin) else getattr(found, "plugin", None)
            if not isinstance(plugin, Plugin):
                raise TypeError("it has no `plugin = Plugin(...)`")
            if plugin not in self.loaded.values():
                self._toolbox.check_new(plugin.tools)  # first, so that a plugin is added whole or not at all
                self._harnesses.add(*plugin.harnesses)
                self._toolbox.add(plugin.tools)
                self.loaded[name] = plugin
        except (Exception, SystemExit) as error:
            self.failed[name] = redact(f"{type(error).__name__}: {error}")[:300]
            log.error("plugin %s failed to load: %s", name, self.failed[name])


async def _call(hook: Callable[[Any], Any], event: Event) -> object:
    return await (hook(event) if inspect.iscoroutinefunction(hook) else asyncio.to_thread(hook, event))
