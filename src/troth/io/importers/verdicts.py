"""Collect the pairwise verdicts of an export as a long table with a row for each game."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from troth.io.importers.converted import RECORD_INDEX_COLUMN, ConvertedSheet, build_converted_sheet
from troth.io.importers.records import build_scalar_columns, format_field
from troth.io.inference.column_aliases import normalize_column_name
from troth.io.readers.base import Sheet

# The values of `winner`. The parentheses keep an outcome distinct from the name of an item.
LEFT_WINS = "(left)"
RIGHT_WINS = "(right)"
TIE = "(tie)"

NO_VERDICT_REASON = "no verdict"  # a key of the summary's `dropped`
VERDICT_ROLES = ("left", "right", "winner", "judge", "prompt")
_LENGTH_COLUMNS = ("left_length", "right_length")

AnswerLengths = tuple[int | None, int | None]  # in characters, of the left and the right answer


class VerdictCollector:
    """Collects the games of one sheet.

    Attributes
    ----------
    dropped
        The number of games that were skipped, by reason.
    """

    def __init__(self, sheet: Sheet, format: str) -> None:
        self.sheet = sheet
        self.format = format
        self.dropped = Counter[str]()
        self._games: list[tuple[str | None, ...]] = []
        self._record_indices: list[int] = []
        self._other_fields: list[Mapping[str, Any]] = []

    def add_game(
        self,
        record_index: int,
        items: tuple[Any, Any],
        winner: Any,
        judge: Any,
        prompt: Any,
        lengths: AnswerLengths,
        other_fields: Mapping[str, Any],
    ) -> None:
        """Add a game whose `items` are in the order in which the judge saw them. `winner` may be None.

        The scalars among `other_fields` become columns, so that an option can name them.
        """
        if winner is None:
            self.dropped[NO_VERDICT_REASON] += 1
            return
        self._games.append(tuple(map(format_field, (*items, winner, judge, prompt, *lengths))))
        self._record_indices.append(record_index)
        self._other_fields.append(other_fields)

    def build_sheet(self, used_fields: Iterable[str]) -> ConvertedSheet:
        """Return the games. The length columns are present only if some game has them.

        `used_fields` are the fields from which the games were derived. They are not reported as ignored.
        """
        names = (*VERDICT_ROLES, *_LENGTH_COLUMNS)
        games = pl.DataFrame(self._games, dict.fromkeys(names, pl.String), orient="row")
        games = games.drop(name for name in _LENGTH_COLUMNS if not games[name].count())
        columns = games.to_dict() | {RECORD_INDEX_COLUMN: pl.Series(self._record_indices, dtype=pl.UInt32)}
        reserved_names = set(map(normalize_column_name, columns))
        for name, cells in build_scalar_columns(self._other_fields).items():
            if normalize_column_name(name) not in reserved_names:
                columns[name] = cells
        converted_names = [name for name in (*used_fields, *_LENGTH_COLUMNS) if name in columns]
        return build_converted_sheet(
            self.sheet, self.format, pl.DataFrame(columns), self.dropped, converted_columns=converted_names
        )
