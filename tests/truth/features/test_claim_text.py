"""Text that is in the claims' own input."""

import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.exports import make_annotation
from tests.support.features import simulate_texts
from tests.support.predictions import CLAIMS

TEXTS = simulate_texts().head(200).cast({"object": pl.Int64})
CLAIMS_WITH_TEXT = CLAIMS.join(TEXTS, "object", maintain_order="left")


@pytest.fixture(scope="module")
def expected():
    result = troth.resolve(CLAIMS_WITH_TEXT.drop("text"), features=TEXTS)
    assert result.summary["features"]["changed"] > 10
    return result


@pytest.mark.parametrize(
    ("column", "options"),
    [
        ("text", {"features": "text"}),
        ("text", {"features": True}),
        ("body", {"features": "body"}),
        ("body", {"text": "body"}),
        ("text", {"features": CLAIMS_WITH_TEXT}),
    ],
)
def test_a_column_of_the_claims_is_like_a_second_table(expected, column, options):
    result = troth.resolve(CLAIMS_WITH_TEXT.rename({"text": column}), **options)
    assert_frame_equal(result.answers, expected.answers)


def test_a_matrix_may_have_a_column_of_text(expected):
    matrix = CLAIMS_WITH_TEXT.pivot("source", index=["object", "text"])
    unlabelled_row = pl.DataFrame({"object": [200], "text": ["garlic butter recipe"]})
    assert_frame_equal(troth.resolve(matrix, wide=True, features="text").answers, expected.answers)
    matrix = pl.concat([matrix, unlabelled_row], how="diagonal")
    answers = troth.resolve(matrix, wide=True, features="text").answers
    assert answers.filter(claims=0).select("object", "value").rows() == [(200, "v1")]


def test_the_column_is_used_only_on_request():
    assert "features" not in troth.resolve(CLAIMS_WITH_TEXT).summary


def test_new_claims_are_searched_for_the_same_column(expected):
    claims = CLAIMS_WITH_TEXT.rename({"text": "body"})
    result = troth.resolve(claims, features="body")
    assert_frame_equal(result.answer(claims), expected.answer(claims.drop("body"), features=TEXTS))
    assert_frame_equal(result.answer(claims.drop("body")), expected.answer(claims.drop("body")))


def test_the_text_may_be_the_id():
    result = troth.resolve(CLAIMS_WITH_TEXT.drop("object").unique(["source", "text"]), features="text")
    assert result.summary["features"]["changed"] > 10


def test_an_export_gives_its_text_also_for_unlabelled_tasks(expected, tmp_path):
    tasks = [
        {
            "id": object_id,
            "data": {"review": text},
            "annotations": [
                make_annotation(source, topic={"choices": [value]})
                for source, value in CLAIMS.filter(object=object_id)["source", "value"].rows()
            ],
        }
        for object_id, text in TEXTS.rows()
    ]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    answers = troth.resolve(tmp_path / "export.json", features="text").answers
    assert_frame_equal(answers.cast({"object": pl.Int64}).sort("object"), expected.answers, abs_tol=1e-3)

    tasks.append({"id": 200, "data": {"review": "garlic butter recipe"}, "annotations": []})
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    answers = troth.resolve(tmp_path / "export.json", features="text").answers
    assert answers.filter(claims=0).select("object", "value").rows() == [("200", "v1")]


@pytest.mark.parametrize(
    ("column", "options"),
    [("text", {"features": "text"}), ("review", {"features": "review"}), ("text", {"features": True})],
)
def test_an_mturk_batch_gives_the_text_of_an_input_column(expected, column, options, tmp_path):
    names = {"object": "HITId", "source": "WorkerId", "value": "Answer.topic", "text": f"Input.{column}"}
    CLAIMS_WITH_TEXT.rename(names).write_csv(tmp_path / "batch.csv")
    answers = troth.resolve(tmp_path / "batch.csv", **options).answers
    assert_frame_equal(answers.cast({"object": pl.Int64}).sort("object"), expected.answers, abs_tol=1e-3)


def test_numbered_items_of_an_mturk_batch_get_the_text_with_their_number(expected, tmp_path):
    rows = CLAIMS_WITH_TEXT.with_columns(HITId=pl.col("object") // 2, number=pl.col("object") % 2 + 1).rename(
        {"source": "WorkerId", "object": "Input.id", "text": "Input.text", "value": "Answer.topic"}
    )
    rows.pivot("number", index=["HITId", "WorkerId"]).write_csv(tmp_path / "batch.csv")
    answers = troth.resolve(tmp_path / "batch.csv", object="id", features="text").answers
    assert_frame_equal(answers.cast({"object": pl.Int64}).sort("object"), expected.answers, abs_tol=1e-3)


@pytest.mark.parametrize(("features", "message"), [("text", "has no text"), ("body", "no column 'body'")])
def test_a_missing_column_is_an_error(features, message):
    with pytest.raises(troth.InputError, match=message):
        troth.resolve(CLAIMS, features=features)
