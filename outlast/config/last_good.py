"""The config as a running worker sees it."""

import logging

from outlast.config.loading import NO_MODEL, ConfigFile
from outlast.config.schema import Config
from outlast.errors import ConfigError
from outlast.secrets.redaction import redact

log = logging.getLogger(__name__)


class LastGoodConfig(ConfigFile):
    """Once it has read a good config it raises no more: a mistake in the file must not fail live runs."""

    fault: str | None = None
    """What is wrong with the file, while an earlier config stands in for it."""
    _good: Config | None = None

    def read(self) -> Config:
        try:
            config = super().read()
            if not any(agent.model for agent in config.agents.values()):
                raise ConfigError(NO_MODEL)
        except ConfigError as error:
            if self._good is None:
                raise
            if (fault := redact(str(error))) != self.fault:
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
