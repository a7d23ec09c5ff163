"""The signed cookies of participants and of the organiser."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from itsdangerous import BadData, TimestampSigner
from starlette.requests import Request
from starlette.responses import Response

from troth.service.settings import ForumSettings

_PARTICIPANT_MAX_AGE_SECONDS = 365 * 86_400
_ORGANISER_MAX_AGE_SECONDS = 12 * 3600


@dataclass(frozen=True)
class SignedCookie:
    """A cookie whose value is authenticated with HMAC-SHA-256, and expires after `max_age_seconds`.

    It has no Path attribute, so the browser scopes it to the parent of the `session` route that sets it,
    including any prefix that a reverse proxy adds.
    """

    name: str
    signer: TimestampSigner
    max_age_seconds: int

    @classmethod
    def for_participant(cls, settings: ForumSettings) -> Self:
        """Its value is a voter id. Each forum has its own secret, so it is invalid in any other."""
        return cls._from_secret("troth_participant", settings.cookie_secret, _PARTICIPANT_MAX_AGE_SECONDS)

    @classmethod
    def for_organiser(cls, write_token: str) -> Self:
        """A new `write_token` invalidates every such cookie."""
        return cls._from_secret("troth_organiser", write_token, _ORGANISER_MAX_AGE_SECONDS)

    @classmethod
    def _from_secret(cls, name: str, secret: str, max_age_seconds: int) -> Self:
        signer = TimestampSigner(secret, salt=name, key_derivation="hmac", digest_method=hashlib.sha256)
        return cls(name, signer, max_age_seconds)

    def read_value(self, request: Request) -> str | None:
        """Return the value, or None if the cookie is missing, forged or expired."""
        with suppress(BadData):
            return self.signer.unsign(request.cookies.get(self.name, ""), self.max_age_seconds).decode()
        return None

    def write_value(self, request: Request, response: Response, value: str | None) -> None:
        """Set the cookie on `response`, or delete it if `value` is None."""
        # The Origin header has the browser's scheme even if a proxy does not send X-Forwarded-Proto.
        is_https = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            self.name,
            "" if value is None else self.signer.sign(value).decode(),
            max_age=0 if value is None else self.max_age_seconds,
            path=None,
            secure=is_https,
            httponly=True,
            samesite="lax",
        )
