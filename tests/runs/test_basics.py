import json

import pytest
from pydantic import BaseModel
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowFailureError
from temporalio.common import RawValue

from outlast import InvalidRequest, Usage
from tests.support.provider import Refuse, Say, call, in_turn
from tests.support.rig import KEYS

PRICED = "models.large.price = { input = 1000, output = 2000 }"


async def test_a_prompt_gets_its_answer_with_usage_and_cost(rig):
    await rig.serve('tools = ["exec"]', provider=PRICED)
    rig.script(in_turn(call("exec", command="echo forty-two"), "It is 42."))
    result = await rig.run(id="first")

    assert (result.status, result.text, result.stop_reason) == ("completed", "It is 42.", "end")
    assert (result.run, result.model, result.profile) == (f"{rig.session}@first", "main/large", "main:1")
    assert "forty-two" in rig.log[1].results[0]
    assert result.usage == Usage(input=rig.log[0].tokens + rig.log[1].tokens, output=20)
    assert result.last_call_usage == Usage(input=rig.log[1].tokens, output=10)
    assert result.cost == pytest.approx((result.usage.input + 2 * 20) / 1000)
    assert (result.harness, result.replay_invalid, result.liveness) == ("builtin", True, "working")
    assert "attempt 2 · main/large · key 1" in await rig.summaries()


async def test_a_session_remembers_its_own_turns_only(rig):
    await rig.serve()
    await rig.run("The code is 7.")
    await rig.run("Other business.", session=f"{rig.session}-other")
    await rig.run("What is the code?")
    assert rig.log[-1].said_by("user", "assistant") == ["The code is 7.", "Done.", "What is the code?"]


async def test_the_request_overrides_the_agent(rig):
    await rig.serve('tools = ["exec"]\nthinking = "low"')
    result = await rig.run(model="main/small", thinking="high", disable_tools=True)
    assert (rig.log[0].model, rig.log[0].body["reasoning_effort"], rig.log[0].tools) == (
        "main/small",
        "high",
        [],
    )
    assert result.cost is None


async def test_a_change_to_the_config_holds_from_the_next_run(rig):
    await rig.serve('tools = ["ls"]\ninstructions = "Old."')

    @rig.script
    def _(seen):
        rig.configure('instructions = "New."')
        return call("ls") if len(rig.log) == 1 else "Done."

    await rig.run()
    await rig.run()
    assert [seen.said_by("system") for seen in rig.log] == [["Old."], ["Old."], ["New."]]


async def test_a_cut_answer_says_so(rig):
    await rig.serve()
    rig.script(lambda _: Say("The first half", finish="length"))
    assert (await rig.run()).stop_reason == "length"


@pytest.mark.parametrize(
    ("limit", "calls"), [({"max_steps": 3}, 3), ({"max_total_tokens": 5}, 1), ({"max_cost": 0.0001}, 1)]
)
async def test_a_limit_ends_the_run_by_name(rig, limit, calls):
    await rig.serve('tools = ["ls"]', provider=PRICED)
    rig.script(lambda _: call("ls"))
    result = await rig.run(**limit)
    assert (result.error.reason, len(rig.log)) == ("limit_reached", calls)
    assert next(iter(limit)) in result.error.message


async def test_max_duration_closes_the_stream(rig):
    await rig.serve()
    rig.script(lambda _: Say("Hm", then="hang"))
    result = await rig.run(max_duration=1)
    assert result.error.reason == "limit_reached" and "max_duration" in result.error.message


async def test_bad_calls_become_results_that_the_model_can_correct(rig):
    await rig.serve('tools = ["exec"]')
    rig.script(
        in_turn(Say(calls=[("exce", {}), ("exec", {"command": 5}), ("read", {"path": "x"})]), "Sorry.")
    )
    result = await rig.run()
    misspelt, invalid, unlisted = rig.log[1].results
    assert "did you mean 'exec'" in misspelt and "$.command" in invalid and "unknown tool 'read'" in unlisted
    assert (result.status, result.replay_invalid) == ("completed", False)


