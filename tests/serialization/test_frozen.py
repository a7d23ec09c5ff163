"""Every released format must load, explain a row and score new rows. Never regenerate these archives.

Scores of new rows equal those recorded at the time to within 1e-4, with three exceptions in format 1, whose
stored parameters are kept but are applied by the current model:

- `auto` on labels: the same answers, and probabilities within 0.2.
- `auto` on repeated numbers: the same estimates, and interval bounds within 0.3.
- `bridge`: the same vote counts, scores that correlate above 0.97, and at least 80% of the same
  `supported` and `rejected` statuses.

A ranking of likes in format 2 is applied by the current model too. It has the same vote counts, scores that
correlate above 0.9, and no `supported` item that was not supported then.
"""

import zipfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth

FROZEN_VERSIONS = sorted(
    int(path.stem.removeprefix("saved-v")) for path in Path(__file__).parent.glob("saved-v*.zip")
)


def open_archive(version):
    return zipfile.ZipFile(Path(__file__).parent / f"saved-v{version}.zip")


def list_result_names(version):
    with open_archive(version) as archive:
        return sorted({path.split("/")[0] for path in archive.namelist()})


@pytest.mark.parametrize(
    ("version", "name"),
    [(version, name) for version in FROZEN_VERSIONS for name in list_result_names(version)],
)
def test_a_frozen_result_loads_and_scores_new_rows_within_the_stated_tolerance(version, name, tmp_path):
    with open_archive(version) as archive:
        archive.extractall(tmp_path, [path for path in archive.namelist() if path.startswith(f"{name}/")])
    result = troth.load(tmp_path / name)
    new_rows, expected = (
        pl.read_parquet(tmp_path / name / f"{table}.parquet") for table in ("new", "expected")
    )
    if isinstance(result, troth.Ranking):
        key = "item"
        actual = result.score(new_rows)
        first_id = result.items["item"][0]
        refitted = troth.rank(new_rows, result.summary["method"], previous=result)
        assert refitted.summary["shared_with_previous"]["items"] >= 24
    elif isinstance(result, troth.Leaderboard):
        key = "item"
        actual = result.apply(new_rows).table
        first_id = result.items["item"][0]
    else:
        key = "object"
        actual = result.answer(new_rows)
        first_id = result.answers["object"][0]
    for column, tolerance in {
        "resolve-auto-labels": {"probability": 0.2},
        "resolve-auto-repeated-numbers": {"low": 0.3, "high": 0.3},
    }.get(name if version == 1 else None, {}).items():
        assert_frame_equal(
            actual.sort(key).select(column), expected.sort(key).select(column), abs_tol=tolerance
        )
        expected = expected.drop(column)
    actual = actual.select(expected.columns).sort(key, maintain_order=True)
    expected = expected.sort(key, maintain_order=True)
    if version == 1 and result.summary["method"] == "bridge":
        assert actual.select(pl.corr("score", expected["score"])).item() > 0.97
        assert_frame_equal(actual.select("item", "votes"), expected.select("item", "votes"))
        is_decided = expected["status"].is_in(["supported", "rejected"])
        assert (actual["status"] == expected["status"]).filter(is_decided).sum() >= 0.8 * is_decided.sum()
        assert not (result.contested and actual["status"].is_in(["supported", "rejected"]).sum() > 3)
    elif version == 2 and name == "rank-bridge-likes":
        assert actual.select(pl.corr("score", expected["score"])).item() > 0.9
        assert_frame_equal(actual.select("item", "votes"), expected.select("item", "votes"))
        assert (expected.filter(actual["status"] == "supported")["status"] == "supported").all()
    else:
        assert_frame_equal(actual, expected, abs_tol=1e-4)
    assert str(first_id) in result.explain(first_id).title
