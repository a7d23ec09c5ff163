"""Read a byte stream in blocks of complete lines."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, TypeVar

import numpy as np

from troth.core.errors import LimitError
from troth.io import limits

Item = TypeVar("Item")

BLOCK_BYTES = 2**23  # the text that is parsed at one time
SAMPLE_BYTES = (
    2**18
)  # the start of a file, from which the header and the number and date formats are inferred
SCAN_BYTES = 2**18  # the bytes that NumPy compares at one time, which fit in the processor's cache


def count_byte(content: bytes, character: bytes) -> int:
    """Count the occurrences of a one-byte `character`, several times faster than `bytes.count`."""
    byte_values = np.frombuffer(content, np.uint8)
    return sum(
        int(np.count_nonzero(byte_values[start : start + SCAN_BYTES] == character[0]))
        for start in range(0, len(content), SCAN_BYTES)
    )


def read_line_block(stream: IO[bytes], byte_count: int, file_name: str, prefix: bytes = b"") -> bytes:
    """Return `prefix`, the next `byte_count` bytes of `stream`, and the bytes through the next line feed.

    Raises LimitError if a line exceeds MAX_LINE_BYTES.
    """
    content = stream.read(byte_count)
    line_remainder = stream.readline(limits.MAX_LINE_BYTES + len(b"\r\n"))
    block = b"".join((prefix, content, line_remainder))
    validate_line_lengths(block, file_name)
    return block


def validate_line_lengths(content: bytes, file_name: str) -> None:
    """Raise LimitError if a line of `content`, without its line ending, exceeds MAX_LINE_BYTES."""
    line_start = 0
    while (max_line_end := line_start + limits.MAX_LINE_BYTES) < len(content):
        search_end = max_line_end + (2 if content.startswith(b"\r\n", max_line_end) else 1)
        line_feed_offset = content.rfind(b"\n", line_start, search_end)
        if line_feed_offset < 0:
            limit = limits.format_byte_size(limits.MAX_LINE_BYTES)
            raise LimitError(f"{file_name} has a line that exceeds the limit of {limit}.")
        line_start = line_feed_offset + 1


def prefetch_items(items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, none of which may be None, while a background thread computes the next one."""
    with ThreadPoolExecutor(1) as pool:
        next_item = pool.submit(next, items, None)
        while (item := next_item.result()) is not None:
            next_item = pool.submit(next, items, None)
            yield item
