"""Write and read the files from which a result is loaded. docs/saved.md describes the format.

The files are JSON, Parquet tables and NumPy arrays without pickles, so loading executes no code.
"""

import io
import json
import re
import zipfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from troth.core.errors import InputError
from troth.core.formatting import escape_control_characters, quote_value
from troth.io.journal import locate_committed_file
from troth.io.manifest import (
    INDEX_FILE_NAME,
    LOCK_FILE_NAME,
    MANIFEST_FILE_NAME,
    compute_file_checksum,
    lock_directory,
)
from troth.io.writer import PRIVATE_FILE_MODE, restrict_voter_table

FORMAT_VERSION = 3

_DATA_SUBDIRECTORY = "saved"
_VALUES_PATH = f"{_DATA_SUBDIRECTORY}/values.json"
# The only relative paths that an index may list. None of them leads outside the result's directory.
_DATA_PATH_PATTERN = re.compile(
    rf"(?:{_DATA_SUBDIRECTORY}/)?(?P<stem>\w[\w.-]*)\.(?P<suffix>json|parquet|npy)"
)


@dataclass(frozen=True)
class SavedResult:
    """The content of a saved result, which the job's result class interprets."""

    job: str
    values: dict[str, Any]  # stored as JSON
    tables: dict[str, pl.DataFrame]
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    version: int = FORMAT_VERSION


def write_saved_result(result: SavedResult, staging_directory: Path) -> None:
    """Write the data files and their index. A table that is already there as Parquet is not written again."""
    (staging_directory / _DATA_SUBDIRECTORY).mkdir()
    relative_paths = [_VALUES_PATH]
    for name, table in result.tables.items():
        relative_path = f"{name}.parquet"
        if not (staging_directory / relative_path).exists():
            relative_path = f"{_DATA_SUBDIRECTORY}/{relative_path}"
            table.write_parquet(staging_directory / relative_path, compression="lz4", statistics=False)
            restrict_voter_table(table, staging_directory / relative_path)
        relative_paths.append(relative_path)
    for name, array in result.arrays.items():
        relative_path = f"{_DATA_SUBDIRECTORY}/{name}.npy"
        np.save(staging_directory / relative_path, array, allow_pickle=False)
        if name.startswith("voters."):
            (staging_directory / relative_path).chmod(PRIVATE_FILE_MODE)
        relative_paths.append(relative_path)

    # The file count is stored under a checksum, so that an index that has lost an entry is detected.
    values_json = json.dumps(result.values | {"files": len(relative_paths)}, default=str)
    (staging_directory / _VALUES_PATH).write_text(values_json, encoding="utf-8")
    checksums = {path: compute_file_checksum(staging_directory / path) for path in relative_paths}
    index = {"version": FORMAT_VERSION, "job": result.job, "files": checksums}
    (staging_directory / INDEX_FILE_NAME).write_text(json.dumps(index, indent=2), encoding="utf-8")


def read_saved_result(directory: Path) -> SavedResult:
    """Read and verify a saved result; raise InputError if it is missing, damaged or of a newer format."""
    if not directory.is_dir():
        raise InputError(
            f"{escape_control_characters(directory)} is not a folder. "
            "Pass the directory to which a result was saved."
        )
    try:
        return _read_verified_result(directory)
    except InputError:
        if not any((directory / name).exists() for name in (LOCK_FILE_NAME, MANIFEST_FILE_NAME)):
            raise
        # A result that a writer is replacing appears damaged, so wait for the writer's lock and retry.
        with ExitStack() as stack:
            with suppress(OSError):  # a reader may lack the permission to create the lock file
                stack.enter_context(lock_directory(directory))
            return _read_verified_result(directory)


