"""What a reader returns: lazily read rows under standard column names, not yet cleaned or encoded."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from troth.core.schema import Schema


def is_significant_row_loss(lost_count: int, row_count: int) -> bool:
    """Return whether merging or dropping `lost_count` of `row_count` rows suggests a misread input."""
    return lost_count >= 10 and lost_count > 0.15 * row_count


@dataclass(frozen=True)
class RowBatch:
    """Consecutive rows of an input.

    `rows` has a column for each of the table's roles, but may lack `time` (Int64, larger is later) and
    `forecast` (Float32, a share). Cells may be null, blank or untrimmed, and rows may repeat.
    """

    rows: pl.DataFrame
    dropped: Mapping[str, int] = field(default_factory=dict)  # rows that the reader left out, by reason
    get_location: Callable[[int], str] | None = None  # from a row index to text such as "in.csv, line 7"
    warnings: Mapping[str, int] = field(default_factory=dict)  # retained rows that may be misread, by reason
    abstained_count: int = 0  # rows whose value equalled the abstention marker, and was set to null


# A part can be pickled and called more than once, so that a cluster's workers can do the reading.
# All its batches have the same columns.
TablePart = Callable[[], Iterator[RowBatch]]


@dataclass(frozen=True)
class VoteScale:
    """The numbers that mean a full down vote and a full up vote, and whether their midpoint is a pass."""

    down: float
    up: float
    middle_is_pass: bool = False
    agree: float = 1.0  # the value of the word "agree", which is below 1 if "strongly agree" also occurs

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under the keys that summaries and saved models use."""
        return {"down": self.down, "up": self.up, "middle_is_pass": self.middle_is_pass, "agree": self.agree}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "VoteScale":
        """Build a scale from the output of `to_dict`."""
        return cls(fields["down"], fields["up"], fields["middle_is_pass"], fields["agree"])


@dataclass(frozen=True)
class InputTable:
    """One input, in parts. A column has the same type in all of them."""

    parts: Sequence[TablePart]
    metadata: Mapping[str, Any] = field(default_factory=dict)  # for the summary: `format`, `columns` and more
    scale: VoteScale | None = None  # set if the format defines what votes mean
    items: pl.DataFrame | None = None  # `item` and its attributes, such as `text`
    voters: pl.DataFrame | None = None  # `voter` and `group`, if the format assigns voters to groups
    known: pl.DataFrame | None = None  # `object` and `value`, if the input marks gold answers
    # `object` and the attributes of its text or image, such as `text` and `width`; see `AnnotatedDocument`
    documents: pl.DataFrame | None = None
    categories: pl.DataFrame | None = None  # `value` and `id`, if the input declares and numbers its labels
    name: str = "the table"  # for messages
    roles: tuple[str, ...] = ()  # the roles that the input has, including optional ones
    list_roles: tuple[str, ...] = ()  # the roles whose cells are lists of strings
    schema: Schema | None = None
    rejects_duplicates: bool = False  # whether many duplicate keys without an order in time are an error
    has_explicit_time: bool = False  # whether the user named the time column
    # Reads the input again, and returns sets of options under which its duplicate keys are distinct.
    find_separating_choices: Callable[[], Sequence[Mapping[str, str | bool]]] | None = None

    def locate_value(self, column: str, value: object) -> str:
        """Read the input again, and return a message prefix with the value's first location, or ""."""
        for part in self.parts:
            for batch in part():
                cells = batch.rows[column]
                trimmed_cells = cells.str.strip_chars() if cells.dtype == pl.String else cells
                matching_rows = (trimmed_cells == value).arg_true()
                if len(matching_rows):
                    return f"{batch.get_location(matching_rows[0])}: " if batch.get_location else ""
        return ""
