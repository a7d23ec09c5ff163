"""Replace several files of a directory as one transaction, with a rollback journal.

A directory that also holds the user's files cannot be replaced by one rename. A transaction has these steps,
each of which consists of renames that are flushed to storage before the next step begins:

1. The new manifest moves into the journal, a hidden subdirectory. This begins the transaction.
2. The superseded files move into the journal.
3. The new files move into the directory, with the index of a saved result last.
4. The new manifest moves from the journal into the directory. This commits the transaction.

Before the commit, each old file is either in the journal or at its own path. If the process is killed, a
reader therefore still finds all of them with `locate_committed_file`, and the next writer restores them.
"""

import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from troth.io.durability import sync_directories
from troth.io.manifest import (
    INDEX_FILE_NAME,
    JOURNAL_DIRECTORY_NAME,
    MANIFEST_FILE_NAME,
    matches_manifest_entry,
    read_manifest,
)

_TERMINATION_SIGNALS = tuple(getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name))


def replace_files_atomically(
    directory: Path, staging_directory: Path, superseded_names: Iterable[str], new_names: Iterable[str]
) -> None:
    """Remove `superseded_names` from `directory`, and move in `new_names` and the staged manifest.

    The names are relative paths. The caller holds the directory's lock. An exception before the commit
    restores the earlier files.
    """
    journal_directory = directory / JOURNAL_DIRECTORY_NAME
    try:
        _move_files([MANIFEST_FILE_NAME], staging_directory, journal_directory)
        sync_directories([directory])  # holds the entry of the new journal
        _move_files(superseded_names, directory, journal_directory)
        _move_files(sorted(new_names, key=lambda name: name == INDEX_FILE_NAME), staging_directory, directory)
        _move_files([MANIFEST_FILE_NAME], journal_directory, directory)
    finally:
        recover_directory(directory)


def recover_directory(directory: Path) -> None:
    """Roll back any uncommitted transaction in `directory`, and delete the journal.

    The caller holds the directory's lock. A file that the user has written since the transaction began is
    not replaced. The function is idempotent, so it may itself be interrupted.
    """
    journal_directory = directory / JOURNAL_DIRECTORY_NAME
    if _has_uncommitted_transaction(directory):
        old_entries = read_manifest(directory)
        new_entries = read_manifest(directory, uncommitted=True)
        for name in sorted(new_entries, key=lambda name: name != INDEX_FILE_NAME):
            # An entry that is equal in both manifests may refer to the old file, which must stay.
            is_changed = name not in old_entries or old_entries[name].checksum != new_entries[name].checksum
            if is_changed and matches_manifest_entry(directory / name, new_entries[name]):
                (directory / name).unlink()
        restorable_names = [
            name
            for name in old_entries
            if (journal_directory / name).is_file() and not (directory / name).exists()
        ]
        _move_files(restorable_names, journal_directory, directory)
    shutil.rmtree(journal_directory, ignore_errors=True)


def locate_committed_file(directory: Path, name: str) -> Path:
    """Return the path that holds the last committed content of the file `name` of `directory`."""
    backup_path = directory / JOURNAL_DIRECTORY_NAME / name
    return (
        backup_path if _has_uncommitted_transaction(directory) and backup_path.exists() else directory / name
    )


def _has_uncommitted_transaction(directory: Path) -> bool:
    journal_directory = directory / JOURNAL_DIRECTORY_NAME
    return (journal_directory / MANIFEST_FILE_NAME).exists() and not journal_directory.is_symlink()


def _move_files(names: Iterable[str], source_directory: Path, target_directory: Path) -> None:
    """Move the files with the relative paths `names` in order, and flush the directories on both sides."""
    subdirectories: set[Path] = set()
    for name in names:
        target_path = target_directory / name
        target_path.parent.mkdir(parents=True, exist_ok=True)
        (source_directory / name).replace(target_path)
        subdirectories.update(Path(name).parents)
    for root in target_directory, source_directory:
        sync_directories(root / subdirectory for subdirectory in subdirectories)


@contextmanager
def unwind_on_termination() -> Iterator[None]:
    """Let the context's cleanup code run before SIGTERM or SIGHUP terminates the process.

    By default these signals end the process at once. In the context they raise SystemExit, and are sent
    again on exit. A signal that the program handles or ignores is left alone. Only the main thread can
    install a handler, so the context has no effect in any other.
    """
    received_signals: list[int] = []

    def raise_exit(signal_number: int, _frame: FrameType | None) -> None:
        received_signals.append(signal_number)
        if len(received_signals) == 1:  # a repeated signal must not interrupt the cleanup
            raise SystemExit(128 + signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    default_signals = [
        number
        for number in _TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(number) == signal.SIG_DFL
    ]
    try:
        for number in default_signals:
            signal.signal(number, raise_exit)
        yield
    finally:
        for number in default_signals:
            signal.signal(number, signal.SIG_DFL)
        if received_signals:
            signal.raise_signal(received_signals[0])
