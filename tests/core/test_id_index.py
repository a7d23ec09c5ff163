from datetime import date

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from troth.core import id_index
from troth.core.id_index import IdEncoder, get_indexer


@given(
    st.lists(st.lists(st.text("ab", max_size=20)))
    | st.lists(st.lists(st.integers(-5, 9), min_size=1, max_size=60))
)
def test_the_encoder_gives_each_id_one_code(monkeypatch, batches):
    monkeypatch.setattr(id_index, "_CHUNK_ROWS", 7)
    encoder = IdEncoder()
    codes = [encoder.encode_ids(pl.Series(batch)) for batch in batches]
    values = encoder.finish_ids()
    assert values.is_unique().all()
    assert [values.gather(batch_codes).to_list() for batch_codes in codes] == batches


def test_codes_do_not_depend_on_how_ids_are_hashed():
    """Each encoder has its own random seed, which simulates another version of Polars."""
    ids = pl.Series(np.random.default_rng(0).integers(60_000, size=150_000)).cast(pl.String)
    assert np.array_equal(IdEncoder().encode_ids(ids), IdEncoder().encode_ids(ids))


def test_rare_ids_among_frequent_ones_get_codes_that_do_not_depend_on_the_hashes():
    ids = pl.Series(np.random.default_rng(0).zipf(1.7, 150_000)).cast(pl.String)
    encoder = IdEncoder()
    codes = encoder.encode_ids(ids)
    assert np.array_equal(codes, IdEncoder().encode_ids(ids))
    values = encoder.finish_ids()
    assert values.is_unique().all()
    assert values.gather(codes).equals(ids)


def test_get_indexer_matches_ids_across_types():
    assert get_indexer(pl.Series([3, 7]), pl.Series(["7", "007", "x", "9", None])).tolist() == [
        1,
        -1,
        -1,
        -1,
        -1,
    ]
    assert get_indexer(pl.Series([date(2020, 1, 2)]), pl.Series(["2020-01-02", "x"])).tolist() == [0, -1]
    assert get_indexer(pl.Series([3, 7]), pl.Series([7.0, 3.5])).tolist() == [1, -1]
    assert get_indexer(pl.Series(["3", "7"]), pl.Series([7, 4])).tolist() == [1, -1]
