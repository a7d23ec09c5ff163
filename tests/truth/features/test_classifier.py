"""The effect of `features` on a resolution, and on its answers for new objects."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.crowds import simulate_crowd
from tests.support.doc_examples import run_command
from tests.support.features import simulate_texts, simulate_vectors, to_feature_table
from tests.support.predictions import CLAIMS, TRUTH, simulate_predictions, to_wide_table

FEATURES = {
    "numbers": to_feature_table(simulate_vectors()),
    "text": simulate_texts(),
    "both": to_feature_table(simulate_vectors()).join(simulate_texts(), "object", maintain_order="left"),
}
IS_OLD = pl.col("object") < 500
ONE_CLAIM_EACH = CLAIMS.filter(pl.col("source").str.tail(1).cast(int) == pl.col("object") % 3)


def compute_accuracy(answers):
    return np.mean([TRUTH[int(object_id)] == value for object_id, value in answers["object", "value"].rows()])


@pytest.fixture(scope="module")
def fitted():
    return troth.resolve(CLAIMS.filter(IS_OLD), features=FEATURES["both"].filter(IS_OLD))


@pytest.mark.parametrize("name", FEATURES)
@pytest.mark.parametrize("claims", [CLAIMS, ONE_CLAIM_EACH], ids=["three claims", "one claim"])
def test_informative_features_raise_accuracy(name, claims):
    metrics = troth.resolve(claims, features=FEATURES[name]).grade(TRUTH)
    baseline = troth.resolve(claims).grade(TRUTH)
    assert metrics["accuracy"] > baseline["accuracy"] + 0.08
    assert metrics["log_loss"] < 0.7 * baseline["log_loss"]
    assert metrics["calibration_error"] < min(baseline["calibration_error"] + 0.04, 0.15)


@pytest.mark.parametrize("claims", [CLAIMS, ONE_CLAIM_EACH], ids=["three claims", "one claim"])
@pytest.mark.parametrize(
    "features",
    [
        simulate_vectors(skill=0, column_count=1000),
        simulate_texts(on_topic_share=0),
        np.ones((800, 2)),
        {object_id: f"unique{object_id}" for object_id in range(800)},
        {object_id: chr(0x4E00 + object_id) for object_id in range(800)},
    ],
    ids=["noise", "unrelated text", "constant", "ids as text", "empty vocabulary"],
)
def test_useless_features_change_no_answer(claims, features):
    baseline = troth.resolve(claims)
    result = troth.resolve(claims, features=features)
    assert result.summary["features"]["weight"] == 0
    assert result.answers["value"].equals(baseline.answers["value"])
    np.testing.assert_allclose(result.answers["probability"], baseline.answers["probability"], atol=0.01)


def test_a_classifier_that_learns_the_sources_errors_does_not_confirm_them():
    vectors = simulate_vectors(skill=1)
    claims = [("rule", index, f"v{code}") for index, code in enumerate(vectors[:, :4].argmax(axis=1))]
    baseline = troth.resolve(claims, kind="labels").answers["probability"].mean()
    assert troth.resolve(claims, features=vectors).answers["probability"].mean() < baseline + 0.06


def test_keyword_rules_on_the_same_text_gain_accuracy_but_no_confidence():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=600)
    topics = np.where(rng.random((600, 6)) < 0.5, truth[:, None], rng.integers(3, size=(600, 6)))
    words = topics * 20 + rng.integers(20, size=topics.shape)
    texts = {index: " ".join(f"w{word}x" for word in row) for index, row in enumerate(words)}
    claims = [
        (f"rule-{word}", index, f"v{word // 20}")
        for index, row in enumerate(words)
        for word in set(row[row % 20 < 8])
    ]
    baseline = troth.resolve(claims)
    result = troth.resolve(claims, features=texts)
    confidence = result.answers.filter(pl.col("claims") > 0)["probability"].mean()
    assert confidence == pytest.approx(baseline.answers["probability"].mean(), abs=0.01)
    true_labels = {index: f"v{truth[index]}" for index in baseline.answers["object"]}
    assert result.grade(true_labels)["accuracy"] > baseline.grade(true_labels)["accuracy"]


def test_the_result_is_independent_of_row_order_ids_and_threads(fitted):
    renamed = 10_000 - pl.col("object").cast(pl.Int64)
    claims, features = (
        table.filter(IS_OLD).with_columns(object=renamed).sample(fraction=1, shuffle=True, seed=0)
        for table in (CLAIMS, FEATURES["both"])
    )
    answers = troth.resolve(claims, features=features, threads=1).answers.with_columns(object=renamed)
    assert_frame_equal(answers.sort("object"), fitted.answers, abs_tol=1e-3)


def test_objects_with_no_claim_get_answers_and_are_asked_about():
    result = troth.resolve(CLAIMS.filter(IS_OLD), features=FEATURES["both"])
    assert result.summary["features"]["unclaimed"] == 300
    assert compute_accuracy(result.answers.filter(claims=0)) > 0.85
    assert result.doubtful(20)["claims"].to_list().count(0) > 5
    assert "No source spoke" in result.explain(700).reasons[0]


def test_known_answers_stay_and_train_the_classifier_even_without_claims():
    known = {object_id: TRUTH[object_id] for object_id in range(20, 400)} | {0: "v1", 500: "v2"}
    result = troth.resolve(CLAIMS.filter(pl.col("object") < 10), features=FEATURES["both"], known=known)
    assert (result.summary["known"], result.summary["known_not_found"]) == (382, 0)
    assert result.answers[[0, 500]].select("value", "probability").rows() == [("v1", 1), ("v2", 1)]
    assert compute_accuracy(result.answers.tail(200)) > 0.85


def test_a_loaded_result_answers_new_objects_with_or_without_claims(fitted, tmp_path):
    loaded = troth.load(fitted.save(tmp_path / "out", report=True))
    claims = ONE_CLAIM_EACH.filter(pl.col("object").is_between(500, 649))
    features = FEATURES["both"].filter(~IS_OLD)
    answers = loaded.answer(claims, features=features)
    assert_frame_equal(answers, fitted.answer(claims, features=features))
    assert answers["claims"].to_list() == [1] * 150 + [0] * 150
    assert compute_accuracy(answers.head(150)) > compute_accuracy(loaded.answer(claims)) + 0.15
    assert compute_accuracy(answers.tail(150)) > 0.85
    for no_claims in (None, [], claims.clear()):
        unclaimed_answers = loaded.answer(no_claims, features=features)
        assert_frame_equal(unclaimed_answers.tail(150), answers.tail(150), check_dtypes=False)
    assert "The features change" in (tmp_path / "out/report.html").read_text()


def test_new_claims_may_have_new_sources_labels_and_spellings(fitted):
    claims = [
        ("new", "500", " V1"),
        ("honest-0", "500", "V1"),
        ("new", "a", "other"),
        ("newer", "a", "other"),
    ]
    answers = fitted.answer(claims, features=FEATURES["both"].filter(object=500))
    assert answers["vote"].to_list() == ["v1", "other"]
    assert answers["value"][1] == "other"


@pytest.mark.parametrize("method", ["auto", "dawid-skene"])
def test_answering_the_fitted_claims_with_their_predictions_reproduces_the_fit(method):
    result = troth.resolve(CLAIMS, method, predictions=simulate_predictions())
    answers = result.answer(CLAIMS, predictions=simulate_predictions())
    assert_frame_equal(answers, result.answers, abs_tol=0.01)


def test_features_and_predictions_are_pooled_together():
    features = simulate_vectors(skill=1.5)
    predictions = simulate_predictions(skill=1.5)
    both = troth.resolve(ONE_CLAIM_EACH, features=features, predictions=predictions)
    for options in ({"features": features}, {"predictions": predictions}):
        accuracy = troth.resolve(ONE_CLAIM_EACH, **options).grade(TRUTH)["accuracy"]
        assert both.grade(TRUTH)["accuracy"] > accuracy + 0.02
    assert len(both.answer(predictions=to_wide_table(predictions).head(3))) == 3


@pytest.mark.parametrize("values", [["a"], ["a", "a"], ["a", "b"], [1, 2, 3]])
def test_tiny_inputs_keep_their_claims(values):
    claims = [("ann", index, value) for index, value in enumerate(values)]
    result = troth.resolve(claims, kind="labels", features=dict.fromkeys(range(4), "the same text"))
    assert result.answers["value"].head(len(values)).to_list() == values
    assert len(result.answers) == 4


def test_unsuitable_fits_are_rejected(fitted):
    crowd, _ = simulate_crowd([0.8] * 3, object_count=20)
    with pytest.raises(troth.InputError, match="features= needs a method that gives probabilities"):
        troth.resolve(crowd, "voting", features=FEATURES["text"])
    with pytest.raises(troth.InputError, match="features= is for labels or ratings"):
        troth.resolve([("ann", 0, 1.5)], kind="numbers", features=FEATURES["text"])
    with pytest.raises(troth.InputError, match="this one had none"):
        troth.resolve(crowd).answer(crowd, features=FEATURES["text"])
    with pytest.raises(troth.InputError, match="lacks the numeric column 'column_0'"):
        fitted.answer(features=FEATURES["text"])
    with pytest.raises(troth.InputError, match="has no text, which the fit had"):
        fitted.answer(features=FEATURES["numbers"])
    with pytest.raises(troth.InputError, match="nothing to answer"):
        fitted.answer()


def test_the_commands_take_features(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CLAIMS.filter(IS_OLD).write_csv("claims.csv")
    FEATURES["text"].write_csv("texts.csv")
    run_command("resolve", "claims.csv", "--features", "texts.csv", "--out", "out")
    run_command("next", "out")
    assert pl.read_csv("out/next.csv")["object"].max() >= 500
    run_command("score", "out", "--features", "texts.csv", "--out", "scored")
    assert compute_accuracy(pl.read_csv("scored/answers.csv")) > 0.8


def test_objects_with_no_claim_are_not_counted_in_the_shares():
    claims = CLAIMS.filter(IS_OLD)
    result = troth.resolve(claims, features=simulate_vectors(skill=0))
    assert_frame_equal(result.shares, troth.resolve(claims).shares)


def test_every_known_object_may_have_features_and_no_claim():
    claims = CLAIMS.filter(IS_OLD)
    result = troth.resolve(claims, features=FEATURES["text"], known={700: TRUTH[700]})
    assert result.answers.filter(object=700)["value", "probability"].row(0) == (TRUTH[700], 1)
    assert (result.summary["known"], result.summary["known_not_found"]) == (1, 0)
    with pytest.raises(troth.InputError, match="None of the known objects"):
        troth.resolve(claims, features=FEATURES["text"], known={9000: TRUTH[700]})


def test_an_object_with_an_empty_text_and_no_claim_is_answered():
    texts = dict(FEATURES["text"]["object", "text"].rows())
    result = troth.resolve(CLAIMS, features=texts | {900: ""})
    answers = result.answer(features={901: texts[0], 902: " ", 903: None})
    assert answers["object"].to_list() == [901, 902, 903]
    expected = result.answers.filter(object=900)["probability"].item()
    assert answers["probability"][1:].to_list() == pytest.approx([expected] * 2)
    assert expected < 0.6
