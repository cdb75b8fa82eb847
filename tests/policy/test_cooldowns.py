import pytest

from outlast.contracts.calls import Diagnosis
from outlast.policy import cooldowns


def strike(earlier, reason, now, **more):
    return cooldowns.bench(
        [earlier] if earlier else [],
        "a:1",
        "print",
        "a/x",
        Diagnosis(reason=reason, message="No.", **more),
        now,
    )


@pytest.mark.parametrize(
    ("reason", "lengths"),
    [
        ("rate_limit", [30, 60, 300, 300]),
        ("auth", [30, 60, 300]),
        ("billing", [600, 1200, 2400, 4800, 9600, 18000, 18000]),
    ],
)
def test_cooldowns_climb_and_are_forgiven_after_a_day(reason, lengths):
    bench, now = None, 1
    for length in lengths:
        bench = strike(bench, reason, now)
        assert bench.until == now + length
        now = bench.until
    assert strike(bench, reason, now + 86400).strikes == 1


def test_a_burst_counts_once_and_a_stated_time_holds():
    first = strike(None, "rate_limit", 1)
    assert (strike(first, "rate_limit", 2).until, strike(first, "rate_limit", 2).strikes) == (31, 1)
    assert strike(first, "rate_limit", 2, retry_after_s=500).until == 502


@pytest.mark.parametrize(
    "reason", ["overloaded", "server_error", "timeout", "bad_request", "model_not_found"]
)
def test_a_key_is_not_blamed_for_the_provider(reason):
    assert strike(None, reason, 1) is None


def test_a_rate_limit_binds_one_model_and_no_credit_binds_all():
    def usable(reason, route, fingerprint="print"):
        return cooldowns.stock({"a:1": fingerprint}, [strike(None, reason, 1)], route, 2).usable

    assert [usable("rate_limit", "a/x"), usable("rate_limit", "a/y")] == [(), ("a:1",)]
    assert [usable("billing", "a/y"), usable("billing", "a/y", "changed")] == [(), ("a:1",)]


def test_the_order_of_keys():
    used = {"1": 5, "2": 9, "3": 1, "4": 2}
    assert cooldowns.in_order(list("12345"), own="2", configured=["1"], last_used=used) == list("21534")
