"""Version 1 of the schema: creates the state, votes, items and fits tables."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, Numeric, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "troth_state",
        *(Column(name, BigInteger, nullable=False) for name in ("revision", "changes", "urgent")),
        Column("settings", Text),
    )
    op.execute("INSERT INTO troth_state (revision, changes, urgent) VALUES (0, 0, 0)")
    op.create_table(
        "troth_votes",
        Column("item", Text, primary_key=True),
        Column("voter", Text, primary_key=True),
        Column("vote", Double().with_variant(Numeric(), "sqlite")),
        Column("time", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "troth_items",
        Column("number", Integer, primary_key=True),
        Column("item", Text, nullable=False, unique=True),
        Column("text", Text),
        Column("anchor", Integer),
        Column("time", BigInteger, nullable=False),
        Column("revision", BigInteger, nullable=False, index=True),
        Column("voted", BigInteger, nullable=False),
    )
    op.create_table(
        "troth_fits",
        Column("number", Integer, primary_key=True, autoincrement=False),
        *(Column(name, BigInteger, nullable=False) for name in ("revision", "changes", "votes", "time")),
        Column("ranking", LargeBinary),
    )
