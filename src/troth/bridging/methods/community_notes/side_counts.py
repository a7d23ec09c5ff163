"""The statistics of a note that need only its fitted parameters and each rater's side."""

import numpy as np
import polars as pl

from troth.bridging.methods.community_notes.filters import get_note_column
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Bools, Floats


def compute_basic_statistics(
    votes: VoteNetwork, intercepts: Floats, note_factors: Floats, rater_factors: Floats, is_counted: Bools
) -> pl.DataFrame:
    """Return a row for each note. Apart from `ratings`, counts are of the raters in `is_counted`.

    The factors have shapes (n_notes, dims) and (n_raters, dims). A rater's side is the sign of the first.
    """
    positions = rater_factors[:, 0].round(9)
    rater_classes = np.column_stack([positions < 0, positions > 0, positions == 0]) & is_counted[:, None]
    rating_counts, vote_sums, rejection_counts = votes.shards.sum(_count_side_ratings, rater_classes)
    negative_rating, positive_rating = (vote_sums / np.maximum(rating_counts, 1) + 1).T[:2] / 2
    is_misleading = get_note_column(votes, "x_misleading", pl.Boolean).fill_null(True)
    return pl.DataFrame(
        {
            "item": votes.item_ids,
            "intercept": intercepts,
            "factor_size": np.linalg.norm(note_factors, axis=1),
            "ratings": votes.item_totals.vote_counts.astype(np.int64),
            "not_misleading": (~is_misleading).cast(pl.Int8),
            "side_rejections": np.minimum(*rejection_counts.T[:2]).astype(np.int64),
            "max_side_rating": np.maximum(negative_rating, positive_rating).round(9),
            "balanced_rating": ((negative_rating + positive_rating) / 2).round(9),
            "net_helpful": np.minimum(*vote_sums.T[:2]),  # a vote is 1 if Helpful and -1 if Not Helpful
        }
    )


def _count_side_ratings(shard: VoteShard, rater_classes: Bools) -> tuple[Floats, Floats, Floats]:
    """Return, by note and class of rater, the ratings, the sum of the votes, and the Not Helpful ratings."""
    indicators = rater_classes[shard.voter_slice].astype(float)
    return (
        shard.build_matrix() @ indicators,
        shard.build_matrix(shard.vote_values) @ indicators,
        shard.build_matrix((shard.vote_values == -1).astype(np.float32)) @ indicators,
    )
