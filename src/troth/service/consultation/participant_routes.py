"""The routes below /participate/{forum}, which need no token."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field
from sqlalchemy import Connection, select
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from troth.core.errors import InputError
from troth.service.batching import CommandBatcher
from troth.service.commands.transaction import begin_forum_write
from troth.service.consultation import rate_limits
from troth.service.consultation.catalogue import DEFAULT_CATALOGUE, load_catalogue
from troth.service.consultation.cookies import SignedCookie
from troth.service.consultation.endpoints import Handler, create_route, validate_body
from troth.service.consultation.errors import RefusalError
from troth.service.consultation.invitations import hash_invitation_code
from troth.service.consultation.pages import render_page
from troth.service.consultation.participants import (
    JoinCommand,
    VoteCommand,
    erase_participant,
    execute_commands,
    filter_participants,
    validate_participant,
)
from troth.service.consultation.progress import Progress, read_history, read_own_votes, read_progress
from troth.service.consultation.rate_limits import RateLimiter, get_client_network
from troth.service.consultation.results import build_results
from troth.service.consultation.statements import MAX_STATEMENT_LENGTH, submit_statement
from troth.service.errors import NotFoundError
from troth.service.queries import ForumState, read_state
from troth.service.registry import ForumRegistry
from troth.service.requests import Id, validate_forum_name
from troth.service.snapshot import ForumSnapshot
from troth.service.tables import forums

MAX_PARTICIPANT_BODY_BYTES = 4096

_MAX_BATCH_SIZE = 500  # bounds the length of an IN list, and the time for which a batch holds the write lock


class _JoinRequest(BaseModel, extra="forbid"):
    invitation: str | None = None


class _ParticipantVoteRequest(BaseModel, extra="forbid"):
    statement: Id
    vote: Annotated[int, Field(strict=True, ge=-1, le=1)]


class _StatementRequest(BaseModel, extra="forbid"):
    text: str


def create_participant_routes(registry: ForumRegistry) -> list[Route]:
    handlers = _ParticipantHandlers(registry)
    route_table: list[tuple[str, str, str, Handler]] = [
        ("POST", "/votes", "participant_vote", handlers.add_vote),
        ("GET", "/next", "participant_next", handlers.get_next),
        ("GET", "", "participant_page", handlers.get_page),
        ("POST", "/session", "participant_join", handlers.join_consultation),
        ("GET", "/history", "participant_history", handlers.get_history),
        ("GET", "/results", "participant_results", handlers.get_results),
        ("POST", "/statements", "participant_statement", handlers.add_statement),
        ("POST", "/sign-out", "participant_sign_out", handlers.sign_out),
        ("DELETE", "/session", "participant_erase", handlers.erase_own_data),
    ]
    public_url = registry.settings.public_url
    return [
        create_route(
            method, f"/participate/{{forum}}{path}", name, handler, MAX_PARTICIPANT_BODY_BYTES, public_url
        )
        for method, path, name, handler in route_table
    ]


class _ParticipantHandlers:
    """Each handler takes the voter's id from the signed cookie, and from nowhere else."""

    def __init__(self, registry: ForumRegistry) -> None:
        self._registry = registry
        self._database = registry.database
        self._limiter = RateLimiter()
        self._batcher = CommandBatcher(self._run_batch, _MAX_BATCH_SIZE)

    async def get_page(self, request: Request) -> Response:
        try:
            state = await self._get_public_state(request)
            self._limiter.count_request(rate_limits.VIEWS_PER_ADDRESS, state.key, get_client_network(request))
        except RefusalError as error:
            message = DEFAULT_CATALOGUE[f"error_{error.code}"]
            return render_page("participant", "refusal", error.status_code, message=message)
        return await run_in_threadpool(self._render_page, state, _read_voter_id(request, state))

    async def join_consultation(self, request: Request) -> Response:
        state = await self._get_public_state(request)
        self._limiter.count_request(rate_limits.JOINS_PER_ADDRESS, state.key, get_client_network(request))
        code = validate_body(await request.body(), _JoinRequest).invitation
        command = JoinCommand(_read_voter_id(request, state), hash_invitation_code(code) if code else None)
        voter_id, progress = await self._batcher.submit_command(state.name, command)
        response = JSONResponse(progress)
        SignedCookie.for_participant(state.settings).write_value(request, response, voter_id)
        return response

    async def get_next(self, request: Request) -> Response:
        state, voter_id = await self._authenticate_participant(request)

        def read_next() -> Progress:
            with self._begin_participant_read(state, voter_id) as (connection, snapshot):
                return read_progress(connection, snapshot, [voter_id])[voter_id]

        return JSONResponse(await run_in_threadpool(read_next))

    async def add_vote(self, request: Request) -> Response:
        """Respond with the next statement, once the vote is durable."""
        state, voter_id = await self._authenticate_participant(request)
        body = validate_body(await request.body(), _ParticipantVoteRequest)
        command = VoteCommand(voter_id, body.statement, body.vote)
        _, progress = await self._batcher.submit_command(state.name, command)
        self._registry.metrics.received_votes.inc()
        return JSONResponse(progress)

    async def add_statement(self, request: Request) -> Response:
        state, voter_id = await self._authenticate_participant(request)
        self._limiter.count_request(
            rate_limits.STATEMENTS_PER_ADDRESS, state.key, get_client_network(request)
        )
        body = validate_body(await request.body(), _StatementRequest)

        def store_statement() -> None:
            with begin_forum_write(self._database, state.name) as transaction:
                submit_statement(transaction, voter_id, body.text)

        await run_in_threadpool(store_statement)
        return JSONResponse({})

    async def get_history(self, request: Request) -> Response:
        state, voter_id = await self._authenticate_participant(request)

        def build_response() -> Response:
            with self._begin_participant_read(state, voter_id) as (connection, _):
                return JSONResponse(read_history(connection, state.key, voter_id))

        return await run_in_threadpool(build_response)

    async def get_results(self, request: Request) -> Response:
        """Only in an invitation-only consultation does this need a cookie."""
        state = await self._get_public_state(request)
        self._limiter.count_request(rate_limits.VIEWS_PER_ADDRESS, state.key, get_client_network(request))
        if not state.settings.shows_results:
            raise RefusalError(403, "results_private")
        voter_id = _read_voter_id(request, state) or ""

        def build_response() -> Response:
            snapshot = self._get_snapshot(state.name)
            with self._database.begin_read() as connection:
                if state.settings.invitation_only:
                    validate_participant(connection, state.key, voter_id)
                own_votes = read_own_votes(connection, state.key, voter_id)
            return JSONResponse(build_results(snapshot, own_votes))

        return await run_in_threadpool(build_response)

    async def sign_out(self, request: Request) -> Response:
        """Delete the cookie, and keep the participant's data."""
        state = await self._get_public_state(request)
        response = JSONResponse({})
        SignedCookie.for_participant(state.settings).write_value(request, response, None)
        return response

    async def erase_own_data(self, request: Request) -> Response:
        """This also works while the consultation is closed. A retry succeeds without further effect."""
        state, voter_id = await self._authenticate_participant(request)

        def erase_rows() -> int:
            with begin_forum_write(self._database, state.name) as transaction:
                if not filter_participants(transaction.connection, state.key, [voter_id]):
                    return 0
                erased_count = erase_participant(transaction, voter_id)
            self._registry.finish_erasure(state.name)
            return erased_count

        response = JSONResponse({"erased": await run_in_threadpool(erase_rows)})
        SignedCookie.for_participant(state.settings).write_value(request, response, None)
        return response

    async def _get_public_state(self, request: Request) -> ForumState:
        """Return the forum's state. A private forum is refused like a missing one, and is not loaded."""
        self._registry.raise_during_outage()
        forum_name = request.path_params["forum"]
        forum = self._registry.loaded_forums.get(forum_name)
        snapshot = forum.get_polled_snapshot() if forum else None
        state = snapshot.state if snapshot else await run_in_threadpool(self._try_read_state, forum_name)
        if state is None or not state.settings.public:
            raise RefusalError(404, "not_found")
        return state

    def _try_read_state(self, forum_name: str) -> ForumState | None:
        try:
            with self._database.begin_read() as connection:
                return read_state(connection, validate_forum_name(forum_name))
        except (InputError, NotFoundError):
            return None

    async def _authenticate_participant(self, request: Request) -> tuple[ForumState, str]:
        """Return the forum's state and the cookie's voter id, and count the request against its limit."""
        state = await self._get_public_state(request)
        voter_id = _read_voter_id(request, state)
        if voter_id is None:
            raise RefusalError(401, "not_joined")
        self._limiter.count_request(rate_limits.REQUESTS_PER_PARTICIPANT, state.key, voter_id)
        return state, voter_id

    def _get_snapshot(self, forum_name: str) -> ForumSnapshot:
        registry = self._registry
        return registry.get_forum(forum_name).get_polled_snapshot() or registry.refresh_snapshot(forum_name)

    @contextmanager
    def _begin_participant_read(
        self, state: ForumState, voter_id: str
    ) -> Iterator[tuple[Connection, ForumSnapshot]]:
        snapshot = self._get_snapshot(state.name)
        with self._database.begin_read() as connection:
            validate_participant(connection, state.key, voter_id)
            yield connection, snapshot

    def _run_batch(
        self, forum_name: str, commands: list[JoinCommand | VoteCommand]
    ) -> list[tuple[str, Progress] | RefusalError]:
        """Commit `commands`, and return the voter id and the progress for each that is not refused."""
        with begin_forum_write(self._database, forum_name) as transaction:
            results = execute_commands(transaction, commands)
        snapshot = self._get_snapshot(forum_name)
        voter_ids = {result for result in results if isinstance(result, str)}
        with self._database.begin_read() as connection:
            progress_by_voter = read_progress(connection, snapshot, voter_ids)
        return [
            (result, progress_by_voter[result]) if isinstance(result, str) else result for result in results
        ]

    def _render_page(self, state: ForumState, voter_id: str | None) -> Response:
        with self._database.begin_read() as connection:
            query = select(*forums.c["title", "description", "catalogue"]).where(forums.c.key == state.key)
            title, question, translation_json = connection.execute(query).one()
            has_joined = bool(filter_participants(connection, state.key, [voter_id or ""]))
        return render_page(
            "participant",
            "page",
            title=title or state.name,
            question=question,
            messages=load_catalogue(translation_json),
            max_length=MAX_STATEMENT_LENGTH,
            options={
                "joined": has_joined,
                "closed": state.settings.closed,
                "invitationOnly": state.settings.invitation_only,
                "showsResults": state.settings.shows_results,
            },
        )


def _read_voter_id(request: Request, state: ForumState) -> str | None:
    return SignedCookie.for_participant(state.settings).read_value(request)
