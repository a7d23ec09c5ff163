"""Agreement within each question or slice."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.systems import simulate_scores
from troth.truth.slices.questions import find_questions


def simulate_guesses(values_by_question):
    """Three sources answer each question about 100 tasks at random."""
    rng = np.random.default_rng(0)
    rows = [
        (source, task, question, values[rng.integers(2)])
        for question, values in values_by_question.items()
        for source in "abc"
        for task in range(100)
    ]
    return pl.DataFrame(rows, ["source", "object", "question", "value"], orient="row")


def test_random_answers_to_questions_with_different_labels_show_no_agreement():
    result = troth.resolve(simulate_guesses({"clearer": ["first", "second"], "tone": ["cold", "warm"]}))
    alphas = result.agreement.filter(measure="alpha")
    assert alphas["slice"].to_list() == ["clearer", "tone"]
    assert alphas["value"].abs().max() < 0.15
    assert "within 2 questions" in result.agreement_in_words()[0]
    assert result.label_agreement()["alpha"].abs().max() < 0.15
    assert np.abs(result.pair_agreement().select("alpha", "cohen_kappa")).max() < 0.15
    assert result.review_sources()["skill"].abs().max() < 0.15


def test_tags_are_compared_with_chance_within_their_slice():
    claims = simulate_guesses({"A": [["x"], ["y"]], "B": [["v"], ["w"]]})
    alphas = troth.resolve(claims, kind="tags", by="question").agreement.filter(measure="alpha")
    assert alphas["slice"].to_list() == ["A", "B"]
    assert alphas["value"].abs().max() < 0.15


@pytest.mark.parametrize("kind", ["labels", "ratings", "numbers"])
def test_the_agreement_of_a_slice_is_that_of_its_claims_alone(kind):
    claims = simulate_scores([2, 4], [0, 0], prompt_count=50, is_rating=True).claims
    sliced = troth.resolve(claims, kind=kind, by="system").agreement
    alone = troth.resolve(claims.filter(system="B").drop("system"), kind=kind).agreement
    assert_frame_equal(sliced.filter(slice="B").drop("slice"), alone)


def test_a_question_may_contain_a_slash():
    objects = pl.Series(["img/1/ok y/n", "img/1/tone"])
    assert find_questions(objects, ["ok y/n", "tone"]).to_list() == ["ok y/n", "tone"]


def test_by_question_slices_an_export(tmp_path):
    path = tmp_path / "batch.csv"
    rows = [
        f"H{task},S{task}{worker},W{worker},Submitted,first,cold" for task in range(3) for worker in range(2)
    ]
    path.write_text(
        "\n".join(["HITId,AssignmentId,WorkerId,AssignmentStatus,Answer.clearer,Answer.tone", *rows])
    )
    assert troth.resolve(path, by="question").answers["slice"].to_list() == ["clearer", "tone"] * 3
    with pytest.raises(troth.InputError, match="table of object and slice"):
        troth.resolve(path, by="WorkerId")
