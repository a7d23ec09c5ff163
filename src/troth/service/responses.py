"""Response models and their builders. A model's docstring is its OpenAPI description.

No response contains a voter id.
"""

from typing import Any

import numpy as np
import polars as pl
from pydantic import ConfigDict, with_config
from sqlalchemy import ColumnElement, Connection, select
from typing_extensions import TypedDict

from troth.bridging.explain import describe_item_score
from troth.service.commands.transaction import get_current_timestamp
from troth.service.errors import NotFoundError
from troth.service.impressions import read_votes_to_score
from troth.service.masking import MASKED_STATUS, mask_votes
from troth.service.openapi import set_schema_name
from troth.service.queries import has_ranking, read_changed_items, read_state
from troth.service.registry import ForumRegistry
from troth.service.settings import ForumSettings
from troth.service.snapshot import ForumSnapshot
from troth.service.tables import forums, items


@set_schema_name("Problem")
class ErrorResponse(TypedDict):
    detail: str


@set_schema_name("Stored")
class AddVotesResponse(TypedDict):
    received: int
    changed: int


@set_schema_name("Erased")
class ErasureResponse(TypedDict):
    """`erased` is the number of votes that were deleted."""

    erased: int


@set_schema_name("Health")
class HealthResponse(TypedDict):
    """`fit_age` is in seconds, and null before the first fit. The other fields are about this process.

    `status` is "degraded" if the last write or refit failed, and otherwise "up".
    """

    status: str
    fit_age: float | None
    refitting: bool
    refit_failed: bool
    write_failed: bool


@set_schema_name("FeedRow")
class FeedItem(TypedDict):
    item: str
    score: float
    common_ground: float
    status: str | None
    votes: int
    text: str | None


@set_schema_name("Page")
class FeedResponse(TypedDict):
    items: list[FeedItem]
    next: str | None
    contested: bool
    to_label: list[str]


@set_schema_name("Item")
@with_config(ConfigDict(extra="allow"))
class ItemResponse(TypedDict):
    """Every column of a ranking's items, and why. An item without votes has no score."""

    item: str
    score: float | None
    status: str | None
    votes: int
    text: str | None
    anchor: int | None
    thread: str | None
    hidden: bool
    explanation: list[str]
    camps: list[dict[str, Any]]


@set_schema_name("Camps")
class CampsResponse(TypedDict):
    """The last fit. If it is contested, anchors on the items `to_label` settle it."""

    camps: list[dict[str, Any]]
    votes: int
    contested: bool
    message: str | None
    to_label: list[str]


@set_schema_name("Forum")
class ForumResponse(TypedDict):
    """`scale` and `down_rate` are null unless set. `has_groups` says whether given groups are the camps."""

    forum: str
    title: str | None
    description: str | None
    scale: tuple[float, float] | None
    verified: bool
    public: bool
    down_rate: float | None
    has_groups: bool


@set_schema_name("Forums")
class ForumListResponse(TypedDict):
    forums: list[ForumResponse]


class HiddenItem(TypedDict):
    item: str
    text: str | None
    thread: str | None


@set_schema_name("HiddenItems")
class HiddenItemsResponse(TypedDict):
    items: list[HiddenItem]


def build_hidden_items_response(connection: Connection, forum_key: int) -> HiddenItemsResponse:
    query = select(*items.c["item", "text", "thread"]).where(items.c.forum == forum_key, items.c.hidden)
    rows = connection.execute(query.order_by(items.c.number))
    return {"items": [HiddenItem(item=row.item, text=row.text, thread=row.thread) for row in rows]}


def build_forum_responses(connection: Connection, *conditions: ColumnElement[bool]) -> list[ForumResponse]:
    """Describe the forums that satisfy all `conditions`, in the order of their creation."""
    query = select(*forums.c["name", "title", "description", "settings"]).where(*conditions)
    responses: list[ForumResponse] = []
    for name, title, description, settings_json in connection.execute(query.order_by(forums.c.key)):
        settings = ForumSettings.from_json(settings_json)
        responses.append(
            {
                "forum": name,
                "title": title,
                "description": description,
                "scale": settings.scale,
                "verified": settings.verified,
                "public": settings.public,
                "down_rate": settings.down_rate,
                "has_groups": settings.has_groups,
            }
        )
    return responses


