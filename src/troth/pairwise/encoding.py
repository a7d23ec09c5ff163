"""Encodes a table of comparisons as a `ComparisonNetwork`."""

from dataclasses import replace

import numpy as np
import polars as pl

from troth.core.arrays import Ints, mark_run_starts
from troth.core.duplicates import DuplicateCounts, build_read_summary
from troth.core.errors import InputError, LimitError, mark_option
from troth.core.executor import Executor
from troth.core.formatting import format_count, quote_value
from troth.core.id_encoding import Columns, EncodedTable, encode_table
from troth.core.id_index import get_indexer
from troth.core.sharding import partition_rows
from troth.core.table import InputTable
from troth.core.value_counts import ValueCounts, sort_used_ids
from troth.pairwise.comparisons import ComparisonNetwork
from troth.pairwise.covariates import compute_relative_differences, list_covariate_roles
from troth.pairwise.inputs import UNKNOWN, WinnerMapping, build_winner_mappings
from troth.pairwise.win_counts import JudgeRows, build_win_shard

MAX_LEADERBOARD_ITEMS = 20_000  # the rank ranges compare every item with every other
_MAX_TYPO_SHARE = 0.1  # share of rows; fewer winners that name the wrong item are treated as data errors
_SUMS_PER_PAIR = 3  # values that a shard returns for each pair in one iteration; it sets the shard size


def build_comparison_network(
    table: InputTable, executor: Executor, covariate_names: tuple[str, ...] = ()
) -> ComparisonNetwork:
    """Encode the ids and outcomes, drop self-comparisons, and count the wins in shards of whole judges."""
    optional_roles = tuple(role for role in ("judge", "prompt") if role in table.roles)
    encoded = encode_table(
        table,
        ("left", "right", "winner", *optional_roles),
        executor,
        list_covariate_roles(covariate_names),
        optional_roles,
    )
    if "judge" not in optional_roles:
        null_judge = pl.Series([None], dtype=pl.String)
        encoded.value_counts["judge"] = ValueCounts(null_judge, np.array([encoded.rows_read]))
        encoded = replace(encoded, parts=encoded.parts.map(_add_constant_judge))

    # `lookups` maps each column's value indices to the network's indices.
    item_ids, lookups = _merge_item_ids(encoded.value_counts["left"], encoded.value_counts["right"])
    item_count = len(item_ids)
    if item_count > MAX_LEADERBOARD_ITEMS:
        raise LimitError(
            f"A leaderboard supports up to {MAX_LEADERBOARD_ITEMS:,} items, "
            f"and {table.name} has {item_count:,}."
        )
    judge_ids, lookups["judge"] = _sort_nullable_ids(encoded.value_counts["judge"])
    prompt_count = 0
    if "prompt" in optional_roles:
        prompt_ids, prompt_indices = _sort_nullable_ids(encoded.value_counts["prompt"])
        prompt_count = prompt_ids.count()
        lookups["prompt"] = prompt_indices - prompt_ids.null_count()  # -1 for no prompt

    winner_mapping = _choose_winner_mapping(encoded, item_ids, lookups, table)
    result_size = min(_SUMS_PER_PAIR * item_count**2, encoded.rows_read)
    judge_rows, duplicate_counts = partition_rows(
        encoded,
        "judge",
        result_size,
        lookups,
        _decode_shard_rows,
        winner_mapping,
        item_count,
        covariate_names,
    )
    read_summary = build_read_summary(table, encoded, duplicate_counts)
    comparison_count = judge_rows.sum(_count_shard_rows)
    if not comparison_count:
        raise InputError(f"Every row of {table.name} compares an item with itself: left equals right.")
    self_comparison_count = encoded.rows_read - sum(encoded.dropped.values()) - comparison_count
    if self_comparison_count:
        read_summary["dropped"]["an item compared with itself"] = self_comparison_count

    # With few items, listing every pair is faster than finding the pairs that occur.
    if item_count**2 <= comparison_count:
        pair_keys: Ints = np.arange(item_count**2)
    else:
        pair_keys = _sort_unique_keys(judge_rows.concat(_list_shard_pairs))
    return ComparisonNetwork(
        shards=judge_rows.map(build_win_shard, pair_keys, item_count),
        judge_ids=judge_ids,
        item_ids=item_ids,
        left_items=pair_keys // item_count,
        right_items=pair_keys % item_count,
        prompt_count=prompt_count,
        covariate_names=covariate_names,
        read_summary=read_summary,
    )


def _add_constant_judge(part: Columns) -> Columns:
    return part | {"judge": np.zeros(len(part["left"]), np.uint8)}


def _merge_item_ids(left: ValueCounts, right: ValueCounts) -> tuple[pl.Series, Columns]:
    """Return the sorted ids that occur on either side, and the item index of each side's values."""
    frames = [side.values.to_frame("item") for side in (left, right)]
    values = pl.concat(frames, how="vertical_relaxed")["item"]
    item_ids = values.filter(np.append(left.counts, right.counts) > 0).unique().sort()
    item_indices = get_indexer(item_ids, values).astype(np.int32)
    return item_ids, {"left": item_indices[: len(left.values)], "right": item_indices[len(left.values) :]}


