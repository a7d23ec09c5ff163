"""Closes the connections of stalled clients. Uvicorn has a timeout only between requests."""

import asyncio
import json
from typing import Any

from uvicorn.protocols.http.auto import AutoHTTPProtocol

REQUEST_TIMEOUT_SECONDS = 30.0  # to send a whole request, or to read any more of a response
_CHECKS_PER_TIMEOUT = 10


class TimeoutHTTPProtocol(AutoHTTPProtocol):  # type: ignore[valid-type, misc]
    """Uvicorn's protocol with one periodic check for each connection, which costs a request nothing."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._last_progress = (self.cycle, 0)
        self._stalled_check_count = 0
        self._schedule_check()

    def connection_lost(self, exc: Exception | None) -> None:
        self._check_timer.cancel()
        super().connection_lost(exc)

    def _schedule_check(self) -> None:
        delay_seconds = REQUEST_TIMEOUT_SECONDS / _CHECKS_PER_TIMEOUT
        self._check_timer = asyncio.get_running_loop().call_later(delay_seconds, self._check_progress)

    def _check_progress(self) -> None:
        """Abort the connection if it has waited for its client in the same state for the whole timeout."""
        cycle = self.cycle  # of the latest request whose headers are complete
        unsent_bytes = self.transport.get_write_buffer_size()
        is_waiting = cycle is None or cycle.more_body or cycle.response_complete or unsent_bytes
        is_stalled = is_waiting and (cycle, unsent_bytes) == self._last_progress
        self._last_progress = (cycle, unsent_bytes)
        self._stalled_check_count = self._stalled_check_count + 1 if is_stalled else 0
        if self._stalled_check_count < _CHECKS_PER_TIMEOUT:
            self._schedule_check()
            return
        if not self.transport.is_closing() and (cycle is None or not cycle.response_started):
            self.transport.write(_build_timeout_response())
        self.transport.abort()


def _build_timeout_response() -> bytes:
    body = json.dumps({"detail": f"The request was not received within {REQUEST_TIMEOUT_SECONDS:g} seconds."})
    headers = f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close"
    return f"HTTP/1.1 408 Request Timeout\r\n{headers}\r\n\r\n{body}".encode()
