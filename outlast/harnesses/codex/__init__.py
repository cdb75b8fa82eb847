"""The plugin that hands whole turns to the Codex app server. It uses only `outlast.plugin`."""

from outlast.harnesses.codex.harness import CodexHarness
from outlast.plugin import Plugin

plugin = Plugin("codex")
plugin.add_harness(CodexHarness())
