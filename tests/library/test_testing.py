import asyncio
import subprocess
import sys
from typing import get_args

import pytest
from pydantic import BaseModel

from outlast import Agent, ToolContext, events, tool
from outlast.contracts.result import ProviderReason
from outlast.testing import Call, Fail, environment
from outlast.tools.user_code import Exited


@tool(approve=lambda call: call.arguments["cents"] > 1000)
async def refund(cents: int, context: ToolContext[list[int]]) -> str:
    """Refunds."""
    context.deps.append(cents)
    return f"refunded {cents}"


support = Agent("support", model="anthropic/claude-sonnet-5-5", instructions="Be kind.", tools=[refund])


async def test_replies_calls_and_failures_go_through_the_real_workflow(namespace):
    refunds = []
    replies = [
        Fail("rate_limit", retry_after=600),
        ["One moment.", Call("refund", cents=5), Call(refund, cents=6)],
        Fail("overloaded"),
        "Done.",
    ]
    async with environment(namespace, agents=[support], deps=refunds, replies=replies) as test:
        result = await test.client.run("Refund it.", agent="support")
    assert (result.text, result.model, refunds) == ("Done.", "anthropic/claude-sonnet-5-5", [5, 6])
    assert [each.reason for each in result.failures] == ["rate_limit", "overloaded"] and result.cost
    first, *_, last = test.requests
    assert (first.prompt, first.tools, last.results) == (
        "Refund it.",
        ["refund"],
        ["refunded 5", "refunded 6"],
    )
    assert "Be kind." in first.system


async def test_skipped_waits_spend_the_patience_and_leave_nothing_for_the_next_run(namespace):
    def model(request):
        return Fail(request.prompt) if request.prompt in get_args(ProviderReason) else "Fine."

    async with environment(namespace, replies=model) as test:
        for reason in ("rate_limit", "server_error", "auth"):
            failed = await test.client.run(reason, patience="20s")
            assert (failed.status, failed.error.reason) == ("failed", reason)
            assert (await test.client.run("And now?")).failures == []


async def test_an_approval_waits_and_what_is_left_open_does_not_hold_the_next_test(namespace):
    for _ in range(2):
        refunds = []
        replies = [Call("refund", cents=5000)]
        async with environment(namespace, agents=[support], deps=refunds, replies=replies) as test:
            run = await test.client.start("Refund it.", agent="support", session="chat")
            async for event in run.events():
                assert not isinstance(event, events.Queued | events.Finished)
                if isinstance(event, events.Pending):
                    break
        assert refunds == []


async def test_running_out_of_replies_fails_a_test_that_would_wait_for_ever(namespace):
    with pytest.raises(AssertionError, match=r"run out of replies: request 2 .* tool: 'refunded 5'"):
        async with environment(
            namespace, agents=[support], deps=[], replies=[Call("refund", cents=5)]
        ) as test:
            result = await test.client.run("Refund it.", agent="support")
            await asyncio.Event().wait()
    assert "run out of replies" in result.error.message


@pytest.mark.parametrize(
    ("model", "error"),
    [(lambda _: 1 / 0, ZeroDivisionError), (lambda _: 7, TypeError), (lambda _: pytest.fail("no"), Exited)],
)
async def test_a_broken_function_fails_the_test(namespace, model, error):
    with pytest.raises(error):
        async with environment(namespace, replies=model) as test:
            await test.client.run("Hello.")


async def test_the_developers_config_keys_and_store_are_ignored(namespace, home, monkeypatch):
    (home / "outlast.toml").write_text("not toml")
    settings = {"OUTLAST_STORE": "nonsense", "OPENAI_API_KEY": "sk-real-key-1", "OUTLAST_HARNESS": "?" * 300}
    for name, value in (settings | {"AZURE_OPENAI_API_KEY": "real-key-2"}).items():
        monkeypatch.setenv(name, value)

    class Verdict(BaseModel):
        fair: bool

    judge = Agent("judge", model="gateway/large", fallbacks=["azure/gpt-5.2", "openai/gpt-5.2"], max_cost=1)
    replies = [Fail("billing"), Fail("billing"), Verdict(fair=True)]
    async with environment(namespace, agents=[judge], replies=replies) as test:
        result = await test.client.run("Is it?", agent="judge", output_schema=Verdict)
    assert result.output == Verdict(fair=True)
    assert [(each.model, each.key) for each in test.requests] == [
        ("gateway/large", None),
        ("azure/gpt-5.2", None),
        ("openai/gpt-5.2", "test-key:openai:1"),
    ]
    assert [path.name for path in home.iterdir()] == ["outlast.toml"]


async def test_tenants_keep_their_keys_and_budgets(namespace):
    acme = {"keys": {"anthropic": [{"env": "UNSET"}]}, "budget": {"tokens": 1, "per": "month"}}
    config = {"tenants": {"acme": acme}, "store": "postgresql://127.0.0.1:1/production"}
    async with environment(namespace, agents=[support], config=config, replies=["Hello."]) as test:
        first, second = [await test.client.run("Hi.", agent="support", tenant="acme") for _ in range(2)]
    assert (first.text, second.error.reason) == ("Hello.", "limit_reached")
    assert [each.key for each in test.requests] == ["test-key:acme/anthropic:1"]


def test_mistakes_in_a_script_are_named():
    with pytest.raises(ValueError, match="did you mean 'rate_limit'"):
        Fail("ratelimit")


USERS_TESTS = """
import pytest
from outlast.testing import environment

@pytest.mark.asyncio
@pytest.mark.parametrize("answer", ["One.", "Two."])
async def test_it(outlast_temporal, answer):
    async with environment(outlast_temporal, replies=[answer]) as test:
        assert (await test.client.run("Count.", session="chat", id="1")).text == answer
"""


def test_the_fixture_keeps_apart_tests_that_share_its_server(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "test_mine.py").write_text(USERS_TESTS)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "asyncio",
        "-p",
        "outlast.pytest_plugin",
    ]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "2 passed" in ran.stdout, ran.stdout + ran.stderr


@pytest.fixture
async def shared(namespace):
    async with environment(namespace) as test:
        yield test


async def test_an_environment_can_be_a_fixture_whose_test_adds_the_replies(shared):
    shared.replies.append("Hello.")
    assert (await shared.client.run("Hi.")).text == "Hello."
