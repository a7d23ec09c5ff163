"""Read a text file in any encoding as a stream of UTF-8."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, cast

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.io.readers.files import InputFile

PROBE_BYTES = 2**22  # the start of a file, from which its format and encoding are detected
_LINE_ENDING_PROBE_BYTES = 2**16  # the start of a file, from which its line endings are detected
_TRANSCODE_BYTES = 2**18  # the input that is transcoded at one time


class TextEncodingError(InputError):
    """The file is text, but is not valid in the encoding that was detected or specified."""


@dataclass(frozen=True)
class TextFile:
    """A file with its encoding and line endings."""

    file: InputFile
    encoding: str  # the codec's canonical name
    has_cr_line_endings: bool  # lines end with a carriage return alone, as on classic Mac OS

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the file as UTF-8 whose lines end with a line feed, and skip any byte-order marks."""
        with self.file.open() as stream:
            raw_stream = _Utf8Transcoder(self, stream) if self.is_transcoded else cast(io.RawIOBase, stream)
            buffered_stream = io.BufferedReader(raw_stream)
            while buffered_stream.peek(len(codecs.BOM_UTF8)).startswith(codecs.BOM_UTF8):
                buffered_stream.read(len(codecs.BOM_UTF8))
            yield buffered_stream

    @property
    def is_transcoded(self) -> bool:
        """Whether `open` converts the file's bytes, in which case its stream does not allow seeking."""
        return self.encoding != "utf-8" or self.has_cr_line_endings


def detect_text_format(file: InputFile, head: bytes, encoding: str | None) -> TextFile:
    """Detect the line endings and, if `encoding` is None, the encoding from `head`, the start of `file`."""
    probe = head[:_LINE_ENDING_PROBE_BYTES].replace(b"\0", b"")  # UTF-16 and UTF-32 pad ASCII with zeros
    lone_carriage_return_count = len(re.findall(rb"\r(?![\r\n])", probe))
    has_cr_line_endings = lone_carriage_return_count > probe.count(b"\n")
    return TextFile(file, _normalize_encoding_name(encoding or _detect_encoding(head)), has_cr_line_endings)


def _detect_encoding(head: bytes) -> str:
    """Return the encoding that chardet detects in `head`, or UTF-8 if it detects none."""
    if head.isascii() and b"\0" not in head:  # avoids the slow import of chardet
        return "utf-8"
    import chardet

    detection = chardet.detect(
        head,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(head),
        prefer_superset=True,
        compat_names=False,
    )
    return detection["encoding"] or "utf-8"


def describe_guessed_encoding(encoding: str) -> str:
    """Return the key of the summary's `doubts` that counts the files whose `encoding` was detected."""
    return (
        f"file that is not Unicode, read as {encoding} by a guess "
        "(if letters look wrong, save it as UTF-8 or set --encoding)"
    )


def _normalize_encoding_name(encoding: str) -> str:
    """Return the canonical name of a text encoding; raise InputError if there is no such encoding."""
    try:
        "".encode(encoding)  # rejects codecs that are not text encodings, such as `hex`
        canonical_name = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise InputError(
            f"{mark_option('encoding')} must be a text encoding such as utf-8, cp1252 or utf-16; "
            f"got {quote_value(encoding)}."
        ) from None
    return "utf-8" if canonical_name == "utf-8-sig" else canonical_name


class _Utf8Transcoder(io.RawIOBase):
    """A stream that converts a text file to UTF-8 incrementally, and CR line endings to line feeds."""

    def __init__(self, text_file: TextFile, stream: IO[bytes]) -> None:
        self._file_name = text_file.file.name
        self._stream = stream
        self._encoding = text_file.encoding
        decoder = codecs.getincrementaldecoder(text_file.encoding)()
        self._decoder = io.IncrementalNewlineDecoder(decoder, translate=text_file.has_cr_line_endings)
        self._pending_output = io.BytesIO()
        self._line_number = 1  # of the next input to decode

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        """Copy pending output into `buffer`, transcoding more input if needed. Return the byte count."""
        while not (byte_count := self._pending_output.readinto(buffer)):
            source_bytes = self._stream.read(_TRANSCODE_BYTES)
            try:
                utf8_bytes = self._decoder.decode(source_bytes, final=not source_bytes).encode()
            except UnicodeError as error:
                raise build_encoding_error(
                    self._file_name, self._line_number, self._encoding, error
                ) from None
            if not source_bytes and not utf8_bytes:
                break
            self._pending_output = io.BytesIO(utf8_bytes)
            self._line_number += utf8_bytes.count(b"\n")
        return byte_count


def build_encoding_error(
    file_name: str, first_line_number: int, encoding: str, error: UnicodeError
) -> InputError:
    """Convert `error`, raised for bytes that start on line `first_line_number`, to an error for the user.

    The result is a TextEncodingError, unless zero bytes in supposed UTF-8 show that the file is binary.
    """
    content = error.object if isinstance(error, UnicodeDecodeError) else b""
    error_offset = error.start if isinstance(error, UnicodeDecodeError) else 0
    line_number = first_line_number + content.count(b"\n", 0, error_offset)
    if encoding == "utf-8" and b"\0" in content:
        return InputError(
            f"{file_name} is not a table in a supported format: CSV, TSV, Parquet, JSON, JSON Lines or xlsx, "
            f"uncompressed or in gzip or zip. If it is text, set {mark_option('encoding')}."
        )
    return TextEncodingError(
        f"{file_name}, line {line_number}: the text is not valid {encoding.upper()}. "
        "Save the file as UTF-8 (in Excel, CSV UTF-8). "
        f"For the main input, you can instead set its encoding, as in {mark_option('encoding', 'cp1252')}."
    )


def decode_utf8(content: bytes, file_name: str, first_line_number: int = 1) -> str:
    """Decode `content`; raise InputError with the line number if it is not valid UTF-8."""
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        raise build_encoding_error(file_name, first_line_number, "utf-8", error) from None
