"""Token authentication."""

import base64
import re
from dataclasses import dataclass, field
from secrets import compare_digest

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from troth.core.errors import InputError

READ_ONLY_SCOPE_KEY = "troth.is_read_only"  # in the ASGI scope; whether the request lacks the write token
# The routes of `service.consultation`, which authenticate by cookie.
_CONSULTATION_PATH_PATTERN = re.compile("/(participate/.*|organise(/.*)?|session)?")


@dataclass(frozen=True)
class Tokens:
    """The token for every route, and the one for reading, which is empty if there is none."""

    write_token: str = field(repr=False)
    read_token: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if self.read_token == self.write_token:
            raise InputError("TROTH_READ_TOKEN must differ from TROTH_TOKEN.")


class TokenAuthMiddleware:
    """ASGI middleware that rejects a request without a sufficient token, before its body is read.

    The path /health and the consultation routes are exempt.
    """

    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app = app
        self._write_token = tokens.write_token.encode()
        self._read_token = tokens.read_token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["path"] != "/health":
            token = _get_request_token(scope)
            is_read_only = not compare_digest(token, self._write_token)
            scope[READ_ONLY_SCOPE_KEY] = is_read_only
            if is_read_only and not _CONSULTATION_PATH_PATTERN.fullmatch(scope["path"]):
                if not (token and compare_digest(token, self._read_token)):
                    app = _build_unauthorized_response()
                elif scope["method"] != "GET":
                    app = JSONResponse({"detail": "The read token permits only GET requests."}, 403)
        await app(scope, receive, send)


def _get_request_token(scope: Scope) -> bytes:
    """Return the Bearer credential or, for a GET request only, the Basic password. Otherwise return b""."""
    headers: dict[bytes, bytes] = dict(scope["headers"])
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    # A browser can supply the token only as a Basic password, and then also attaches it to cross-site
    # requests. To prevent cross-site request forgery, Basic authentication never authorizes a write.
    if scheme.lower() == b"basic" and scope["method"] == "GET":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return credentials if scheme.lower() == b"bearer" else b""


def _build_unauthorized_response() -> JSONResponse:
    detail = "The token is missing or invalid. Send the header Authorization: Bearer TOKEN."
    response = JSONResponse({"detail": detail}, 401)
    for scheme in ("Bearer", "Basic"):
        response.headers.append("WWW-Authenticate", f'{scheme} realm="troth"')
    return response
