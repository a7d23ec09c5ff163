"""The optional inputs of `rank`, in Python and on the command line."""

import polars as pl
import pytest
from click.testing import CliRunner

import troth
from tests.support.planted_camps import SAMPLE_VOTER_GROUPS
from tests.support.samples import sample_votes
from troth.cli.rank import run_rank


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"until": "2024-01-01"}, "needs each vote's time"),
        ({"until": "soon"}, "takes a time"),
        ({"groups": {"nobody": "left"}}, "None of the ids"),
        ({"groups": {}}, "None of the ids"),
        ({"groups": {f"u{index}": index for index in range(100)}}, "the limit is 64"),
        ({"groups": SAMPLE_VOTER_GROUPS, "method": "mean"}, "cannot use groups"),
        ({"seen": [("u1", "nothing")]}, "None of the ids"),
        ({"verified": "no"}, "true or false"),
        ({"resamples": -1}, "whole number"),
    ],
)
def test_invalid_argument_raises(options, message):
    with pytest.raises(troth.InputError, match=message):
        troth.rank(sample_votes(), **options)


def test_rank_command_accepts_groups_seen_verified_until_and_resamples(tmp_path):
    votes = sample_votes().with_columns(time=pl.int_range(pl.len()))
    votes.filter(vote=1).write_csv(tmp_path / "likes.csv")
    votes.select(user="voter", post="item").write_csv(tmp_path / "seen.csv")
    groups = {"participant": list(SAMPLE_VOTER_GROUPS), "n": 0, "group-id": SAMPLE_VOTER_GROUPS.values()}
    pl.DataFrame(groups).write_csv(tmp_path / "groups.csv")
    flags = [f"--{name}={tmp_path / name}.csv" for name in ("groups", "seen")]
    flags += ["--verified", "--until=3000", "--resamples=2", f"--out={tmp_path / 'out'}"]
    assert CliRunner().invoke(run_rank, [str(tmp_path / "likes.csv"), *flags]).exit_code == 0
    summary = troth.load(tmp_path / "out").summary
    assert summary["groups"] == ["left", "right"]
    assert summary["likes_only"]
    assert summary["passes"] > 1000
    assert summary["votes"] == len(votes.head(3001).filter(vote=1))
