"""The current database schema. A change here requires a migration in `migrations/versions`.

The primary key of every table starts with the forum's key. Every write increments its forum's revision and
lists the affected items in `changes`, so a reader can query what changed since its previous read. Times are
microseconds since the Unix epoch.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    Numeric,
    Table,
    Text,
    UniqueConstraint,
    false,
)

metadata = MetaData()

forums = Table(
    "troth_forums",
    metadata,
    Column("key", Integer, primary_key=True),  # never reused, even by a new forum with the same name
    Column("name", Text, nullable=False, unique=True),
    *(
        Column(name, BigInteger, nullable=False, server_default="0")
        for name in (  # see `queries.ForumState` and `queries.FitMetadata`
            "revision",
            "change_count",
            "forced_refit_revision",
            "erasure_revision",
            "last_item_number",
            "fit_number",
            "fit_revision",
            "fit_change_count",
            "fit_vote_count",
            "fit_timestamp",
            "fit_last_item_number",
        )
    ),
    *(  # cumulative; see `consultation.overview.Erasures`
        Column(name, BigInteger, nullable=False, server_default="0")
        for name in ("erasure_count", "closed_erasure_count", "erased_statement_count", "erased_answer_count")
    ),
    Column("settings", Text, nullable=False, server_default="{}"),  # `ForumSettings` as JSON
    Column("title", Text),
    Column("description", Text),
    Column("catalogue", Text),  # JSON; the messages that replace the participant page's defaults
    sqlite_autoincrement=True,
)

items = Table(
    "troth_items",
    metadata,
    Column("forum", Integer, primary_key=True),
    # Never reused within a forum. It is also the item's index in the bitmap of a feed cursor.
    Column("number", Integer, primary_key=True),
    Column("item", Text, nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("anchor", Integer),
    Column("hidden", Boolean, nullable=False, server_default=false()),
    # Whether PUT has set that column, which a vote then cannot change.
    Column("text_edited", Boolean, nullable=False, server_default=false()),
    Column("thread_edited", Boolean, nullable=False, server_default=false()),
    Column("thread", Text),
    Column("text", Text),
    UniqueConstraint("forum", "item", name="troth_items_forum_item_key"),
)

votes = Table(
    "troth_votes",
    metadata,
    Column("forum", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),  # of the item
    Column("voter", Text, primary_key=True),
    # NULL marks a withdrawn vote, so that a retry of the older vote is ignored. In SQLite, NUMERIC stores
    # an integral value in fewer bytes than REAL.
    Column("vote", Double().with_variant(Numeric(), "sqlite")),
    Column("time", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# Withdrawals on items that do not exist, because they were deleted or their first vote has not arrived yet.
# The rows move to `votes` when the item is created.
orphan_withdrawals = Table(
    "troth_orphan_withdrawals",
    metadata,
    Column("forum", Integer, primary_key=True),
    Column("item", Text, primary_key=True),
    Column("voter", Text, primary_key=True),
    Column("time", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# Tombstones. Votes on these ids are ignored, so that a retried or delayed batch cannot undo a deletion.
deleted_items = Table(
    "troth_deleted_items",
    metadata,
    Column("forum", Integer, primary_key=True),
    Column("item", Text, primary_key=True),
    sqlite_with_rowid=False,
)

impressions = Table(  # the items that GET /next has offered to each voter
    "troth_impressions",
    metadata,
    Column("forum", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),  # of the item
    Column("voter", Text, primary_key=True),
    sqlite_with_rowid=False,
)

groups = Table(
    "troth_groups",
    metadata,
    Column("forum", Integer, primary_key=True),
    Column("voter", Text, primary_key=True),
    Column("label", Text, nullable=False),
    sqlite_with_rowid=False,
)

# One row for each revision since the latest fit. A batch appends one row, where a revision column in
# `items` would make it rewrite a page for each item.
changes = Table(
    "troth_changes",
    metadata,
    Column("forum", Integer, primary_key=True),
    Column("revision", BigInteger, primary_key=True),
    # JSON arrays of item numbers.
    Column("rescored", Text, nullable=False),  # items that were created, or whose votes changed
    Column("edited", Text, nullable=False),  # items that were deleted, or whose other columns changed
)

rankings = Table(  # a forum has a row if its latest fit had votes to rank
    "troth_rankings",
    metadata,
    Column("forum", Integer, primary_key=True, autoincrement=False),
    Column("archive", LargeBinary, nullable=False),  # a ZIP archive of the saved ranking
)

participants = Table(  # the voters who may use the participant routes
    "troth_participants",
    metadata,
    Column("forum", Integer, primary_key=True),
    Column("voter", Text, primary_key=True),
    Column("invitation", Text),  # the SHA-256 hash of the invitation code, if the voter has one
    UniqueConstraint("forum", "invitation", name="troth_participants_forum_invitation_key"),
)

# Participants' submissions. Only an approved one has a row in `items`, so no feed or fit can read another.
statements = Table(
    "troth_statements",
    metadata,
    Column("forum", Integer, primary_key=True),
    Column("item", Text, primary_key=True),  # the id that it has in `items` once it is approved
    Column("author", Text, nullable=False),  # a voter id
    Column("state", Text, nullable=False),  # pending, approved or rejected
    Column("time", BigInteger, nullable=False),
    Column("text", Text),  # NULL once it is approved, because `items` then has it
)

FORUM_DATA_TABLES = (
    votes,
    orphan_withdrawals,
    deleted_items,
    impressions,
    items,
    groups,
    changes,
    rankings,
    participants,
    statements,
)
