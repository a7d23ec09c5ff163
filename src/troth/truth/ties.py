"""Dense ranks with the tie tolerance that every method shares."""

import numpy as np

from troth.core.arrays import Bools, Floats, Ints, concatenate_ranges, iter_slices, mark_run_starts
from troth.core.executor import SERIAL_EXECUTOR, ThreadExecutor
from troth.core.sorting import gather_rows, scatter_rows, sort_keys_stably

# A relative difference. It is far above the rounding error of a long sum, and far below any real difference.
TIE_TOLERANCE = 1e-10

_FAST_SORT_MIN_SIZE = 2000  # scores; below this, packing the keys costs more than the faster sort saves
_MAX_SCALAR_LOOP_SIZE = 30  # scores; up to this, as in an audit, a loop costs less than calls to NumPy
_BLOCK_SIZE = 1 << 16  # scores compared at a time, so that the temporary arrays stay in the CPU cache
_SORT_TOLERANCE = TIE_TOLERANCE / 1000  # a relative inversion below this is left unsorted, as it is a tie


def compute_dense_ranks(
    scores: Floats, executor: ThreadExecutor = SERIAL_EXECUTOR, fast_sort_min_size: int = _FAST_SORT_MIN_SIZE
) -> Ints:
    """Return dense ranks, with 1 for the highest score. Neighbors within TIE_TOLERANCE share a rank."""
    if len(scores) < fast_sort_min_size:
        order: Ints = (-scores).argsort()
        sorted_scores = scores[order]
        if len(scores) <= _MAX_SCALAR_LOOP_SIZE:
            return _rank_by_scalar_loop(sorted_scores.tolist(), order.tolist())
    else:
        sorted_scores, order = _sort_descending(scores, executor)
    rank_increments = np.ones(len(scores), np.int32)
    rank_increments[1:] = _mark_decreases(sorted_scores, TIE_TOLERANCE)
    del sorted_scores
    return scatter_rows(rank_increments.cumsum(out=rank_increments), order, executor)


def _rank_by_scalar_loop(sorted_scores: list[float], order: list[int]) -> Ints:
    """Return the dense ranks of a few scores, given in descending order with the original index of each."""
    ranks = [1] * len(order)
    rank = 1
    for current, following, index in zip(sorted_scores, sorted_scores[1:], order[1:], strict=False):
        rank += current - following > TIE_TOLERANCE * abs(current)
        ranks[index] = rank
    return np.array(ranks, np.int32)


def _mark_decreases(scores: Floats, tolerance: float) -> Bools:
    """Mark each score but the last that exceeds the next one by more than the relative `tolerance`."""
    is_decrease = np.empty(max(len(scores) - 1, 0), bool)
    for block in iter_slices(len(is_decrease), _BLOCK_SIZE):
        current = scores[block]
        following = scores[1:][block]
        is_decrease[block] = current - following > tolerance * np.abs(current)
    return is_decrease


def _sort_descending(scores: Floats, executor: ThreadExecutor) -> tuple[Floats, Ints]:
    """Return the scores in descending order, up to _SORT_TOLERANCE, and the original index of each."""
    # A float's bits sort as the float does, once all but the sign bit of a negative one are flipped.
    signed_keys = np.negative(scores, dtype=float).view(np.int64)
    np.bitwise_xor(signed_keys, np.iinfo(np.int64).max, out=signed_keys, where=signed_keys < 0)
    signed_keys -= signed_keys.min()
    keys: Ints = signed_keys.view(np.uint64)
    # Drop the low bits, so that the sort can pack a key and its index into 64 bits.
    keys >>= max(int(keys.max()).bit_length() + len(keys).bit_length() - 64, 0)
    keys, order = sort_keys_stably(keys, executor, overwrite=True)
    sorted_scores = gather_rows(scores, order, executor)
    # Sort again each run of equal keys in which the dropped bits left an inversion.
    unsorted_keys = keys[1:][_mark_decreases(sorted_scores[::-1], _SORT_TOLERANCE)[::-1]]
    if len(unsorted_keys):
        unsorted_keys = unsorted_keys[mark_run_starts(unsorted_keys)]
        positions = concatenate_ranges(
            keys.searchsorted(unsorted_keys), keys.searchsorted(unsorted_keys, "right")
        )
        sorted_positions = positions[np.argsort(-sorted_scores[positions])]
        sorted_scores[positions] = sorted_scores[sorted_positions]
        order[positions] = order[sorted_positions]
    return sorted_scores, order
