"""The options that control how an input is read, for every command that reads one."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from click import option

from troth.cli.options import OptionDecorator, group_options
from troth.core.errors import InputError, mark_option

# These tables map a field of ReadOptions to its metavar (None for a boolean flag) and its help text.
_CLAIM_OPTIONS = {
    "source": ("COLUMN", "Who made each claim."),
    "object": ("COLUMN", "What each claim is about."),
    "value": ("COLUMN", "What was claimed."),
    "label_counts": (None, "A row per object, and a column per label that counts its answers."),
}
_VOTE_OPTIONS = {
    "voter": ("COLUMN", "Who cast each vote."),
    "item": ("COLUMN", "What each vote is on."),
    "vote": ("COLUMN", "The vote: a number, or a word such as agree."),
    "text": ("COLUMN", "Each item's text."),
    "thread": ("COLUMN", "The post, thread or question to which each item belongs."),
    "forecast": ("COLUMN", "The share of up votes that the voter expects."),
    "scale": ("LOW,HIGH", "The lowest and the highest possible vote, such as 1,5."),
    "polis_sign": ("export|database", "In a Polis export 1 agrees; in its database -1 does."),
}
_COMMON_OPTIONS = {
    "time": ("COLUMN", "Says which repeated row is latest; 'none' goes by row order."),
    "ignore": ("COLUMNS", "Columns to leave out; 'none' confirms that a matrix has only answers."),
    "where": ("COLUMN=VALUES", "Read only the rows with one of these values, such as status=approved."),
    "split": ("COLUMNS", "Columns whose cells are lists; 'none' reads each cell whole."),
    "split_on": ("TEXT", "What separates the members of those lists. The default is a comma."),
    "wide": (None, "A matrix: a row per object or item, a column per source or voter."),
    "transpose": (None, "A matrix with a row per source or voter."),
    "abstain": ("MARKER", "A cell that means no answer, such as -1."),
    "no_header": (None, "The first row is data. Columns are called 1, 2, 3..."),
    "header_rows": ("N", "The number of rows in the header of a matrix."),
    "no_ids": (None, "The matrix has no column of ids. Rows are numbered."),
    "separator": ("CHARACTER", "What separates cells, such as ';' or tab."),
    "encoding": ("NAME", "The text encoding, such as cp1252."),
    "sheet": ("NAME", "The sheet of a workbook."),
    "table": ("NAME", "The table or view of a database."),
    "query": ("SQL", "A query whose rows to read from a database."),
    "decimal": ("point|comma", "The decimal mark."),
    "date_order": ("dmy|mdy", "How to read a date such as 01/02/2024."),
    "keep_rejected": (None, "Keep what an export marks as rejected, such as by a moderator or reviewer."),
}

# These tables map a column role to the help text of its option. Pass them as `extra_role_help`.
COORDINATE_ROLE_HELP = {
    "start": "Where each span begins.",
    "end": "Where each span ends, which is just past its last character.",
    "x1": "Each box's left side.",
    "y1": "Each box's top.",
    "x2": "Each box's right side.",
    "y2": "Each box's bottom.",
}
COMPARISON_ROLE_HELP = {
    "left": "The item that was shown on the left, or first.",
    "right": "The other item.",
    "winner": "left, right or tie, or the winning item's name.",
    "loser": "The item that lost, in a table with no left and right.",
    "judge": "Who gave each verdict; 'none' treats all judges alike.",
    "prompt": "What the two items were compared on; 'none' ignores it.",
    "count": "How many comparisons each row stands for; 'none' ignores it.",
}


def add_read_options(
    input_type: Literal["claims", "votes", "both", "comparisons"],
    extra_role_help: Mapping[str, str] | None = None,
    excluded_names: Collection[str] = (),
) -> OptionDecorator:
    """Return a decorator that adds the read options, and passes the set ones as the dict `read_options`.

    `input_type` selects the options for claims, votes or both. Each role in `extra_role_help` adds an option
    that names a column. `excluded_names` are options that the command defines with another meaning.
    """
    option_specs = {
        **(_CLAIM_OPTIONS if input_type in ("claims", "both") else {}),
        **(_VOTE_OPTIONS if input_type in ("votes", "both") else {}),
        **{role: ("COLUMN", help_text) for role, help_text in (extra_role_help or {}).items()},
        **_COMMON_OPTIONS,
    }
    return group_options(
        "read_options",
        {
            name: _build_option(name, *spec)
            for name, spec in option_specs.items()
            if name not in excluded_names
        },
        lambda values, _: {name: value for name, value in values.items() if value not in (None, False)},
    )


def _build_option(name: str, metavar: str | None, help_text: str) -> OptionDecorator:
    option_name = f"--{name.replace('_', '-')}"
    if metavar is None:
        return option(option_name, is_flag=True, help=help_text)
    return option(option_name, metavar=metavar, help=help_text)


def validate_votes_option(votes: str | None, read_options: Mapping[str, Any]) -> None:
    """Raise InputError if a read option is set for a command whose optional input, --votes, is not."""
    if read_options and votes is None:
        option_name = next(iter(read_options))
        raise InputError(f"{mark_option(option_name)} requires an input file. Specify one with --votes.")
