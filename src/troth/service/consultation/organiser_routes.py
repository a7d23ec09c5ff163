"""The organiser's routes and their authentication: the write token, or a cookie obtained with it."""

from collections.abc import Callable
from secrets import compare_digest

from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from troth.service.auth import READ_ONLY_SCOPE_KEY, Tokens
from troth.service.consultation.cookies import SignedCookie
from troth.service.consultation.endpoints import Handler, create_route, validate_body
from troth.service.consultation.organiser_actions import OrganiserActions
from troth.service.consultation.organiser_pages import OrganiserPages, render_organiser_page
from troth.service.errors import NotFoundError
from troth.service.registry import ForumRegistry

_MAX_BODY_BYTES = 1 << 20
_MAX_SIGN_IN_BYTES = 4096
_FORUM_PATH = "/organise/{forum}"
# With a Basic challenge, the browser would show its own password dialog instead of the sign-in page.
_CHALLENGE_HEADERS = {"WWW-Authenticate": 'Bearer realm="troth"'}

_Page = Callable[[Request], Response]
_Action = Callable[[Request, bytes], Response | None]


class _SignInRequest(BaseModel, extra="forbid"):
    token: str


def create_organiser_routes(registry: ForumRegistry, tokens: Tokens) -> list[Route]:
    pages = OrganiserPages(registry)
    actions = OrganiserActions(registry)
    session = _OrganiserSession(tokens.write_token)
    page_table: dict[str, _Page] = {
        "/": pages.get_home,
        "/organise": pages.get_creation_form,
        _FORUM_PATH: pages.get_overview,
        f"{_FORUM_PATH}/statements": pages.get_statements,
        f"{_FORUM_PATH}/results": pages.get_results,
        f"{_FORUM_PATH}/invitations": pages.get_invitations,
        f"{_FORUM_PATH}/settings": pages.get_settings,
        f"{_FORUM_PATH}/poster": pages.get_poster,
        f"{_FORUM_PATH}/report": pages.get_report,
        f"{_FORUM_PATH}/export": pages.get_export,
        f"{_FORUM_PATH}/catalogue": pages.get_catalogue,
        f"{_FORUM_PATH}/qr-code": pages.get_qr_code,
    }
    action_table: list[tuple[str, str, _Action]] = [
        ("POST", "/organise", actions.create_consultation),
        ("PATCH", _FORUM_PATH, actions.update_consultation),
        ("DELETE", _FORUM_PATH, actions.delete_consultation),
        ("POST", f"{_FORUM_PATH}/statements", actions.add_statements),
        ("PATCH", f"{_FORUM_PATH}/statements", actions.correct_statement),
        ("POST", f"{_FORUM_PATH}/decisions", actions.moderate_statements),
        ("POST", f"{_FORUM_PATH}/anchors", actions.set_anchor),
        ("POST", f"{_FORUM_PATH}/refit", actions.refit_ranking),
        ("POST", f"{_FORUM_PATH}/invitations", actions.create_invitations),
        ("DELETE", f"{_FORUM_PATH}/invitations", actions.cancel_invitations),
    ]
    route_table = [
        *(("GET", path, session.protect_page(page), _MAX_BODY_BYTES) for path, page in page_table.items()),
        *(
            (method, path, session.protect_action(action), _MAX_BODY_BYTES)
            for method, path, action in action_table
        ),
        ("POST", "/session", session.sign_in, _MAX_SIGN_IN_BYTES),
        ("DELETE", "/session", session.sign_out, _MAX_SIGN_IN_BYTES),
    ]
    return [
        create_route(method, path, "organiser", handler, max_body_bytes, registry.settings.public_url)
        for method, path, handler, max_body_bytes in route_table
    ]


class _OrganiserSession:
    """The cookie authorizes only the handlers that this class wraps, and no route of the API."""

    def __init__(self, write_token: str) -> None:
        self._write_token = write_token.encode()
        self._cookie = SignedCookie.for_organiser(write_token)

    async def sign_in(self, request: Request) -> Response:
        token = validate_body(await request.body(), _SignInRequest).token
        if not compare_digest(token.strip().encode(), self._write_token):
            return _build_unauthorized_response("That is not this server's token.")
        response = JSONResponse({})
        self._cookie.write_value(request, response, "organiser")
        return response

    async def sign_out(self, request: Request) -> Response:
        response = JSONResponse({"location": ""})
        self._cookie.write_value(request, response, None)
        return response

    def protect_page(self, page: _Page) -> Handler:
        async def handle_request(request: Request) -> Response:
            if not self._is_authenticated(request):
                response = render_organiser_page(request, "sign_in", 401)
                response.headers.update(_CHALLENGE_HEADERS)
                return response
            try:
                return await run_in_threadpool(page, request)
            except NotFoundError:
                return render_organiser_page(request, "not_found", 404)

        return handle_request

    def protect_action(self, action: _Action) -> Handler:
        async def handle_request(request: Request) -> Response:
            if not self._is_authenticated(request):
                return _build_unauthorized_response("You are signed out. Load the page again to sign in.")
            return await run_in_threadpool(action, request, await request.body()) or JSONResponse({})

        return handle_request

    def _is_authenticated(self, request: Request) -> bool:
        has_write_token = not request.scope[READ_ONLY_SCOPE_KEY]
        return has_write_token or self._cookie.read_value(request) is not None


def _build_unauthorized_response(detail: str) -> Response:
    return JSONResponse({"detail": detail}, 401, _CHALLENGE_HEADERS)
