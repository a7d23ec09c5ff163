"""Open an input file as a stream of decompressed bytes, whether it is on disk, in memory or in an archive."""

import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import IO

from troth.core.errors import InputError, LimitError
from troth.core.formatting import escape_control_characters
from troth.io import limits

ZIP_MAGIC = b"PK\x03\x04"
ZIP_ENCRYPTED_FLAG = 1  # a bit of `ZipInfo.flag_bits`
_GZIP_MAGIC = b"\x1f\x8b"
_BUFFER_READ_BYTES = 2**22  # `read_bounded_stream` checks its limit after each read of this size

_DATA_SUFFIXES = {
    ".csv",
    ".tsv",
    ".tab",
    ".parquet",
    ".pq",
    ".json",
    ".jsonl",
    ".ndjson",
    ".xlsx",
    ".gz",
    ".zip",
}
# What the standard library raises for a file that is unreadable, corrupt or truncated.
_READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    NotImplementedError,
    ValueError,
    OverflowError,
)


@dataclass(frozen=True)
class InputFile:
    """A reference to one file, which can be pickled and opened any number of times."""

    name: str  # as shown in messages
    content: Path | bytes = field(repr=False)  # the file, or the outermost archive that contains it
    archive_members: tuple[str, ...] = ()  # the member to open in each nested zip archive, outermost first
    is_explicit: bool = True  # False if the file was discovered in a directory or an archive

    @property
    def base_name(self) -> str:
        """The name in lower case, without its directory and any `.gz` suffixes."""
        return re.sub(r"(\.gz)+$", "", PurePath(self.name).name.lower())

    @property
    def has_data_suffix(self) -> bool:
        return PurePath(self.name).suffix.lower() in _DATA_SUFFIXES

    @property
    def stored_size(self) -> int:
        """The size of `content` in bytes, before any decompression."""
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    @property
    def uncompressed_path(self) -> Path | None:
        """The file's path on disk, or None if it is compressed, in an archive or in memory."""
        if isinstance(self.content, bytes) or self.archive_members:
            return None
        with self.content.open("rb") as stream:
            return None if _has_magic_number(stream, _GZIP_MAGIC) else self.content

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the decompressed content. Gzip is detected by content, since a suffix may be wrong."""
        with self.wrap_read_errors(), ExitStack() as stack:
            stored_stream: IO[bytes] = (
                io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content.open("rb")
            )
            stream = stack.enter_context(stored_stream)
            for member_name in self.archive_members:
                archive = stack.enter_context(self.open_zip(self._decompress_gzip(stream, stored_stream)))
                entry = archive.getinfo(member_name)
                if entry.flag_bits & ZIP_ENCRYPTED_FLAG:
                    raise InputError(f"{self.name} is password-protected. Extract it first.")
                compressed_bytes = min(self.stored_size, entry.compress_size)
                validate_decompressed_size(self.name, entry.file_size, compressed_bytes)
                stream = stack.enter_context(archive.open(entry))
            yield self._decompress_gzip(stream, stored_stream)

    def open_zip(self, stream: IO[bytes]) -> zipfile.ZipFile:
        """Open `stream` as a zip archive. That needs random access, so a gzip stream is read into memory."""
        if not stream.seekable():
            stream = io.BytesIO(read_bounded_stream(stream, self.name, "Decompress it first."))
        return zipfile.ZipFile(stream)

    def _decompress_gzip(self, stream: IO[bytes], stored_stream: IO[bytes]) -> IO[bytes]:
        """Remove up to MAX_ARCHIVE_DEPTH layers of gzip from the seekable `stream`, which may have none."""
        if not _has_magic_number(stream, _GZIP_MAGIC):
            return stream
        for _ in range(limits.MAX_ARCHIVE_DEPTH):
            stream = io.BufferedReader(_BoundedGzipStream(self.name, stream, stored_stream))
            if not stream.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC):
                return stream
        raise build_nesting_error(self.name)

    @contextmanager
    def wrap_read_errors(self) -> Iterator[None]:
        """Convert I/O and decompression errors to an InputError that names this file."""
        try:
            yield
        except InputError:  # a subclass of ValueError, which is in _READ_ERRORS
            raise
        except _READ_ERRORS as error:
            cause = getattr(error, "strerror", None) or f"it is corrupt or truncated ({error})"
            raise InputError(f"Cannot read {self.name}: {escape_control_characters(cause)}.") from error

    def read_head(self, byte_count: int) -> bytes:
        """Return the first `byte_count` decompressed bytes."""
        with self.open() as stream:
            return stream.read(byte_count)

    def read_bytes(self, limit_hint: str) -> bytes:
        """Return all decompressed bytes, within the limit of `read_bounded_stream`."""
        with self.open() as stream:
            return read_bounded_stream(stream, self.name, limit_hint)


class _BoundedGzipStream(io.RawIOBase):
    """A gzip stream that checks the size limits on each read, because gzip states no reliable size."""

    def __init__(self, file_name: str, gzip_stream: IO[bytes], stored_stream: IO[bytes]) -> None:
        self._file_name = file_name
        self._stream = gzip.GzipFile(fileobj=gzip_stream)
        self._stored_stream = (
            stored_stream  # the outermost file, whose position is the compressed size so far
        )

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        byte_count = self._stream.readinto(buffer)
        validate_decompressed_size(self._file_name, self._stream.tell(), self._stored_stream.tell())
        return byte_count


def read_bounded_stream(stream: IO[bytes], file_name: str, limit_hint: str, prefix: bytes = b"") -> bytes:
    """Return `prefix` and the rest of `stream`.

    If together they exceed MAX_BUFFERED_FILE_BYTES, raise a LimitError that ends in `limit_hint`.
    """
    buffer = io.BytesIO(prefix)
    buffer.seek(0, io.SEEK_END)
    while buffer.tell() <= limits.MAX_BUFFERED_FILE_BYTES:
        if not (block := stream.read(_BUFFER_READ_BYTES)):
            return buffer.getvalue()
        buffer.write(block)
    limit = limits.format_byte_size(limits.MAX_BUFFERED_FILE_BYTES)
    raise LimitError(f"{file_name} exceeds the limit of {limit} for its format. {limit_hint}")


def build_nesting_error(file_name: str) -> LimitError:
    return LimitError(
        f"{file_name} exceeds the limit of {limits.MAX_ARCHIVE_DEPTH} nested archives. Extract it first."
    )


def validate_decompressed_size(file_name: str, decompressed_bytes: int, compressed_bytes: int) -> None:
    """Raise LimitError if the decompressed size or the compression ratio suggests a decompression bomb."""
    max_bytes_by_ratio = max(
        limits.COMPRESSION_CHECK_MIN_BYTES, limits.MAX_COMPRESSION_RATIO * compressed_bytes
    )
    if decompressed_bytes > limits.MAX_DECOMPRESSED_BYTES:
        limit = limits.format_byte_size(limits.MAX_DECOMPRESSED_BYTES)
    elif decompressed_bytes > max_bytes_by_ratio:
        limit = f"{limits.MAX_COMPRESSION_RATIO} times its compressed size"
    else:
        return
    raise LimitError(
        f"{file_name} exceeds the limit of {limit} when decompressed. If you trust it, decompress it first."
    )


def _has_magic_number(stream: IO[bytes], magic: bytes) -> bool:
    """Return whether `stream`, which must be at its start, begins with `magic`; then rewind it."""
    first_bytes = stream.read(len(magic))
    stream.seek(0)
    return first_bytes == magic
