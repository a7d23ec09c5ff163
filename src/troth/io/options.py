"""The options for reading an input. Each is a keyword argument in Python and a flag on the command line."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from troth.core.errors import InputError, mark_option
from troth.core.schema import CLAIM_SCHEMA, Schema

CHOICES_BY_OPTION = {
    "decimal": ("point", "comma"),
    "date_order": ("dmy", "mdy"),
    "polis_sign": ("export", "database"),
}
# A role's option defaults to its counterpart's, so that the same keywords read a file as claims or as votes.
_EQUIVALENT_ROLES = {
    "source": "voter",
    "object": "item",
    "value": "vote",
    "voter": "source",
    "item": "object",
    "vote": "value",
}
_MAX_HEADER_ROWS = 9
# These options also accept a list of columns.
_MULTI_COLUMN_OPTIONS = ("source", "object", "voter", "item", "ignore", "split")


@dataclass(frozen=True)
class ReadOptions:
    """How to read an input. An option left at its default is inferred. See docs/input.md."""

    source: str | None = None
    object: str | None = None
    value: str | None = None
    voter: str | None = None
    item: str | None = None
    vote: str | None = None
    text: str | None = None
    thread: str | None = None
    forecast: str | None = None
    time: str | None = None
    ignore: str | None = None
    where: str | None = None
    split: str | None = None
    split_on: str | None = None
    wide: bool = False
    transpose: bool = False
    label_counts: bool = False
    abstain: str | float | None = None
    scale: tuple[float, float] | str | None = None
    no_header: bool = False
    header_rows: str | None = None
    no_ids: bool = False
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    table: str | None = None
    query: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    polis_sign: str | None = None
    keep_rejected: bool = False
    columns: Mapping[str, str] = field(default_factory=dict)  # column names for roles without a field above
    rating_details: bool = False  # set by a method that needs a Community Notes download's tags and times
    schema: Schema = CLAIM_SCHEMA  # set by `read_table`, so that readers can recognize the header

    def __post_init__(self) -> None:
        """Convert the text options to `str`, and validate the options that have restricted values."""
        for name in (option.name for option in fields(self) if option.type == str | None):
            object.__setattr__(self, name, _normalize_text_option(name, getattr(self, name)))
        if isinstance(self.abstain, Collection) and not isinstance(self.abstain, str):
            raise InputError(f"{mark_option('abstain')} must be a single marker; got {self.abstain!r}.")
        if self.header_rows is not None and self.header_rows not in map(str, range(1, _MAX_HEADER_ROWS + 1)):
            raise InputError(
                f"{mark_option('header_rows')} must be 1 to {_MAX_HEADER_ROWS}; got {self.header_rows!r}."
            )
        for name, choices in CHOICES_BY_OPTION.items():
            value = getattr(self, name)
            if value not in (None, *choices):
                raise InputError(f"{mark_option(name)} must be {' or '.join(choices)}; got {value!r}.")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any], *schemas: Schema) -> "ReadOptions":
        """Build options from a caller's keywords, each of which must be an option or a role of `schemas`."""
        valid_names = dict.fromkeys(
            [*READ_KEYWORDS, *(role for schema in schemas for role in schema.all_roles)]
        )
        unknown_names = sorted(keywords.keys() - valid_names)
        if unknown_names:
            raise InputError(
                f"There is no option {unknown_names[0]!r}. The reading options are: {', '.join(valid_names)}."
            )
        return cls().merge_keywords(keywords)

    def merge_keywords(self, keywords: Mapping[str, Any]) -> "ReadOptions":
        """Return a copy with `keywords` applied. A keyword that is not a field names a role's column."""
        field_values = {name: value for name, value in keywords.items() if name in READ_KEYWORDS}
        columns = dict(self.columns)
        for role in keywords.keys() - field_values:
            if column_name := _normalize_text_option(role, keywords[role]):
                columns[role] = column_name
        return replace(self, **field_values, columns=columns)

    def get_column_name(self, role: str) -> str | None:
        """Return the column that the caller specified for `role` or for its equivalent role, or None."""
        if role not in READ_KEYWORDS:
            return self.columns.get(role)
        column_name: str | None = getattr(self, role)
        return getattr(self, _EQUIVALENT_ROLES.get(role, role)) if column_name is None else column_name

    @property
    def uses_row_order(self) -> bool:
        """Whether `time="none"` asks for the last of duplicate rows, whatever their times."""
        return (self.time or "").lower() == "none"

    @property
    def is_matrix(self) -> bool:
        return self.wide or self.transpose


# The options that callers may pass.
READ_KEYWORDS = tuple(
    option.name
    for option in fields(ReadOptions)
    if option.name not in ("columns", "rating_details", "schema")
)


def split_option_list(value: str | None) -> list[str]:
    """Return the comma-separated names in an option's value. `none` is the empty list."""
    return [] if not value or value.lower() == "none" else [name.strip() for name in value.split(",")]


def _normalize_text_option(name: str, value: object) -> str | None:
    """Convert an option's value to text. A column number becomes its digits, and a list is comma-joined."""
    if isinstance(value, list | tuple) and name in _MULTI_COLUMN_OPTIONS:
        return ",".join(map(str, value))
    if type(value) is not int and not isinstance(value, str | None):  # `type` excludes bool
        raise InputError(f"{mark_option(name)} must be text; got {value!r}.")
    return None if value is None else str(value)
