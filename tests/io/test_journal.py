"""A process that is terminated at any step of a save leaves one complete result."""

import errno
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import troth
from tests.support.samples import sample_votes
from troth.io.writer import write_file

posix_only = pytest.mark.skipif(os.name != "posix", reason="This test needs POSIX signals and file modes.")

# Saves to `out`, and sends itself the signal argv[1] before the fourth rename.
INTERRUPTED_SAVE_PROGRAM = """
import itertools, os, sys, troth
result = troth.resolve([("a", "o", "new")], "voting")
rename_counter = itertools.count(1)
def send_signal(event, _):
    if event == "os.rename" and next(rename_counter) == 4:
        os.kill(os.getpid(), int(sys.argv[1]))
sys.addaudithook(send_signal)
result.save("out")
"""


def resolve_value(value):
    return troth.resolve([("a", "o", value)], "voting")


def load_value(directory):
    return troth.load(directory).answers["value"].item()


def list_hidden_names(directory):
    return [path.name for path in Path(directory).glob(".*")]


def snapshot_each_move(monkeypatch, directory, action):
    """Run `action`, and return copies of `directory` as SIGKILL after each of its moves would leave it."""
    snapshots = []
    original_replace = Path.replace

    def replace_then_copy(source_path, target_path):
        original_replace(source_path, target_path)
        snapshots.append(Path(shutil.copytree(directory, f"{directory}-{len(snapshots)}")))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_then_copy)
        action()
    return snapshots


@pytest.mark.parametrize("new_format", ["csv", "parquet"])
def test_every_intermediate_state_loads_and_recovers(write_input, monkeypatch, new_format):
    resolve_value("old").save("out")
    write_input("mine", "out/notes.md")
    snapshots = snapshot_each_move(monkeypatch, "out", lambda: resolve_value("new").save("out", new_format))
    assert [load_value(path) for path in snapshots] == ["old"] * (len(snapshots) - 1) + ["new"]
    for directory in snapshots[:-1]:
        write_file(directory / "page.html", lambda path: path.write_text("page"))
        assert load_value(directory) == "old"
        assert "old" in (directory / "answers.csv").read_text()
        assert not list(directory.glob("*.parquet"))
        assert (directory / "notes.md").read_text() == "mine"
        assert not (directory / ".troth-journal").exists()


def test_interrupted_recovery_loads_and_can_be_repeated(write_input, monkeypatch):
    resolve_value("old").save("out")
    directory = snapshot_each_move(monkeypatch, "out", lambda: resolve_value("new").save("out"))[-2]
    snapshots = snapshot_each_move(monkeypatch, directory, lambda: resolve_value("next").save(directory))
    assert [load_value(path) for path in snapshots] == ["old"] * (len(snapshots) - 1) + ["next"]
    assert load_value(resolve_value("last").save(snapshots[2])) == "last"


def test_partial_first_result_is_neither_loaded_nor_read_as_input(write_input, monkeypatch):
    write_input("source,object,value\na,o,input\n", "out/claims.csv")
    snapshots = snapshot_each_move(monkeypatch, "out", lambda: resolve_value("new").save("out"))
    for directory in snapshots[:-2]:
        with pytest.raises(troth.InputError, match="holds no saved result"):
            troth.load(directory)
        assert troth.resolve(directory, "voting").summary["files_read"] == ["claims.csv"]
        assert load_value(resolve_value("next").save(directory)) == "next"


def test_recovery_keeps_a_file_that_the_user_has_since_written(write_input, monkeypatch):
    resolve_value("old").save("out")
    directory = snapshot_each_move(monkeypatch, "out", lambda: resolve_value("new").save("out"))[-2]
    (directory / "answers.csv").write_text("mine")
    with pytest.raises(troth.OutputError, match="has changed"):
        resolve_value("next").save(directory)
    assert (directory / "answers.csv").read_text() == "mine"
    assert load_value(directory) == "old"


@posix_only
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_signal_during_save_keeps_the_earlier_result(write_input, signal_name):
    signal_number = int(getattr(signal, signal_name))
    resolve_value("old").save("out")
    process = subprocess.run([sys.executable, "-c", INTERRUPTED_SAVE_PROGRAM, str(signal_number)])
    assert process.returncode == -signal_number
    assert load_value("out") == "old"
    if signal_name == "SIGTERM":
        assert list_hidden_names("out") == [".troth-files"]
    assert load_value(resolve_value("next").save("out")) == "next"


@posix_only
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_files_with_voters_are_private(tmp_path, format):
    ranking = troth.rank(sample_votes(), "intercept")
    previous_umask = os.umask(0o022)
    try:
        for _ in range(2):  # creates the directory, and then replaces its files
            directory = ranking.save(tmp_path / "out", format)
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in directory.rglob("*.*")}
            assert {mode for name, mode in modes.items() if "voters." in name} == {0o600}
            assert modes[f"items.{format}"] == 0o644
    finally:
        os.umask(previous_umask)


@posix_only
@pytest.mark.parametrize("has_earlier_result", [False, True])
def test_content_is_flushed_before_each_rename_and_entries_after(
    write_input, monkeypatch, has_earlier_result
):
    if has_earlier_result:
        resolve_value("old").save("parent/out")
    original_replace = Path.replace
    flushed_inodes = set()
    pending_directory_inodes = set()  # of the directories that received an entry since their last flush

    def record_flush(descriptor):
        flushed_inodes.add(os.fstat(descriptor).st_ino)
        pending_directory_inodes.discard(os.fstat(descriptor).st_ino)

    def check_rename(source_path, target_path):
        if ".troth-staging-" in str(source_path):
            assert {path.stat().st_ino for path in [source_path, *source_path.rglob("*")]} <= flushed_inodes
        if source_path.name == ".troth-files":  # begins or commits a transaction
            assert not pending_directory_inodes
        original_replace(source_path, target_path)
        pending_directory_inodes.add(target_path.parent.stat().st_ino)

    monkeypatch.setattr(os, "fsync", record_flush)
    monkeypatch.setattr(Path, "replace", check_rename)
    monkeypatch.setattr(Path, "rename", check_rename)
    assert load_value(resolve_value("new").save("parent/out")) == "new"
    assert Path("parent/out/troth.json").stat().st_ino in flushed_inodes
    assert not pending_directory_inodes


def test_failed_flush_keeps_the_earlier_result(write_input, monkeypatch):
    def raise_io_error(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    resolve_value("old").save("out")
    monkeypatch.setattr(os, "fsync", raise_io_error)
    with pytest.raises(troth.OutputError, match="Input/output error"):
        resolve_value("new").save("out")
    assert load_value("out") == "old"
