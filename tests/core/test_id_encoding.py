import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import troth
from troth.core.executor import ThreadExecutor
from troth.core.table import InputTable, RowBatch
from troth.truth.claims import build_claims

SCHEMA = {"source": pl.String, "object": pl.String, "value": pl.String, "time": pl.Int64}
ids = st.sampled_from(["a", " a", "b", "B", "007", "7", "", None])
rows = st.lists(
    st.tuples(ids, ids, st.sampled_from(["x", "y", "NA", " ", None]), st.none() | st.integers(0, 2))
)


def build_part(rows):
    frame = pl.DataFrame(rows, SCHEMA, orient="row")
    return lambda: iter([RowBatch(frame[:2]), RowBatch(frame[2:])])


def get_claimed_values(claims):
    return {
        (claims.sources[int(source)], claims.objects[shard.first_object + int(shard.fact_object[fact])]): (
            claims.values[int(shard.fact_value[fact])]
        )
        for shard in claims.shards.handles
        for source, fact in zip(shard.claim_source, shard.claim_fact, strict=True)
    }


@given(parts=st.lists(rows, min_size=1, max_size=4))
def test_claims_hold_the_latest_row_of_each_key_and_count_the_rest(parts, small_shards):
    all_rows = [row for part in parts for row in part]
    cells = [
        [(cell or "").strip() for cell in row[:3]]
        for row in sorted(all_rows, key=lambda row: -1 if row[3] is None else row[3])
    ]
    expected = {
        (source, object_id): value for source, object_id, value in cells if source and object_id and value
    }
    table = InputTable([build_part(part) for part in parts])
    if not expected:
        with pytest.raises(troth.InputError, match="empty"):
            build_claims(table, ThreadExecutor(2))
        return
    claims = build_claims(table, ThreadExecutor(2))
    assert get_claimed_values(claims) == expected
    assert claims.values.to_list() == sorted(set(expected.values()))
    excluded_count = sum(claims.read_summary["dropped"].values()) + sum(
        claims.read_summary["merged"].values()
    )
    assert claims.read_summary["rows_read"] == len(all_rows) == len(expected) + excluded_count
