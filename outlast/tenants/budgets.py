"""Stops a tenant's next call once its budget is spent."""

from datetime import UTC, datetime, timedelta

from outlast.config.tenants import Period
from outlast.errors import OutlastError
from outlast.store.spending import Spending
from outlast.tenants.tenancy import Tenancy


class BudgetSpent(OutlastError):
    reason = "limit_reached"


async def check_budget(tenancy: Tenancy, spending: Spending, now: float) -> None:
    budget = tenancy.budget
    if tenancy.name is None or budget is None:
        return
    tokens, cost = await spending.total(tenancy.name, budget.per, now)
    # Rounded, or ten calls of $0.10 would come to a little under $1.
    if budget.cost is not None and round(cost, 9) >= budget.cost:
        spent = f"{_dollars(cost)} of its budget of {_dollars(budget.cost)}"
    elif budget.tokens is not None and tokens >= budget.tokens:
        spent = f"{tokens:,} tokens of its budget of {budget.tokens:,}"
    else:
        return
    reset = next_reset(budget.per, now)
    raise BudgetSpent(
        f"The tenant {tenancy.name!r} has spent {spent} for this {budget.per}. It resets at "
        f"{reset:%Y-%m-%d %H:%M} UTC. Retry then, or raise the budget."
    )


def next_reset(per: Period, now: float) -> datetime:
    hour = datetime.fromtimestamp(now, UTC).replace(minute=0, second=0, microsecond=0)
    match per:
        case "hour":
            return hour + timedelta(hours=1)
        case "day":
            return hour.replace(hour=0) + timedelta(days=1)
        case "month":
            return (hour.replace(day=1, hour=0) + timedelta(days=31)).replace(day=1)


def _dollars(amount: float) -> str:
    """To the cent, or as finely as a small amount needs."""
    amount = round(amount, 6)
    return f"${amount:,.2f}" if amount >= 1 or amount == round(amount, 2) else f"${amount:.6f}".rstrip("0")
