"""What all consultation routes share: cross-site protection, body parsing, errors and response headers."""

from collections.abc import Awaitable, Callable
from typing import TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from troth.core.errors import InputError
from troth.service.consultation.catalogue import DEFAULT_CATALOGUE
from troth.service.consultation.errors import RefusalError
from troth.service.errors import UnavailableError
from troth.service.requests import format_field_name, get_error_cause

Handler = Callable[[Request], Awaitable[Response]]
_Body = TypeVar("_Body", bound=BaseModel)

_RESPONSE_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
]


def create_route(
    method: str, path: str, name: str, handler: Handler, max_body_bytes: int, public_url: str | None
) -> Route:
    """Wrap `handler` in a route that refuses cross-site writes. `name` is its label in the metrics."""

    async def handle_request(request: Request) -> Response:
        try:
            if method != "GET":
                _validate_same_origin(request, public_url)
            response = await handler(request)
        except RefusalError as error:
            response = _build_refusal_response(error)
        except UnavailableError:  # its message can contain host and file names
            response = _build_refusal_response(RefusalError(503, "unavailable", retry_seconds=1))
        except ClientDisconnect:
            response = Response(status_code=400)
        response.raw_headers += _RESPONSE_HEADERS
        return response

    return Route(
        path,
        handle_request,
        methods=[method],
        name=name,
        include_in_schema=False,
        max_body_size=max_body_bytes,
    )


def validate_body(body: bytes, model: type[_Body]) -> _Body:
    """Parse the JSON in `body` as `model`, or raise InputError."""
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        first_error = error.errors()[0]
        field_prefix = "".join(f"{format_field_name(name)}: " for name in first_error["loc"])
        raise InputError(f"Invalid body: {field_prefix}{get_error_cause(first_error)}.") from None


def _validate_same_origin(request: Request, public_url: str | None) -> None:
    """Raise RefusalError unless the request comes from a page of this server, or from no browser.

    Browsers send Sec-Fetch-Site only over HTTPS and to localhost, and Origin otherwise. Independently of
    both, a cross-origin request with a JSON content type needs a CORS preflight, which always fails here.
    """
    headers = request.headers
    if "sec-fetch-site" in headers:
        is_same_origin = headers["sec-fetch-site"] == "same-origin"
    elif "origin" in headers:
        origin_host = headers["origin"].partition("://")[2]
        is_same_origin = origin_host in (headers.get("host"), public_url and urlsplit(public_url).netloc)
    else:
        is_same_origin = True
    is_json = headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"
    if not is_same_origin:
        raise RefusalError(403, "cross_site")
    if not is_json:
        raise RefusalError(415, "content_type")


def _build_refusal_response(error: RefusalError) -> Response:
    body = {"code": error.code, "detail": DEFAULT_CATALOGUE[f"error_{error.code}"]}
    headers = {"Retry-After": str(error.retry_seconds)} if error.retry_seconds else None
    return JSONResponse(body, error.status_code, headers)
