"""Derive a winner column for comparisons that have winner and loser columns, or a flag for each outcome."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.io.dataframes import to_text_series
from troth.io.inference.column_aliases import normalize_column_name
from troth.io.inference.column_roles import find_role_columns, get_column_index
from troth.io.options import ReadOptions
from troth.io.readers.base import Chunk, ColumnSelection, Sheet
from troth.io.readers.derived_columns import WrapperSheet, add_json_field_columns, build_wrapper_arguments

# The name of the derived column in each layout. Saved summaries contain these names.
_WINNER_FROM_FLAGS = "(flags)"
WINNER_FROM_ORDER = "(listed first)"
# A winner or loser column is named by a prefix and a suffix, as in `winning_team`.
_WINNER_LOSER_PREFIXES = (("winner", "loser"), ("winning", "losing"), ("chosen", "rejected"))
_WINNER_LOSER_SUFFIXES = ("", "name", "id", "model", "item", "team", "player")
_TIE_ALIASES = ("winner_tie", "tie", "is_tie", "tied", "draw", "is_draw")
_TRUE_FLAGS = ("1", "true", "yes")
_FALSE_FLAGS = ("0", "false", "no", "")


@dataclass(frozen=True, kw_only=True)
class _OutcomeSheet(WrapperSheet):
    """A view of `base` with one more column, which holds the outcome whose flag is true."""

    flag_columns: ColumnSelection  # the index of each outcome's flag column
    default_outcome: str | None  # for a row in which no flag is true

    def read_sample(self, selection: ColumnSelection) -> pl.DataFrame:
        # The flags are validated only in `iter_chunks`, which can report line numbers.
        rows = self.base.read_sample(self._to_base_selection(selection))
        return self._derive_outcomes(rows, self._normalize_flags(rows), selection)

    def iter_chunks(self, selection: ColumnSelection) -> Iterator[Chunk]:
        for chunk in self.base.iter_chunks(self._to_base_selection(selection)):
            flags_by_outcome = self._normalize_flags(chunk.rows)
            self._validate_flags(chunk, flags_by_outcome)
            yield replace(chunk, rows=self._derive_outcomes(chunk.rows, flags_by_outcome, selection))

    def _to_base_selection(self, selection: ColumnSelection) -> ColumnSelection:
        """Add the flag columns, and select column 0 as a placeholder for the derived column."""
        base_selection = {
            name: index if index < len(self.base.header) else 0 for name, index in selection.items()
        }
        return base_selection | dict(self.flag_columns)

    def _normalize_flags(self, rows: pl.DataFrame) -> dict[str, pl.Series]:
        """Return each outcome's flags as trimmed lowercase text, without a trailing `.0`."""
        flags_by_outcome = {}
        for outcome in self.flag_columns:
            texts = to_text_series(rows[outcome]).fill_null("").str.strip_chars()
            flags_by_outcome[outcome] = texts.str.to_lowercase().str.strip_suffix(".0")
        return flags_by_outcome

    def _validate_flags(self, chunk: Chunk, flags_by_outcome: Mapping[str, pl.Series]) -> None:
        """Raise InputError if a flag is not a Boolean, or if a row has two true flags."""
        has_outcome = pl.repeat(False, len(chunk.rows), eager=True)
        for outcome, flags in flags_by_outcome.items():
            cells = chunk.rows[outcome]
            column_name = self.header[self.flag_columns[outcome]]
            is_true = flags.is_in(_TRUE_FLAGS)
            is_boolean = flags.is_in(_TRUE_FLAGS + _FALSE_FLAGS)
            chunk.raise_on_invalid(~is_boolean, cells, f"in column {column_name!r} is neither 0 nor 1.")
            chunk.raise_on_invalid(
                has_outcome & is_true, cells, f"in column {column_name!r} gives the row a second outcome."
            )
            has_outcome |= is_true

    def _derive_outcomes(
        self, rows: pl.DataFrame, flags_by_outcome: Mapping[str, pl.Series], selection: ColumnSelection
    ) -> pl.DataFrame:
        """Return the selected columns of `rows`, with the outcomes in the derived column."""
        cases = [
            pl.when(flags.is_in(_TRUE_FLAGS)).then(pl.lit(outcome))
            for outcome, flags in flags_by_outcome.items()
        ]
        outcomes = pl.coalesce(*cases, pl.lit(self.default_outcome, pl.String))
        derived_columns = {
            name: outcomes for name, index in selection.items() if index == len(self.base.header)
        }
        return rows.with_columns(**derived_columns).select(*selection)


