"""The statistics of a note's complaints that X's tag and `Incorrect` filters use."""

from typing import NamedTuple

import numpy as np

from troth.bridging.methods.community_notes.config import TagConfig
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Bools, Floats, Ints
from troth.io.importers.community_notes import NOT_HELPFUL_TAGS

_DISTANCE_BIN_COUNT = 1 << 14  # the quantile of the distances is read from a histogram with these bins
_MIN_RATE_SUM = 1e-3  # keeps the `Incorrect` score finite


def build_tag_mask(*tags: str) -> int:
    return sum(1 << NOT_HELPFUL_TAGS.index(tag) for tag in tags)


ABUSE_MASK = build_tag_mask("SpamHarassmentOrAbuse")
DILIGENCE_MASK = build_tag_mask("Incorrect", "SourcesMissingOrUnreliable", "IrrelevantSources")
_INCORRECT_MASK = build_tag_mask("Incorrect")
_OUTLIER_TAG_MASKS = [build_tag_mask(tag) for tag in NOT_HELPFUL_TAGS if tag != "HardToUnderstand"]


class Positions(NamedTuple):
    """The factors from which the distance of each rating is computed."""

    notes: Floats  # (n_notes,)
    raters: Floats  # (n_raters,)
    is_counted: Bools  # (n_raters,): the ratings of other raters are ignored


class TagWeights(NamedTuple):
    """Each note's complaints, weighted by how near the rater is. Shapes are (n_notes, n_outlier_tags)."""

    totals: Floats
    shares: Floats  # of the weight of all the note's ratings


def find_used_tags(votes: VoteNetwork) -> int:
    """Return the mask of the tags that any rating has."""
    return int(np.bitwise_or.reduce(list(votes.shards.iter_results(_find_shard_tags))))


def compute_half_weight_distance(votes: VoteNetwork, positions: Positions, config: TagConfig) -> float:
    """Return the configured quantile of the distances between a rater's factor and a rated note's."""
    bin_width = (np.abs(positions.notes).max() + np.abs(positions.raters).max() + 1e-6) / _DISTANCE_BIN_COUNT
    cumulative_counts = np.cumsum(votes.shards.sum(_count_distances, positions, bin_width))
    bin_index = np.searchsorted(cumulative_counts, config.half_weight_quantile * cumulative_counts[-1])
    return float((bin_index + 0.5) * bin_width)


def compute_tag_weights(
    votes: VoteNetwork, positions: Positions, half_weight_distance: float, config: TagConfig
) -> TagWeights:
    """Weight each rating by 1 / (1 + (distance / half_weight_distance)^exponent), and sum by note and tag."""
    tag_totals, rating_totals = votes.shards.sum(_sum_tag_weights, positions, half_weight_distance, config)
    return TagWeights(tag_totals.T, (tag_totals / np.maximum(rating_totals, 1e-12)).T)


def compute_tag_share_limits(weights: TagWeights, is_helpful: Bools, config: TagConfig) -> Floats:
    """Return each tag's share above which it is an outlier. Without Helpful notes no share is."""
    if not is_helpful.any():
        return np.ones(weights.shares.shape[1])
    return np.asarray(np.quantile(weights.shares[is_helpful], config.outlier_quantile, axis=0))


def select_outlier_tags(weights: TagWeights, share_limits: Floats, min_weight: float) -> dict[str, Floats]:
    """Return the weight, share and limit of each note's tag that is furthest above its limit.

    A tag whose weight exceeds `min_weight` takes precedence.
    """
    excess = weights.shares - share_limits + 2 * (weights.totals > min_weight)
    tag_indices = excess.round(9).argmax(axis=1)
    rows = np.arange(len(tag_indices))
    return {
        "tag_weight": weights.totals[rows, tag_indices],
        "tag_share": weights.shares[rows, tag_indices],
        "tag_share_limit": share_limits[tag_indices],
    }


def compute_incorrect_rates(votes: VoteNetwork) -> Floats:
    """Return (n_raters,): the share of each rater's ratings with a complaint that have `Incorrect`."""
    return votes.shards.concat(_compute_shard_incorrect_rates)


