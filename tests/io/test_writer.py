"""Escaping of written cells, and atomic replacement of output files."""

import errno
from pathlib import Path

import polars as pl
import pytest

from troth.core.errors import OutputError
from troth.core.formatting import escape_control_characters
from troth.io.writer import write_directory, write_file, write_table


def make_writer(**contents_by_name):
    """Return a callback for `write_directory` that writes these text files."""

    def write_files(directory):
        for name, content in contents_by_name.items():
            (directory / name).write_text(content)

    return write_files


def read_output_files():
    """Return the text of each file in `out` by name, except the manifest."""
    return {path.name: path.read_text() for path in Path("out").iterdir() if path.name != ".troth-files"}


def test_csv_escapes_formulas_but_not_numbers(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(1)", "\t=1", " =1", "＝1", "-"]
    safe_cells = ["-1", "+2.5", "-1e-3", "a=b", "'x", None]
    frame = pl.DataFrame({"=name": formulas + safe_cells, "score": -1.5})
    written = pl.read_csv(write_table(frame, tmp_path / "t"), infer_schema=False)
    assert written["'=name"].to_list() == [f"'{formula}" for formula in formulas] + safe_cells
    assert set(written["score"]) == {"-1.5"}
    assert pl.read_parquet(write_table(frame, tmp_path / "t", "parquet")).equals(frame)


def test_control_characters_are_escaped():
    assert escape_control_characters("\x1b[31mré\n\x9b\u202e[b]") == r"\x1b[31mré\n\x9b\u202e[b]"


def test_result_replaces_the_previous_result_and_preserves_other_files(write_input):
    write_directory("out", make_writer(a="1", stale="1"))
    write_input("mine", "out/notes")
    write_file("out/page", lambda path: path.write_text("page"))
    write_directory("out", make_writer(a="2"))
    assert read_output_files() == {"a": "2", "notes": "mine", "page": "page"}


@pytest.mark.parametrize("was_managed", [False, True])
def test_file_written_by_the_user_is_never_overwritten(write_input, was_managed):
    if was_managed:
        write_directory("out", make_writer(a="ours"))
    write_input("mine", "out/a")
    with pytest.raises(OutputError, match="another output directory"):
        write_directory("out", make_writer(a="2", b="2"))
    with pytest.raises(OutputError, match="another output directory"):
        write_file("out/a", lambda path: path.write_text("2"))
    assert read_output_files() == {"a": "mine"}


@pytest.mark.parametrize("input_path", ["out", "out/a", "out/../out/stale"])
def test_input_is_never_overwritten(write_input, input_path):
    write_directory("out", make_writer(a="1", stale="1"))
    with pytest.raises(OutputError, match="is the input"):
        write_directory("out", make_writer(a="2"), [input_path])
    assert read_output_files() == {"a": "1", "stale": "1"}


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), OutputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_failure_while_staging_changes_nothing(write_input, error, expected_type):
    def write_then_raise(directory):
        (directory / "a").write_text("half")
        raise error

    with pytest.raises(expected_type):
        write_directory("new/out", write_then_raise)
    assert not list(Path().iterdir())
    write_directory("out", make_writer(a="1"))
    with pytest.raises(expected_type):
        write_directory("out", write_then_raise)
    assert read_output_files() == {"a": "1"}


@pytest.mark.parametrize("interrupted_move", range(6))
def test_interruption_is_rolled_back_until_the_commit(write_input, monkeypatch, interrupted_move):
    write_directory("out", make_writer(a="1", b="1"))
    move_indices = iter(range(100))
    original_replace = Path.replace

    def replace_then_interrupt(source_path, target_path):
        original_replace(source_path, target_path)
        if next(move_indices) == interrupted_move:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", replace_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_directory("out", make_writer(a="2", c="2"))
    is_committed = interrupted_move == 5
    assert read_output_files() == ({"a": "2", "c": "2"} if is_committed else {"a": "1", "b": "1"})
    write_directory("out", make_writer(a="3"))
    assert read_output_files() == {"a": "3"}


def test_output_directory_below_a_file_raises(write_input):
    with pytest.raises(OutputError, match="is a file"):
        write_directory(write_input("mine", "out") + "/deeper", make_writer(a="1"))
