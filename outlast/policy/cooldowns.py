"""Which key takes the blame, for how long, and which one is tried next."""

from collections.abc import Iterable, Mapping, Sequence

from outlast.contracts.base import Model
from outlast.contracts.calls import Diagnosis
from outlast.contracts.result import Error, Reason
from outlast.contracts.steps import KeyStock
from outlast.policy.advice import duration

DEAD_KEY: tuple[Reason, ...] = ("auth", "billing")
BENCH_REASONS: tuple[Reason, ...] = (*DEAD_KEY, "rate_limit")

COOLDOWNS_S = (30, 60, 300)
FIRST_BILLING_S, LAST_BILLING_S = 600, 5 * 3600
FORGIVEN_AFTER_S = 86400
LONGEST_STATED_S = 31 * 86400
EVERY_MODEL = ""


class Bench(Model):
    profile: str
    model: str
    """The route that it may not be used for, or EVERY_MODEL."""
    fingerprint: str
    """Of the key that failed. A changed key is not benched."""
    reason: Reason
    message: str
    strikes: int
    failed_at: float
    until: float


def bench(
    earlier: Iterable[Bench], profile: str, fingerprint: str, route: str, diagnosis: Diagnosis, now: float
) -> Bench | None:
    """None when the key is not to blame."""
    reason = diagnosis.reason
    # A balance that covers a shorter reply is not spent.
    if reason not in BENCH_REASONS or diagnosis.rejected == "output_cap":
        return None
    model = route if reason == "rate_limit" else EVERY_MODEL
    same = (profile, model, fingerprint, reason)
    last = next((b for b in earlier if (b.profile, b.model, b.fingerprint, b.reason) == same), None)
    if last and now - last.failed_at > FORGIVEN_AFTER_S:
        last = None
    # Calls that were under way together fail together, and count once.
    serving = last.until if last and now < last.until else 0
    strikes = last.strikes + (not serving) if last else 1
    if reason == "rate_limit" and diagnosis.retry_after_s is not None:
        until = max(serving, now + min(diagnosis.retry_after_s, LONGEST_STATED_S))
    elif reason == "billing":
        until = serving or now + min(FIRST_BILLING_S * 2 ** min(strikes - 1, 10), LAST_BILLING_S)
    else:
        until = serving or now + COOLDOWNS_S[min(strikes, len(COOLDOWNS_S)) - 1]
    return Bench(
        profile=profile,
        model=model,
        fingerprint=fingerprint,
        reason=reason,
        message=diagnosis.message.replace("\0", ""),  # which PostgreSQL cannot hold
        strikes=strikes,
        failed_at=now,
        until=until,
    )


def in_order(
    profiles: Sequence[str], *, own: str | None, configured: Sequence[str], last_used: Mapping[str, float]
) -> list[str]:
    """The session's own key, then the configured order, then the least recently used."""
    rank = {profile: place for place, profile in enumerate(configured)}
    return sorted(profiles, key=lambda each: (each != own, rank.get(each, len(rank)), last_used.get(each, 0)))


def in_force(benches: Iterable[Bench], fingerprints: Mapping[str, str], now: float) -> list[Bench]:
    return [
        each for each in benches if each.until > now and fingerprints.get(each.profile) == each.fingerprint
    ]


def stock(fingerprints: Mapping[str, str], benches: Iterable[Bench], route: str, now: float) -> KeyStock:
    """`fingerprints` holds the route's readable keys, the best first."""
    binding = [each for each in in_force(benches, fingerprints, now) if each.model in (EVERY_MODEL, route)]
    dead = {each.profile: each for each in binding if each.model == EVERY_MODEL}
    limited = sorted((each for each in binding if each.profile not in dead), key=lambda each: each.until)
    benched = {each.profile for each in binding}
    first = next(iter([*limited, *dead.values()]), None)
    trouble = first and Error(
        reason=first.reason,
        message=f"{first.profile} is benched for another {duration(first.until - now)}: {first.message}",
    )
    return KeyStock(
        usable=tuple(profile for profile in fingerprints if profile not in benched),
        due_in_s=limited[0].until - now if limited else None,
        trouble=trouble,
        dead={profile: each.failed_at for profile, each in dead.items()},
    )
