"""The service's exceptions. `error_handlers.py` maps them to HTTP status codes."""

from troth.core.errors import TrothError


class UnavailableError(TrothError):
    """The database or the server is temporarily unavailable."""


class NotFoundError(TrothError):
    """The requested forum or item does not exist."""


class RefitError(TrothError):
    """A refit failed. The previous ranking is still served."""
