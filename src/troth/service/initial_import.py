"""Imports the initial votes of an empty forum from any input that `troth.rank` reads."""

from typing import Any

import numpy as np
import polars as pl

from troth.base.execution import build_read_options, open_executor
from troth.bridging.votes import VoteShard, build_vote_network
from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.table import InputTable
from troth.io import read_votes
from troth.service.commands.transaction import begin_forum_write, get_current_timestamp
from troth.service.commands.votes import add_votes
from troth.service.database import Database
from troth.service.queries import read_state
from troth.service.requests import MAX_BATCH_VOTES, parse_id
from troth.service.settings import DEFAULT_FORUM, UP_DOWN_SCALE


def import_initial_votes(database: Database, data: Any) -> int | None:
    """Store the votes in `data` in the default forum, and return their number.

    If the forum has ever been written to, read nothing and return None: a second import would restore the
    votes of erased voters.
    """
    with database.begin_read() as connection:
        state = read_state(connection, DEFAULT_FORUM)
    if state.change_count:
        return None
    votes = _read_vote_rows(data, state.settings.vote_range)
    with begin_forum_write(database, DEFAULT_FORUM) as transaction:
        return sum(add_votes(transaction, batch) for batch in votes.iter_slices(MAX_BATCH_VOTES))


def _read_vote_rows(data: Any, scale: tuple[float, float]) -> pl.DataFrame:
    """Read `data` into the columns that `add_votes` takes, with the votes on `scale`."""
    is_up_down = scale == UP_DOWN_SCALE
    options = build_read_options({} if is_up_down else {"scale": scale})
    with open_executor() as executor:
        table = read_votes(data, options)
        network = build_vote_network(table, executor, options.scale)
        encoded_votes = pl.concat(network.shards.iter_results(_convert_shard_to_frame))
    if is_up_down and (encoded_votes["normalized_vote"] == 0).any():
        raise InputError(
            "The votes are ratings, but the forum's scale is -1,1. "
            f"Set {mark_option('scale')} to the lowest and highest rating."
        )
    low, high = scale
    vote = (low + (pl.col("normalized_vote") + 1) / 2 * (high - low)).round(5)
    item_metadata = pl.DataFrame() if network.item_metadata is None else network.item_metadata
    item_columns = {}
    if "text" in item_metadata:
        item_columns["text"] = item_metadata["text"].cast(pl.String).str.replace_all("\0", "")
    if "thread" in item_metadata:
        item_columns["thread"] = _validate_ids(item_metadata["thread"])
    rows = encoded_votes.select(
        voter=_validate_ids(network.voter_ids).gather(encoded_votes["voter"]),
        item=_validate_ids(network.item_ids).gather(encoded_votes["item"]),
        vote=vote.fill_null(0) if is_up_down else vote,
        **{name: values.gather(encoded_votes["item"]) for name, values in item_columns.items()},
    )
    # A missing time becomes 0 and a future time becomes the current time, so that any later vote is newer.
    time = pl.col("time").fill_null(0).clip(upper_bound=get_current_timestamp())
    return rows.join(_read_latest_times(table), on=["voter", "item"], how="left").with_columns(time)


def _read_latest_times(table: InputTable) -> pl.DataFrame:
    """Return the maximum `time` of each (voter, item). The result is empty if `table` has no times."""
    schema = pl.Schema({"voter": pl.String, "item": pl.String, "time": pl.Int64})
    frames = (batch.rows for part in table.parts for batch in part())
    frames_with_time = (frame.select(schema.names()).cast(schema) for frame in frames if "time" in frame)
    id_columns = pl.col("voter", "item").str.strip_chars()
    return pl.concat([schema.to_frame(), *frames_with_time]).group_by(id_columns).agg(pl.max("time"))


def _convert_shard_to_frame(shard: VoteShard) -> pl.DataFrame:
    """Return the global voter index, the item index and the vote in [-1, 1], which is null for a pass."""
    normalized_votes = np.concatenate([shard.vote_values, np.full(len(shard.pass_item_indices), np.nan)])
    return pl.DataFrame(
        {
            "voter": shard.voter_offset + np.concatenate([shard.voter_indices, shard.pass_voter_indices]),
            "item": np.concatenate([shard.item_indices, shard.pass_item_indices]),
            "normalized_vote": pl.Series(normalized_votes, nan_to_null=True),
        }
    )


def _validate_ids(ids: pl.Series) -> pl.Series:
    """Return `ids` as strings, or raise InputError for an id that the HTTP API would reject."""
    string_ids = ids.cast(pl.String)
    for string_id in string_ids.drop_nulls():
        try:
            parse_id(string_id)
        except ValueError as error:
            raise InputError(f"Invalid {ids.name} id {quote_value(string_id)}: {error}.") from error
    return string_ids
