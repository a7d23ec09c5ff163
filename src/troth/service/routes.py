"""The handlers of the HTTP routes. Each handler's docstring is its OpenAPI description."""

import asyncio
from typing import Annotated, Any, Literal

from fastapi import Body, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from troth.service import responses
from troth.service.auth import READ_ONLY_SCOPE_KEY
from troth.service.batching import CommandBatcher
from troth.service.commands import forums as forum_commands
from troth.service.commands import items as item_commands
from troth.service.commands import votes as vote_commands
from troth.service.commands.transaction import begin_forum_write
from troth.service.consultation.participants import erase_participant
from troth.service.export import export_forum
from troth.service.metrics import ForumCollector
from troth.service.queries import read_state, read_states
from troth.service.registry import ForumRegistry
from troth.service.report import render_report
from troth.service.report_heading import read_report_heading
from troth.service.requests import (
    BatchRowError,
    ForumUpdateRequest,
    Id,
    ItemUpdateRequest,
    VoteBatch,
    convert_batch_to_frame,
    validate_forum_name,
)
from troth.service.routing import MAX_NEXT_ITEMS, NextItemsResponse, serve_next_items
from troth.service.settings import DEFAULT_FORUM
from troth.service.snapshot import ForumSnapshot
from troth.service.tables import forums

# Votes of concurrent requests that share a transaction. This bounds the wait for SQLite's write lock.
_MAX_GROUP_VOTES = 10_000


