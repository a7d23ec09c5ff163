"""The error for an input that has several readings, and the verification of the commands that it prints."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import polars as pl

from troth.core.errors import InputError, format_retry_commands
from troth.core.formatting import quote_value
from troth.core.table import InputTable, is_significant_row_loss
from troth.io.inference.row_sample import RowSample
from troth.io.options import ReadOptions

Choice = Mapping[str, str | bool]  # the options that select one reading

_MAX_TRIED_CHOICES = 8
_MAX_PRINTED_CHOICES = 4
_MAX_CHAINED_ERRORS = 6  # ambiguities that one command settles
_MAX_DESCRIBED_COLUMNS = 12


class AmbiguityError(InputError):
    """An input has several readings. `choices` has the options for each, the most plausible first."""

    def __init__(self, problem: str, choices: Iterable[Choice] = ()) -> None:
        self.problem = problem
        self.choices = list(choices)
        super().__init__(problem + format_retry_commands(self.choices[:_MAX_PRINTED_CHOICES]))


def verify_choices(
    error: AmbiguityError, options: ReadOptions, read_table: Callable[[ReadOptions], InputTable]
) -> InputError:
    """Return `error` with only the choices with which `read_table` and its first batch succeed.

    A choice that leads to another ambiguity is extended by that error's first choice. The further problems
    that the first command settles are added to the message.
    """
    problems = [error.problem]
    verified_choices: list[Choice] = []
    for choice in error.choices[:_MAX_TRIED_CHOICES]:
        further_problems: list[str] = []
        while len(further_problems) < _MAX_CHAINED_ERRORS:
            try:
                _validate_first_batch(read_table(options.merge_keywords(choice)), options)
            except InputError as next_error:
                if not isinstance(next_error, AmbiguityError) or not next_error.choices:
                    break
                further_problems.append(next_error.problem)
                choice = {**choice, **next_error.choices[0]}
            else:
                problems += [] if verified_choices else further_problems
                verified_choices += [] if choice in verified_choices else [choice]
                break
        if len(verified_choices) == _MAX_PRINTED_CHOICES:
            break
    return InputError("\n".join(problems) + format_retry_commands(verified_choices))


def _validate_first_batch(table: InputTable, options: ReadOptions) -> None:
    """Read the first batch, and raise AmbiguityError if many of its rows would replace each other."""
    batch = next((batch for part in table.parts for batch in part()), None)
    roles = options.schema.triple_roles
    if batch is None or not table.rejects_duplicates or not set(roles) <= set(batch.rows.columns):
        return
    rows = batch.rows.select(roles).filter(pl.col(roles[2]).is_not_null())
    key_count = rows.n_unique(roles[:2]) if len(rows) else 0
    if is_significant_row_loss(len(rows) - key_count, len(rows)) and rows.n_unique() > key_count:
        choices = table.find_separating_choices() if table.find_separating_choices else []
        if choices or "time" not in batch.rows:
            raise AmbiguityError(
                f"Other columns distinguish rows with one {roles[0]} and {roles[1]}.", choices
            )


def format_column_references(header: Sequence[str], indices: Iterable[int]) -> str:
    """Return an option value for the columns: each one's name, or its number if the name cannot be used."""

    def is_usable(name: str) -> bool:
        is_reserved = name.lower() in ("", "none", "true")
        return not is_reserved and name.isprintable() and "," not in name and header.count(name) == 1

    return ",".join(header[index] if is_usable(header[index]) else str(index + 1) for index in indices)


def describe_samples(header: Sequence[str], sample: RowSample, indices: Sequence[int]) -> str:
    """Return an indented line for each column, with its name and its first distinct values."""
    lines = [
        f"\n    {quote_value(header[index])}: {sample.format_values(index)}"
        for index in indices[:_MAX_DESCRIBED_COLUMNS]
    ]
    omitted_count = len(indices) - len(lines)
    return "".join(lines) + (f"\n    and {omitted_count:,} more" if omitted_count else "")
