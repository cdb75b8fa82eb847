"""Records a history of each kind of run that tests/histories lacks.

python -m scripts.record_histories
"""

import asyncio
import json
import os
import socket
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from unittest.mock import patch

from outlast import Client
from outlast.contracts.messages import Edit
from outlast.contracts.names import queue_workflow
from tests.conftest import pytest_configure as forget_the_environment
from tests.runs.test_pauses import LOOKUP, pending
from tests.support.provider import BAD_KEY, OUTAGE, Provider, Say, call, in_turn, overflow, rate_limit
from tests.support.rig import KEYS, Rig, until
from tests.support.servers import Temporal

FOLDER = Path(__file__).parents[1] / "tests" / "histories"
HANG = Say(then="hang")

# Each plays one kind of run. The session's latest execution is recorded, unless it returns another.


async def tools(rig):
    rig.configure('tools = ["ls", "exec"]')
    rig.script(in_turn(Say(calls=[("ls", {}), ("ls", {}), ("exec", {"command": "true"})]), "Done."))
    await rig.run(max_duration=60)


async def failover(rig):
    rig.configure('fallbacks = ["spare/large"]', keys=2)
    rig.script(in_turn(BAD_KEY, rate_limit(5), OUTAGE, OUTAGE, OUTAGE, Say(), "Done."))
    await rig.run()


async def failed(rig):
    rig.script(lambda _: BAD_KEY)
    await rig.run()


async def invalid(rig):
    await rig.client.temporal.start_workflow(
        "AgentRun", [], id=rig.workflow().id, task_queue=rig.client.task_queue
    )


async def pauses(rig):
    rig.configure('tools = ["exec", "delegate"]\napprove = ["exec"]')
    guarded, task = call("exec", command="true"), call("delegate", task="Count.")
    rig.script(in_turn(guarded, guarded, call("lookup", city="Oslo"), task, "Done."))
    run = await rig.start(client_tools=[LOOKUP])
    await run.approve((await pending(run)).call_id)
    await run.deny((await pending(run)).call_id)
    await run.tool_result((await pending(run)).call_id, "Cold.")


async def aborted(rig):
    rig.script(lambda _: HANG)
    run = await rig.start()
    await until(lambda: rig.log)
    await run.abort()


async def steered(rig):
    rig.configure('tools = ["ls"]')
    rig.script(lambda seen: "Done." if "Stop." in seen.text else call("ls"))
    await rig.start()
    await rig.run("Stop.", if_busy="steer")


async def continued(rig):
    rig.configure('tools = ["ls"]')
    rig.script(in_turn(call("ls"), "Done."))
    with patch("outlast.activities.setup_builder.LONG_HISTORY", 12):
        await rig.run()


async def queue(rig):
    rig.script(in_turn(HANG, "Done."))
    await rig.start()
    await until(lambda: rig.log)
    withdrawn, _ = await rig.start(), await rig.start()
    await withdrawn.abort()
    await rig.start(if_busy="interrupt")
    return rig.client.temporal.get_workflow_handle(queue_workflow(rig.session))


async def compacted(rig):
    await _converse(rig)
    rig.script(in_turn(overflow(rig.log[-1], 2000), "Notes."))
    await rig.run()


async def compacted_by_hand(rig):
    await _converse(rig)
    await rig.client.compact(rig.session)


async def reset(rig):
    await rig.run()
    await rig.client.edit(rig.session, Edit(action="reset"))


async def heartbeat(rig):
    rig.configure(f'heartbeat = {{ enabled = true, poll = "{rig.session}" }}')
    return await rig.client.temporal.start_workflow(
        "HeartbeatPoll", id="poll", task_queue=rig.client.task_queue
    )


KINDS = [
    *(tools, failover, failed, invalid, pauses, aborted, steered, continued),
    *(queue, compacted, compacted_by_hand, reset, heartbeat),
]


async def _converse(rig):
    for _ in range(4):
        await rig.run("A long remark. " * 150)


def _anonymous(fields):
    """Leaves out what tells of the machine that recorded it."""
    return {name: value for name, value in fields.items() if name not in ("identity", "stackTrace")}


async def record(kind, home):
    os.environ.update(OUTLAST_HOME=home, OUTLAST_TASK_QUEUE=kind.__name__)
    async with Provider() as provider, AsyncExitStack() as stack:
        rig = Rig(provider, Path(home), stack)
        rig.client = await Client.connect()
        await rig.serve()
        handle = await kind(rig) or rig.workflow()

        async def closed():
            return (await handle.describe()).close_time

        await until(closed)
        text = (await handle.fetch_history()).to_json().replace(f"@{socket.gethostname()}", "@worker")
        return json.loads(text, object_hook=_anonymous)["events"]


def main():
    forget_the_environment()
    FOLDER.mkdir(exist_ok=True)
    with Temporal() as server:
        os.environ.update(KEYS, TEMPORAL_ADDRESS=server.address)
        for kind in KINDS:
            if not (path := FOLDER / f"{kind.__name__}.json").exists():
                with tempfile.TemporaryDirectory() as home:
                    events = ",\n".join(map(json.dumps, asyncio.run(record(kind, home))))
                path.write_text(f'{{"events": [\n{events}\n]}}\n')
                print(path.name)


if __name__ == "__main__":
    main()
