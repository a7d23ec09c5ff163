"""A forum of clubs, each of which sees and favours its own items."""

import numpy as np
import polars as pl


def sample_club_votes(odds_ratio, seed=0):
    """Return the votes of 12 clubs of 50 voters, whose odds of an up vote rise by `odds_ratio` on 8 items."""
    rng = np.random.default_rng(seed)
    is_own_item = np.arange(600)[:, None] // 50 == np.arange(96) // 8
    logits = rng.normal(size=96) + np.log(odds_ratio) * is_own_item
    vote_matrix = np.where(rng.logistic(size=logits.shape) < logits, 1, -1)
    voters, items = np.nonzero(rng.random(logits.shape) < np.where(is_own_item, 0.8, 0.1))
    return pl.DataFrame({"voter": voters, "item": items, "vote": vote_matrix[voters, items]})
