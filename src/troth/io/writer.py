"""Write output files so that a failure loses nothing, and no cell runs as a spreadsheet formula.

Files are written to a staging directory, flushed to storage, and published by renaming. Publishing replaces
only the files that the directory's manifest lists as unchanged output of troth, and never an input.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from troth.core.errors import InputError, OutputError, mark_option
from troth.core.formatting import escape_control_characters
from troth.io.converters.spreadsheet_text import escape_formulas
from troth.io.durability import sync_directories, sync_tree
from troth.io.journal import recover_directory, replace_files_atomically, unwind_on_termination
from troth.io.manifest import (
    MANIFEST_FILE_NAME,
    ManifestEntry,
    compute_file_checksum,
    format_fingerprint,
    lock_directory,
    matches_manifest_entry,
    read_manifest,
    write_manifest,
)

StrPath = str | os.PathLike[str]

PRIVATE_FILE_MODE = 0o600  # for files that reveal a voter's camp

_OTHER_DIRECTORY_HINT = "Choose another output directory."


def write_table(frame: pl.DataFrame, path: StrPath, format: str = "csv") -> Path:
    """Write `frame` to `path` plus the suffix of `format`, and return that path.

    This writes directly, so `path` should be in a staging directory.
    """
    target_path = Path(f"{os.fspath(path)}.{format}")
    if format == "parquet":
        frame.write_parquet(target_path)
    elif format == "csv":
        sanitize_for_spreadsheet(frame).write_csv(target_path)
    else:
        raise InputError(f"{mark_option('format')} must be csv or parquet; got {format!r}.")
    return target_path


def sanitize_for_spreadsheet(frame: pl.DataFrame) -> pl.DataFrame:
    """Return `frame` with only types that CSV supports, and with formulas escaped in its cells and header."""
    names = escape_formulas(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame(
        [_sanitize_column(column).alias(name) for column, name in zip(frame, names, strict=True)]
    )


def _sanitize_column(column: pl.Series) -> pl.Series:
    """Convert durations to ISO 8601 and lists to comma-separated text, and escape any formulas in text."""
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    if isinstance(column.dtype, pl.List):
        column = column.cast(pl.List(pl.String)).list.join(", ")
    if column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Binary):
        return escape_formulas(column.cast(pl.String))
    return column


def restrict_voter_table(frame: pl.DataFrame, path: Path) -> None:
    """Make `path`, to which `frame` was written, private to its owner if `frame` lists voters."""
    if "voter" in frame.columns:
        path.chmod(PRIVATE_FILE_MODE)


def validate_output_directory(directory: StrPath, inputs: Iterable[object] = ()) -> None:
    """Raise OutputError if `directory` cannot be created or written, or is one of `inputs`.

    Call this before a long computation, so that it fails early.
    """
    with _wrap_write_errors(directory):
        resolved_directory = Path(directory).expanduser().resolve()
        existing_path = _find_existing_ancestor(resolved_directory)
        name = escape_control_characters(existing_path)
        if not existing_path.is_dir():
            raise OutputError(f"{name} is a file, not a directory. {_OTHER_DIRECTORY_HINT}")
        if not os.access(existing_path, os.W_OK):
            raise OutputError(f"Cannot write to {name}: permission denied. {_OTHER_DIRECTORY_HINT}")
        _validate_not_inputs([resolved_directory], inputs)


def write_directory(
    directory: StrPath,
    write: Callable[[Path], object],
    inputs: Iterable[object] = (),
    input_fingerprints: Collection[str] = (),
) -> Path:
    """Call `write` on a staging directory, and replace the previous result in `directory` with its files.

    Other files in `directory` stay. OutputError is raised if a file to replace is an input: either a path
    among `inputs`, whose other elements are ignored, or a managed file in `input_fingerprints`.
    """
    inputs = to_input_list(inputs)
    validate_output_directory(directory, inputs)
    _stage_and_publish(Path(directory), write, inputs, input_fingerprints, is_result=True)
    return Path(directory)


def write_file(
    path: StrPath,
    write: Callable[[Path], object],
    inputs: Iterable[object] = (),
    input_fingerprints: Collection[str] = (),
) -> Path:
    """Call `write` on a staging path with the same file name, and publish that file as `path`.

    Inputs are protected as in `write_directory`. Any result in the same directory stays.
    """
    target_path = Path(path)
    validate_output_directory(target_path.parent)
    if target_path.expanduser().is_dir():
        raise OutputError(
            f"{escape_control_characters(target_path)} is a folder, not a file. Choose another path."
        )
    _stage_and_publish(
        target_path.parent,
        lambda staging_directory: write(staging_directory / target_path.name),
        to_input_list(inputs),
        input_fingerprints,
        is_result=False,
    )
    return target_path


def _stage_and_publish(
    requested_directory: Path,
    write: Callable[[Path], object],
    inputs: list[object],
    input_fingerprints: Collection[str],
    is_result: bool,
) -> None:
    """Call `write` on a staging directory, and move its files into `requested_directory`.

    If `is_result`, the files are a result, and all files of the previous result are removed.
    """
    with unwind_on_termination(), _wrap_write_errors(requested_directory):
        directory = requested_directory.expanduser().resolve()
        # Staging on the target's file system makes publishing a matter of renames.
        existing_ancestor = _find_existing_ancestor(directory)
        work_directory = Path(tempfile.mkdtemp(prefix=".troth-staging-", dir=existing_ancestor))
        try:
            staging_directory = work_directory / "new"
            staging_directory.mkdir()
            write(staging_directory)
            new_entries = _build_manifest_entries(staging_directory, is_result)
            sync_tree(staging_directory)
            if not directory.exists():
                write_manifest(staging_directory, new_entries)
                sync_directories([staging_directory])
                directory.parent.mkdir(parents=True, exist_ok=True)
                try:
                    staging_directory.rename(directory)
                    sync_directories(
                        path for path in directory.parents if path.is_relative_to(existing_ancestor)
                    )
                    return
                except OSError:
                    if not directory.is_dir():  # otherwise another writer has just created it
                        raise
            with lock_directory(directory):
                recover_directory(directory)
                _replace_managed_files(
                    directory, staging_directory, new_entries, inputs, input_fingerprints, is_result
                )
        finally:
            shutil.rmtree(work_directory, ignore_errors=True)


def _build_manifest_entries(directory: Path, is_result: bool) -> dict[str, ManifestEntry]:
    """Return an entry for each file below `directory`, by relative path."""
    return {
        path.relative_to(directory).as_posix(): ManifestEntry(compute_file_checksum(path), is_result)
        for path in directory.rglob("*")
        if path.is_file() and path.name != MANIFEST_FILE_NAME
    }


def _replace_managed_files(
    directory: Path,
    staging_directory: Path,
    new_entries: dict[str, ManifestEntry],
    inputs: list[object],
    input_fingerprints: Collection[str],
    is_result: bool,
) -> None:
    """Replace the superseded files of `directory` with the staged files, in one transaction.

    The caller holds the lock. Before any move, OutputError is raised if that would remove an input, or
    overwrite a symbolic link or a non-empty file that troth did not write or that has changed since.
    """
    old_entries = read_manifest(directory)
    superseded_names = [
        name for name, entry in old_entries.items() if name in new_entries or (is_result and entry.in_result)
    ]
    removable_names = [
        name for name in superseded_names if matches_manifest_entry(directory / name, old_entries[name])
    ]

    _validate_not_inputs([directory / name for name in {*new_entries, *removable_names}], inputs)
    for name in removable_names:
        if format_fingerprint(directory / name, old_entries[name]) in input_fingerprints:
            raise _build_input_overwrite_error(directory / name)
    for name in sorted(new_entries.keys() - removable_names):
        path = directory / name
        if path.is_symlink() or (path.exists() and path.stat().st_size):
            reason = "has changed since troth wrote it" if name in old_entries else "was not written by troth"
            raise OutputError(
                f"{escape_control_characters(path)} {reason}. Move it, or choose another output directory."
            )

    retained_entries = {name: entry for name, entry in old_entries.items() if name not in superseded_names}
    write_manifest(staging_directory, retained_entries | new_entries)
    replace_files_atomically(directory, staging_directory, removable_names, new_entries)


def _validate_not_inputs(target_paths: list[Path], inputs: Iterable[object]) -> None:
    """Raise OutputError if any of `target_paths` is the same file as a path among `inputs`."""
    for data in to_input_list(inputs):
        if not isinstance(data, str | os.PathLike):
            continue
        input_path = Path(data).expanduser()
        if not os.access(input_path, os.F_OK):  # `Path.exists` would raise for a long database URL
            continue
        if any(path.exists() and path.samefile(input_path) for path in target_paths):
            raise _build_input_overwrite_error(input_path)


def _build_input_overwrite_error(path: Path) -> OutputError:
    return OutputError(f"{escape_control_characters(path)} is the input. {_OTHER_DIRECTORY_HINT}")


def to_input_list(inputs: Iterable[object]) -> list[object]:
    """Return `inputs` as a list. A single path is one input, and not a sequence of characters."""
    return [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)


def _find_existing_ancestor(path: Path) -> Path:
    """Return `path` if it exists, and otherwise its closest ancestor that does."""
    return next(candidate for candidate in (path, *path.parents) if candidate.exists())


@contextmanager
def _wrap_write_errors(target_path: StrPath) -> Iterator[None]:
    """Convert I/O errors to an OutputError that names `target_path`."""
    try:
        yield
    except (OSError, pl.exceptions.ComputeError) as error:  # Polars reports a full disk as either
        cause = escape_control_characters(getattr(error, "strerror", None) or error)
        raise OutputError(
            f"Cannot write to {escape_control_characters(target_path)}: {cause}. Nothing was changed."
        ) from error
