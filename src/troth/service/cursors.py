"""The cursor of a feed: the set of items returned so far, identified by their numbers.

Scores change between requests, so an offset would repeat some items and skip others. A page therefore
consists of the highest-ranked items that are not in its cursor. This is stateless, and works across refits,
restarts and processes.

A small, sparse set is written as a list, such as `.7.5120`, whose cost does not depend on the number of items
in the forum. Any other set is written as unpadded URL-safe Base64 of its compressed bitmap.
"""

import base64
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from troth.core.errors import InputError

MAX_LIST_LENGTH = 128  # item numbers
_LIST_PATTERN = re.compile(rf"(\.[0-9]{{1,8}}){{0,{MAX_LIST_LENGTH}}}")
_BITS_PER_LISTED_NUMBER = 48  # approximate; a list is used only if it is shorter than the bitmap
_MAX_BITMAP_BYTES = 1 << 21  # bounds the decompression of a client's cursor; enough for 16 million items


@dataclass(frozen=True)
class ListCursor:
    """A set of at most `MAX_LIST_LENGTH` item numbers."""

    numbers: frozenset[int]

    def __contains__(self, number: int) -> bool:
        return number in self.numbers

    def encode_with(self, new_numbers: Sequence[int]) -> str:
        """Encode the union of this set and `new_numbers`, which must not be empty."""
        numbers = [*self.numbers, *new_numbers]
        if len(numbers) <= MAX_LIST_LENGTH and max(numbers) > _BITS_PER_LISTED_NUMBER * len(numbers):
            return "." + ".".join(map(str, sorted(numbers)))
        return BitmapCursor(b"").encode_with(numbers)


@dataclass(frozen=True)
class BitmapCursor:
    """A set of item numbers, in which number n is bit n of `bitmap`, most significant bit first."""

    bitmap: bytes

    def __contains__(self, number: int) -> bool:
        return number // 8 < len(self.bitmap) and self.bitmap[number // 8] & (128 >> number % 8) != 0

    def encode_with(self, new_numbers: Sequence[int]) -> str:
        """Encode the union of this set and `new_numbers`, which must not be empty."""
        bitmap = bytearray(self.bitmap.ljust(max(new_numbers) // 8 + 1, b"\0"))
        for number in new_numbers:
            bitmap[number // 8] |= 128 >> number % 8
        return base64.urlsafe_b64encode(zlib.compress(bitmap)).decode().rstrip("=")


def count_listed_numbers(cursor: str) -> int | None:
    """Return the size of `cursor` if it is empty or a list, and otherwise None."""
    return cursor.count(".") if _LIST_PATTERN.fullmatch(cursor) else None


def decode_cursor(cursor: str) -> ListCursor | BitmapCursor:
    """Invert `encode_with`. An empty cursor has no numbers."""
    if count_listed_numbers(cursor) is not None:
        return ListCursor(frozenset(map(int, cursor.split(".")[1:])))
    decompressor = zlib.decompressobj()
    with suppress(ValueError, zlib.error):
        bitmap = decompressor.decompress(base64.urlsafe_b64decode(cursor + "=="), _MAX_BITMAP_BYTES)
        if decompressor.eof:
            return BitmapCursor(bitmap)
    raise InputError('Invalid query parameter cursor: it must be the "next" field of a previous page.')
