"""The store's identity, tenants, pacing, and the requests that a retry needs."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    identity = op.create_table(
        "identity",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("oldest_release", sa.Integer, nullable=False),
    )
    op.bulk_insert(identity, [{"id": uuid.uuid4().hex, "oldest_release": 2}])
    op.add_column("runs", sa.Column("request", sa.Text))
    op.add_column("sessions", sa.Column("tenant", sa.Text))
    op.add_column("spending", sa.Column("tenant", sa.Text))
    op.add_column("spending", sa.Column("agent", sa.Text))
    op.create_table(
        "totals",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("period", sa.Text, primary_key=True),
        sa.Column("tokens", sa.BigInteger, nullable=False),
        sa.Column("cost", sa.Double, nullable=False),
    )
    op.create_table(
        "gates",
        sa.Column("route", sa.Text, primary_key=True),
        sa.Column("profile", sa.Text, primary_key=True),
        sa.Column("until", sa.Double, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
    )
    op.create_table(
        "waiters",
        sa.Column("run", sa.Text, primary_key=True),
        sa.Column("gate", sa.Text, nullable=False, index=True),
        sa.Column("priority", sa.Integer, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("round", sa.BigInteger, nullable=False),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("tokens", sa.BigInteger, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
    )
