"""What a session's queue asks of the store, before and after it lets a prompt wait."""

import time
from typing import NamedTuple

import sqlalchemy as sa

from outlast.contracts.names import RunName
from outlast.contracts.result import Result
from outlast.store.database import Work, insert
from outlast.store.tables import runs


class Taken(NamedTuple):
    """The run that has taken a prompt in: its own, or the one that it steered."""

    id: str
    token: str


def taker_of(name: RunName) -> Work[Taken | None]:
    prompt = runs.alias()
    query = (
        sa.select(runs.c.id, runs.c.token)
        .join(prompt, prompt.c.token == runs.c.token)
        .where(prompt.c.session == name.session, prompt.c.id == name.id, ~runs.c.steering)
    )
    return lambda db: Taken(*row) if (row := db.execute(query).first()) else None


def withdrawing(name: RunName, token: str) -> Work[Taken | None]:
    """Uses up a steering prompt's name, so that no run can take it in. Returns the run that came first."""

    def work(db: sa.Connection) -> Taken | None:
        aborted = Result.without_answer(name, None).model_dump_json()
        row = name._asdict() | {"token": token, "steering": True, "at": time.time(), "result": aborted}
        db.execute(insert(db, runs).values(row).on_conflict_do_nothing())
        return taker_of(name)(db)

    return work
