"""Keeps the latest row of each key, and rejects input in which too many rows would be lost that way."""

from collections.abc import Mapping
from typing import NamedTuple, cast

import numpy as np

from troth.core.arrays import Bools, Ints, mark_run_starts
from troth.core.errors import InputError, format_retry_commands, mark_option
from troth.core.id_encoding import Columns, EncodedTable
from troth.core.read_summary import ReadSummary
from troth.core.sorting import factorize_keys, sort_keys_stably
from troth.core.table import InputTable, is_significant_row_loss


class DuplicateCounts(NamedTuple):
    """Counts of rows that a later row with the same key replaced.

    A multi-valued object is one on which most sources, and at least two, gave several values.
    """

    identical: int  # same value as the retained row
    conflicting: int  # another value than the retained row
    unordered: int = 0  # conflicting rows that no timestamp shows to be earlier
    simultaneous: int = 0  # unordered rows on multi-valued objects
    recurring: int = 0  # conflicting rows on multi-valued objects, whose value another source gave later


def select_latest_rows(
    keys: Ints, rows: Columns, value_column: str, group_column: str | None = None
) -> tuple[Ints, DuplicateCounts]:
    """Return the index of one row for each key, in key order: the latest by time, or else the last.

    `keys` is overwritten. `group_column` holds the objects for the counts `simultaneous` and `recurring`.
    """
    keys, order = sort_keys_stably(keys, overwrite=True)
    is_first = mark_run_starts(keys)
    if is_first.all():
        return order, DuplicateCounts(0, 0)
    is_last = np.append(is_first[1:], True)
    repeated = np.flatnonzero(~(is_first & is_last))  # sorted positions whose key has several rows
    if "time" in rows:
        unsorted_rows = order[repeated]
        order[repeated] = unsorted_rows[np.lexsort((rows["time"][unsorted_rows], keys[repeated]))]
    # For each row of a repeated key, the row that is retained for that key.
    repeated_rows = order[repeated]
    retained_rows = order[repeated[is_last[repeated]]][np.cumsum(is_first[repeated]) - 1]
    values = rows[value_column][repeated_rows]
    retained_values = rows[value_column][retained_rows]
    is_conflicting = (values != retained_values) & ~(np.isnan(values) & np.isnan(retained_values))
    is_unordered = is_conflicting
    if "time" in rows:
        is_unordered = is_conflicting & (rows["time"][repeated_rows] == rows["time"][retained_rows])
    conflicting_count = int(is_conflicting.sum())
    simultaneous_count = 0
    recurring_count = 0
    if group_column is not None and conflicting_count:
        groups = rows[group_column]
        key_counts = np.bincount(groups[order[is_last]])
        unordered_rows = retained_rows[is_unordered]
        is_multi_valued = _mark_majority_groups(groups, unordered_rows, key_counts)
        simultaneous_count = int(is_multi_valued[groups[unordered_rows]].sum())
        if "time" in rows:
            replacing_rows = retained_rows[is_conflicting]
            is_multi_valued = _mark_majority_groups(groups, replacing_rows, key_counts)
            if is_multi_valued.any():
                is_recurring = _mark_recurring_values(
                    rows, group_column, value_column, repeated_rows[is_conflicting], replacing_rows
                )
                recurring_count = int((is_recurring & is_multi_valued[groups[replacing_rows]]).sum())
    identical_count = int(np.count_nonzero(~is_last)) - conflicting_count
    return order[is_last], DuplicateCounts(
        identical_count, conflicting_count, int(is_unordered.sum()), simultaneous_count, recurring_count
    )


def _mark_majority_groups(groups: Ints, retained_rows: Ints, key_counts: Ints) -> Bools:
    """Return, for each group, whether `retained_rows` cover over half of its keys, and at least two."""
    covered_counts = np.bincount(groups[np.unique(retained_rows)], minlength=len(key_counts))
    return (covered_counts > 1) & (2 * covered_counts > key_counts)


