"""The error for an input with too many duplicate keys."""

import polars as pl
import pytest

import troth


def test_only_resolve_suggests_reading_duplicates_as_tags():
    rows = [(source, object_id, value) for source in "abc" for object_id in range(20) for value in (0, 1)]
    with pytest.raises(troth.InputError, match="kind='tags'"):
        troth.resolve(rows, "voting")
    votes = pl.DataFrame(rows, ["voter", "item", "vote"], orient="row").with_columns(criterion="vote")
    with pytest.raises(troth.InputError, match="60 of the 120 rows") as error_info:
        troth.rank(votes, "mean")
    assert "tags" not in str(error_info.value)
