"""Assigns integer codes to a stream of ids, storing each distinct id once, and looks up ids by value.

The hash table is our own because Polars' categorical type more than doubles a whole run on long ids such
as X's (`rank` by `mean`), and adds half or more on short ones.
"""

import secrets

import numpy as np
import polars as pl
from numpy.typing import NDArray

from troth.core.arrays import Ints, to_mask

_CHUNK_ROWS = 1 << 16  # rows looked up at a time, so that their arrays stay in the CPU cache
_MIN_BLOCK_ROWS = 1 << 10  # rows probed at a time; with fewer, the overhead of NumPy's calls dominates
_MAX_CACHED_IDS = 1 << 12  # the slots and keys of this many ids stay in the CPU cache
_EMPTY_SLOT = -1
_MAX_SPARSE_SLOT_COUNT = (1 << 24) - 1  # the load factor is at most 1/4 up to this size, and 2/3 above it
_NARROW_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32)  # fit in int64

Hashes = NDArray[np.int64]


class IdEncoder:
    """A vectorised open-addressing hash table, keyed by two independent 64-bit hashes of each id.

    Codes depend on the rows alone and never on the hashes, because a cluster may read a part again on a
    worker whose version of Polars hashes differently.
    """

    def __init__(self) -> None:
        self._seed = secrets.randbits(60)  # unpredictable, so that colliding ids cannot be constructed
        self._slots = np.full(2, _EMPTY_SLOT, np.int32)  # the code in each slot
        self._keys = np.zeros((1, 2), np.int64)  # the two hashes of each code
        self._size = 0
        self._row_count = 0
        self._id_chunks: list[pl.Series] = []

    def encode_ids(self, column: pl.Series) -> Ints:
        """Return the code of each id, and assign the next codes to ids that are new."""
        if column.dtype in (pl.Categorical, pl.Enum, pl.Null):
            column = column.cast(pl.String)
        if column.dtype in _NARROW_INTEGERS and len(column) and not column.has_nulls():
            numbers = column.to_numpy()
            low = int(numbers.min())
            high = int(numbers.max())
            if high - low < len(column) // 2:  # it is cheaper to look up each integer in the range once
                id_range = pl.Series(low + np.arange(high - low + 1)).cast(column.dtype)
                offsets: Ints = np.subtract(numbers, low, dtype=np.int64)
                return self._look_up_codes(id_range).take(offsets)
        return self._look_up_codes(column)

    def finish_ids(self) -> pl.Series:
        """Return the id of each code. This frees the hash table, so nothing can be encoded afterwards."""
        del self._slots, self._keys
        return pl.concat(self._id_chunks, rechunk=True) if self._id_chunks else pl.Series(dtype=pl.String)

    def _look_up_codes(self, column: pl.Series) -> Ints:
        codes = np.empty(len(column), np.int32)
        for start in range(0, len(column), _CHUNK_ROWS):
            chunk = column.slice(start, _CHUNK_ROWS)
            frame = chunk.to_frame()  # `hash_rows` calls the kernel directly, and `Series.hash` runs a query
            hashes = (frame.hash_rows(self._seed + salt).to_numpy().view(np.int64) for salt in (0, 1))
            first_hash, second_hash = hashes
            new_rows = self._encode_hashes(first_hash, second_hash, codes[start : start + _CHUNK_ROWS])
            if len(new_rows):
                new_ids = chunk[new_rows]
                # `+ ""` copies the strings, which would otherwise keep the whole batch's buffer alive.
                self._id_chunks.append(new_ids + "" if new_ids.dtype == pl.String else new_ids)
        return codes

    def _encode_hashes(self, first_hash: Hashes, second_hash: Hashes, codes: Ints) -> Ints:
        """Fill in `codes`, and return one row for each new id, in the order of its code.

        The blocks grow with the table and the input. A short column with few distinct ids then needs only a
        small table, and few of its rows take the slower path of a new id.
        """
        new_rows = []
        start = 0
        while start < len(codes):
            if 0 < self._size <= min((self._row_count + start) // 4, _MAX_CACHED_IDS):
                hashes = (first_hash[start:], second_hash[start:])
                new_rows.append(start + self._encode_repeated_hashes(*hashes, codes[start:]))
                break
            block = slice(start, start + max(4 * self._size, self._row_count // 16, _MIN_BLOCK_ROWS))
            self._reserve_capacity(self._size + len(codes[block]))
            new_rows.append(start + self._probe_slots(first_hash[block], second_hash[block], codes[block]))
            start = block.stop
        self._row_count += len(codes)
        return np.concatenate(new_rows)

    def _encode_repeated_hashes(self, first_hash: Hashes, second_hash: Hashes, codes: Ints) -> Ints:
        """Do the same as `_probe_slots` for rows of which most find their id in the first slot.

        The other rows include every row of a new id, and form one block, so the hashes affect no code.
        """
        self._slots.take(first_hash & (len(self._slots) - 1), out=codes, mode="wrap")
        key_indices = codes.astype(np.intp)  # an empty slot selects the last key, which does not match
        first_keys, second_keys = self._keys[: self._size].T
        rows = np.flatnonzero(
            (first_keys.take(key_indices) != first_hash) | (second_keys.take(key_indices) != second_hash)
        )
        if not len(rows):
            return rows
        self._reserve_capacity(self._size + len(rows))
        row_codes = np.empty(len(rows), np.int32)
        new_rows = self._probe_slots(first_hash.take(rows), second_hash.take(rows), row_codes)
        codes[rows] = row_codes
        return rows.take(new_rows)

    def _probe_slots(self, first_hash: Hashes, second_hash: Hashes, codes: Ints) -> Ints:
        """Fill in `codes` by double hashing, and return one row for each new id, in the order of its code."""
        slot_mask = len(self._slots) - 1
        rows = np.arange(len(codes))
        slots = first_hash & slot_mask
        new_rows = []
        new_slots = []
        while len(rows):
            slot_codes = self._slots.take(slots)
            at_empty_slot = np.flatnonzero(slot_codes == _EMPTY_SLOT)
            if len(at_empty_slot):
                requested_slots = slots.take(at_empty_slot)
                self._slots[requested_slots] = at_empty_slot  # of several writes to one slot, the last wins
                inserted = at_empty_slot[self._slots.take(requested_slots) == at_empty_slot]
                new_codes = slice(self._size, self._size + len(inserted))
                self._slots[slots.take(inserted)] = np.arange(new_codes.start, new_codes.stop)
                self._keys[new_codes, 0] = first_hash.take(inserted)
                self._keys[new_codes, 1] = second_hash.take(inserted)
                self._size = new_codes.stop
                new_rows.append(rows.take(inserted))
                new_slots.append(slots.take(inserted))
                slot_codes[at_empty_slot] = self._slots.take(requested_slots)
            codes[rows if len(rows) < len(codes) else slice(None)] = slot_codes
            keys = self._keys.take(slot_codes, axis=0)
            collided = np.flatnonzero((keys[:, 0] != first_hash) | (keys[:, 1] != second_hash))
            rows = rows.take(collided)
            first_hash = first_hash.take(collided)
            second_hash = second_hash.take(collided)
            slots = (slots.take(collided) + (second_hash | 1)) & slot_mask
        if not new_rows:
            return rows
        return self._renumber_in_row_order(np.concatenate(new_rows), np.concatenate(new_slots), codes)

    def _renumber_in_row_order(self, rows: Ints, slots: Ints, codes: Ints) -> Ints:
        """Renumber the newest ids from insertion order, which depends on the hashes, to row order."""
        first_new_code = self._size - len(rows)
        order = np.argsort(rows, kind="stable")
        self._slots[slots.take(order)] = np.arange(first_new_code, self._size)
        self._keys[first_new_code : self._size] = self._keys.take(first_new_code + order, axis=0)
        affected_rows = np.flatnonzero(codes >= first_new_code)
        codes[affected_rows] = self._slots.take(slots).take(codes.take(affected_rows) - first_new_code)
        return rows.take(order)

    def _reserve_capacity(self, id_count: int) -> None:
        """Grow the table and rehash if it cannot hold `id_count` ids."""
        if id_count <= len(self._keys):
            return
        slot_count = 1 << max(min(id_count * 6, _MAX_SPARSE_SLOT_COUNT), id_count * 3 // 2 + 2).bit_length()
        del self._slots
        capacity = slot_count // 4 if slot_count <= _MAX_SPARSE_SLOT_COUNT else slot_count * 2 // 3
        keys = np.empty((capacity, 2), np.int64)
        keys[: self._size] = self._keys[: self._size]
        self._keys = keys
        self._slots = np.full(slot_count, _EMPTY_SLOT, np.int32)
        for start in range(0, self._size, _CHUNK_ROWS):
            codes = np.arange(start, min(start + _CHUNK_ROWS, self._size), dtype=np.int32)
            slots = self._keys[start : start + len(codes), 0]
            while len(codes):
                slots = slots & (slot_count - 1)
                at_empty_slot = np.flatnonzero(self._slots.take(slots) == _EMPTY_SLOT)
                self._slots[slots.take(at_empty_slot)] = codes.take(at_empty_slot)
                collided = np.flatnonzero(self._slots.take(slots) != codes)
                codes = codes.take(collided)
                slots = slots.take(collided) + (self._keys[codes, 1] | 1)


def get_indexer(ids: pl.Series, requested_ids: pl.Series) -> Ints:
    """Return the index of each requested id in the sorted `ids`, or -1 if it is absent.

    Types may differ: the string "7" matches the integer 7, but "007" does not.
    """
    if requested_ids.dtype in (pl.Categorical, pl.Enum, pl.Null):
        requested_ids = requested_ids.cast(pl.String)
    if requested_ids.dtype != ids.dtype:
        if not all(side.dtype.is_numeric() or side.dtype == pl.String for side in (ids, requested_ids)):
            # Strings cannot be cast to dates and similar types, so both sides are compared as strings.
            id_strings = ids.cast(pl.String)
            order = np.append(id_strings.arg_sort().to_numpy().astype(np.int64), -1)
            return order[get_indexer(id_strings.sort(), requested_ids.cast(pl.String))]
        converted = requested_ids.cast(ids.dtype, strict=False)
        if requested_ids.dtype.is_numeric() and ids.dtype.is_numeric():
            is_lossless = converted == requested_ids
        else:
            is_lossless = converted.cast(pl.String) == requested_ids.cast(pl.String)
        requested_ids = pl.select(pl.when(is_lossless).then(converted)).to_series()
    if requested_ids.dtype == pl.String:
        requested_ids = requested_ids.str.strip_chars()
    if ids.is_empty():
        return np.full(len(requested_ids), -1)
    indices = np.minimum(ids.search_sorted(requested_ids).to_numpy(), len(ids) - 1)
    is_present = to_mask(ids[indices] == requested_ids)
    indexer = np.where(is_present, indices.astype(np.int64), -1)
    if ids.dtype == pl.String and not is_present.all():
        absent_ids = requested_ids.filter(~is_present)
        if not (respelled_ids := replace_non_breaking_spaces(absent_ids)).equals(absent_ids):
            indexer[~is_present] = get_indexer(ids, respelled_ids)
    return indexer


def replace_non_breaking_spaces(texts: pl.Series) -> pl.Series:
    """Replace U+00A0, U+2007 and U+202F by spaces, as the readers of text files do."""
    return texts.str.replace_all("[\u00a0\u2007\u202f]", " ")
