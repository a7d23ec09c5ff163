"""Inference and validation of numeric vote scales."""

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import troth
from troth.cli.app import app


def build_votes(counts):
    """Return `counts[value]` votes for each value, all on an item named after the value."""
    values = [vote for vote, count in counts.items() for _ in range(count)]
    return [(voter, str(vote), vote) for voter, vote in enumerate(values)]


def infer_scale_bounds(counts, **options):
    """Return the (down, up) ends of the scale on which the votes are read."""
    scale = troth.rank(build_votes(counts), "mean", **options).summary["vote_scale"]
    return scale["down"], scale["up"]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({4: 50, 5: 50}, (1, 5)),
        ({1: 1, 4: 150, 5: 150}, (1, 5)),
        ({2: 9, 3: 9, 4: 9}, (1, 5)),
        ({1: 30, 2: 30, 3: 30}, (1, 3)),
        ({1: 99, 2: 99, 3: 99, 4: 99, 5: 2}, (1, 5)),
        ({0.5: 1, 1: 20, 2.5: 90, 5: 90}, (0.5, 5)),
        ({5: 9, 8: 9, 9: 9}, (1, 10)),
        (dict.fromkeys(range(11), 9), (0, 10)),
        ({0: 40, 1: 30, 2: 30}, (0, 2)),
        ({0: 50, 100: 50}, (0, 100)),
        (dict.fromkeys(range(0, 101, 25), 9), (0, 100)),
        ({35: 9, 60: 9, 95: 9}, (0, 100)),
        ({-1: 1, 1: 500}, (-1, 1)),
        ({-1: 20, 0: 20, 1: 20, 2: 20}, (-2, 2)),
        ({-3: 9, 0: 9, 3: 9}, (-3, 3)),
    ],
)
def test_standard_scales_are_inferred(counts, expected):
    assert infer_scale_bounds(counts) == expected


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({-1: 200, 1: 300, 11: 1}, "'11' is outside"),
        ({0: 200, 1: 300, -1: 1}, "'-1' is outside"),
        ({0.1: 1, **dict.fromkeys(range(1, 6), 50)}, "'0.1' is outside"),
        ({1: 300, 5: 1}, "'5' is outside"),
        ({1: 9, 2: 9, 3: 9, 4: 9, 5: 9, 55: 1}, "'55' is outside"),
        ({1: 9, 2: 9, 3: 9, 4: 9, 5: 9, 99: 9}, "'99' is outside"),
        ({0: 30, 1: 30, 9: 9}, "'9' is outside"),
        (dict.fromkeys(range(6), 9), "'0' may be the lowest vote, or may mean unrated"),
        ({0: 200, **dict.fromkeys(range(1, 11), 9)}, "'0' may be"),
        ({-1: 9, **dict.fromkeys(range(1, 6), 9)}, "'-1' may be"),
        ({-99: 9, **dict.fromkeys(range(1, 6), 9)}, "'-99' may be"),
    ],
)
def test_outliers_and_sentinels_raise(counts, message):
    with pytest.raises(troth.InputError, match=f"{message}.*abstain=.*scale="):
        infer_scale_bounds(counts)


def test_abstain_or_scale_resolves_an_ambiguous_zero():
    star_counts = dict.fromkeys(range(6), 9)
    assert infer_scale_bounds(star_counts, abstain=0) == (1, 5)
    assert infer_scale_bounds(star_counts, scale=(0, 5)) == (0, 5)


def test_command_accepts_scale_and_reports_the_line_of_an_outlier(tmp_path):
    path = tmp_path / "votes.csv"
    path.write_text("voter,item,vote\na,x,2\nb,x,3\nc,y,4\n")
    arguments = ["rank", str(path), "--method", "mean", "--json", "--scale"]
    assert '"down": 2.0, "up": 4.0' in CliRunner().invoke(app, [*arguments, "2-4"]).output
    assert "line 4: '4' is outside" in str(CliRunner().invoke(app, [*arguments, "1,3"]).exception)


@pytest.mark.parametrize("scale", [5, (1, 1), (1, 2, 3), "stars", (0, float("inf"))])
def test_scale_must_be_two_different_finite_numbers(scale):
    with pytest.raises(troth.InputError, match="scale= takes"):
        infer_scale_bounds({1: 2}, scale=scale)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sampled_from([(0, 1), (-1, 1), (-1, 0, 1), (1, 2, 3, 4, 5), (4, 5)]), st.integers(-20, 120))
def test_one_extra_vote_never_changes_the_values_of_other_votes(levels, extra_vote):
    def compute_scores(votes):
        return troth.rank(votes, "mean").items.select("item", "score", "passes").rows()

    baseline_votes = build_votes(dict.fromkeys(levels, 20))
    try:
        rows = compute_scores([*baseline_votes, (-1, "other", extra_vote)])
        assert [row for row in rows if row[0] != "other"] == compute_scores(baseline_votes)
    except troth.InputError as error:
        assert f"'{extra_vote}'" in str(error)
