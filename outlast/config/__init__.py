"""The config file: its shape, where it is found, and the providers that need none."""

from outlast.config.loading import ConfigFile, config_path, home, load_config
from outlast.config.schema import Agent, Config, KeySource, McpServer, ModelSettings, Price, Provider

__all__ = [
    "Agent",
    "Config",
    "ConfigFile",
    "KeySource",
    "McpServer",
    "ModelSettings",
    "Price",
    "Provider",
    "config_path",
    "home",
    "load_config",
]
