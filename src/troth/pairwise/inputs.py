"""Reads a table of comparisons, and parses its `winner` column, which names either sides or items."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from troth.core.arrays import Ints
from troth.core.errors import InputError, LimitError, mark_option
from troth.core.id_index import get_indexer
from troth.core.schema import PERSON_ALIASES, Schema
from troth.core.table import InputTable, RowBatch, TablePart
from troth.io import ReadOptions, read_table
from troth.io.layouts.pairwise import WINNER_FROM_ORDER, add_winner_column
from troth.io.readers.base import Sheet
from troth.pairwise.covariates import add_covariate_roles, select_covariate_columns, validate_covariates

MAX_EXPANDED_COMPARISONS = 20_000_000  # rows to which a `count` column may expand; each is held in memory
COMPARISON_SCHEMA = Schema(
    "comparison",
    required_roles=("left", "right", "winner"),
    key_roles=(),
    value_role="winner",
    optional_roles=("judge", "prompt", "loser", "count"),
    numeric_roles=("count",),
    column_aliases={
        "left": "left modela model1 itema item1 systema system1 playera player1 optiona option1 teama team1 "
        "home hometeam first a",
        "right": "right modelb model2 itemb item2 systemb system2 playerb player2 optionb option2 teamb "
        "team2 away awayteam second b",
        "winner": "winner label preference preferred verdict outcome choice result vote",
        "judge": f"judge {PERSON_ALIASES} source voter evaluator grader",
        "prompt": "prompt question instruction query task",
    },
)

# Outcome codes.
LEFT = 0
RIGHT = 1
TIE = 2
BOTH_BAD = 3  # a tie for the methods, but counted separately
UNKNOWN = 4

# The values that denote each outcome, as `_normalize_winner_values` spells them.
_OUTCOME_ALIASES = {
    LEFT: "left l a 1 first modela model1 responsea response1 itema item1 optiona option1 home a>b a>>b",
    RIGHT: "right r b 2 second modelb model2 responseb response2 itemb item2 optionb option2 away b>a b>>a",
    TIE: "tie tied draw equal same both = a=b bothgood botharegood tieinconsistent nopreference",
    BOTH_BAD: "neither tiebothbad bothbad botharebad",
}
_WINNER_SEPARATOR_PATTERN = re.compile(r"[\s_()]|\b-")
_OUTCOME_BY_ALIAS = {
    alias: outcome for outcome, aliases in _OUTCOME_ALIASES.items() for alias in aliases.split()
}


@dataclass(frozen=True)
class WinnerMapping:
    """One interpretation of the `winner` column. The arrays have an entry for each distinct value."""

    outcomes: Ints  # the outcome that the value denotes in any row, or UNKNOWN
    item_indices: Ints | None = None  # the item that the value names, or -1; None if values denote sides

    def decode_outcomes(self, value_indices: Ints, left_items: Ints, right_items: Ints) -> Ints:
        """Return each row's outcome code, given the indices of its winner value and of its two items."""
        outcomes = self.outcomes.take(value_indices)
        if self.item_indices is None:
            return outcomes
        named_items = self.item_indices.take(value_indices)
        return np.select([named_items == left_items, named_items == right_items], [LEFT, RIGHT], outcomes)


def read_comparisons(
    data: Any,
    options: ReadOptions,
    covariate_names: tuple[str, ...] = (),
    previous_summary: Mapping[str, Any] | None = None,
) -> InputTable:
    """Return a table with one row for each comparison.

    `previous_summary` is the summary of an earlier fit, whose columns are tried first.
    """
    if options.is_matrix:
        raise InputError("A leaderboard needs one row for each comparison, and cannot read a matrix layout.")
    schema = add_covariate_roles(COMPARISON_SCHEMA, covariate_names)
    table = read_table(data, schema, options, previous_summary, partial(_derive_columns, covariate_names))
    table = validate_covariates(table, covariate_names)
    if "count" not in table.roles:
        return table
    return replace(table, parts=[partial(_expand_counted_rows, part) for part in table.parts])


def _derive_columns(
    covariate_names: tuple[str, ...],
    sheets: list[Sheet],
    options: ReadOptions,
    previous_columns: Mapping[str, str],
) -> tuple[list[Sheet], ReadOptions]:
    """Add the winner and length columns that the sheets need, and select the covariates' columns."""
    sheets, options = add_winner_column(sheets, options, previous_columns)
    lists_winner_first = options.get_column_name("winner") == WINNER_FROM_ORDER
    return select_covariate_columns(sheets, options, covariate_names, lists_winner_first)


def build_winner_mappings(
    winner_values: pl.Series, item_ids: pl.Series, side_titles: tuple[str, str]
) -> tuple[WinnerMapping, WinnerMapping]:
    """Return two interpretations of the distinct `winner_values`: as item names, and as sides.

    `side_titles` are the names of the left and right columns. They denote sides too, unless they are numbers.
    """
    normalized = _normalize_winner_values(pl.Series(side_titles).append(winner_values.cast(pl.String)))
    titles = normalized[:2]
    side_by_title = {
        title: side for title, side in zip(titles, (LEFT, RIGHT), strict=True) if not title.isdecimal()
    }
    outcome_by_value = _OUTCOME_BY_ALIAS | side_by_title
    side_outcomes = np.array([outcome_by_value.get(value, UNKNOWN) for value in normalized[2:]], np.int8)
    tie_outcomes = np.where(side_outcomes >= TIE, side_outcomes, UNKNOWN)
    return WinnerMapping(tie_outcomes, get_indexer(item_ids, winner_values)), WinnerMapping(side_outcomes)


def _normalize_winner_values(values: pl.Series) -> list[str]:
    """Lower-case the values, and remove a final ".0", spaces, underscores, parentheses and inner hyphens."""
    return [_WINNER_SEPARATOR_PATTERN.sub("", (value or "").lower().removesuffix(".0")) for value in values]


def _expand_counted_rows(part: TablePart) -> Iterator[RowBatch]:
    """Yield the batches of `part`, with each row repeated as often as its `count` column specifies."""
    comparison_count = 0.0
    for batch in part():
        counts = batch.rows["count"].fill_null(np.nan).to_numpy()
        get_location = batch.get_location or str
        is_valid = (counts >= 0) & (counts == np.floor(counts))
        if not is_valid.all():
            row_index = int(is_valid.argmin())
            value = "empty" if np.isnan(counts[row_index]) else f"{counts[row_index]:g}"
            raise InputError(
                f"{get_location(row_index)}: the count is {value}, and must be a whole number of at least 0. "
                f"To ignore the column, set {mark_option('count', 'none')}."
            )
        comparison_count += counts.sum()
        if comparison_count > MAX_EXPANDED_COMPARISONS:
            raise LimitError(
                f"The count column sums to at least {comparison_count:,.0f} comparisons, which is more than "
                f"the limit of {MAX_EXPANDED_COMPARISONS:,}."
            )
        source_rows = np.repeat(np.arange(len(counts)), counts.astype(np.int64))
        yield replace(
            batch,
            rows=batch.rows[source_rows],
            get_location=partial(_get_source_location, get_location, source_rows),
        )


def _get_source_location(get_location: Callable[[int], str], source_rows: Ints, row_index: int) -> str:
    """Return the location in the input of the row from which expanded row `row_index` was copied."""
    return get_location(int(source_rows[row_index]))