def _sort_nullable_ids(value_counts: ValueCounts) -> tuple[pl.Series, Ints]:
    """Return the sorted ids, and each value's index among them. All blanks become one null id, at index 0."""
    ids, indices = sort_used_ids(value_counts)
    if ids.dtype == pl.String and (ids == "").any():
        ids = ids.replace("", None)
    extra_null_count = max(ids.null_count() - 1, 0)
    return ids.slice(extra_null_count), np.maximum(indices - extra_null_count, 0)


def _choose_winner_mapping(
    encoded: EncodedTable, item_ids: pl.Series, lookups: Columns, table: InputTable
) -> WinnerMapping:
    """Return the interpretation of the winner column that gives every row an outcome, or raise InputError.

    Item names take precedence over sides. If every value is an item's name, but up to _MAX_TYPO_SHARE of
    the rows name an item that is not in their row, those rows are reported as errors even if sides would fit.
    """
    winners = encoded.value_counts["winner"]
    column_names = table.metadata["columns"]
    name_mapping, side_mapping = build_winner_mappings(
        winners.values, item_ids, (column_names["left"], column_names["right"])
    )
    # These arrays have an entry for each distinct value. A tie counts as both a side and a name.
    is_used = winners.counts > 0
    is_not_side = is_used & (side_mapping.outcomes == UNKNOWN)
    assert name_mapping.item_indices is not None
    is_not_name = is_used & (name_mapping.outcomes == UNKNOWN) & (name_mapping.item_indices < 0)
    if is_not_name.any():
        mismatch_counts = winners.counts * is_not_name
    else:
        mismatch_counts = encoded.parts.sum(_count_name_mismatches, name_mapping, lookups)

    if not mismatch_counts.any():
        return name_mapping
    rules_out_names = is_not_name.any() or mismatch_counts.sum() > _MAX_TYPO_SHARE * winners.counts.sum()
    if rules_out_names and not is_not_side.any():
        return side_mapping

    is_unrecognized = is_not_side & is_not_name
    if is_unrecognized.any():
        value = winners.values.filter(is_unrecognized).sort()[0]
        location = table.locate_value("winner", value)
        problem = f"{location}The winner {quote_value(value)} is neither a side nor an item."
    else:
        value = winners.values.filter(mismatch_counts > 0).sort()[0]
        row_count = int(mismatch_counts[(winners.values == value).fill_null(False).to_numpy()].sum())
        problem = (
            f"In {format_count(row_count, 'row')} of {table.name}, the winner {quote_value(value)} is "
            "neither the left nor the right item."
        )
    raise InputError(
        f"{problem} Use left, right or tie in every row, or the winning item's name in every row. "
        f"If a value means no verdict, pass it as {mark_option('abstain')}."
    )


def _count_name_mismatches(part: Columns, name_mapping: WinnerMapping, lookups: Columns) -> Ints:
    """Count, for each winner value, the rows in which it is neither a tie nor one of the row's items."""
    left_items = lookups["left"].take(part["left"])
    right_items = lookups["right"].take(part["right"])
    is_mismatch = name_mapping.decode_outcomes(part["winner"], left_items, right_items) == UNKNOWN
    return np.bincount(part["winner"][is_mismatch], minlength=len(name_mapping.outcomes))


def _decode_shard_rows(
    columns: Columns,
    judge_offset: int,
    judge_count: int,
    winner_mapping: WinnerMapping,
    item_count: int,
    covariate_names: tuple[str, ...],
) -> tuple[JudgeRows, DuplicateCounts]:
    """Replace the item and winner columns by a pair key and an outcome, and drop self-comparisons.

    A repeated comparison is a further observation, so no row is a duplicate.
    """
    left_items = columns.pop("left")
    right_items = columns.pop("right")
    columns["outcome"] = winner_mapping.decode_outcomes(columns.pop("winner"), left_items, right_items)
    columns["pair_key"] = left_items * item_count + right_items
    is_self_comparison = left_items == right_items
    if is_self_comparison.any():
        columns = {name: column[~is_self_comparison] for name, column in columns.items()}
    covariates = compute_relative_differences(columns, covariate_names)
    return JudgeRows(columns, covariates, judge_offset, judge_count), DuplicateCounts(0, 0)


def _count_shard_rows(rows: JudgeRows) -> int:
    return len(rows.columns["pair_key"])


def _list_shard_pairs(rows: JudgeRows) -> Ints:
    return _sort_unique_keys(rows.columns["pair_key"])


def _sort_unique_keys(keys: Ints) -> Ints:
    keys = np.sort(keys)
    return keys[mark_run_starts(keys)].astype(np.intp)
