"""Reject a matrix that has another layout, further header rows, or columns that may not be answers."""

from collections.abc import Collection, Sequence
from itertools import islice

import numpy as np
import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import format_count, quote_value
from troth.core.schema import CLAIM_SCHEMA, VOTE_SCHEMA
from troth.io.converters.numbers import parse_decimal_numbers
from troth.io.inference.ambiguity import AmbiguityError, Choice, format_column_references
from troth.io.inference.column_aliases import CONVENTIONAL_TRIPLES
from troth.io.inference.column_roles import describe_columns
from troth.io.inference.row_sample import ColumnSamples, format_first_values
from troth.io.inference.value_columns import count_extra_header_rows, find_atypical_columns, stack_cells
from troth.io.options import ReadOptions, split_option_list
from troth.io.readers.base import Sheet

# The range of the row sums, relative to the median range of a column, that rounding can explain.
_ROW_SUM_TOLERANCE = 0.03
_MAX_DESCRIBED_COLUMNS = 12


def reject_long_layout(sheet: Sheet, column_role: str, options: ReadOptions) -> None:
    """Raise InputError if the header is that of a long table.

    That includes long rows stored side by side, as in `worker1, label1, worker2, label2`. `column_role` is
    the role of the matrix's columns.
    """
    long_headers = (CLAIM_SCHEMA.required_roles, VOTE_SCHEMA.required_roles, *CONVENTIONAL_TRIPLES)
    if any(sheet.has_columns(*names) for names in long_headers):
        layout_option = mark_option("transpose" if options.transpose else "wide", True)
        raise InputError(
            f"{sheet.name} is a long table, not a matrix. {describe_columns(sheet)} Omit {layout_option}."
        )

    def find_numbered_column(role: str) -> int | None:
        """Return the index of the column `<alias>1`, for an alias that also has the column `<alias>2`."""
        aliases = options.schema.get_column_aliases(role)
        return sheet.find_column(*(alias + "1" for alias in aliases if sheet.has_columns(alias + "2")))

    source_index = find_numbered_column(column_role)
    value_index = find_numbered_column(options.schema.value_role)
    if source_index is not None and value_index is not None and not options.transpose:
        raise InputError(
            f"{sheet.name}: column {quote_value(sheet.header[source_index])} appears to hold the "
            f"{column_role} of the answers in {quote_value(sheet.header[value_index])}. Reshape these "
            f"column pairs into a long table, or list the answer columns with {mark_option(column_role)}."
        )


@np.errstate(all="ignore")
def reject_label_counts(sheet: Sheet, samples: ColumnSamples) -> None:
    """Raise InputError if the rows have a constant sum, as counts or probabilities of labels do.

    The test needs at least 10 complete, non-negative rows, of which at least 4 are distinct.
    """
    numbers = np.column_stack([parse_decimal_numbers(cells).to_numpy() for cells in samples.values()])
    numbers = numbers[np.isfinite(numbers).all(axis=1)]
    if len(numbers) < 10 or numbers.min() < 0 or len(np.unique(numbers, axis=0)) < 4:
        return
    if np.ptp(numbers.sum(axis=1)) < _ROW_SUM_TOLERANCE * np.median(np.ptp(numbers, axis=0)):
        raise InputError(
            f"{sheet.name}: every row has the same sum, so the columns appear to be label counts, which do "
            f"not identify the sources. If the columns are sources, list them with {mark_option('source')}."
        )


def reject_extra_header_rows(sheet: Sheet, samples: ColumnSamples, options: ReadOptions) -> None:
    """Raise AmbiguityError if the first rows under the header appear to continue it."""
    # The first column is skipped, since it may hold the ids, which are always new text.
    value_samples = dict(list(samples.items())[1:])
    if not value_samples or options.header_rows is not None or options.no_header:
        return
    if row_count := count_extra_header_rows(stack_cells(value_samples, options.abstain)):
        titles = pl.concat([cells.head(row_count).alias("title") for cells in value_samples.values()])
        raise AmbiguityError(
            f"{sheet.name}: the header appears to have {row_count + 1} rows, as it is followed by "
            f"{format_first_values(titles)}. State their number with {mark_option('header_rows')}.",
            [{"header_rows": str(row_count + 1)}, {"header_rows": "1"}],
        )


def reject_atypical_columns(
    sheet: Sheet,
    samples: ColumnSamples,
    value_indices: Sequence[int],
    descriptive_indices: Collection[int],
    options: ReadOptions,
) -> None:
    """Raise AmbiguityError if a column may not be answers, or if one with a name such as `notes` may be.

    `value_indices` are the columns to read, and `descriptive_indices` those that their names exclude.
    """
    source_role, object_role, _ = options.schema.triple_roles
    row_role, column_role = (source_role, object_role) if options.transpose else (object_role, source_role)
    value_samples = {index: samples[index] for index in value_indices if index in samples}
    # In-memory columns with integer names come from an array, which has only answers.
    if not value_samples or (
        sheet.is_in_memory and all(sheet.header[index].isdecimal() for index in value_samples)
    ):
        return
    cells = stack_cells(value_samples, options.abstain)
    reasons = find_atypical_columns(cells, sheet.header, are_sources=not options.transpose)
    answers = cells.filter(~pl.col("column").is_in(list(reasons)))
    for index in sorted(samples.keys() & descriptive_indices):
        texts = stack_cells({index: samples[index]}, options.abstain)["text"]
        if texts.is_in(answers["text"].implode()).sum() > max(len(texts) * 0.8, 2):
            reasons[index] = "has the name of a description, and the values of answers"
    if not reasons:
        return

    ignored_names = [*split_option_list(options.ignore), format_column_references(sheet.header, reasons)]
    choices: list[Choice] = [{"ignore": ",".join(ignored_names)}]
    if options.ignore is None and reasons.keys().isdisjoint(descriptive_indices):
        choices.append({"ignore": "none"})
    else:
        choices.append(
            {column_role: format_column_references(sheet.header, sorted({*value_indices, *reasons}))}
        )
    if options.get_column_name(row_role) is None and not options.no_ids:
        id_indices = [index for index in reasons if samples[index].is_unique().all()]
        text_indices = [index for index in id_indices if not parse_decimal_numbers(samples[index]).count()]
        choices += [{row_role: format_column_references(sheet.header, [index])} for index in text_indices[:1]]
    details = "".join(
        f"\n    {quote_value(sheet.header[index])} {reason}: {format_first_values(samples[index])}"
        for index, reason in islice(reasons.items(), _MAX_DESCRIBED_COLUMNS)
    )
    raise AmbiguityError(
        f"{sheet.name}: each column of this matrix is one {column_role}, but "
        f"{format_count(len(reasons), 'column')} may hold something else. List the columns to leave out with "
        f"{mark_option('ignore')}, or those to read with {mark_option(column_role)}.{details}",
        choices,
    )