def write_saved_archive(result: SavedResult) -> bytes:
    """Return the data files and their index as a ZIP archive, without using the file system.

    The index has no checksums, because the archive has its own.
    """
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(_VALUES_PATH, json.dumps(result.values, default=str))
        for name, table in result.tables.items():
            with archive.open(f"{_DATA_SUBDIRECTORY}/{name}.parquet", "w", force_zip64=True) as file:
                table.write_parquet(file, compression="lz4", statistics=False)
        for name, array in result.arrays.items():
            with archive.open(f"{_DATA_SUBDIRECTORY}/{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
        index = {"version": FORMAT_VERSION, "job": result.job, "files": archive.namelist()}
        archive.writestr(INDEX_FILE_NAME, json.dumps(index))
    return buffer.getvalue()


def read_saved_archive(archive_bytes: bytes) -> SavedResult:
    """Read the output of `write_saved_archive`, or a ZIP archive of a saved directory's contents."""
    contents_by_suffix: dict[str, dict[str, Any]] = {".json": {}, ".parquet": {}, ".npy": {}}
    with zipfile.ZipFile(io.BytesIO(archive_bytes)) as archive:
        index = json.loads(archive.read(INDEX_FILE_NAME))
        if index["version"] > FORMAT_VERSION:
            raise InputError(f"The stored result is in format version {index['version']}. Upgrade troth.")
        for relative_path in index["files"]:
            path = zipfile.Path(archive, relative_path)
            contents_by_suffix[path.suffix][path.stem] = _read_data_file(path)
    values = contents_by_suffix[".json"]["values"]
    values.pop("files", None)
    return SavedResult(
        index["job"], values, contents_by_suffix[".parquet"], contents_by_suffix[".npy"], index["version"]
    )


def build_corruption_error(directory: Path, reason: str) -> InputError:
    """Build the error for a saved result in `directory` that is damaged as `reason` describes."""
    return InputError(
        f"The saved result in {escape_control_characters(directory)} is damaged: "
        f"{escape_control_characters(reason)}. "
        "Move the directory away, then compute and save the result again."
    )


def _read_verified_result(directory: Path) -> SavedResult:
    """Read each file in the index after verifying its checksum, and verify that the index is complete."""
    index = _read_index(directory)
    version, job, checksums = index
    contents_by_suffix: dict[str, dict[str, Any]] = {"json": {}, "parquet": {}, "npy": {}}
    for relative_path, expected_checksum in checksums.items():
        path = locate_committed_file(directory, relative_path)
        match = _DATA_PATH_PATTERN.fullmatch(relative_path)
        if not match or not path.is_file():
            raise build_corruption_error(directory, f"{quote_value(relative_path, 80)} is missing")
        try:
            if compute_file_checksum(path) != expected_checksum:
                raise build_corruption_error(directory, f"{relative_path} has changed since it was saved")
            contents_by_suffix[match["suffix"]][match["stem"]] = _read_data_file(path)
        except InputError:  # a subclass of ValueError
            raise
        except PermissionError as error:
            raise InputError(
                f"Cannot read {escape_control_characters(path)}: {error.strerror}. "
                "Files that list voters are readable only by the user who saved them."
            ) from error
        except (OSError, ValueError, EOFError, pl.exceptions.PolarsError) as error:
            reason = f"{relative_path} cannot be read ({str(error)[:200]})"
            raise build_corruption_error(directory, reason) from error

    values = contents_by_suffix["json"].get("values")
    # The index is read again, in case a writer has replaced the result in the meantime.
    if (
        not isinstance(values, dict)
        or values.pop("files", 0) != len(checksums)
        or _read_index(directory) != index
    ):
        raise build_corruption_error(directory, f"{INDEX_FILE_NAME} does not list its files")
    return SavedResult(job, values, contents_by_suffix["parquet"], contents_by_suffix["npy"], version)


def _read_index(directory: Path) -> tuple[int, str, dict[str, str]]:
    """Return the format version, the job's name, and each data file's checksum by relative path."""
    directory_name = escape_control_characters(directory)
    index_path = locate_committed_file(directory, INDEX_FILE_NAME)
    try:
        index = json.loads(index_path.read_bytes())
        version = index["version"]
        if type(version) is not int or version < 1:
            raise ValueError(version)
        if version <= FORMAT_VERSION:
            return version, str(index["job"]), dict(index["files"].items())
    except FileNotFoundError:
        raise InputError(f"{directory_name} holds no saved result: {INDEX_FILE_NAME} is missing.") from None
    except OSError as error:
        raise InputError(f"Cannot read {escape_control_characters(index_path)}: {error.strerror}.") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise build_corruption_error(directory, f"{INDEX_FILE_NAME} cannot be read") from error
    raise InputError(
        f"{directory_name} was saved by a newer troth, in format version {version}. "
        f"This release reads up to version {FORMAT_VERSION}. Upgrade troth to load it."
    )


def _read_data_file(path: Path | zipfile.Path) -> Any:
    """Read a Parquet table, a NumPy array or a JSON value, according to the suffix of `path`."""
    with path.open("rb") as file:
        if path.suffix == ".parquet":
            return pl.read_parquet(file).rechunk()
        if path.suffix == ".npy":
            return np.lib.format.read_array(file, allow_pickle=False)
        return json.load(file)
