"""Makes sure that something with side effects starts at most once."""

import uuid

from outlast.contracts.base import Model
from outlast.contracts.steps import RunRef
from outlast.store import Store


class Claim(Model):
    by: str = ""
    """The try that made it, or blank for the workflow."""


async def claim(store: Store, run: RunRef, key: str) -> bool:
    """False if another try has claimed it, and so may have started it."""
    mine = Claim(by=uuid.uuid4().hex)
    return await store.runs.commit(run, key, mine) == mine
