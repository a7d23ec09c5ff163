"""Reads a forum's state, items, votes and ranking. Every query is restricted to one forum's key."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import polars as pl
from sqlalchemy import ColumnElement, Connection, Row, Table, Text, cast, func, literal_column, select

from troth.base.fitted_result import restore_result
from troth.bridging.result import Ranking
from troth.core.formatting import quote_value
from troth.io.serialization import read_saved_archive
from troth.service.errors import NotFoundError
from troth.service.settings import ForumSettings
from troth.service.tables import changes, forums, groups, items, rankings, votes

ITEM_SCHEMA = pl.Schema(
    {
        "number": pl.Int64,
        "item": pl.String,
        "time": pl.Int64,
        "anchor": pl.Int64,
        "hidden": pl.Boolean,
        "thread": pl.String,
        "text": pl.String,
    }
)
_ITEMS_PER_QUERY = 1024  # bounds the length of an IN list, and of the aggregated string of their votes


class FitMetadata(NamedTuple):
    """A forum's latest fit, without its ranking. Before the first fit, all fields are 0."""

    number: int  # increases by 1 with each fit
    revision: int  # the forum's revision when the votes were read
    change_count: int  # the forum's `change_count` at that revision
    vote_count: int
    timestamp: int  # when the fit was stored, in microseconds since the Unix epoch
    last_item_number: int  # the forum's `last_item_number` at `revision`


class ForumState(NamedTuple):
    """A forum's settings, and the counters that determine whether a snapshot or a fit is current."""

    key: int
    name: str
    revision: int
    change_count: int  # of votes and items; cumulative
    forced_refit_revision: int  # the last revision that requires a refit regardless of `change_count`
    erasure_revision: int  # the last revision that erased a voter
    last_item_number: int
    settings: ForumSettings
    fit: FitMetadata

    @property
    def pending_change_count(self) -> int:
        """The number of changes that the latest fit does not include."""
        return self.change_count - self.fit.change_count

    @property
    def has_forced_refit_pending(self) -> bool:
        """Whether the latest fit lacks a change that forces a refit, such as an anchor or a deletion."""
        return self.forced_refit_revision > self.fit.revision

    @property
    def has_erased_voter_in_fit(self) -> bool:
        """Whether a voter was erased after the latest fit read its votes."""
        return self.fit.number > 0 and self.erasure_revision > self.fit.revision


class ChangedItems(NamedTuple):
    """The item numbers in some rows of `troth_changes`."""

    rescored: set[int]
    edited: set[int]


_STATE_QUERY = select(
    *forums.c[*ForumState._fields[:-1]], *(forums.c[f"fit_{name}"] for name in FitMetadata._fields)
)


def read_state(connection: Connection, forum_name: str, for_update: bool = False) -> ForumState:
    """Read one forum's state, or raise NotFoundError. `for_update` locks it until the transaction ends."""
    query = _STATE_QUERY.where(forums.c.name == forum_name)
    row = connection.execute(query.with_for_update() if for_update else query).first()
    if row is None:
        raise NotFoundError(f"There is no forum named {quote_value(forum_name)}.")
    return _convert_row_to_state(row)


def read_states(connection: Connection, *conditions: ColumnElement[bool]) -> list[ForumState]:
    """Read the states of the forums that satisfy all `conditions`."""
    return list(map(_convert_row_to_state, connection.execute(_STATE_QUERY.where(*conditions))))


def _convert_row_to_state(row: Row[*tuple[Any, ...]]) -> ForumState:
    fit_offset = len(ForumState._fields) - 1
    settings = ForumSettings.from_json(row.settings)
    return ForumState._make([*row[: fit_offset - 1], settings, FitMetadata(*row[fit_offset:])])


def read_changed_items(connection: Connection, forum_key: int, after_revision: int) -> ChangedItems:
    """Read the items that changed after `after_revision`, which must not precede the latest fit's."""
    changed_items = ChangedItems(set(), set())
    query = select(changes.c.rescored, changes.c.edited).where(
        changes.c.forum == forum_key, changes.c.revision > after_revision
    )
    for rescored_json, edited_json in connection.execute(query):
        changed_items.rescored.update(json.loads(rescored_json))
        changed_items.edited.update(json.loads(edited_json))
    return changed_items


