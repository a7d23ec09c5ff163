"""The exception for a refused consultation request."""

from troth.core.errors import TrothError


class RefusalError(TrothError):
    """A request is refused with the HTTP status `status_code`.

    The message for the user has the key `error_{code}` in the catalogue, so the page can translate it.
    """

    def __init__(self, status_code: int, code: str, retry_seconds: int | None = None) -> None:
        super().__init__(code)
        self.status_code = status_code
        self.code = code
        self.retry_seconds = retry_seconds
