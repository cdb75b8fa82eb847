import sys
from types import SimpleNamespace

import pytest

from outlast.plugin import Plugin, tool

KEPT = "The worker keeps its last good config."


async def test_a_typo_fails_no_run_and_shows_until_it_is_mended(rig, caplog):
    await rig.serve('instructions = "First."')
    rig.configure('instructions = "Second."\npatiense = "5m"')
    for _ in range(2):
        result = await rig.run()
        [warning] = result.warnings
        assert result.text == "Done." and "First." in rig.log[-1].text
        assert warning.startswith(KEPT) and "did you mean 'patience'" in warning
    assert caplog.text.count("patiense") == 1
    rig.configure('instructions = "Second."')
    assert not (await rig.run()).warnings and "Second." in rig.log[-1].text


async def test_it_is_kept_for_whatever_would_break_an_agent_that_worked(rig):
    await rig.serve()
    source, path = rig.services.config_file, rig.home / "outlast.toml"

    async def read(_):
        return source.read(), source.fault

    good, _ = await rig.worker.engine.run(read)
    for change, complaint in [
        (lambda: path.write_text(""), "empty or gone"),
        (path.unlink, "empty or gone"),
        (lambda: path.write_text("[agents.default"), "not valid TOML"),
        (lambda: path.write_text("# nothing yet"), "No model"),
        (lambda: rig.configure('tools = ["raed"]'), "did you mean 'read'"),
        (lambda: rig.configure('profiles = ["main:7"]'), "unknown profile"),
        (lambda: rig.configure('plugins = ["shop"]'), "needs the plugin 'shop'"),
        (lambda: rig.configure(provider='keys = [{ env = "MAIN_KYE" }]'), "MAIN_KYE"),
    ]:
        change()
        config, fault = await rig.worker.engine.run(read)
        assert config is good and complaint in fault
    rig.configure(more='[agents.new]\ntools = ["raed"]')
    config, fault = await rig.worker.engine.run(read)
    assert "new" in config.agents and fault is None


@pytest.mark.parametrize(("module", "tools"), [("shop", ["pay"]), ("shpo", [])])
async def test_a_plugin_and_its_tool_can_come_in_one_change(rig, monkeypatch, module, tools):
    plugin = Plugin("shop")
    plugin.add_tool(tool(name="pay")(lambda: None))
    monkeypatch.setitem(sys.modules, "shop", SimpleNamespace(plugin=plugin))
    await rig.serve()
    rig.configure('tools = ["pay"]', top=f'plugins = ["{module}"]')
    result = await rig.run()
    assert (result.text, rig.log[-1].tools, len(result.warnings)) == ("Done.", tools, 0 if tools else 1)
