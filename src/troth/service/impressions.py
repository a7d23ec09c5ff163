"""Stores and reads impressions: the items that GET /next offered to each voter.

Routing shows an item to some camps more than to others. Without impressions, a forum in which voters ignore
what they dislike could not tell a camp that was not shown an item from one that did not like it.
"""

from collections.abc import Collection

import polars as pl
from sqlalchemy import Connection

from troth.service.commands.transaction import ForumTransaction
from troth.service.queries import ForumState, read_voter_rows, read_votes
from troth.service.settings import UP_DOWN_SCALE
from troth.service.tables import impressions, items

# The join skips an item that was deleted since it was selected.
_INSERT_IMPRESSIONS_SQL = """
    INSERT INTO troth_impressions (forum, number, voter)
    SELECT :forum, number, batch.voter FROM {batch} CROSS JOIN troth_items
    WHERE forum = :forum AND troth_items.item = batch.item ON CONFLICT DO NOTHING
"""


def add_impressions(transaction: ForumTransaction, voter_id: str, item_ids: Collection[str]) -> None:
    """Record that `voter_id` was shown these items. This makes no refit due, since the votes will."""
    rows = [(item_id, voter_id) for item_id in item_ids]
    transaction.execute_batch(_INSERT_IMPRESSIONS_SQL, [items.c.item, impressions.c.voter], rows)


def read_impressions(connection: Connection, forum_key: int, item_rows: pl.DataFrame) -> pl.DataFrame:
    """Read `item` and `voter` for the items in `item_rows`, whether or not the voter has since voted."""
    return read_voter_rows(connection, impressions, forum_key, item_rows, {})


def read_votes_to_score(connection: Connection, state: ForumState, item_rows: pl.DataFrame) -> pl.DataFrame:
    """Read the votes on `item_rows`, with a pass for each unanswered impression of an item that has any.

    That is how `Ranking.score` takes what `troth.rank` takes as `seen`. Other scales have no pass.
    """
    votes = read_votes(connection, state.key, item_rows)
    if state.settings.vote_range != UP_DOWN_SCALE:
        return votes
    shown = read_impressions(connection, state.key, item_rows)
    if shown.is_empty():
        return votes
    unanswered = shown.join(votes, "item", "semi").join(votes, ["item", "voter"], "anti")
    return pl.concat([votes, unanswered.with_columns(vote=0.0)])
