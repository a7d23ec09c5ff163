"""The argument `by`: as a column of long and wide tables, and as a mapping or a file."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.systems import simulate_scores, simulate_verdicts

EVALUATION = simulate_verdicts([0.6, 0.6], [0.05, 0.6], prompt_count=100)
KNOWN = EVALUATION.sample_truth(60)
JOINED_ID = pl.format("{}/{}", "prompt", "system")


@pytest.fixture(scope="module")
def expected():
    return troth.resolve(EVALUATION.claims, by="system", known=KNOWN)


def test_prompts_that_recur_in_several_slices_become_separate_objects(expected):
    assert expected.answers.select("object", "slice").rows()[:2] == [("0/A", "A"), ("0/B", "B")]
    assert expected.summary.items() >= {"objects": 200, "known": 60, "slices": 2, "by": "system"}.items()
    assert expected.grade(KNOWN)["accuracy"] == 1


def test_ids_that_lie_in_one_slice_keep_their_type():
    claims = EVALUATION.claims.with_columns(prompt=2 * pl.col("prompt") + (pl.col("system") == "B"))
    assert troth.resolve(claims, by="system").answers.select("object", "slice").rows()[:2] == [
        (0, "A"),
        (1, "B"),
    ]


@pytest.mark.parametrize("form", ["files", "wide", "composite key", "mapping", "slice file", "shuffled"])
def test_every_form_of_the_input_gives_the_same_differences(form, expected, tmp_path, small_shards):
    claims = EVALUATION.claims
    arguments = {"by": "system", "known": KNOWN}
    if form == "files":
        claims.with_columns(pl.col("system") + " ").rename(str.upper).write_csv(
            tmp_path / "in.csv", separator=";"
        )
        KNOWN.write_csv(tmp_path / "known.csv")
        claims = tmp_path / "in.csv"
        arguments["known"] = tmp_path / "known.csv"
    elif form == "wide":
        claims = claims.with_columns(judge=pl.format("judge-{}", "judge")).pivot("judge", values="verdict")
        arguments["wide"] = True
    elif form == "composite key":
        arguments["object"] = "prompt,system"
    elif form == "shuffled":
        claims = claims.sample(fraction=1, shuffle=True, seed=0).cast({"system": pl.Categorical})
    else:
        slices = EVALUATION.truth.select(object=JOINED_ID, slice="system")
        slices.write_csv(tmp_path / "slices.csv")
        claims = claims.select("judge", "verdict", object=JOINED_ID)
        by = dict(slices.rows()) if form == "mapping" else str(tmp_path / "slices.csv")
        arguments = {"by": by, "known": KNOWN.select(object=JOINED_ID, value="verdict")}
    assert_frame_equal(troth.resolve(claims, **arguments).differences, expected.differences, abs_tol=1e-4)


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("sytem", "no column 'sytem' for by=.*Did you mean 'system'"),
        ("gappy", "no slice for 1 object, such as 'x'"),
        ({"y": "A"}, "no slice for 1 object, such as 'x'"),
        (["system", "gappy"], "one column name"),
    ],
)
def test_invalid_slices_raise_an_error_that_names_the_cause(by, message):
    claims = {
        "source": ["a", "a"],
        "object": ["x", "y"],
        "value": [1, 2],
        "system": ["A", "B"],
        "gappy": [" ", "B"],
    }
    with pytest.raises(troth.InputError, match=message):
        troth.resolve(pl.DataFrame(claims), by=by)


def test_the_source_column_cannot_be_the_slices():
    with pytest.raises(troth.InputError, match="is the source column"):
        troth.resolve(EVALUATION.claims.filter(system="A").drop("system"), source="judge", by="judge")


@pytest.mark.parametrize("method", ["auto", "dawid-skene"])
def test_an_object_that_only_the_predictions_have_is_in_no_slice(method):
    ids = [*EVALUATION.truth.select(JOINED_ID).to_series(), "unclaimed"]
    predictions = pl.DataFrame({"object": ids, "pass": 0.6, "fail": 0.4})
    result = troth.resolve(EVALUATION.claims, method, by="system", known=KNOWN, predictions=predictions)
    assert result.answers.filter(pl.col("slice").is_null())["object"].to_list() == ["unclaimed"]
    assert result.shares["slice"].to_list() == ["A", "A", "B", "B"]
    assert "slices" in result.figures()


def test_too_many_slices_are_refused():
    with pytest.raises(troth.LimitError, match="1,001 slices"):
        troth.resolve(
            [("a", index, "x") for index in range(1001)], by={index: index for index in range(1001)}
        )


@pytest.mark.parametrize("simulate", [simulate_verdicts, simulate_scores])
def test_a_loaded_result_answers_new_claims_with_the_correction_of_their_slice(simulate, tmp_path):
    evaluation = simulate([0.6, 0.6], [0.05, 0.6], prompt_count=100)
    known = evaluation.sample_truth(60)
    result = troth.resolve(evaluation.claims, by="system", known=known)
    loaded = troth.load(result.save(tmp_path / "saved"))
    assert_frame_equal(loaded.differences, result.differences)
    assert loaded.tables.keys() == result.tables.keys()

    new_claims = evaluation.claims.filter(system="B").join(known, ["prompt", "system"], "anti")
    answers = loaded.answer(new_claims)
    assert_frame_equal(answers, result.answers.join(answers, "object", "semi"), abs_tol=1e-4)
    unseen = loaded.answer(new_claims.with_columns(system=pl.lit("C")))
    column = "probability" if simulate is simulate_verdicts else "value"
    assert unseen[column].mean() > answers[column].mean() + 0.01  # it lacks the correction of B
    with pytest.raises(troth.InputError, match="no column 'system'"):
        loaded.answer(new_claims.drop("system"))
    assert len(loaded.review_sources(known)) == 5
