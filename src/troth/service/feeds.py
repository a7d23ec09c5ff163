"""Parses a feed's query, and serializes and caches its pages."""

import json
import threading
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from pydantic import ValidationError

from troth.bridging.result import Ranking
from troth.core.errors import InputError
from troth.service.cursors import MAX_LIST_LENGTH, count_listed_numbers, decode_cursor
from troth.service.feed_index import MAX_CACHED_ORDERS, FeedOrder
from troth.service.item_table import ItemTable, SortedFeed
from troth.service.requests import FeedQuery, format_field_name, get_error_cause

_MAX_CACHE_BYTES = 8 << 20  # for each forum; about 2,500 pages of 20 items
_MAX_CACHE_ENTRY_BYTES = 1 << 18
_CACHE_ENTRY_OVERHEAD_BYTES = 256


class FeedPaginator:
    """Serves the feed pages of one immutable item table."""

    def __init__(self, table: ItemTable, ranking: Ranking, extra_fields: Mapping[str, Any]) -> None:
        """Sort the common feed. `ranking` identifies the camps, and every page includes `extra_fields`."""
        self._table = table
        self._ranking = ranking
        self._extra_fields_json = json.dumps(extra_fields).removeprefix("{").encode()
        self._lock = threading.Lock()
        self._feeds = {("", 0.0): table.sort_feed(FeedOrder())}  # keyed by `camp` and `recency`
        self._page_cache: dict[bytes, bytes] = {}  # keyed by query string
        self._cache_bytes = 0  # approximate, because `try_query` takes no lock

    def try_query(self, query_string: bytes) -> bytes | None:
        """Return the result of `handle_query`, or None if computing it could block the event loop."""
        if body := self._page_cache.get(query_string):
            return body
        query = _parse_query(query_string)
        feed = self._feeds.get((query.camp, query.recency))
        returned_count = count_listed_numbers(query.cursor)
        if feed is None or returned_count is None or returned_count + query.limit > MAX_LIST_LENGTH:
            return None
        return self._cache_page(query_string, self._serialize_page(feed, query))

    def handle_query(self, query_string: bytes) -> bytes:
        """Validate `query_string`, and return the JSON of the best items that are not in its cursor."""
        query = _parse_query(query_string)
        with self._lock:  # of many concurrent requests for one page, only the first computes it
            if body := self._page_cache.get(query_string):
                return body
            return self._cache_page(query_string, self._serialize_page(self._get_feed(query), query))

    def _get_feed(self, query: FeedQuery) -> SortedFeed:
        key = (query.camp, query.recency)
        if key not in self._feeds:
            feed = self._table.sort_feed(
                FeedOrder(self._ranking._get_feed_column(query.camp or None), query.recency)
            )
            if len(self._feeds) >= MAX_CACHED_ORDERS:
                self._feeds.popitem()
            self._feeds[key] = feed
        return self._feeds[key]

    def _serialize_page(self, feed: SortedFeed, query: FeedQuery) -> bytes:
        cursor = decode_cursor(query.cursor)
        numbers: list[int] = []
        json_objects = []
        next_cursor_json = b"null"
        for _, _, _, _, number, json_prefix, json_suffix in feed.iter_entries(query.thread):
            if query.cursor and number in cursor:
                continue
            if len(numbers) == query.limit:
                next_cursor_json = b'"%b"' % cursor.encode_with(numbers).encode()
                break
            numbers.append(number)
            json_objects.append(json_prefix + json_suffix)
        fields = (b",".join(json_objects), next_cursor_json, self._extra_fields_json)
        return b'{"items": [%b], "next": %b, %b' % fields

    def _cache_page(self, query_string: bytes, body: bytes) -> bytes:
        """Cache `body` unless it is too large, and return it. A full cache is emptied."""
        byte_count = len(body) + len(query_string) + _CACHE_ENTRY_OVERHEAD_BYTES
        if byte_count < _MAX_CACHE_ENTRY_BYTES:
            if self._cache_bytes + byte_count > _MAX_CACHE_BYTES:
                self._page_cache = {}
                self._cache_bytes = 0
            self._page_cache[query_string] = body
            self._cache_bytes += byte_count
        return body


def _parse_query(query_string: bytes) -> FeedQuery:
    """Return the validated parameters, or raise InputError that names the first invalid one."""
    parameters = dict(parse_qsl(query_string.decode(errors="replace"), keep_blank_values=True))
    try:
        # A blank parameter has its default, except that a blank thread must not select the whole forum.
        return FeedQuery.model_validate(
            {name: value for name, value in parameters.items() if value or name == "thread"}
        )
    except ValidationError as error:
        first_error = error.errors()[0]
        parameter = format_field_name(first_error["loc"][0])
        raise InputError(f"Invalid query parameter {parameter}: {get_error_cause(first_error)}.") from error