def build_health_response(registry: ForumRegistry, forum_name: str, is_whole_server: bool) -> HealthResponse:
    """Return a forum's health. With `is_whole_server`, `status` also covers the refits of other forums."""
    registry.raise_during_outage()
    with registry.database.begin_read() as connection:
        state = read_state(connection, forum_name)
        is_fitted = has_ranking(connection, state.key)
    failed_forum_keys = registry.refit_scheduler.get_failed_forum_keys()
    refit_failed = state.key in failed_forum_keys
    write_failed = registry.database.last_write_failed
    is_degraded = write_failed or refit_failed or (is_whole_server and bool(failed_forum_keys))
    return {
        "status": "degraded" if is_degraded else "up",
        "fit_age": (get_current_timestamp() - state.fit.timestamp) / 1e6 if is_fitted else None,
        "refitting": registry.refit_scheduler.is_refitting(state.key),
        "refit_failed": refit_failed,
        "write_failed": write_failed,
    }


def build_camps_response(snapshot: ForumSnapshot) -> CampsResponse:
    """Return the redacted camps and the status of the latest fit."""
    public_fit = snapshot.public_fit
    return {
        "camps": public_fit.ranking.camps.to_dicts() if snapshot.is_fitted else [],
        "votes": snapshot.state.fit.vote_count,
        "contested": snapshot.ranking.contested,
        "message": public_fit.api_message if snapshot.is_fitted else "There is no fit yet.",
        "to_label": public_fit.items_to_label,
    }


def build_item_response(
    registry: ForumRegistry, snapshot: ForumSnapshot, item_id: str, include_hidden: bool = True
) -> dict[str, Any]:
    """Return the item's redacted statistics and explanation, or raise NotFoundError.

    The item is read from the database and not from `snapshot`, so a client always reads its own writes.
    """
    while True:
        with registry.database.begin_read() as connection:
            state = read_state(connection, snapshot.state.name)
            if snapshot.has_same_fit(state):
                number, stored_item, votes = _read_item(connection, snapshot, item_id, include_hidden)
                break
        snapshot = registry.refresh_snapshot(state.name)
    ranking = snapshot.ranking
    has_votes = ranking._get_item_rows(pl.Series([item_id])).count() if votes is None else len(votes)
    if not has_votes:
        empty_statistics = dict.fromkeys(ranking.items.columns) | {"votes": 0, "passes": 0, "camps": []}
        return empty_statistics | stored_item | {"explanation": ["It has no votes yet."]}

    scale = state.settings.vote_range
    if votes is not None:
        votes, masked_ids = mask_votes(ranking, votes, scale)
        stored_item |= {"status": MASKED_STATUS} if len(masked_ids) else {}
    explanation = ranking.explain(item_id, "item", votes=votes, scale=scale, split="none")
    # The explanation ranks the item among the fitted scores, but the response ranks it in the current feed.
    current_rank, item_count = snapshot.table.compute_rank(number, explanation.summary["score"])
    response = snapshot.public_fit.redact_explanation(explanation) | stored_item
    if state.has_erased_voter_in_fit:
        response["camps"] = [camp | {"voters": None} for camp in response["camps"]]
    first_reason = describe_item_score(explanation.summary, current_rank, item_count)
    return response | {"explanation": [first_reason, *response["explanation"]]}


def _read_item(
    connection: Connection, snapshot: ForumSnapshot, item_id: str, include_hidden: bool
) -> tuple[int, dict[str, Any], pl.DataFrame | None]:
    """Return the item's number and stored fields, and its votes unless the fit's scores hold for it."""
    forum_key = snapshot.state.key
    query = select(*items.c["number", "item", "text", "anchor", "thread", "hidden"]).where(
        items.c.forum == forum_key, items.c.item == item_id
    )
    row = connection.execute(query).first()
    if row is None or (row.hidden and not include_hidden):
        raise NotFoundError("No item has the requested id.")
    stored_item = row._asdict()
    number = stored_item.pop("number")
    is_fit_current = (
        snapshot.is_fitted
        and number not in read_changed_items(connection, forum_key, snapshot.state.revision).rescored
        and not snapshot.table.get_rows(np.array([number]))["is_rescored"].any()
    )
    if is_fit_current:
        return number, stored_item, None
    item_row = pl.DataFrame({"number": number, "item": item_id})
    return number, stored_item, read_votes_to_score(connection, snapshot.state, item_row)
