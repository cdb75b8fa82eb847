"""A worker of a release to come: it writes fields, values, entries and a migration that this one lacks."""

import json
from dataclasses import replace

import sqlalchemy as sa

from outlast.__main__ import main
from outlast.contracts.result import Failure
from outlast.contracts.transcript import Foreign
from outlast.runs.setup import Setup
from outlast.store import runs
from outlast.store.database import Database
from outlast.worker.assembly import Tolerant
from outlast.workflows import loops


def with_more(value):
    """Gives every object that has a known model's fields one more."""
    if isinstance(value, list):
        return [with_more(each) for each in value]
    if not isinstance(value, dict):
        return value
    more = (
        {"novelty": 1}
        if value.keys() & {"route", "routes", "usage", "kind", "base_url", "model", "ran"}
        else {}
    )
    return {name: with_more(each) for name, each in value.items()} | more


def wrapping(owner, name):
    """Replaces a function with one that is given the original first."""

    def replace_it(wrapper):
        original = getattr(owner, name)
        setattr(owner, name, lambda *args, **named: wrapper(original, *args, **named))

    return replace_it


@wrapping(Tolerant, "to_payloads")
def _(original, self, values):
    payloads = original(self, values)
    for payload, value in zip(payloads, values, strict=True):
        if hasattr(value, "model_dump"):
            payload.data = json.dumps(with_more(json.loads(payload.data))).encode()
    return payloads


@wrapping(Setup, "model_dump_json")
def _(original, self):
    return json.dumps(with_more(json.loads(original(self))))


@wrapping(runs, "append")
def _(original, db, session, token, bodies, **changes):
    doodles = [Foreign(kind="doodle", strokes=3)] * bool(changes.get("holder"))
    return original(db, session, token, [*bodies, *doodles], **changes)


@wrapping(loops, "decide")
def _(original, *given):
    return replace(original(*given), action="shield")


loops.Failure = lambda **fields: Failure(**fields | {"reason": "solar_flare"})


@wrapping(Database, "_open")
def _(original, self):
    id = original(self)
    for statement in ("ALTER TABLE runs ADD novelty TEXT", "UPDATE alembic_version SET version_num = 'next'"):
        self._write(lambda db, statement=statement: db.execute(sa.text(statement)))
    return id


main()
