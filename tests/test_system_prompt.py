import os

import pytest

from outlast.config import AgentSettings
from outlast.contracts.sandbox import Sandbox, SandboxLimits
from outlast.runs.system_prompt import bootstrap_file, system_prompt


def prompt(workspace, sandbox=None, **keys):
    agent = AgentSettings(**keys)
    return system_prompt(
        agent, main_lane=True, progress=False, schema=None, workspace=workspace, sandbox=sandbox
    )


def test_a_projects_instructions_are_opt_in_and_whole(tmp_path):
    rules = "Amounts are in cents.\n" * 2000
    (tmp_path / "CLAUDE.md").write_text("\ufeff" + rules, newline="\r\n")
    (tmp_path / "Agents.md").symlink_to("CLAUDE.md")
    assert prompt(tmp_path) == ("", [])
    assert prompt(tmp_path, project_instructions=True) == (f"## The project's AGENTS.md\n{rules.strip()}", [])
    assert prompt(tmp_path / "not made yet", project_instructions=True) == ("", [])
    assert prompt(tmp_path, project_instructions=True, bootstrap=str(tmp_path)).text.count("cents") == 2000


def test_the_budget_is_a_setting(tmp_path):
    (tmp_path / "AGENTS.md").write_text("x" * 30_000)
    text, [warning] = prompt(tmp_path, bootstrap=str(tmp_path))
    assert len(text) < 12_100 and "instruction_file_chars" in warning
    assert not prompt(tmp_path, bootstrap=str(tmp_path), instruction_file_chars=30_000).cuts
    assert len(prompt(tmp_path, project_instructions=True, instruction_file_chars=1000).text) < 1100


def test_a_file_that_a_command_planted_neither_leaks_nor_fails_the_run(tmp_path):
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    (tmp_path / "secret").write_text("secret")
    (workspace / "AGENTS.md").symlink_to(tmp_path / "secret")
    text, [warning] = prompt(workspace, project_instructions=True)
    assert not text and "left out" in warning

    (workspace / "SOUL.md").write_bytes("café".encode("cp1252"))
    os.mkfifo(workspace / "USER.md")
    text, [link, encoding] = prompt(workspace, Sandbox(), bootstrap=str(workspace))
    assert not text and "in the workspace" in link and "not UTF-8" in encoding


@pytest.mark.parametrize("planted", ["notes", "notes/HEARTBEAT.md"])
def test_a_link_in_the_agents_workspace_misleads_no_heartbeat_and_no_tenants_run(tmp_path, planted):
    (tmp_path / "outside/notes").mkdir(parents=True)
    (tmp_path / "outside/notes/HEARTBEAT.md").write_text("secret")
    (tmp_path / "work" / planted).parent.mkdir(parents=True)
    (tmp_path / "work" / planted).symlink_to(tmp_path / "outside" / planted)
    agent = AgentSettings(workspace=f"{tmp_path}/work", bootstrap=f"{tmp_path}/work/notes", sandbox=True)
    assert bootstrap_file(agent.but(sandbox=None), "HEARTBEAT.md") == "secret"
    assert bootstrap_file(agent, "HEARTBEAT.md") is None
    text, [warning] = system_prompt(
        agent,
        main_lane=True,
        progress=False,
        schema=None,
        workspace=tmp_path / "work@acme",
        sandbox=Sandbox(),
    )
    assert not text and "left out" in warning


@pytest.mark.parametrize("network", [False, True])
def test_the_model_is_told_of_its_sandbox(tmp_path, network):
    sandbox = Sandbox(limits=SandboxLimits(network=network, memory="1GB", read=["/opt/kit"]))
    text = prompt(tmp_path, sandbox, tools=["exec"]).text
    assert "1,024 MB" in text and "/opt/kit" in text and ("no network" in text) != network
    assert not prompt(tmp_path, sandbox, tools=["read"]).text
