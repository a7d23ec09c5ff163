"""Levenshtein distances and edit operations between strings, in near-linear time if they are long and alike.

The exact algorithm takes time proportional to the product of the lengths. So two long strings are first
split at anchors, as in Bram Cohen's patience diff: n-grams that occur exactly once in each, in the same
order. The segments between anchors are compared exactly. The result is a valid edit script, which is minimal
whenever some minimal script matches the anchors.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

from troth.core.arrays import Bools, Floats, Ints, mark_run_starts
from troth.truth.methods.structured.overlaps import find_group_argmax

MAX_UNSPLIT_LENGTH = 2000  # characters; up to this length the exact algorithm is as fast as finding anchors
_NGRAM_LENGTH = 4  # characters of 16 bits, which fill one 64-bit key
_ANCHOR_SPACING = 256  # characters; at most one anchor is used in each block of this length
_MAX_DIAGONAL_SHIFT = 64  # characters; net insertions or deletions between an anchor and each neighbour


class EditOperations(NamedTuple):
    """The edits that turn each first string into its second string. Each array has shape (n_edits,)."""

    pair_index: Ints
    position: Ints  # in the second string
    is_insertion: Bools
    is_deletion: Bools


class _Segments(NamedTuple):
    """Pairs of corresponding substrings. Each field has one element for each pair of substrings."""

    first: list[str]
    second: list[str]
    pair_index: Ints  # the pair of strings that they come from
    second_start: Ints  # the offset of `second` in its string


def compute_edit_distances(first: list[str], second: list[str]) -> Floats:
    """Return the Levenshtein distance of `first[k]` from `second[k]` over the greater length, for each k."""
    segments = _split_long_pairs(first, second)
    edit_counts = cpdist(segments.first, segments.second, scorer=Levenshtein.distance, dtype=np.float64)
    max_lengths = np.maximum(_get_lengths(first), _get_lengths(second)).clip(1)
    distances: Floats = np.bincount(segments.pair_index, edit_counts, len(first)) / max_lengths
    return distances.clip(max=1)


def find_edit_operations(first: list[str], second: list[str]) -> EditOperations:
    """Return the edits from `first[k]` to `second[k]`, for each k, in no particular order."""
    segments = _split_long_pairs(first, second)
    # An edit is (operation, position in the first string, position in the second string).
    edit_lists = [edits.as_list() for edits in map(Levenshtein.editops, segments.first, segments.second)]
    edit_segment = np.repeat(np.arange(len(edit_lists)), [len(edits) for edits in edit_lists])
    initials = np.frombuffer("".join([edit[0][0] for edits in edit_lists for edit in edits]).encode(), "S1")
    positions = np.array([edit[2] for edits in edit_lists for edit in edits], int)
    return EditOperations(
        pair_index=segments.pair_index[edit_segment],
        position=segments.second_start[edit_segment] + positions,
        is_insertion=initials == b"i",
        is_deletion=initials == b"d",
    )


def _get_lengths(strings: list[str]) -> Ints:
    return np.fromiter(map(len, strings), np.int64, len(strings))


def _split_long_pairs(first: list[str], second: list[str]) -> _Segments:
    """Split each pair of unequal strings that are both longer than MAX_UNSPLIT_LENGTH at its anchors.

    Segment k is the beginning of pair k, and the further segments of long pairs follow all of those.
    """
    first_segments = list(first)
    second_segments = list(second)
    further_pair_indices: list[int] = []
    further_starts: list[int] = []
    is_long = np.minimum(_get_lengths(first), _get_lengths(second)) > MAX_UNSPLIT_LENGTH
    for index in np.flatnonzero(is_long).tolist():
        if first[index] == second[index]:
            continue
        first_anchors, second_anchors = _find_anchors(first[index], second[index])
        first_segments[index], *first_remainder = _split_string(first[index], first_anchors)
        second_segments[index], *second_remainder = _split_string(second[index], second_anchors)
        first_segments += first_remainder
        second_segments += second_remainder
        further_pair_indices += [index] * len(second_anchors)
        further_starts += second_anchors
    return _Segments(
        first_segments,
        second_segments,
        pair_index=np.append(np.arange(len(first)), np.array(further_pair_indices, int)),
        second_start=np.append(np.zeros(len(first), int), np.array(further_starts, int)),
    )


def _split_string(string: str, positions: list[int]) -> list[str]:
    return [string[start:stop] for start, stop in pairwise([0, *positions, len(string)])]


def _find_anchors(first: str, second: str) -> tuple[list[int], list[int]]:
    """Return the positions of the anchors in `first` and in `second`, both ascending."""
    matches = _match_unique_ngrams(first, second)
    # Each block offers the middle of its longest run of matches on one diagonal. A match beside an insertion
    # or a deletion is less likely to be in a minimal script.
    blocks = matches[0] // _ANCHOR_SPACING
    run_starts = np.flatnonzero(mark_run_starts(blocks) | mark_run_starts(matches[0] - matches[1]))
    run_lengths = np.diff(run_starts, append=len(blocks))
    longest_runs = find_group_argmax(blocks[run_starts], run_lengths.astype(float))
    candidates = matches[:, (run_starts + run_lengths // 2)[longest_runs]] + _NGRAM_LENGTH // 2
    anchors = candidates[:, _find_longest_increasing_subsequence(candidates[1].tolist())]

    # A chance match lies far from its neighbours' diagonals. The ends of the strings are neighbours too.
    diagonals = np.concatenate([[0], anchors[0] - anchors[1], [len(first) - len(second)]])
    is_near = np.abs(np.diff(diagonals)) <= _MAX_DIAGONAL_SHIFT
    first_anchors, second_anchors = anchors[:, is_near[:-1] & is_near[1:]].tolist()
    return first_anchors, second_anchors


def _match_unique_ngrams(first: str, second: str) -> Ints:
    """Return the positions (2, n_matches) of the n-grams that occur once in each, in the order of `first`."""
    first_ngrams = _encode_ngrams(first)
    ngrams = np.append(first_ngrams, _encode_ngrams(second))
    order = np.argsort(ngrams)
    run_starts = np.flatnonzero(mark_run_starts(ngrams[order]))
    pair_starts = run_starts[np.diff(run_starts, append=len(order)) == 2]
    lower = np.minimum(order[pair_starts], order[pair_starts + 1])
    upper = np.maximum(order[pair_starts], order[pair_starts + 1]) - len(first_ngrams)
    matches = np.stack([lower, upper])[:, (lower < len(first_ngrams)) & (upper >= 0)]
    return matches[:, np.argsort(matches[0])]


def _encode_ngrams(string: str) -> Ints:
    """Return one integer for the n-gram at each position. Every character must be one UTF-16 code unit."""
    encoded = string.encode("utf-16-le")
    return np.ndarray(len(string) - _NGRAM_LENGTH + 1, np.int64, encoded, strides=(2,))


def _find_longest_increasing_subsequence(values: Sequence[int]) -> list[int]:
    """Return the indices of a longest strictly increasing subsequence of `values`, by patience sorting."""
    smallest_tails: list[int] = []  # element k is the smallest last value of a subsequence of length k + 1
    ranks = []  # for each value, its index in the longest subsequence that it ends
    for value in values:
        rank = bisect_left(smallest_tails, value)
        smallest_tails[rank : rank + 1] = [value]
        ranks.append(rank)
    reversed_indices: list[int] = []
    for index in reversed(range(len(values))):
        if ranks[index] == len(smallest_tails) - len(reversed_indices) - 1:
            reversed_indices.append(index)
    return reversed_indices[::-1]
