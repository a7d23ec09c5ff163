"""Edit distances and operations between long strings, compared with the exact algorithm."""

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from troth.truth.methods.structured import edit_distance
from troth.truth.methods.structured.edit_distance import compute_edit_distances, find_edit_operations

LENGTH = 6000
TRANSFORMS = {
    "unchanged": lambda words: words,
    "omitted passage": lambda words: np.delete(words, slice(1000, 3500)),
    "repeated passage": lambda words: np.concatenate([words[:3000], words[2000:]]),
    "moved passage": lambda words: np.roll(words, 800),
    "unrelated": lambda words: words[::-1],
    "short": lambda words: words[:50],
}


def simulate_pair(transform, error_rate):
    """Return two noisy copies of Zipf-distributed words, one character for each, the second transformed."""
    rng = np.random.default_rng(0)
    words = rng.zipf(1.3, LENGTH) % 5000

    def add_errors(words):
        draws = rng.random((3, len(words))) / error_rate
        words = np.where(draws[0] < 1, rng.integers(5000, size=len(words)), words)
        return "".join(map(chr, np.repeat(words, 1 - (draws[1] < 0.25) + (draws[2] < 0.25))))

    return add_errors(words), add_errors(transform(words))


@pytest.mark.parametrize("error_rate", [0.02, 0.3])
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_distance_is_a_tight_upper_bound(transform, error_rate):
    first, second = simulate_pair(transform, error_rate)
    expected = Levenshtein.normalized_distance(first, second)
    distances = compute_edit_distances(["", first, "ab", first], ["", second, "b", first])
    assert distances[[0, 2, 3]].tolist() == [0, 0.5, 0]
    assert expected <= distances[1] <= expected + 0.01


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_words_without_an_edit_match_their_aligned_words(transform):
    first, second = simulate_pair(transform, 0.1)
    edits = find_edit_operations([first], [second])
    is_consuming = np.ones(len(second), int)
    is_consuming[edits.position[edits.is_insertion]] = 0
    deletion_counts = np.bincount(edits.position[edits.is_deletion], minlength=len(second) + 1)
    first_positions = np.cumsum(is_consuming + deletion_counts[:-1]) - 1
    unedited = np.setdiff1d(np.arange(len(second)), edits.position[~edits.is_deletion])
    assert is_consuming.sum() + deletion_counts.sum() == len(first)
    assert [first[index] for index in first_positions[unedited]] == [second[index] for index in unedited]


def test_similar_strings_are_compared_in_short_segments():
    first, second = simulate_pair(TRANSFORMS["unchanged"], 0.1)
    segments = edit_distance._split_long_pairs([first], [second])
    assert ("".join(segments.first), "".join(segments.second)) == (first, second)
    assert max(map(len, segments.first)) < LENGTH / 8


def test_strings_without_unique_ngrams_are_compared_exactly():
    assert compute_edit_distances(["ab" * 2000], ["ab" * 1500]).tolist() == [0.25]
