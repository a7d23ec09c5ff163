"""The keys of every summary that describe how the input was read."""

import re
from typing import NamedTuple, Self, TypedDict

_LOCATED_REASON_KEY_PATTERN = re.compile(r"(.*?) \(first in (.*), line (\d+)\)", re.DOTALL)
VARIANT_SPELLING_REASON = "value spelt another way"  # a key of the summary's `merged`


class ReadSummary(TypedDict, total=False):
    format: str
    columns: dict[str, str]  # column name by role
    files: int
    files_read: list[str]
    own_files_read: list[str]  # inputs that troth itself wrote, which a save must not overwrite
    abstain: str | float
    rows_read: int
    unanswered: int  # objects or items that appear only in dropped rows
    dropped: dict[str, int]  # row counts by reason
    merged: dict[str, int]  # counts of duplicate rows by reason
    spelling_example: list[str]  # a spelling that was merged, and its replacement
    doubts: dict[str, int]  # warnings: counts, by reason, of what was retained but may be misread


class LocatedReason(NamedTuple):
    """A reason in `dropped` or `doubts`, with the location of the first row to which it applies.

    A summary is plain JSON, so it stores the reason as a string key. `to_key` and `from_key` define that
    encoding, which is the same in saved formats 1 and 2.
    """

    problem: str
    path: str  # of the input file, as the user gave it, including any directory
    line_number: int

    def to_key(self) -> str:
        """Encode the reason, as in "more cells than the header (first in data/in.csv, line 4)"."""
        return f"{self.problem} (first in {self.path}, line {self.line_number})"

    @classmethod
    def from_key(cls, key: str) -> Self | None:
        """Decode the output of `to_key`. Return None if `key` is a reason without a location."""
        match = _LOCATED_REASON_KEY_PATTERN.fullmatch(key)
        return cls(match[1], match[2], int(match[3])) if match else None