def compute_incorrect_statistics(
    votes: VoteNetwork, positions: Positions, rater_rates: Floats, config: TagConfig
) -> dict[str, Floats]:
    """Count the complaints by raters near each note, and score its `Incorrect` tags.

    The score is the number of those tags over log(1 + the sum of the complainants' `rater_rates`).
    """
    rater_counts, tag_counts, rate_sums = votes.shards.sum(
        _count_near_complaints, positions, rater_rates, config
    )
    return {
        "near_raters": rater_counts,
        "incorrect_tags": tag_counts,
        "incorrect_score": tag_counts / np.log1p(np.maximum(rate_sums, _MIN_RATE_SUM)),
    }


def _get_tags(shard: VoteShard) -> Ints:
    assert shard.details is not None
    return shard.details.tags


def _find_shard_tags(shard: VoteShard) -> int:
    return 0 if shard.details is None else int(np.bitwise_or.reduce(shard.details.tags))


def _compute_distances(shard: VoteShard, positions: Positions) -> Floats:
    """Return each rating's distance between the factors, or infinity if its rater is not counted."""
    rater_factors = np.where(positions.is_counted, positions.raters, np.inf)[shard.voter_slice]
    note_factors = np.repeat(positions.notes, np.diff(shard.item_offsets))
    return np.asarray(np.abs(rater_factors.take(shard.voter_indices) - note_factors))


def _count_distances(shard: VoteShard, positions: Positions, bin_width: float) -> Ints:
    distances = _compute_distances(shard, positions)
    bin_indices = (distances[np.isfinite(distances)] / bin_width).astype(np.intp)
    return np.bincount(bin_indices, minlength=_DISTANCE_BIN_COUNT)


def _sum_tag_weights(
    shard: VoteShard, positions: Positions, half_weight_distance: float, config: TagConfig
) -> tuple[Floats, Floats]:
    """Return the weights summed by tag and note, (n_outlier_tags, n_notes), and by note alone."""
    weights = 1 / (
        1 + (_compute_distances(shard, positions) / half_weight_distance) ** config.weight_exponent
    )
    tagged_rows = np.flatnonzero(_get_tags(shard))
    tags = _get_tags(shard).take(tagged_rows)
    note_indices = shard.item_indices.take(tagged_rows)
    tagged_weights = weights.take(tagged_rows)
    tag_totals = np.zeros((len(_OUTLIER_TAG_MASKS), shard.item_count))
    for totals, tag_mask in zip(tag_totals, _OUTLIER_TAG_MASKS, strict=True):
        rows = np.flatnonzero(tags & tag_mask)
        np.add.at(totals, note_indices.take(rows), tagged_weights.take(rows))
    return tag_totals, shard.build_matrix(weights) @ np.ones(shard.voter_count)


def _compute_shard_incorrect_rates(shard: VoteShard) -> Floats:
    tags = _get_tags(shard)
    complaint_counts, incorrect_counts = (
        np.bincount(shard.voter_indices[has_tag], minlength=shard.voter_count)
        for has_tag in (tags != 0, tags & _INCORRECT_MASK != 0)
    )
    return np.asarray(incorrect_counts / np.maximum(complaint_counts, 1))


def _count_near_complaints(
    shard: VoteShard, positions: Positions, rater_rates: Floats, config: TagConfig
) -> tuple[Floats, Floats, Floats]:
    """Return, by note, the near raters who complain, their `Incorrect` tags, and the sum of their rates."""
    tags = _get_tags(shard)
    rows = np.flatnonzero((tags != 0) & (_compute_distances(shard, positions) < config.near_distance))
    note_indices = shard.item_indices.take(rows)
    row_rates = rater_rates[shard.voter_slice].take(shard.voter_indices.take(rows))
    rater_counts, tag_counts, rate_sums = (
        np.bincount(note_indices, values, shard.item_count).astype(float)
        for values in (None, tags.take(rows) & _INCORRECT_MASK != 0, row_rates)
    )
    return rater_counts, tag_counts, rate_sums
