from outlast.contracts.calls import Diagnosis
from outlast.contracts.steps import Fault, Plan
from outlast.policy.recovery import decide
from outlast.policy.state import Recovery

PLAN = Plan(routes=("main/large",))


def test_a_limit_on_images_that_is_not_stated_is_found():
    state, sent, calls = Recovery.start(PLAN), 100, 0
    while sent > 5:
        diagnosis = Diagnosis(reason="bad_request", message="Too many.", image_count_limit=sent - 1)
        state = decide(PLAN, state, Fault(diagnosis=diagnosis), 0, 0).state
        sent, calls = state.tuning.max_images, calls + 1
    assert sent >= 1 and calls < 20


def test_more_refused_tools_than_the_retry_limit_are_all_left_out():
    state = Recovery.start(PLAN)
    for number in range(50):
        diagnosis = Diagnosis(reason="bad_request", message="Invalid schema.", refused_tool=f"t{number}")
        state = decide(PLAN, state, Fault(diagnosis=diagnosis), 0, 0).state
    assert len(state.tuning.dropped_tools) == 50
    assert decide(PLAN, state, Fault(diagnosis=diagnosis), 0, 0).action == "fail"
