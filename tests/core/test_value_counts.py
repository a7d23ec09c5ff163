import numpy as np
import polars as pl

from troth.core import value_counts


def test_ids_sorted_in_buckets_are_in_order(monkeypatch):
    monkeypatch.setattr(value_counts, "_MAX_SORT_SIZE", 300)
    values = pl.Series([f"w{n}" for n in np.random.default_rng(0).permutation(2000)])
    ids, codes = value_counts.sort_used_ids(value_counts.ValueCounts(values, np.ones(2000, int)))
    assert ids.equals(values.sort())
    assert ids.gather(codes).equals(values)
