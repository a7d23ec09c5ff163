"""X's rating filters."""

from dataclasses import replace

import numpy as np
import polars as pl

from troth.bridging.methods.community_notes.config import RatingFilterConfig
from troth.bridging.methods.community_notes.filters import select_first_fit_ratings
from troth.bridging.votes import load_votes
from troth.core.executor import ThreadExecutor
from troth.io import ReadOptions


def mark_as_download(network, **metadata_columns):
    """Return `network` as if it were read from a Community Notes download with these item columns."""
    return replace(
        network,
        item_metadata=network.item_ids.to_frame().with_columns(**metadata_columns),
        read_summary={"format": "community-notes", "dropped": {}},
    )


def test_filters_run_once_on_notes_then_raters_then_notes(small_shards):
    rng = np.random.default_rng(0)
    voters, items = np.nonzero(
        rng.random((40, 90)) < np.outer(rng.uniform(0.2, 1, 40), rng.uniform(0.1, 0.5, 90))
    )
    ratings = pl.DataFrame({"voter": voters, "item": items, "vote": 1})
    is_eligible = pl.col("item") % 7 > 0
    expected = ratings.filter(is_eligible)
    for column, min_rating_count in (("item", 5), ("voter", 10), ("item", 5)):
        previous_row_count = len(expected)
        expected = expected.filter(pl.len().over(column) >= min_rating_count)
        assert 0 < len(expected) < previous_row_count

    download = mark_as_download(load_votes(ratings, ThreadExecutor(1), ReadOptions()), x_eligible=is_eligible)
    filtered = select_first_fit_ratings(download, RatingFilterConfig())
    assert set(filtered.voter_ids) == set(expected["voter"])
    assert set(filtered.item_ids) == set(expected["item"])
    assert filtered.read_summary["dropped"] == {"X's filters": len(ratings) - len(expected)}
