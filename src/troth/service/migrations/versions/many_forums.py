"""Version 2 of the schema: many forums in one database. The forum of version 1 becomes `default`."""

import json

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    LargeBinary,
    Numeric,
    Text,
    UniqueConstraint,
    false,
    text,
)

revision = "2"
down_revision = "1"

_FORUM_COUNTERS = (
    *("revision", "change_count", "forced_refit_revision", "last_item_number"),
    *("fit_number", "fit_revision", "fit_change_count", "fit_vote_count", "fit_timestamp"),
)
_ERASURE_COUNTERS = (
    "erasure_revision",
    "erasure_count",
    "closed_erasure_count",
    "erased_statement_count",
    "erased_answer_count",
)
# `troth_forums` is new, so its first row gets the key 1. Items keep their numbers, so cursors stay valid.
_COPY_STATEMENTS = (
    f"""INSERT INTO troth_forums (name, settings, {", ".join(_FORUM_COUNTERS)})
    SELECT 'default', :settings, state.revision, state.changes, state.urgent,
        (SELECT coalesce(max(number), 0) FROM troth_old_items), coalesce(fit.number, 0),
        coalesce(fit.revision, 0), coalesce(fit.changes, 0), coalesce(fit.votes, 0), coalesce(fit.time, 0)
    FROM troth_state AS state LEFT JOIN troth_fits AS fit ON true""",
    # Version 1 cannot delete an item, so an id in its fit still identifies the same item.
    "UPDATE troth_forums SET fit_last_item_number = last_item_number WHERE fit_number > 0",
    """INSERT INTO troth_items (forum, number, item, time, anchor, text)
    SELECT 1, number, item, time, anchor, text FROM troth_old_items""",
    """INSERT INTO troth_votes (forum, number, voter, vote, time)
    SELECT 1, items.number, votes.voter, votes.vote, votes.time
    FROM troth_old_items AS items JOIN troth_old_votes AS votes ON votes.item = items.item""",
    "INSERT INTO troth_rankings (forum, archive) SELECT 1, ranking FROM troth_fits WHERE ranking IS NOT NULL",
    """INSERT INTO troth_changes (forum, revision, rescored, edited)
    SELECT 1, revision, :rescored, '[]' FROM troth_forums WHERE revision > fit_revision""",
)


def upgrade() -> None:
    connection = op.get_bind()
    op.rename_table("troth_items", "troth_old_items")
    op.rename_table("troth_votes", "troth_old_votes")
    _create_tables()
    rescored_numbers = connection.scalars(
        text(
            "SELECT number FROM troth_old_items "
            "WHERE voted > (SELECT coalesce(max(revision), 0) FROM troth_fits)"
        )
    )
    parameters = {
        "rescored": json.dumps(rescored_numbers.all()),
        "settings": _convert_settings(connection.scalar(text("SELECT settings FROM troth_state"))),
    }
    for statement in _COPY_STATEMENTS:
        connection.execute(text(statement), parameters)
    for table_name in ("troth_old_votes", "troth_old_items", "troth_fits", "troth_state"):
        op.drop_table(table_name)


def _convert_settings(settings_json: str | None) -> str:
    """Convert the settings of version 1, in which `likes` is true unless the scale was explicit."""
    if settings_json is None:
        return "{}"
    settings = json.loads(settings_json)
    return json.dumps(
        {
            "scale": None if settings["likes"] else settings["scale"],
            "verified": settings.get("verified", False),
            "has_groups": "groups" in settings,
            "groups_path": settings.get("groups"),
        }
    )


def _create_tables() -> None:
    op.create_table(
        "troth_forums",
        Column("key", Integer, primary_key=True),
        Column("name", Text, nullable=False, unique=True),
        *(Column(name, BigInteger, nullable=False, server_default="0") for name in _FORUM_COUNTERS),
        *(Column(name, BigInteger, nullable=False, server_default="0") for name in _ERASURE_COUNTERS),
        Column("fit_last_item_number", BigInteger, nullable=False, server_default="0"),
        Column("settings", Text, nullable=False, server_default="{}"),
        Column("title", Text),
        Column("description", Text),
        Column("catalogue", Text),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "troth_items",
        Column("forum", Integer, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("item", Text, nullable=False),
        Column("time", BigInteger, nullable=False),
        Column("anchor", Integer),
        Column("hidden", Boolean, nullable=False, server_default=false()),
        Column("text_edited", Boolean, nullable=False, server_default=false()),
        Column("thread_edited", Boolean, nullable=False, server_default=false()),
        Column("thread", Text),
        Column("text", Text),
        UniqueConstraint("forum", "item", name="troth_items_forum_item_key"),
    )
    op.create_table(
        "troth_votes",
        Column("forum", Integer, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("voter", Text, primary_key=True),
        Column("vote", Double().with_variant(Numeric(), "sqlite")),
        Column("time", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "troth_orphan_withdrawals",
        Column("forum", Integer, primary_key=True),
        Column("item", Text, primary_key=True),
        Column("voter", Text, primary_key=True),
        Column("time", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "troth_deleted_items",
        Column("forum", Integer, primary_key=True),
        Column("item", Text, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "troth_impressions",
        Column("forum", Integer, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("voter", Text, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "troth_groups",
        Column("forum", Integer, primary_key=True),
        Column("voter", Text, primary_key=True),
        Column("label", Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "troth_changes",
        Column("forum", Integer, primary_key=True),
        Column("revision", BigInteger, primary_key=True),
        Column("rescored", Text, nullable=False),
        Column("edited", Text, nullable=False),
    )
    op.create_table(
        "troth_rankings",
        Column("forum", Integer, primary_key=True, autoincrement=False),
        Column("archive", LargeBinary, nullable=False),
    )
    op.create_table(
        "troth_participants",
        Column("forum", Integer, primary_key=True),
        Column("voter", Text, primary_key=True),
        Column("invitation", Text),
        UniqueConstraint("forum", "invitation", name="troth_participants_forum_invitation_key"),
    )
    op.create_table(
        "troth_statements",
        Column("forum", Integer, primary_key=True),
        Column("item", Text, primary_key=True),
        Column("author", Text, nullable=False),
        Column("state", Text, nullable=False),
        Column("time", BigInteger, nullable=False),
        Column("text", Text),
    )
