"""Flush files and directory entries to storage, so that a power failure cannot reorder the steps of a save.

Without a flush, a rename can reach the disk before the content of the file that it renames.
"""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

_SYNC_THREAD_COUNT = 8  # concurrent flushes share one commit of the file system's journal


def sync_file(path: Path) -> None:
    with path.open("r+b") as file:  # Windows flushes only a handle with write access
        os.fsync(file.fileno())


def sync_directories(directories: Iterable[Path]) -> None:
    """Flush the entries of each distinct directory.

    Errors are ignored, because Windows and some network file systems cannot open or flush a directory.
    """
    for directory in set(directories):
        with suppress(OSError):
            descriptor = os.open(directory, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def sync_tree(directory: Path) -> None:
    """Flush every file and directory below `directory`, and `directory` itself."""
    paths = list(directory.rglob("*"))
    with ThreadPoolExecutor(_SYNC_THREAD_COUNT) as pool:
        list(pool.map(sync_file, filter(Path.is_file, paths)))  # raises the first error
    sync_directories([directory, *filter(Path.is_dir, paths)])