def _mark_recurring_values(
    rows: Columns, group_column: str, value_column: str, replaced_rows: Ints, replacing_rows: Ints
) -> Bools:
    """Return, for each replaced row, whether its (group, value) pair occurs again after the replacement."""
    value_codes = rows[value_column].astype(np.int64) - rows[value_column].min()
    pairs, pair_indices = factorize_keys(rows[group_column] * (value_codes.max() + 1) + value_codes)
    last_times = np.full(len(pairs), rows["time"].min())
    np.maximum.at(last_times, pair_indices, rows["time"])
    is_recurring: Bools = last_times[pair_indices[replaced_rows]] > rows["time"][replacing_rows]
    return is_recurring


def build_read_summary(
    table: InputTable, encoded: EncodedTable, duplicates: DuplicateCounts, multi_value_hint: str | None = None
) -> ReadSummary:
    """Return the summary of reading `table`. Raise InputError if too many of its rows are duplicates.

    `multi_value_hint` is the job's advice in that error, on how to read several values for one key.
    """
    row_count = encoded.rows_read - sum(encoded.dropped.values())
    _validate_duplicate_counts(table, row_count, duplicates, multi_value_hint)
    merged = {"repeated row": duplicates.identical, "replaced by a later row": duplicates.conflicting}
    return {
        **cast(ReadSummary, table.metadata),
        "rows_read": encoded.rows_read,
        "unanswered": encoded.unanswered_count,
        "dropped": dict(encoded.dropped),
        "merged": {reason: row_count for reason, row_count in merged.items() if row_count},
        "doubts": table.metadata.get("doubts", {}) | encoded.warnings,
    }


def _validate_duplicate_counts(
    table: InputTable, row_count: int, duplicates: DuplicateCounts, multi_value_hint: str | None
) -> None:
    """Raise InputError if the duplicates are more likely distinct answers than revised ones."""
    if not (table.schema and table.rejects_duplicates):
        return
    lost_count = duplicates.unordered
    # Most sources of an object do not revise their answers together, as they seem to if it has two values.
    is_multi_valued = 2 * duplicates.simultaneous > duplicates.unordered
    # Several timestamped values differ from revisions: earlier ones recur, and no source repeats one.
    if (
        not table.has_explicit_time
        and 3 * (duplicates.recurring - duplicates.identical) > duplicates.conflicting
    ):
        is_multi_valued = True
        lost_count = duplicates.conflicting
    # Times do not excuse duplicates that an unused column distinguishes.
    duplicate_count = duplicates.identical + duplicates.conflicting
    choices: list[Mapping[str, object]] = []
    has_significant_loss = duplicates.conflicting > 0 and is_significant_row_loss(duplicate_count, row_count)
    if table.find_separating_choices and (is_multi_valued or has_significant_loss):
        choices += table.find_separating_choices()
    if choices:
        lost_count = duplicate_count
    elif not (is_multi_valued or is_significant_row_loss(lost_count, row_count)):
        return
    source_role, object_role, _ = table.schema.triple_roles
    columns = table.metadata["columns"]
    time_column = "none" if duplicates.unordered else columns.get("time", "none")
    hints = [f"If another column tells them apart, list it in {mark_option(object_role)}."]
    if table.metadata.get("files", 1) > 1 and columns.get(source_role) != "(file)":
        hints.append(f"If each file is one {source_role}, give {mark_option(source_role, '(file)')}.")
    if multi_value_hint and not table.list_roles:
        hints.append(multi_value_hint)
    hints.append(f"If the latest row should stand, give {mark_option('time', time_column)}.")
    raise InputError(
        f"{lost_count:,} of the {row_count:,} rows in {table.name} would be replaced by another row with the "
        f"same {source_role} and {object_role}. {' '.join(hints)}"
        + format_retry_commands([*choices[:3], {"time": time_column}])
    )
