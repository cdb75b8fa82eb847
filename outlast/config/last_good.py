"""The config as a running worker sees it."""

import logging
from collections.abc import Callable

from outlast.config.loading import NO_MODEL, ConfigFile
from outlast.config.schema import Config
from outlast.errors import ConfigError

Objections = dict[str, str]
"""What would fail each run of an agent, by the agent's name."""

log = logging.getLogger(__name__)


class LastGoodConfig(ConfigFile):
    """Once it has read a good config it raises no more: a mistake in the file must not fail live runs."""

    fault: str | None = None
    """What is wrong with the file, while an earlier config stands in for it."""
    _objections: Callable[[Config], Objections | None] | None = None
    _redact: Callable[[str], str] = str
    _good: Config | None = None
    _had_text = False

    def judge_by(
        self, objections: Callable[[Config], Objections | None], redact: Callable[[str], str]
    ) -> None:
        """`objections` finds the mistakes that the schema cannot, or returns None if it cannot tell yet."""
        self._objections, self._redact = objections, redact

    def read(self) -> Config:
        try:
            config = super().read()
            if config is not self._good and not self._is_good(config):
                return config
        except ConfigError as error:
            if self._good is None:
                raise
            if (fault := self._redact(str(error))) != self.fault:
                self.fault = fault
                log.error(*self.warnings)
            return self._good
        if self.fault:
            log.info("The config is good again.")
        self._good, self.fault = config, None
        return config

    @property
    def warnings(self) -> tuple[str, ...]:
        """For the result of each run that begins now."""
        return (f"The worker keeps its last good config. {self.fault}",) if self.fault else ()

    def _is_good(self, config: Config) -> bool:
        """Raises for a change that breaks an agent which worked. False if that cannot be told yet."""
        if not any(agent.model for agent in config.agents.values()):
            raise ConfigError(NO_MODEL)
        if self._good is None or self._objections is None:
            return True
        if (now := self._objections(config)) is None:
            return False
        worked = self._good.agents.keys() - (self._objections(self._good) or {}).keys()
        if broken := sorted(worked & now.keys()):
            raise ConfigError(f"{self.path}: agents.{broken[0]}: {now[broken[0]]}")
        return True

    def _text(self) -> str:
        """To the schema, a file that an editor is just rewriting would be a config without any setting."""
        text = super()._text()
        if self._had_text and not text:
            raise ConfigError(f"{self.path} is empty or gone. Put it back, or restart the worker.")
        self._had_text = bool(text)
        return text
