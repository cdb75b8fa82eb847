"""Cures that leave out the little that a provider refuses: a schema's finer rules, a tool, the oldest images.

They hold for one route until the run ends. The transcript keeps everything.
"""

from outlast.contracts.steps import Fault
from outlast.policy.state import NextStep, Recovery

PLAIN_SCHEMAS = "plain_schemas"
SINGLE_IMAGE_STEPS = 8
"""A limit that is not stated is found one image at a time, and after this many in growing steps."""

_FEWER_IMAGES = "leave out the oldest images"


def leave_out(state: Recovery, fault: Fault) -> NextStep | None:
    diagnosis, tuning, route = fault.diagnosis, state.tuning, state.route
    if diagnosis.image_count_limit is not None:
        return _fewer_images(state, diagnosis.image_count_limit)
    tool = diagnosis.refused_tool
    if diagnosis.switch == PLAIN_SCHEMAS and PLAIN_SCHEMAS not in tuning.switches:
        return NextStep(
            state.tuned(switches=(*tuning.switches, PLAIN_SCHEMAS)),
            "mend",
            "simplify the tools' schemas",
            warning=f"{route} refused the schema of {tool or 'a tool'}, so it was sent simpler schemas.",
        )
    if tool and tool not in tuning.dropped_tools:
        return NextStep(
            # There can be more such tools than calls may fail in a row, and each is dropped only once.
            state.tuned(dropped_tools=(*tuning.dropped_tools, tool)).but(failures=state.failures - 1),
            "mend",
            f"leave out the tool {tool}",
            warning=f"{route} does not take the schema of the tool {tool}, so it went on without that tool.",
        )
    return None


def _fewer_images(state: Recovery, limit: int) -> NextStep | None:
    sent, tries = state.tuning.max_images, state.here.mends.count(_FEWER_IMAGES)
    if sent == 0:
        return None
    if sent is not None:
        step = 2 ** max(tries - SINGLE_IMAGE_STEPS, 0)
        limit = min(limit, max(sent - step, min(sent - 1, 1)))
    return NextStep(
        state.tuned(max_images=limit).noting(mends=(*state.here.mends, _FEWER_IMAGES)),
        "mend",
        f"{_FEWER_IMAGES}, and keep {limit}",
        warning=f"{state.route} limits the number of images in a request, so it was not shown the oldest.",
    )
