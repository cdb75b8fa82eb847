"""Open runs replay their history on whatever code the worker has now, so recorded ones must keep replaying.

Add a history with `python -m scripts.record_histories`. Never record a released one again.
"""

from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter
from temporalio.worker import Replayer

from outlast.worker import assembly

HISTORIES = sorted(Path(__file__).parents[1].glob("histories/*/*.json"))


def load(path):
    history = WorkflowHistory.from_json("", path.read_text(encoding="utf-8"))
    return WorkflowHistory(
        history.events[0].workflow_execution_started_event_attributes.workflow_id, history.events
    )


async def replay(histories):
    converter = DataConverter(payload_converter_class=assembly.Tolerant)
    replayer = Replayer(
        workflows=assembly.WORKFLOWS, data_converter=converter, workflow_runner=assembly.RUNNER
    )
    for history in histories:
        await replayer.replay_workflow(history)  # which raises if the history does not replay


@pytest.mark.parametrize("path", HISTORIES, ids=lambda path: f"{path.parent.name}/{path.stem}")
async def test_a_recorded_history_replays(path):
    await replay([load(path)])


def test_every_workflow_has_a_recorded_history():
    recorded = {
        load(path).events[0].workflow_execution_started_event_attributes.workflow_type.name
        for path in HISTORIES
    }
    assert recorded == {workflow.__name__ for workflow in assembly.WORKFLOWS}
