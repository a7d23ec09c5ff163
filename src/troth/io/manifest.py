"""The manifest: a hidden file in an output directory that lists the files that troth wrote there.

troth replaces or deletes only these *managed* files, and only while their checksums are unchanged.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from troth.io.durability import sync_file

MANIFEST_FILE_NAME = ".troth-files"
INDEX_FILE_NAME = "troth.json"  # marks a directory from which a result can be loaded
LOCK_FILE_NAME = ".troth-lock"
JOURNAL_DIRECTORY_NAME = ".troth-journal"  # exists only while files are being replaced; see journal.py

_CHECKSUM_BLOCK_BYTES = 2**20  # the part of a file that is in memory at one time
_paths_read: ContextVar[set[Path]] = ContextVar("files read")  # set inside `track_managed_inputs`


class ManifestEntry(NamedTuple):
    """One managed file. The manifest stores the fields as a JSON list, in this order."""

    checksum: str
    in_result: bool  # whether it belongs to the directory's result, which the next result replaces entirely


def compute_file_checksum(path: Path) -> str:
    """Return the file's size and CRC-32, which detect that it was edited or replaced."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(_CHECKSUM_BLOCK_BYTES):
            crc = zlib.crc32(block, crc)
    return f"{path.stat().st_size}-{crc:08x}"


def matches_manifest_entry(path: Path, entry: ManifestEntry) -> bool:
    """Return whether `path` is a regular file with the checksum in `entry`."""
    return path.is_file() and not path.is_symlink() and compute_file_checksum(path) == entry.checksum


def read_manifest(directory: Path, uncommitted: bool = False) -> dict[str, ManifestEntry]:
    """Return the entries by relative path, except any that point outside `directory`.

    A missing or corrupt manifest has no entries, so no file counts as managed. With `uncommitted`, the
    manifest is that of an unfinished transaction.
    """
    manifest_directory = directory / JOURNAL_DIRECTORY_NAME if uncommitted else directory
    try:
        stored_entries = json.loads((manifest_directory / MANIFEST_FILE_NAME).read_bytes())
        entries = {name: ManifestEntry(*values) for name, values in stored_entries.items()}
        root = directory.resolve()
        return {name: entry for name, entry in entries.items() if root in (root / name).resolve().parents}
    except (OSError, ValueError, TypeError, AttributeError, RuntimeError):
        return {}


def write_manifest(directory: Path, entries: dict[str, ManifestEntry]) -> None:
    """Write the manifest of `directory`, and flush it to storage."""
    path = directory / MANIFEST_FILE_NAME
    path.write_text(json.dumps(dict(sorted(entries.items()))), encoding="utf-8")
    sync_file(path)


def list_output_files(directory: Path, is_input_root: bool) -> set[Path]:
    """Return the managed files in `directory` that must not be read as input.

    That is all of them, unless the user passed this directory as input (`is_input_root`). It may then hold
    generated data, such as simulated votes, so only the files of a loadable result are returned.
    """
    entries = read_manifest(directory, uncommitted=True) | read_manifest(directory)
    if not is_input_root:
        return {directory / name for name in entries}
    if INDEX_FILE_NAME not in entries:
        return set()
    return {directory / name for name, entry in entries.items() if entry.in_result}


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory` against the writers in all processes."""
    from filelock import FileLock

    with FileLock(directory / LOCK_FILE_NAME):
        try:
            yield
        finally:
            # Deleting is safe while the lock is held: filelock retries if its lock file has disappeared.
            with suppress(OSError):
                (directory / LOCK_FILE_NAME).unlink()


def format_fingerprint(path: Path, entry: ManifestEntry) -> str:
    """Return an identifier of a managed file that survives a move, and does not reveal its directory."""
    return f"{path.name} {entry.checksum}"


def record_file_read(path: Path) -> None:
    """Report a resolved input path to the enclosing `track_managed_inputs`, if there is one."""
    _paths_read.get(set()).add(path)


@contextmanager
def track_managed_inputs() -> Iterator[list[str]]:
    """Yield a list that, on exit, receives the sorted fingerprints of the managed files read in the context.

    Other input files need no protection, because troth never replaces them.
    """
    paths: set[Path] = set()
    fingerprints: list[str] = []
    token = _paths_read.set(paths)
    try:
        yield fingerprints
    finally:
        _paths_read.reset(token)
    for directory in {ancestor for path in paths for ancestor in path.parents}:
        for name, entry in read_manifest(directory).items():
            if directory / name in paths:
                fingerprints.append(format_fingerprint(directory / name, entry))
    fingerprints.sort()