async def test_structured_output_is_corrected_until_it_is_valid(rig):
    class Total(BaseModel):
        amount: int

    await rig.serve()
    rig.script(in_turn("About twelve.", '{"amount": "12"}', '```json\n{"amount": 12}\n```'))
    result = await rig.run(output_schema=Total)
    assert result.output == Total(amount=12)
    assert [(each.reason, each.action) for each in result.failures] == [("invalid_output", "correct")] * 2
    assert "$.amount" in rig.log[2].prompt

    rig.script(lambda _: "No.")
    assert (await rig.run(output_schema=Total)).error.reason == "invalid_output"


async def test_no_key_reaches_history_store_tools_or_result(rig):
    key = KEYS["MAIN_KEY_1"]
    await rig.serve('tools = ["exec"]', keys=2)
    rig.workspace.mkdir()
    (rig.workspace / "leak").write_text(KEYS["SPARE_KEY_2"])
    rig.script(
        in_turn(
            Refuse(401, f"Incorrect API key: {key}"), call("exec", command="env; cat leak"), f"I saw {key}"
        )
    )
    result = await rig.run()

    assert result.text == "I saw [redacted]" and "PATH=" in rig.log[-1].results[0]
    stored = b"".join(path.read_bytes() for path in rig.home.glob("outlast.db*"))
    history = b"".join(event.SerializeToString() for event in await rig.history())
    for written in (stored, history, rig.log[-1].text.encode()):
        assert b"[redacted]" in written and b"-secret-" not in written


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"agent": "defualt"}, "did you mean 'default'"),
        ({"model": "mian/large"}, "did you mean 'main'"),
        ({"profile": "main:9"}, "unknown profile"),
        ({"workspace": "../elsewhere"}, "workspace"),
        ({"output_schema": {"type": "thing"}}, "not a valid JSON Schema"),
    ],
)
async def test_what_only_the_worker_can_check_fails_by_name(rig, options, words):
    await rig.serve()
    result = await rig.run(**options)
    assert result.error.reason == "invalid_request" and words in result.error.message
    assert not rig.log


@pytest.mark.parametrize(
    ("prompt", "options", "words"),
    [
        (" \n", {}, "empty"),
        ("x" * (2**20 + 1), {}, "1 MB"),
        ("Hi", {"modle": "a/b"}, "did you mean 'model'"),
        ("Hi", {"id": "a@b"}, "'@'"),
    ],
    ids=["empty", "huge", "field", "id"],
)
async def test_the_client_refuses_a_bad_request_at_once(rig, prompt, options, words):
    with pytest.raises(InvalidRequest, match=words):
        await rig.start(prompt, **options)


async def plain(rig, *input, id=None):
    return await rig.client.temporal.execute_workflow(
        "AgentRun", args=input, id=id or f"session:{rig.session}", task_queue=rig.client.task_queue
    )


async def test_any_malformed_input_fails_its_workflow_and_leaves_the_session_free(rig):
    def raw(data, encoding=b"json/plain"):
        return [RawValue(Payload(metadata={"encoding": encoding}, data=data))]

    await rig.serve()
    deep = {"prompt": "Hi", "origin": json.loads('{"a":' * 100 + "1" + "}" * 100)}
    malformed = [
        [],
        [None],
        ["Hello"],
        [[1]],
        [{}],
        [{"prompt": 5}],
        [{"prompt": "a"}] * 2,
        [deep],
        [{"carried": 1}],
    ]
    malformed += [
        raw(b"{"),
        raw(b"[" * 5000),
        raw(b'{"prompt": "\\ud800"}'),
        raw(b"x", b"other"),
        raw(b"x", b"binary/plain"),
    ]
    malformed += [[{"prompt": "Hi", "id": ["x"]}], raw(b'{"prompt": "Hi", "patience": 1e999}')]
    for input in malformed:
        with pytest.raises(WorkflowFailureError) as failed:
            await plain(rig, *input)
        assert failed.value.cause.details[0]["error"]["reason"] == "invalid_request", input
    with pytest.raises(WorkflowFailureError) as failed:
        await plain(rig, {"prompt": "Hi"}, id=rig.session)
    assert "session:" in failed.value.cause.message

    result = await plain(rig, {"prompt": "Hello", "model": None})
    assert result["text"] == (await rig.client.wait(result["run"])).text == "Done."
