"""What the client makes of a run's history."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic_core import to_json
from temporalio.converter import DataConverter

from outlast import events
from outlast.client.history import History
from outlast.runs import previews
from tests.library.test_temporal_tools import charge, shop
from tests.runs.test_pauses import LOOKUP, pending
from tests.runs.test_replay import load
from tests.support.provider import Say, call, in_turn, rate_limit

RELEASED = Path(__file__).parents[1] / "histories" / "release_1"


async def steps_of(recorded):
    async def fetch(**_):
        for event in recorded:
            yield event

    handle = SimpleNamespace(fetch_history_events=fetch)
    temporal = SimpleNamespace(
        data_converter=DataConverter.default, get_workflow_handle=lambda *_, **__: handle
    )
    steps = {}
    first = recorded[0].workflow_execution_started_event_attributes.first_execution_run_id
    await History(temporal, "", first, steps.__setitem__).read(wait=False)
    return list(steps.values())


def of_kind(kind, steps):
    return [step for step in steps if isinstance(step, kind)]


async def released(name, *, summaries=True):
    recorded = load(RELEASED / f"{name}.json").events
    for event in () if summaries else recorded:
        event.ClearField("user_metadata")
    return await steps_of(recorded)


async def test_the_first_releases_waits_are_known_without_their_summaries():
    steps = await released("pauses", summaries=False)
    assert [(each.call.needs, each.outcome) for each in of_kind(events.Pending, steps)] == [
        ("approval", "approved"),
        ("approval", "denied"),
        ("result", "answered"),
    ]
    assert [(each.name, each.outcome) for each in of_kind(events.Tool, steps)] == [
        ("exec", "done"),
        ("delegate", "completed"),
    ]
    assert not of_kind(events.Wait, [*steps, *await released("tools", summaries=False)])
    assert of_kind(events.Wait, await released("waited", summaries=False))


async def test_the_first_releases_decisions_keep_their_why():
    decisions = of_kind(events.Decision, await released("failover"))
    assert decisions and all(each.why != each.failure.action and "→" not in each.why for each in decisions)


async def test_what_a_newer_worker_wrote_raises_nothing():
    recorded = load(RELEASED / "failover.json").events
    markers = [each.marker_recorded_event_attributes.details for each in recorded]
    decisions = [
        each for each in markers if "data" in each and b'"decision"' in each["data"].payloads[0].data
    ]
    novel, unreadable = (each["result"].payloads[0] for each in decisions[:2])
    novel.data = to_json(json.loads(novel.data) | {"reason": "eclipse", "action": "pray", "mood": 1})
    unreadable.data = b'{"model": []}'
    shown = of_kind(events.Decision, await steps_of(recorded))
    assert (shown[0].failure.reason, len(shown)) == ("eclipse", len(decisions) - 1)


async def test_who_decided_shows_and_an_approved_client_tool_waits_twice(rig):
    await rig.serve('tools = ["exec"]\napprove = ["exec", "read"]')
    rig.script(in_turn(call("exec", command="true"), call("read", city="Oslo"), "Done."))
    run = await rig.start(client_tools=[LOOKUP | {"name": "read"}], max_duration="1h")
    await run.deny((await pending(run)).call_id, "No.", by="ann")
    await run.approve((await pending(run)).call_id, by="bo")
    await run.tool_result((await pending(run)).call_id, "Cold.")
    await run.result()
    steps = (await run.timeline()).steps
    assert [(each.call.needs, each.outcome, each.by) for each in of_kind(events.Pending, steps)] == [
        ("approval", "denied", "ann"),
        ("approval", "approved", "bo"),
        ("result", "answered", None),
    ]
    assert not of_kind(events.Wait, steps)


async def test_the_users_own_activities_and_workflows_show_as_tools(rig, temporal):
    async with shop(rig, temporal, approve=lambda call: call.arguments["card"]["cents"] > 100):
        calls = [charge("4242"), charge("declined"), ("ship", {"order": "17", "days": 0})]
        rig.script(in_turn(Say(calls=calls), rate_limit(0.01), "Done."))
        run = await rig.start(agent="clerk")
        await run.result()
    steps = (await run.timeline()).steps
    assert [(each.name, each.arguments, each.outcome) for each in of_kind(events.Tool, steps)] == [
        (*each, outcome) for each, outcome in zip(calls, ["done", "error", "done"], strict=True)
    ]
    assert of_kind(events.Wait, steps) and not of_kind(events.Pending, steps)


async def test_a_chat_page_gets_whole_remarks_and_short_arguments_from_a_small_history(rig):
    await rig.serve('tools = ["write"]')
    remarks = ["Let me note that down.", "A long remark. " * 2000]
    writes = [Say(each, [("write", {"path": "a.txt", "content": "x" * 50_000})]) for each in remarks]
    rig.script(in_turn(*writes, "Done."))
    seen = [event async for event in (await rig.start()).events()]
    assert [each.text for each in of_kind(events.TextWithdrawn, seen)] == remarks
    tool = of_kind(events.Tool, seen)[0]
    assert (tool.call_id, tool.arguments["path"], tool.arguments["content"][-2:]) == ("call_0", "a.txt", "x…")
    assert sum(event.ByteSize() for event in await rig.history()) < 25_000


@pytest.mark.parametrize(
    "arguments",
    [
        {"rows": [[0] * 100] * 100},
        {f"key {n}": n for n in range(5000)},
        {"k" * 5000: 1},
        {"a": "é" * 9000, "b": 1},
    ],
    ids=["nested", "many", "long key", "long value"],
)
def test_arguments_of_any_shape_are_bounded(arguments):
    assert 2 < len(to_json(previews.shortened(arguments, 1000)).decode()) < 1100
