"""Expand paths, directories, archives and standard input into a list of files."""

import atexit
import functools
import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePath
from typing import IO, cast

from troth.core.errors import InputError, LimitError
from troth.core.formatting import escape_control_characters
from troth.io import limits
from troth.io.manifest import list_output_files, record_file_read
from troth.io.readers.files import ZIP_MAGIC, InputFile, build_nesting_error, validate_decompressed_size

_MAX_IN_MEMORY_PIPE_BYTES = 2**26  # a longer pipe is copied to a temporary file
_PROJECT_FILE_NAME = re.compile(r"readme|licen[cs]e|copying|notice|changelog|makefile")


def list_files(paths: Iterable[str | os.PathLike[str]]) -> tuple[list[InputFile], list[InputFile]]:
    """Return the data files at `paths`, in order and without duplicates, and the other files.

    A path that names a file always counts as data. Files in directories and archives are filtered by name.
    """
    files_by_identity: dict[object, InputFile] = {}
    other_files: dict[object, InputFile] = {}
    for path in paths:
        for stored_file in _expand_path(os.fspath(path)):
            for file in _expand_archive(stored_file):
                if _may_be_data(file):
                    files_by_identity.setdefault((file.content, file.archive_members), file)
                    if isinstance(file.content, Path):
                        record_file_read(file.content)
                else:
                    other_files.setdefault((file.content, file.archive_members), file)
                if len(files_by_identity) + len(other_files) > limits.MAX_FILES:
                    raise LimitError(
                        f"{escape_control_characters(path)} exceeds the limit of {limits.MAX_FILES:,} files."
                    )
    return list(files_by_identity.values()), list(other_files.values())


def _may_be_data(file: InputFile) -> bool:
    """Return whether `file` was named explicitly, or has a name that a data file could have."""
    if file.is_explicit:
        return True
    # Label Studio's storage files and the output of `split` have no informative suffix.
    if PurePath(file.name).suffix.lower() in ("", ".txt"):
        return not is_project_file(file)
    return file.has_data_suffix


def is_project_file(file: InputFile) -> bool:
    """Return whether `file` has a name such as `README` or `LICENSE`."""
    return _PROJECT_FILE_NAME.match(file.base_name) is not None


def _expand_path(path_text: str) -> Iterator[InputFile]:
    """Yield the file or pipe at `path_text`, or every file below it. `-` is standard input."""
    if path_text == "-":
        yield InputFile("standard input", _spool_pipe(getattr(sys.stdin, "buffer", io.BytesIO())))
        return
    name = escape_control_characters(path_text)
    try:
        path = Path(path_text).expanduser()
        if not path_text or not path.exists():
            hint = " troth reads only local files, so download it first." if "://" in path_text else ""
            raise InputError(f"There is no file or directory named {name[:300]}.{hint}")
        if path.is_dir():
            for file_path in _walk_directory(path):
                yield InputFile(escape_control_characters(file_path), file_path.resolve(), is_explicit=False)
        elif path.is_file():
            yield InputFile(name, path.resolve())
        else:
            with path.open("rb") as pipe:
                yield InputFile(name, _spool_pipe(pipe))
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot read {name[:300]}: {getattr(error, 'strerror', error)}.") from error


def _walk_directory(directory: Path, parent_outputs: set[Path] | None = None) -> Iterator[Path]:
    """Yield the files below `directory` in natural order, except hidden files and troth's own output.

    `parent_outputs` has the output files that the manifests of parent directories list. It is None for
    the directory that the user passed.
    """
    output_files = list_output_files(directory, is_input_root=parent_outputs is None)
    output_files |= parent_outputs or set()
    for path in sorted(directory.iterdir(), key=lambda child: _get_natural_sort_key(child.name)):
        if _is_hidden(path.name) or path in output_files:
            continue
        # A symbolic link to an ancestor directory would recurse forever.
        if path.is_dir() and not directory.resolve().is_relative_to(path.resolve()):
            yield from _walk_directory(path, output_files)
        elif path.is_file() or not path.exists():  # a broken link is reported when it is opened
            yield path


def _expand_archive(file: InputFile) -> Iterator[InputFile]:
    """Yield the members of `file` recursively if it is a zip archive, and otherwise `file` itself."""
    if not _may_be_data(file) or file.read_head(len(ZIP_MAGIC)) != ZIP_MAGIC:
        yield file
        return
    with file.open() as stream, file.open_zip(stream) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    validate_decompressed_size(file.name, sum(entry.file_size for entry in entries), file.stored_size)
    member_names = {entry.filename for entry in entries}
    if len(member_names) < len(entries):
        raise InputError(f"{file.name} contains two files with the same name. Extract it first.")
    if "[Content_Types].xml" in member_names or "mimetype" in member_names:  # an office document
        yield file
        return
    if len(file.archive_members) == limits.MAX_ARCHIVE_DEPTH:
        raise build_nesting_error(file.name)

    visible_names = {name for name in member_names if not any(map(_is_hidden, PurePath(name).parts))}
    for member_name in sorted(visible_names, key=_get_natural_sort_key):
        member = replace(
            file,
            name=f"{file.name}/{escape_control_characters(member_name)}",
            archive_members=(*file.archive_members, member_name),
            is_explicit=file.is_explicit and len(visible_names) == 1,
        )
        yield from _expand_archive(member)


def _is_hidden(name: str) -> bool:
    """Return whether `name` is a dotfile, an Office lock file, macOS metadata or a Spark marker file."""
    return name.startswith((".", "~$", "__MACOSX", "_SUCCESS")) and name != ".."


def _get_natural_sort_key(name: str) -> list[str]:
    """Return a key that sorts `part10` after `part9`. File order matters, as the last duplicate row wins."""
    return [token.zfill(30) if token.isdigit() else token for token in re.split(r"([0-9]+)", name)]


@functools.lru_cache(maxsize=1)
def _spool_pipe(pipe: IO[bytes]) -> Path | bytes:
    """Return the content of `pipe` as bytes or, if it is long, as a temporary file that lasts until exit.

    A pipe can be read only once, but a sheet is read several times. The cache lets the same pipe be opened
    again.
    """
    head = pipe.read(_MAX_IN_MEMORY_PIPE_BYTES)
    if len(head) < _MAX_IN_MEMORY_PIPE_BYTES:
        return head
    with tempfile.NamedTemporaryFile(prefix="troth-", delete=False) as spool_file:
        atexit.register(Path(spool_file.name).unlink, missing_ok=True)
        spool_file.write(head)
        shutil.copyfileobj(pipe, cast(IO[bytes], spool_file))
    return Path(spool_file.name)
