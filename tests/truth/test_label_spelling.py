"""True values that spell a claimed label differently."""

import pytest

import troth

LABELS = ["factual", "opinion"] * 10
CLAIMS = [(source, object_id, label) for object_id, label in enumerate(LABELS) for source in "abc"]

parametrize_uses = pytest.mark.parametrize(
    "use_truth",
    [
        lambda truth, **options: troth.resolve(CLAIMS, known=truth, **options),
        lambda truth, **options: troth.resolve(CLAIMS, **options).grade(truth),
        lambda truth, **options: troth.compare(CLAIMS, methods=["voting", "sums"], truth=truth, **options),
    ],
    ids=["known", "grade", "compare"],
)


@parametrize_uses
@pytest.mark.parametrize("spelling", ["factional", "objective"])
def test_a_label_that_replaces_a_claimed_one_is_refused(use_truth, spelling):
    truth = {index: label.replace("factual", spelling) for index, label in enumerate(LABELS)}
    with pytest.raises(troth.InputError, match=f"{spelling}.*factual.* on 10 objects"):
        use_truth(truth)


@parametrize_uses
def test_one_typo_is_refused_unless_values_are_exact(use_truth):
    truth = dict(enumerate(LABELS)) | {0: "factaul"}
    with pytest.raises(troth.InputError, match=r"factaul.*exact=True"):
        use_truth(truth)
    use_truth(truth, exact=True)


def test_a_label_that_the_sources_miss_is_accepted():
    known = dict(enumerate(LABELS)) | dict.fromkeys(range(0, 12, 2), "satire")
    assert troth.resolve(CLAIMS, known=known).answers["value"][0] == "satire"


def test_labels_that_differ_in_a_number_are_distinct():
    claims = [(source, index, f"class {index % 2}") for index in range(20) for source in "abc"]
    assert troth.resolve(claims, kind="labels", known={0: "class 7"}).answers["value"][0] == "class 7"


@pytest.mark.parametrize(
    ("object_id", "typo", "label"), [(0, "cta", "cat"), (0, "cst", "cat"), (1, "on", "no"), (1, "Act", "cat")]
)
def test_one_edit_of_a_short_label_is_refused(object_id, typo, label):
    claims = [(source, index, ("cat", "no")[index % 2]) for index in range(20) for source in "abc"]
    with pytest.raises(troth.InputError, match=f"'{typo}'.*'{label}'.*exact=True"):
        troth.resolve(claims, "voting", known={object_id: typo})
    assert troth.resolve(claims, "voting", known={object_id: typo}, exact=True).summary["known"] == 1
