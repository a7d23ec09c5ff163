"""The ASGI application: its routes, middleware and OpenAPI document."""

from collections.abc import Callable
from typing import Any

from fastapi import Depends, FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.routing import request_response

import troth
from troth.service import error_handlers, responses
from troth.service.auth import TokenAuthMiddleware, Tokens
from troth.service.consultation.organiser_routes import create_organiser_routes
from troth.service.consultation.participant_routes import create_participant_routes
from troth.service.metrics import RequestMetricsMiddleware
from troth.service.registry import ForumRegistry
from troth.service.requests import MAX_BATCH_VOTES, MAX_BODY_BYTES, MAX_FORUM_NAME_LENGTH, FeedQuery
from troth.service.routes import RouteHandlers, require_write_credential
from troth.service.settings import DEFAULT_FORUM

_API_DESCRIPTION = (
    "Ranks a forum's items by what opposed camps agree on, as the votes arrive. "
    f"A route without /forums/{{forum}} addresses the forum `{DEFAULT_FORUM}`. "
    f"A body has at most {MAX_BODY_BYTES >> 20} MiB, and a batch at most {MAX_BATCH_VOTES:,} votes."
)
_COMMON_ERROR_DESCRIPTIONS = {
    401: "The token is missing or wrong.",
    403: "The read token does not permit this.",
    404: "No such forum or item.",
    422: "The request is refused, and nothing has changed.",
    503: "The database cannot be used. Try again.",
}
_FORUM_PATH = "/forums/{forum}"
# FastAPI's parsing of a few parameters takes as long as the rest of a request. So these are declared only in
# the OpenAPI document, and /feed parses its own query string.
_FORUM_PARAMETER = {
    "name": "forum",
    "in": "path",
    "required": True,
    "schema": {"type": "string", "minLength": 1, "maxLength": MAX_FORUM_NAME_LENGTH},
    "example": DEFAULT_FORUM,
}
_FEED_PARAMETERS = [
    {"name": name, "in": "query", "schema": schema}
    for name, schema in FeedQuery.model_json_schema()["properties"].items()
]


def _describe_errors(descriptions: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    """Convert descriptions keyed by status code to FastAPI's `responses` argument."""
    return {
        status_code: {"model": responses.ErrorResponse, "description": description}
        for status_code, description in descriptions.items()
    }


def create_app(registry: ForumRegistry, tokens: Tokens) -> FastAPI:
    """Create the ASGI application. Every API route except /health requires one of `tokens`."""
    app = FastAPIOffline(
        title="troth",
        version=troth.__version__,
        description=_API_DESCRIPTION,
        redoc_url=None,
        responses=_describe_errors(_COMMON_ERROR_DESCRIPTIONS),
        exception_handlers={
            troth.TrothError: error_handlers.handle_troth_error,
            RequestValidationError: error_handlers.handle_validation_error,
        },
        # Otherwise DELETE /forums/NAME/ would be redirected to the route that deletes the forum.
        redirect_slashes=False,
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(TokenAuthMiddleware, tokens=tokens)
    app.add_middleware(RequestMetricsMiddleware, metrics=registry.metrics)
    _add_routes(app, RouteHandlers(registry))
    app.router.routes += create_participant_routes(registry) + create_organiser_routes(registry, tokens)
    # Authentication is middleware, because a FastAPI dependency costs more per request. FastAPI does not
    # derive a security scheme from middleware, so it is added to the cached OpenAPI document here.
    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    schema["paths"]["/health"]["get"]["security"] = []
    return app


def _add_routes(app: FastAPI, handlers: RouteHandlers) -> None:
    """Register the routes. They are matched in order, so the most frequent come first."""

    def add_route(
        method: str, path: str, name: str, handler: Callable[..., Any], id_prefix: str = "", **options: Any
    ) -> None:
        """`name` is the route's label in metrics and, after `id_prefix`, its OpenAPI operation id."""
        parameters = [_FORUM_PARAMETER] if path.startswith(_FORUM_PATH) else []
        if name == "feed":
            parameters += _FEED_PARAMETERS
        app.add_api_route(
            path,
            handler,
            methods=[method],
            name=name,
            operation_id=id_prefix + name,
            openapi_extra={"parameters": parameters} if parameters else None,
            **options,
        )

    def add_forum_routes(
        method: str, path: str, name: str, handler: Callable[..., Any], **options: Any
    ) -> None:
        """Register `path` for the default forum, and below `_FORUM_PATH` for any forum."""
        add_route(method, path, name, handler, tags=["The default forum"], **options)
        add_route(method, _FORUM_PATH + path, name, handler, "forum_", tags=["Any forum"], **options)

    item_path = "/items/{id:path}"
    size_error = _describe_errors({413: "The body or the batch is too large."})
    refit_error = _describe_errors({500: "The refit failed, and the last ranking still stands."})
    zip_response = {200: {"content": {"application/zip": {"schema": {"type": "string", "format": "binary"}}}}}
    add_forum_routes("GET", "/feed", "feed", handlers.get_feed, response_model=responses.FeedResponse)
    for route in app.routes:  # FastAPI's dependency resolution takes a third of the time of a feed request
        if isinstance(route, APIRoute) and route.name == "feed":
            route.app = request_response(handlers.get_feed)
    add_forum_routes("POST", "/votes", "add_votes", handlers.add_votes, responses=size_error)
    add_forum_routes(
        "GET",
        "/next",
        "next_items",
        handlers.get_next_items,
        dependencies=[Depends(require_write_credential)],
    )
    add_forum_routes("GET", item_path, "get_item", handlers.get_item, response_model=responses.ItemResponse)
    add_forum_routes("PUT", item_path, "set_item", handlers.set_item, response_model=responses.ItemResponse)
    add_forum_routes("DELETE", item_path, "delete_item", handlers.delete_item)
    add_forum_routes("DELETE", "/voters/{id:path}", "erase_voter", handlers.erase_voter)
    add_forum_routes("GET", "/hidden", "hidden_items", handlers.list_hidden_items)
    add_forum_routes("GET", "/camps", "camps", handlers.get_camps)
    add_forum_routes("GET", "/report", "report", handlers.get_report, response_class=HTMLResponse)
    add_forum_routes("POST", "/refit", "refit", handlers.refit_ranking, responses=refit_error)
    add_forum_routes(
        "GET", "/export", "export", handlers.get_export, response_class=Response, responses=zip_response
    )
    add_forum_routes("GET", "/health", "health", handlers.get_health)
    add_forum_routes("GET", "/metrics", "metrics", handlers.get_metrics, response_class=PlainTextResponse)
    add_route("GET", "/forums", "list_forums", handlers.list_forums, tags=["Forums"])
    add_route("GET", _FORUM_PATH, "get_forum", handlers.get_forum, tags=["Forums"])
    add_route("PUT", _FORUM_PATH, "set_forum", handlers.set_forum, tags=["Forums"])
    add_route("DELETE", _FORUM_PATH, "delete_forum", handlers.delete_forum, tags=["Forums"])