def read_items(
    connection: Connection, forum_key: int, numbers: Collection[int] | None = None
) -> pl.DataFrame:
    """Read the items with `numbers`, by default all, with the schema `ITEM_SCHEMA`."""
    query = select(*items.c[*ITEM_SCHEMA]).where(items.c.forum == forum_key)
    queries = [query] if numbers is None else map(query.where, _iter_number_filters(numbers))
    rows = [tuple(row) for query in queries for row in connection.execute(query).all()]
    return pl.DataFrame(rows, ITEM_SCHEMA, orient="row")


def read_votes(
    connection: Connection, forum_key: int, item_rows: pl.DataFrame, with_time: bool = False
) -> pl.DataFrame:
    """Read `item`, `voter`, `vote` and optionally `time`, for the items in `item_rows`.

    `item_rows` has the columns `number` and `item`. Withdrawn votes are omitted.
    """
    columns = {"vote": pl.Float64(), "time": pl.Int64()} if with_time else {"vote": pl.Float64()}
    return read_voter_rows(connection, votes, forum_key, item_rows, columns)


def read_voter_rows(
    connection: Connection,
    table: Table,
    forum_key: int,
    item_rows: pl.DataFrame,
    columns: Mapping[str, pl.DataType],
) -> pl.DataFrame:
    """Read `item`, `voter` and `columns` from a table that is keyed by item number and voter."""
    schema = pl.Schema({"number": pl.Int64, "voter": pl.String})
    schema.update(columns)
    # The database concatenates the rows, so that Python creates no object for each vote. The line of a
    # withdrawn vote is NULL, and the aggregate skips it.
    line: ColumnElement[str] = cast(table.c.number, Text)
    for name in schema.names()[1:]:
        line = line + "\t" + cast(table.c[name], Text)
    query = select(func.aggregate_strings(line, "\n")).where(table.c.forum == forum_key)
    frames = [
        parse_lines(connection.scalar(query.where(number_filter)), schema)
        for number_filter in _iter_number_filters(item_rows["number"].to_list())
    ]
    vote_rows = pl.concat([schema.to_frame(), *frames])
    return item_rows.select("number", "item").join(vote_rows, "number", maintain_order="right").drop("number")


def parse_lines(lines: str | None, schema: pl.Schema) -> pl.DataFrame:
    """Parse tab-separated lines. No quoting is needed, because an id cannot contain a tab or a newline.

    The first column must be a number: Polars infers compression and skips a BOM from the first bytes.
    """
    if not lines:
        return schema.to_frame()
    return pl.read_csv(lines.encode(), has_header=False, separator="\t", quote_char=None, schema=schema)


def read_groups(connection: Connection, forum_key: int) -> pl.DataFrame:
    """Read the columns `voter` and `group`."""
    query = select(groups.c.voter, groups.c.label).where(groups.c.forum == forum_key)
    schema = {"voter": pl.String, "group": pl.String}
    return pl.DataFrame(list(map(tuple, connection.execute(query))), schema, orient="row")


def read_ranking(connection: Connection, forum_key: int) -> Ranking | None:
    """Load the latest fit's ranking, or return None if there is none."""
    archive_bytes = connection.scalar(select(rankings.c.archive).where(rankings.c.forum == forum_key))
    return None if archive_bytes is None else restore_result(read_saved_archive(archive_bytes), Ranking)


def has_ranking(connection: Connection, forum_key: int) -> bool:
    return connection.scalar(select(rankings.c.forum).where(rankings.c.forum == forum_key)) is not None


def _iter_number_filters(numbers: Collection[int]) -> Iterator[ColumnElement[bool]]:
    """Yield SQL conditions on the column `number` that together select `numbers`."""
    sorted_numbers = sorted(numbers)
    for start in range(0, len(sorted_numbers), _ITEMS_PER_QUERY):
        chunk = sorted_numbers[start : start + _ITEMS_PER_QUERY]
        yield literal_column(f"number IN ({', '.join(map(str, chunk))})")  # faster than 1,024 parameters
