from uuid import UUID

import pytest

from outlast.contracts.steps import Plan
from outlast.contracts.transcript import Correction, Entry, Prompt, Reply, ToolCall, ToolResult
from outlast.policy.recovery import decide
from outlast.policy.repetition import repetition_in
from outlast.policy.state import Recovery

PLAN = Plan(routes=("main/large",))


def play(steps):
    """Each step is a command and its output, or the user's words. Returns what was decided after which."""
    entries, decided = [], {}

    def add(body):
        entries.append(Entry(len(entries), "run", body, 1))

    for number, step in enumerate(steps, 1):
        if isinstance(step, str):
            add(Prompt(text=step))
            continue
        command, output = step
        add(Reply(parts=(ToolCall(id=str(number), name="exec", arguments={"command": command}),)))
        add(ToolResult(call_id=str(number), text=output, is_error=output.startswith("error")))
        if fault := repetition_in(entries, "run"):
            decision = decide(PLAN, Recovery.start(PLAN), fault, 0, 0)
            decided[number] = decision.action
            if decision.error:
                break
            assert isinstance(decision.mark, Correction)
            add(decision.mark)
            assert not repetition_in(entries, "run")
    assert not repetition_in(entries, "a later run")
    return decided


@pytest.mark.parametrize(
    ("steps", "decided"),
    [
        ([("cat", "error")] * 99, {4: "correct", 10: "correct", 20: "fail"}),
        ([("cat", "error"), ("ls", "a")] * 99, {8: "correct", 20: "correct", 40: "fail"}),
        ([("poll", "pending")] * 99, {4: "correct", 10: "correct"}),
        ([("poll", "pending"), ("sleep", "")] * 99, {8: "correct", 20: "correct"}),
        ([("poll", f"error: {n}% done") for n in range(99)], {}),
        ([step for n in range(50) for step in ((f"edit {n}", "ok"), ("test", "error"))], {}),
        ([*[("cat", "error")] * 3, "Try again."] * 9, {}),
    ],
)
def test_who_is_told_and_who_is_stopped(steps, decided):
    assert play(steps) == decided


@pytest.mark.parametrize(
    "stamp",
    [
        lambda n: f"2031-05-06T07:08:{n:02}.{n * 7}Z",
        lambda n: f"1 failed in 0.{n}s",
        lambda n: f"after {n} ms",
        lambda n: f"incident {UUID(int=n)}",
        lambda n: f"trace {UUID(int=n).hex}",
        lambda n: f"(req_9xK{n}mPq)",
        lambda n: f'"requestId": "Zk{n}-Lq8w"',
    ],
)
def test_a_new_stamp_is_progress_only_in_a_result_that_succeeded(stamp):
    assert play([("get", f"error: {stamp(n)}") for n in range(50)]) == {
        4: "correct",
        10: "correct",
        20: "fail",
    }
    assert play([("get", f"error: {n} left, {stamp(n)}") for n in range(50)]) == {}
    assert play([("get", stamp(n)) for n in range(50)]) == {}
