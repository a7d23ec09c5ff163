"""Counts the decoded comparisons of one shard as a `WinShard`."""

from typing import Any, NamedTuple

import numpy as np

from troth.core.arrays import Floats, Ints, mark_run_starts
from troth.core.id_encoding import Columns
from troth.pairwise.comparisons import PromptedComparisons, TieCounts, WinShard
from troth.pairwise.inputs import BOTH_BAD, LEFT, RIGHT, TIE

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, as in Fibonacci hashing


class JudgeRows(NamedTuple):
    """The comparisons of one shard, before they are counted."""

    columns: Columns  # `judge`, `outcome`, `pair_key` (left * n_items + right) and optionally `prompt`
    covariates: Floats  # (n_covariates, n_rows), float32
    judge_offset: int
    judge_count: int


def build_win_shard(rows: JudgeRows, pair_keys: Ints, item_count: int) -> WinShard:
    """Count the wins of each (judge, side, pair), by sorting keys that pack those three into an integer."""
    columns = rows.columns
    judge_indices = columns["judge"]
    outcomes = columns["outcome"]
    lists_all_pairs = len(pair_keys) == item_count**2
    pair_indices = columns["pair_key"] if lists_all_pairs else np.searchsorted(pair_keys, columns["pair_key"])

    # A key is `run << pair_bits | pair`. A tie gets the key of a left win, and a second key for a right win.
    run_count = 2 * rows.judge_count
    pair_bits = len(pair_keys).bit_length()
    key_bits = run_count.bit_length() + pair_bits
    key_dtype: Any = np.int32 if key_bits < 32 else np.int64
    tie_rows = np.flatnonzero(outcomes >= TIE)
    keys = (judge_indices.astype(key_dtype) * 2 + (outcomes == RIGHT)) << pair_bits
    keys |= pair_indices.astype(key_dtype)
    keys = np.append(keys, keys.take(tie_rows) + ((RIGHT - LEFT) << pair_bits))
    if len(rows.covariates):
        keys, covariates, row_shares = _sort_covariate_entries(keys, key_bits, rows.covariates, tie_rows)
        win_counts = np.ones(len(keys), np.float32)
    else:
        keys.sort()
        first_rows = np.flatnonzero(mark_run_starts(keys))
        win_counts = np.diff(first_rows, append=len(keys)).astype(np.float32)
        keys = keys.take(first_rows)
        covariates = np.zeros((0, len(keys)), np.float32)
        row_shares = np.zeros(0, np.float32)
    run_offsets = np.searchsorted(keys, np.arange(run_count + 1, dtype=key_dtype) << pair_bits)

    def count_ties(row_indices: Ints) -> TieCounts:
        return TieCounts(
            np.bincount(judge_indices.take(row_indices), minlength=rows.judge_count),
            np.bincount(pair_indices.take(row_indices), minlength=len(pair_keys)),
        )

    prompted = None
    if "prompt" in columns:
        has_prompt = columns["prompt"] >= 0
        prompted = PromptedComparisons(
            prompt_indices=columns["prompt"][has_prompt],
            judge_indices=judge_indices[has_prompt] + rows.judge_offset,
            pair_indices=pair_indices[has_prompt],
            outcomes=np.minimum(outcomes[has_prompt], TIE),
            covariates=rows.covariates.compress(has_prompt, axis=1).T,
        )
    return WinShard(
        judge_offset=rows.judge_offset,
        run_lengths=np.diff(run_offsets),
        pair_indices=(keys & ((1 << pair_bits) - 1)).astype(np.intp),
        win_counts=win_counts,
        covariates=covariates,
        row_shares=row_shares,
        ties=count_ties(tie_rows),
        both_bad=count_ties(tie_rows[outcomes.take(tie_rows) == BOTH_BAD]),
        prompted=prompted,
    )


def _sort_covariate_entries(
    keys: Ints, key_bits: int, row_covariates: Floats, tie_rows: Ints
) -> tuple[Ints, Floats, Floats]:
    """Return the sorted `keys`, with each entry's covariates and its share of a row.

    `keys` has an entry for each row, followed by one for each of `tie_rows`. Equal keys are ordered by the
    entry's values or their hash, so that floating-point sums do not depend on the order of the input.
    """
    covariates = np.hstack([row_covariates, row_covariates.take(tie_rows, axis=1)])
    is_tie = np.zeros(len(keys), np.uint32)
    is_tie[tie_rows] = 1
    is_tie[row_covariates.shape[1] :] = 1
    if len(covariates) == 1 and key_bits < 32:
        # The whole entry fits in 64 bits, and sorting is several times as fast as finding the permutation.
        packed = np.left_shift(keys.astype(np.uint32) << 1 | is_tie, 32, dtype=np.uint64)
        packed |= covariates[0].view(np.uint32)
        packed.sort()
        covariates = packed.astype(np.uint32).view(np.float32)[None]
        packed >>= 32
        flagged_keys = packed.astype(np.uint32)
        is_tie = flagged_keys & 1
        keys = (flagged_keys >> 1).view(np.int32)
    else:
        hashes = is_tie * _HASH_MULTIPLIER
        for values in covariates:
            hashes += values.view(np.uint32)
            hashes *= _HASH_MULTIPLIER
        order = np.argsort(keys.astype(np.uint64) << (64 - key_bits) | hashes >> key_bits)
        keys = keys.take(order)
        covariates = covariates.take(order, axis=1)
        is_tie = is_tie.take(order)
    return keys, covariates, 1 - is_tie.astype(np.float32) / 2
