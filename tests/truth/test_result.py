"""`Resolution`: its claims, and its behaviour after saving and loading."""

import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.samples import sample_claims
from troth.truth import tables
from troth.truth.kinds.registry import METHOD_KINDS

METHOD_KIND_PAIRS = [(method, kind) for method, kinds in METHOD_KINDS.items() for kind in kinds]


@pytest.mark.parametrize(("method", "kind"), METHOD_KIND_PAIRS)
def test_a_loaded_result_explains_and_answers_like_the_original(method, kind, tmp_path):
    claims = sample_claims(kind)
    result = troth.resolve(claims, method, kind)
    loaded = troth.load(result.save(tmp_path / "out"))
    assert str(loaded.explain("o1")) == str(result.explain("o1"))
    loaded_answers = loaded.answer(claims)
    assert_frame_equal(loaded_answers, result.answer(claims))
    assert loaded_answers.schema == result.answers.schema
    # SC-Voting's trust is an order, not a weight.
    min_match_rate = 0.7 if method == "sc-voting" else 0.9
    assert (loaded_answers["value"] == result.answers["value"]).mean() > min_match_rate


def test_the_stored_claims_equal_the_input(small_shards):
    claims = sample_claims()
    assert_frame_equal(troth.resolve(claims).claims.drop("weight"), claims, check_row_order=False)


def test_a_result_above_the_storage_limit_explains_without_the_claims(monkeypatch):
    monkeypatch.setattr(tables, "MAX_STORED_CLAIMS", 10)
    result = troth.resolve(sample_claims())
    assert list(result.explain("o1").tables) == ["values"]
    with pytest.raises(troth.LimitError):
        result.confusion()
