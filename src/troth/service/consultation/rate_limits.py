"""Limits on the rate of participants' requests. Each server process counts separately, in memory."""

import math
import time
from ipaddress import IPv6Address, IPv6Network, ip_address

from limits import RateLimitItem, RateLimitItemPerHour, RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.requests import Request

from troth.service.consultation.errors import RefusalError

# Within one consultation. Those for an address allow for a thousand people behind one NAT gateway.
# docs/consultation.md states these limits.
JOINS_PER_ADDRESS = RateLimitItemPerHour(3000, namespace="join")
STATEMENTS_PER_ADDRESS = RateLimitItemPerHour(3000, namespace="statement")
VIEWS_PER_ADDRESS = RateLimitItemPerMinute(6000, namespace="view")  # of the page and the results
REQUESTS_PER_PARTICIPANT = RateLimitItemPerMinute(120, namespace="request")


class RateLimiter:
    """Counts requests in fixed windows."""

    def __init__(self) -> None:
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    def count_request(self, limit: RateLimitItem, forum_key: int, client_id: str) -> None:
        """Count one request of `client_id`, and raise RefusalError if it exceeds `limit`."""
        identifiers = (str(forum_key), client_id)
        if not self._limiter.hit(limit, *identifiers):
            reset_time = self._limiter.get_window_stats(limit, *identifiers).reset_time
            raise RefusalError(429, "rate_limit", max(1, math.ceil(reset_time - time.time())))


def get_client_network(request: Request) -> str:
    """Return the client's IPv4 address, or its IPv6 /64 prefix, within which a host can choose any address.

    Uvicorn takes the address from X-Forwarded-For only if the peer is in FORWARDED_ALLOW_IPS.
    """
    try:
        address = ip_address(request.client.host if request.client else "")
    except ValueError:
        return "unknown"
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))
    return str(address)
