"""Saving a result loses neither its inputs nor another result, even with concurrent writers or signals."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

import troth
from tests.support.file_formats import PET_CSV
from tests.support.reading import PET_CLAIMS
from troth.io.writer import write_directory


@pytest.fixture
def managed_directory(write_input):
    """The directory `generated`, with input files that troth wrote and could therefore replace."""

    def write_inputs(directory):
        (directory / "claims.csv").write_text(PET_CSV)
        (directory / "gold.csv").write_text("object,value\np1,cat\n")

    return write_directory("generated", write_inputs)


@pytest.mark.parametrize(
    "compute_result",
    [
        lambda: troth.resolve("generated/claims.csv", "voting"),
        lambda: troth.resolve("generated", "voting"),
        lambda: troth.resolve(PET_CLAIMS, known="generated/gold.csv"),
        lambda: troth.resolve(PET_CLAIMS, "voting").apply("generated/claims.csv"),
        lambda: troth.load(troth.resolve("generated/claims.csv", "voting").save("elsewhere")),
    ],
)
def test_saving_does_not_replace_inputs_that_have_moved(managed_directory, compute_result):
    result = compute_result()
    managed_directory.rename("moved")
    with pytest.raises(troth.OutputError, match="is the input"):
        result.save("moved")
    assert {path.name for path in Path("moved").iterdir()} == {".troth-files", "claims.csv", "gold.csv"}


def test_input_fingerprints_do_not_reveal_the_directory(managed_directory):
    result = troth.resolve(managed_directory.resolve() / "claims.csv", "voting")
    assert str(Path.cwd()) not in repr(result.summary) + result.page()


@pytest.mark.parametrize("output_directory", ["data/out", "data"])
def test_result_inside_the_input_directory_is_not_read_as_input(write_input, output_directory):
    write_input(PET_CSV, "data/claims.csv")
    for _ in range(2):
        result = troth.resolve("data", "voting")
        result.save(output_directory)
    assert result.summary["files_read"] == ["claims.csv"]
    assert "files_ignored" not in result.summary


def test_concurrent_writers_leave_one_complete_result(write_input):
    def save_and_load_repeatedly(object_count):
        claims = [(source, object_id, "x") for source in "ab" for object_id in range(object_count)]
        result = troth.resolve(claims, "voting")
        return {len(troth.load(result.save("live")).answers) for _ in range(15)}

    with ThreadPoolExecutor(2) as pool:
        loaded_object_counts = set().union(*pool.map(save_and_load_repeatedly, (2, 3)))
    assert loaded_object_counts <= {2, 3}
    assert [path.name for path in Path("live").glob(".*")] == [".troth-files"]


def test_durations_are_saved_and_loaded(write_input):
    result = troth.resolve([(source, "lap", timedelta(seconds=90)) for source in "ab"], "voting")
    assert troth.load(result.save("out", report=True)).answers.equals(result.answers)
    assert pl.read_csv("out/answers.csv")["value"].to_list() == ["PT1M30S"]


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="This system has no SIGHUP.")
def test_sighup_leaves_no_staging_directory(write_input):
    program = (
        "import signal, troth.cli, troth.io.writer\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
        "troth.io.writer.write_manifest = lambda *_: signal.raise_signal(signal.SIGHUP)\n"
        "troth.cli.main()"
    )
    arguments = ["resolve", write_input(PET_CSV), "--method", "voting", "--out", "out", "--no-report"]
    process = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert "Aborted" in process.stderr
    assert [path.name for path in Path().iterdir()] == ["in.csv"]