def add_winner_column(
    sheets: list[Sheet], options: ReadOptions, previous_columns: Mapping[str, str]
) -> tuple[list[Sheet], ReadOptions]:
    """Return the sheets with a derived winner column if they need one, and options that select it.

    `previous_columns` holds the column names of a previous result by role, which are tried first.
    """
    sheets = add_json_field_columns(sheets, options)
    first_sheet = next((sheet for sheet in sheets if sheet.is_explicit), sheets[0])
    if names := _find_winner_loser_names(first_sheet, options, previous_columns):
        # The winner becomes the left item, so the outcome is "(left)" unless a tie is flagged.
        sheets = [
            _build_outcome_sheet(sheet, WINNER_FROM_ORDER, {}, "(left)")
            if sheet.has_columns(*names)
            else sheet
            for sheet in sheets
        ]
        keywords = {"left": names[0], "right": names[1], "winner": WINNER_FROM_ORDER, "loser": "none"}
        return sheets, options.merge_keywords(keywords)
    if options.get_column_name("winner") or not _find_win_flag_columns(first_sheet, options):
        return sheets, options
    flag_selections = [_find_win_flag_columns(sheet, options) for sheet in sheets]
    sheets = [
        _build_outcome_sheet(sheet, _WINNER_FROM_FLAGS, flag_columns, None) if flag_columns else sheet
        for sheet, flag_columns in zip(sheets, flag_selections, strict=True)
    ]
    return sheets, options.merge_keywords({"winner": _WINNER_FROM_FLAGS})


def _find_winner_loser_names(
    sheet: Sheet, options: ReadOptions, previous_columns: Mapping[str, str]
) -> list[str] | None:
    """Return the names of the winner and loser columns, or None if the sheet has another layout."""
    selection = find_role_columns(sheet, options.schema, options)
    has_explicit_side = options.get_column_name("left") or options.get_column_name("right")
    if "loser" in selection and options.get_column_name("loser"):
        if "winner" not in selection or has_explicit_side:
            raise InputError(
                f"{mark_option('loser')} requires {mark_option('winner')}, and cannot be combined with "
                f"{mark_option('left')} or {mark_option('right')}."
            )
        return [sheet.header[selection[role]] for role in ("winner", "loser")]
    if selection.keys() >= {"left", "right", "winner"} or has_explicit_side:
        return None
    candidate_pairs = [
        [prefix + suffix for prefix in prefixes]
        for prefixes, suffix in product(_WINNER_LOSER_PREFIXES, _WINNER_LOSER_SUFFIXES)
    ]
    if previous_columns.get("winner") == WINNER_FROM_ORDER:
        candidate_pairs.insert(0, [previous_columns["left"], previous_columns["right"]])
    if options.get_column_name("winner"):
        candidate_pairs = [
            pair for pair in candidate_pairs if sheet.find_column(pair[0]) == selection["winner"]
        ]
    for pair in candidate_pairs:
        if sheet.has_columns(*pair):
            return [sheet.header[get_column_index(sheet, name, "winner")] for name in pair]
    return None


def _find_win_flag_columns(sheet: Sheet, options: ReadOptions) -> ColumnSelection:
    """Return the flag columns of the two sides by outcome, such as Chatbot Arena's `winner_model_a`.

    The result is empty if the sheet has a winner column, or lacks a separate flag for either side.
    """
    selection = find_role_columns(sheet, options.schema, options)
    if "winner" in selection or not selection.keys() >= {"left", "right"}:
        return {}
    flag_columns = {}
    for side in ("left", "right"):
        name = normalize_column_name(sheet.header[selection[side]])
        index = sheet.find_column(f"winner{name}", f"{name}wins", f"{name}won", f"winner{name[-1]}")
        if index is not None:
            flag_columns[f"({side})"] = index
    return flag_columns if len(set(flag_columns.values())) == 2 else {}


def _build_outcome_sheet(
    sheet: Sheet, column_name: str, flag_columns: ColumnSelection, default_outcome: str | None
) -> Sheet:
    """Append the outcome column `column_name`, derived from `flag_columns` and from any tie flag."""
    # The parentheses keep an outcome distinct from the name of an item.
    tie_column = sheet.select_columns(**{"(tie)": _TIE_ALIASES})
    return _OutcomeSheet(
        **build_wrapper_arguments(sheet, column_name),
        flag_columns={**flag_columns, **tie_column},
        default_outcome=default_outcome,
    )
