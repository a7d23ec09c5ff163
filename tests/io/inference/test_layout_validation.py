"""Tables that are passed as matrices but have another layout raise InputError."""

import pandas as pd
import pytest

from tests.support.layouts import RATING_MATRIX
from tests.support.reading import parse_claims
from troth.core.errors import InputError


def test_long_table_is_rejected(write_input):
    with pytest.raises(InputError, match=r"long table.*Omit wide=True"):
        parse_claims(write_input("task,worker,label\np1,ann,cat\n"), wide=True)


def test_label_probabilities_are_rejected():
    counts = pd.DataFrame(
        {f"grade {rating}": (rating == RATING_MATRIX).sum(axis=1) for rating in range(1, 6)}
    )
    assert parse_claims(counts, wide=True).metadata["format"] == "label-counts"
    with pytest.raises(InputError, match="every row has the same sum"):
        parse_claims(counts / 4, wide=True)


def test_pairs_of_source_and_value_columns_are_rejected():
    frame = RATING_MATRIX.set_axis(["worker_1", "label_1", "worker_2", "label_2"], axis=1)
    with pytest.raises(InputError, match="source of the answers in 'label_1'"):
        parse_claims(frame, wide=True)
