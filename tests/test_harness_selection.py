import pytest

from outlast import ConfigError
from outlast.harnesses.registry import Registry
from outlast.harnesses.selection import select
from outlast.plugin import Harness, Query, Support


class Fixed(Harness):
    label = "Always says the same"

    def __init__(self, id, support=None):
        self.id, self.support = id, support

    def supports(self, query):
        if self.support is None:
            raise RuntimeError("asked")
        return self.support

    async def run_attempt(self, attempt):
        raise NotImplementedError


LOW, HIGH, HIGH_TOO = Fixed("a", Support(True)), Fixed("b", Support(True, 5)), Fixed("c", Support(True, 5))
DECLINES, BROKEN = Fixed("no", Support(False, 9, "not_installed")), Fixed("broken")


def choose(harnesses, setting="auto", pin=None, may_fall_back=True):
    query = Query("work", "large", "openai-chat", setting)
    return select({each.id: each for each in harnesses}, query, pin=pin, may_fall_back=may_fall_back)


@pytest.mark.parametrize(
    ("harnesses", "setting", "pin", "harness", "reason"),
    [
        ([LOW, HIGH], "b", "a", "a", "pinned"),
        ([LOW], "a", "builtin", "builtin", "pinned"),
        ([LOW], "builtin", None, "builtin", "forced_builtin"),
        ([LOW, DECLINES], "no", None, "no", "forced_plugin"),
        ([LOW], "missing", None, "builtin", "forced_plugin_fallback_to_builtin"),
        ([HIGH_TOO, LOW, DECLINES, HIGH], "auto", None, "b", "auto_plugin"),
        ([DECLINES, BROKEN], "auto", None, "builtin", "auto_builtin_fallback"),
    ],
)
def test_the_six_reasons(harnesses, setting, pin, harness, reason):
    selection = choose(harnesses, setting, pin)
    assert (selection.harness, selection.reason) == (harness, reason)


def test_every_candidate_is_listed_with_why_it_declined():
    reasons = {each.id: each.reason for each in choose([LOW, DECLINES, BROKEN]).candidates}
    assert reasons == {"a": None, "no": "not_installed", "broken": "`supports` raised RuntimeError('asked')"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pin": "missing"}, "unknown harness"),
        ({"setting": "missing", "may_fall_back": False}, "unknown harness"),
        ({"may_fall_back": False}, "not_installed"),
    ],
)
def test_without_a_fallback_a_miss_is_an_error(options, words):
    with pytest.raises(ConfigError, match=words):
        choose([DECLINES], **options)


@pytest.mark.parametrize("id", [" ", " A ", "builtin", "auto", "b"])
def test_the_registry_refuses_blank_and_taken_ids(id):
    registry = Registry(Fixed("builtin"))
    registry.add(LOW)
    with pytest.raises(ValueError, match=r"blank|taken"):
        registry.add(HIGH, Fixed(id))
    assert list(registry.plugged_in) == ["a"]