class RouteHandlers:
    """Each handler takes the forum's name from the request's path, and from nowhere else."""

    def __init__(self, registry: ForumRegistry) -> None:
        self._registry = registry
        self._database = registry.database
        self._vote_batcher = CommandBatcher(self._store_vote_batches, _MAX_GROUP_VOTES, len)

    async def get_feed(self, request: Request) -> Response:
        """A forum's or a thread's items, best first: by common ground, or as one camp ranks them."""
        paginator = (await self._get_snapshot(request)).paginator
        query_string = request.scope["query_string"]
        body = paginator.try_query(query_string) or await run_in_threadpool(
            paginator.handle_query, query_string
        )
        return Response(body, media_type="application/json")

    async def get_next_items(
        self,
        request: Request,
        voter: Id,
        limit: Annotated[int, Query(ge=1, le=MAX_NEXT_ITEMS)] = 1,
        thread: Annotated[Id | None, Query(description="Offer only the items of this thread.")] = None,
    ) -> NextItemsResponse:
        """The items on which this voter's vote would tell the ranking most. They are recorded as shown."""
        snapshot = await self._get_snapshot(request)
        return await run_in_threadpool(serve_next_items, self._database, snapshot, voter, limit, thread)

    async def get_item(self, request: Request, id: Id) -> dict[str, Any]:
        """An item's row of the ranking, and why it stands there. The read token finds no hidden item."""
        snapshot = await self._get_snapshot(request)
        include_hidden = not request.scope[READ_ONLY_SCOPE_KEY]
        return await run_in_threadpool(
            responses.build_item_response, self._registry, snapshot, id, include_hidden
        )

    def list_hidden_items(self, request: Request) -> responses.HiddenItemsResponse:
        """The hidden items, oldest first. The read token does not permit this."""
        if request.scope[READ_ONLY_SCOPE_KEY]:
            raise HTTPException(403, "The read token does not permit listing hidden items.")
        with self._database.begin_read() as connection:
            forum_key = read_state(connection, _get_forum_name(request)).key
            return responses.build_hidden_items_response(connection, forum_key)

    async def get_camps(self, request: Request) -> responses.CampsResponse:
        """The camps without their members, and whether the ranking is contested."""
        snapshot = await self._get_snapshot_without_erased_voters(request)
        return await run_in_threadpool(responses.build_camps_response, snapshot)

    async def get_report(self, request: Request) -> str:
        """The report of the last fit, as one page. A consultation is first refitted if it has changed."""
        snapshot = await self._get_snapshot_without_erased_voters(request)
        if snapshot.state.settings.is_consultation:
            snapshot = await run_in_threadpool(self._registry.refit_if_stale, snapshot.state.name)
        heading = await run_in_threadpool(read_report_heading, self._database, snapshot.state.key)
        return await run_in_threadpool(render_report, snapshot, heading)

    def get_health(self, request: Request) -> responses.HealthResponse:
        """Whether writes and refits succeed, and the age of the fit. /health needs no token."""
        is_whole_server = "forum" not in request.path_params
        return responses.build_health_response(self._registry, _get_forum_name(request), is_whole_server)

    def get_metrics(self, request: Request) -> Response:
        """Prometheus metrics: of one forum or, at /metrics, of this process and all forums."""
        registry = self._registry
        is_whole_server = "forum" not in request.path_params
        with self._database.begin_read() as connection:
            if is_whole_server:
                states = read_states(connection)
            else:
                states = [read_state(connection, _get_forum_name(request))]
        body = generate_latest(ForumCollector(states, registry.refit_scheduler.get_failed_forum_keys()))
        if is_whole_server:
            registry.metrics.write_failed.set(self._database.last_write_failed)
            registry.metrics.loaded_forums.set(len(registry.loaded_forums))
            body += generate_latest(registry.metrics.registry)
        return Response(body, media_type=CONTENT_TYPE_LATEST)

    def get_export(
        self, request: Request, format: Literal["csv", "parquet"] = "csv", include_hidden: bool = False
    ) -> Response:
        """A ZIP archive of the votes, items, anchors and groups, as files that `troth rank` reads."""
        if request.scope[READ_ONLY_SCOPE_KEY]:
            raise HTTPException(403, "The read token does not permit an export, which contains voter ids.")
        return Response(
            export_forum(self._database, _get_forum_name(request), format, include_hidden),
            headers={"Content-Disposition": 'attachment; filename="troth-export.zip"'},
            media_type="application/zip",
        )

    async def add_votes(
        self, request: Request, batch: Annotated[VoteBatch, Body()]
    ) -> responses.AddVotesResponse:
        """Store all of these votes, or none. They are durable once this answers."""
        changed_count = await self._vote_batcher.submit_command(_get_forum_name(request), batch)
        self._registry.metrics.received_votes.inc(len(batch))
        return {"received": len(batch), "changed": changed_count}

    def set_item(
        self, request: Request, id: Id, fields: Annotated[ItemUpdateRequest, Body()]
    ) -> dict[str, Any]:
        """Set an item's text, thread or time, hide it, or anchor it as known to be good or bad."""
        forum_name = _get_forum_name(request)
        with begin_forum_write(self._database, forum_name) as transaction:
            item_commands.upsert_item(transaction, id, fields)
        # A new item is in no feed yet, so only an edit must wait for a refresh.
        snapshot = self._registry.get_forum(forum_name).get_polled_snapshot()
        if snapshot is None or not transaction.new_item_count:
            snapshot = self._registry.refresh_snapshot(forum_name)
        return responses.build_item_response(self._registry, snapshot, id)

    def delete_item(self, request: Request, id: Id) -> responses.ErasureResponse:
        """Delete an item and its votes. Later votes on its id are ignored until PUT recreates it."""
        with begin_forum_write(self._database, _get_forum_name(request)) as transaction:
            erased_count = item_commands.delete_item(transaction, id)
        return self._finish_erasure(request, erased_count)

    def erase_voter(self, request: Request, id: Id) -> responses.ErasureResponse:
        """Delete a voter's votes and statements now, and their parameters at the refit that follows."""
        with begin_forum_write(self._database, _get_forum_name(request)) as transaction:
            erased_count = erase_participant(transaction, id)
        return self._finish_erasure(request, erased_count)

    async def refit_ranking(self, request: Request) -> responses.CampsResponse:
        """Refit now, and answer once the new ranking is being served."""
        forum_name = _get_forum_name(request)
        await asyncio.wrap_future(await run_in_threadpool(self._registry.submit_refit, forum_name))
        snapshot = await run_in_threadpool(self._registry.refresh_snapshot, forum_name)
        return await run_in_threadpool(responses.build_camps_response, snapshot)

    def list_forums(self) -> responses.ForumListResponse:
        """All forums, oldest first."""
        with self._database.begin_read() as connection:
            return {"forums": responses.build_forum_responses(connection)}

    def get_forum(self, request: Request) -> responses.ForumResponse:
        """A forum's title, description and settings."""
        with self._database.begin_read() as connection:
            state = read_state(connection, _get_forum_name(request))
            return responses.build_forum_responses(connection, forums.c.key == state.key)[0]

    def set_forum(
        self, request: Request, fields: Annotated[ForumUpdateRequest | None, Body()] = None
    ) -> responses.ForumResponse:
        """Create a forum, or change its title, description or settings."""
        forum_commands.upsert_forum(self._database, _get_forum_name(request), fields or {})
        return self.get_forum(request)

    def delete_forum(self, request: Request) -> responses.ErasureResponse:
        """Delete a forum with all its data. The forum `default` is replaced by an empty one."""
        forum_key, erased_count = forum_commands.delete_forum(self._database, _get_forum_name(request))
        self._registry.refit_scheduler.clear_failure(forum_key)
        return self._finish_erasure(request, erased_count)

    def _store_vote_batches(self, forum_name: str, batches: list[VoteBatch]) -> list[int | BatchRowError]:
        """Commit the valid `batches` together. Return each one's number of changed votes, or its error."""
        with begin_forum_write(self._database, forum_name) as transaction:
            item_cache = vote_commands.StoredItems({}, {})

            def try_store_batch(batch: VoteBatch) -> int | BatchRowError:
                try:
                    votes = convert_batch_to_frame(batch, transaction.state.settings.vote_range)
                except BatchRowError as error:
                    return error
                return vote_commands.add_votes(transaction, votes, item_cache)

            return list(map(try_store_batch, batches))

    def _finish_erasure(self, request: Request, erased_count: int) -> responses.ErasureResponse:
        self._registry.finish_erasure(_get_forum_name(request))
        return {"erased": erased_count}

    async def _get_snapshot_without_erased_voters(self, request: Request) -> ForumSnapshot:
        """Return the snapshot of the request's forum, after a refit if its fit includes an erased voter."""
        snapshot = await self._get_snapshot(request)
        if not snapshot.state.has_erased_voter_in_fit:
            return snapshot
        await asyncio.wrap_future(self._registry.refit_scheduler.submit_refit(snapshot.state))
        return await run_in_threadpool(self._registry.refresh_snapshot, snapshot.state.name)

    async def _get_snapshot(self, request: Request) -> ForumSnapshot:
        """Return the snapshot of the request's forum, which is first refreshed if it is not being polled."""
        forum = self._registry.get_forum(_get_forum_name(request))
        if snapshot := forum.get_polled_snapshot():
            return snapshot
        async with forum.request_lock:
            return forum.get_polled_snapshot() or await run_in_threadpool(
                self._registry.refresh_snapshot, forum.name
            )


async def require_write_credential(request: Request) -> None:
    """A dependency of /next, which depends on a voter's votes and stores impressions although it is a GET."""
    if request.scope[READ_ONLY_SCOPE_KEY]:
        raise HTTPException(403, "The read token does not permit /next, which depends on a voter's votes.")
    if request.headers["authorization"].lower().startswith("basic"):  # also sent with cross-site requests
        raise HTTPException(
            403, "A password does not permit /next. Send the header Authorization: Bearer TOKEN."
        )


def _get_forum_name(request: Request) -> str:
    return validate_forum_name(request.path_params.get("forum", DEFAULT_FORUM))
