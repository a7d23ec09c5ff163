import datetime
import json
import shutil
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.samples import sample_claims, sample_votes
from troth.bridging.methods.registry import METHODS as RANKERS
from troth.io import serialization
from troth.io.manifest import compute_file_checksum
from troth.truth.kinds.registry import METHOD_KINDS as RESOLVERS


@pytest.fixture
def saved_directory(tmp_path):
    return troth.rank(sample_votes(), "intercept").save(tmp_path / "result")


def assert_equal_results(first, second):
    assert type(first) is type(second)
    assert json.loads(json.dumps(first.summary)) == second.summary
    assert list(first.tables) == list(second.tables)
    for name, table in first.tables.items():
        assert_frame_equal(table, second.tables[name], check_exact=True)


def edit_index(saved_directory, change):
    index = json.loads((saved_directory / "troth.json").read_text())
    change(index)
    (saved_directory / "troth.json").write_text(json.dumps(index))


@pytest.mark.parametrize("method", RANKERS)
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_loaded_ranking_behaves_like_the_original(method, format, tmp_path):
    ranking = troth.rank(sample_votes(), method)
    new_rows = sample_votes(seed=1, voter_count=170, item_count=45)
    loaded = troth.load(troth.load(ranking.save(tmp_path, format)).save(tmp_path, format))
    assert_equal_results(ranking, loaded)
    assert_frame_equal(ranking.score(new_rows), loaded.score(new_rows), check_exact=True)
    assert str(ranking.explain("i3")) == str(loaded.explain("i3"))
    assert_equal_results(
        troth.rank(new_rows, method, previous=ranking), troth.rank(new_rows, method, previous=tmp_path)
    )
    assert (tmp_path / "saved" / "items.parquet").exists() == (format == "csv")


@pytest.mark.parametrize(
    ("method", "kind"), [(name, kind) for name, kinds in RESOLVERS.items() for kind in kinds]
)
def test_a_loaded_resolution_behaves_like_the_original(method, kind, tmp_path):
    result = troth.resolve(sample_claims(kind, object_count=20), method, kind)
    new_rows = sample_claims(kind, 1, 14, 10)
    loaded = troth.load(result.save(tmp_path))
    assert_equal_results(result, loaded)
    assert_frame_equal(result.answer(new_rows), loaded.answer(new_rows), check_exact=True)
    assert str(result.explain("o3")) == str(loaded.explain("o3"))


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "=1+1", "NA", 'a,"b"\nc', "貓"],
        pl.Series([2**64 - 1, 2**64 - 2], dtype=pl.UInt64),
        [2**100, -1],
        [0.1, 0.25],
        [Decimal("1.10"), Decimal("2.20")],
        [datetime.date(2024, 1, 2), datetime.date(2024, 2, 1)],
        [True, False],
    ],
    ids=lambda ids: str(pl.Series(ids).dtype),
)
def test_ids_keep_their_values_and_types(ids, tmp_path):
    ids = pl.Series(ids)
    votes = pl.DataFrame({"voter": ids, "item": ids, "vote": 1})
    loaded = troth.load(troth.rank(votes).save(tmp_path))
    for column in (loaded.items["item"], loaded.voters["voter"], loaded.score(votes)["item"]):
        assert column.sort().equals(ids.sort(), check_dtypes=True)
    assert loaded.explain(ids[0]).summary["item"] == ids[0]
    answers = troth.load(
        troth.resolve(votes.rename({"voter": "source", "item": "object", "vote": "value"})).save(tmp_path)
    ).answers
    assert answers["object"].equals(ids.sort(), check_dtypes=True)


@pytest.mark.parametrize("corruption", ["delete", "truncate", "flip a bit"])
def test_corruption_of_any_saved_file_gets_a_clear_error(saved_directory, corruption):
    for path in [saved_directory / "troth.json", *(saved_directory / "saved").iterdir()]:
        contents = path.read_bytes()
        if corruption == "delete":
            path.unlink()
        else:
            path.write_bytes(
                contents[:-9]
                if corruption == "truncate"
                else contents[:-9] + bytes([contents[-9] ^ 1]) + contents[-8:]
            )
        with pytest.raises(troth.InputError, match=r"damaged|troth\.json is missing"):
            troth.load(saved_directory)
        path.write_bytes(contents)
    assert troth.load(saved_directory).summary["method"] == "intercept"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index.update(version=99, files=None), "newer troth"),
        (lambda index: index.update(version="1"), "damaged"),
        (lambda index: index.update(job="resolve"), "damaged"),
        (lambda index: index.update(files=[]), "damaged"),
        (lambda index: index["files"].pop("saved/shared.ridge.npy"), "damaged"),
        (lambda index: index["files"].update({"../outside.json": ""}), "damaged"),
    ],
)
def test_an_index_that_is_newer_or_wrong_gets_a_clear_error(saved_directory, change, message):
    edit_index(saved_directory, change)
    with pytest.raises(troth.InputError, match=message):
        troth.load(saved_directory)


@pytest.mark.parametrize("array", [np.array([{"pickled": 1}]), np.zeros(3)], ids=["pickle", "too short"])
def test_an_array_that_troth_would_not_write_is_rejected_despite_its_checksum(saved_directory, array):
    name = "saved/voters.intercept.npy"
    np.save(saved_directory / name, array)
    edit_index(
        saved_directory,
        lambda index: index["files"].update({name: compute_file_checksum(saved_directory / name)}),
    )
    with pytest.raises(troth.InputError, match="damaged"):
        troth.load(saved_directory)


def test_a_path_without_a_saved_result_gets_a_clear_error(tmp_path):
    for path, message in ((tmp_path, "holds no saved"), (tmp_path / "none", "not a folder"), (None, "path")):
        with pytest.raises(troth.InputError, match=message):
            troth.load(path)


def test_csv_tables_may_be_edited_and_the_directory_moved(saved_directory, tmp_path):
    (saved_directory / "items.csv").write_text("mine")
    assert len(troth.load(shutil.move(saved_directory, tmp_path / "moved [1]*")).items) == 40


def test_a_save_that_fails_leaves_the_earlier_result(saved_directory, monkeypatch):
    def raise_disk_full(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "save", raise_disk_full)
    with pytest.raises(troth.OutputError, match="No space"):
        troth.rank(sample_votes(), "mean").save(saved_directory)
    assert troth.load(saved_directory).summary["method"] == "intercept"


def test_a_load_concurrent_with_a_save_gives_the_complete_new_result(saved_directory, monkeypatch):
    newer = troth.rank(sample_votes(seed=1), "intercept")
    read_file = serialization._read_data_file

    def save_during_read(path):
        if path.name == "voters.parquet":
            monkeypatch.setattr(serialization, "_read_data_file", read_file)
            newer.save(saved_directory)
        return read_file(path)

    monkeypatch.setattr(serialization, "_read_data_file", save_during_read)
    assert_equal_results(newer, troth.load(saved_directory))
