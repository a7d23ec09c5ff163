"""The organiser's GET handlers: pages and downloads. Each blocks, and so runs in a thread."""

import io
import json
import math
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from sqlalchemy import Connection
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from troth.service.consultation import moderation, overview
from troth.service.consultation.catalogue import load_catalogue
from troth.service.consultation.invitations import (
    MAX_INVITATIONS_PER_REQUEST,
    count_invitations,
    has_contributions,
)
from troth.service.consultation.links import (
    QR_CODE_SCALE,
    build_participant_link,
    create_qr_code,
    is_local_link,
)
from troth.service.consultation.organiser_actions import MAX_QUESTION_LENGTH, MAX_TITLE_LENGTH
from troth.service.consultation.organiser_results import build_organiser_results
from troth.service.consultation.overview import Consultation
from troth.service.consultation.pages import build_attachment_response, render_page
from troth.service.consultation.statements import MAX_STATEMENT_LENGTH
from troth.service.errors import RefitError
from troth.service.export import export_forum
from troth.service.queries import read_state
from troth.service.registry import ForumRegistry
from troth.service.report import render_report
from troth.service.report_heading import read_report_heading
from troth.service.requests import validate_forum_name
from troth.service.tables import forums

_REFRESH_HEADER = "troth-refresh"  # organiser.js sets it to "poll", or to "action" after a form's request
_FIELD_LIMITS = {
    "title": MAX_TITLE_LENGTH,
    "question": MAX_QUESTION_LENGTH,
    "statement": MAX_STATEMENT_LENGTH,
    "invitations": MAX_INVITATIONS_PER_REQUEST,
}


def render_organiser_page(
    request: Request, template_name: str, status_code: int = 200, **context: Any
) -> HTMLResponse:
    """`root` in a template is the relative URL of /, so that links work below a proxy's path prefix."""
    root = "../" * (request.scope["path"].count("/") - 1) or "./"
    context |= {"root": root, "page_name": template_name, "limits": _FIELD_LIMITS}
    return render_page("organiser", template_name, status_code, **context)


class OrganiserPages:
    """The caller has authenticated each request."""

    def __init__(self, registry: ForumRegistry) -> None:
        self._registry = registry
        self._database = registry.database

    def get_home(self, request: Request) -> Response:
        with self._database.begin_read() as connection:
            consultations = overview.read_listed_consultations(connection)
        return render_organiser_page(request, "home", consultations=consultations)

    def get_creation_form(self, request: Request) -> Response:
        return render_organiser_page(request, "create")

    def get_overview(self, request: Request) -> Response:
        with self._database.begin_read() as connection:
            consultation = _read_consultation(connection, request)
            participation = overview.read_participation(connection, consultation)
            counts = moderation.count_statements(connection, consultation.key)
        return self._render_tab(request, "overview", consultation, participation=participation, counts=counts)

    def get_statements(self, request: Request) -> Response:
        """An invalid `list` or `page` parameter selects the default."""
        with self._database.begin_read() as connection:
            consultation = _read_consultation(connection, request)
            counts = moderation.count_statements(connection, consultation.key)
            list_name = request.query_params.get("list", "")
            if list_name not in counts:
                list_name = "pending"
            page_count = max(1, math.ceil(counts[list_name] / moderation.PAGE_SIZE))
            page_text = request.query_params.get("page", "")[:9]
            page_number = min(max(int(page_text), 1), page_count) if page_text.isdecimal() else 1
            rows = moderation.read_statement_page(connection, consultation.key, list_name, page_number - 1)
        pagination = {"list_name": list_name, "page_number": page_number, "page_count": page_count}
        return self._render_tab(request, "statements", consultation, counts=counts, rows=rows, **pagination)

    def get_results(self, request: Request) -> Response:
        """Refit first, except for the script's refresh of a consultation that is not closed.

        A poll also runs a forced refit, so that a judgement takes effect without automatic refits.
        """
        consultation = self._load_consultation(request)
        refresh_kind = request.headers.get(_REFRESH_HEADER)
        snapshot = self._registry.refresh_snapshot(consultation.name)
        is_forced = refresh_kind == "poll" and snapshot.state.has_forced_refit_pending
        if consultation.settings.closed or refresh_kind is None or is_forced:
            with suppress(RefitError):  # the page then says that the results are stale
                snapshot = self._registry.refit_if_stale(consultation.name)
        results = build_organiser_results(snapshot)
        is_stale = snapshot.state.pending_change_count > 0
        return self._render_tab(request, "results", consultation, results=results, is_stale=is_stale)

    def get_invitations(self, request: Request) -> Response:
        with self._database.begin_read() as connection:
            consultation = _read_consultation(connection, request)
            total_count, used_count = count_invitations(connection, consultation.key)
            may_invite = consultation.settings.invitation_only or not has_contributions(
                connection, consultation.key
            )
        context = {"total_count": total_count, "used_count": used_count, "may_invite": may_invite}
        return self._render_tab(request, "invitations", consultation, **context)

    def get_settings(self, request: Request) -> Response:
        return self._render_tab(request, "settings", self._load_consultation(request))

    def get_poster(self, request: Request) -> Response:
        return self._render_tab(request, "poster", self._load_consultation(request))

    def get_report(self, request: Request) -> Response:
        consultation = self._load_consultation(request)
        snapshot = self._registry.refit_if_stale(consultation.name)
        return HTMLResponse(render_report(snapshot, read_report_heading(self._database, consultation.key)))

    def get_export(self, request: Request) -> Response:
        name = self._load_consultation(request).name
        content = export_forum(self._database, name, "csv")
        return build_attachment_response(content, f"{name}-data.zip", "application/zip")

    def get_catalogue(self, request: Request) -> Response:
        messages = load_catalogue(self._load_consultation(request).translation_json)
        content = json.dumps(messages, ensure_ascii=False, indent=2).encode()
        return build_attachment_response(content, "wording.json", "application/json")

    def get_qr_code(self, request: Request) -> Response:
        name = self._load_consultation(request).name
        buffer = io.BytesIO()
        link = build_participant_link(request, self._registry.settings.public_url, name)
        create_qr_code(link).save(buffer, "png", scale=QR_CODE_SCALE)
        return build_attachment_response(buffer.getvalue(), f"{name}-qr-code.png", "image/png")

    def _load_consultation(self, request: Request) -> Consultation:
        with self._database.begin_read() as connection:
            return _read_consultation(connection, request)

    def _render_tab(
        self, request: Request, template_name: str, consultation: Consultation, **context: Any
    ) -> Response:
        link = build_participant_link(request, self._registry.settings.public_url, consultation.name)
        return render_organiser_page(
            request,
            template_name,
            consultation=consultation,
            consultation_path=f"organise/{quote(consultation.name, safe='')}",
            messages=load_catalogue(consultation.translation_json),
            link=link,
            is_local_link=is_local_link(link),
            **context,
        )


def _read_consultation(connection: Connection, request: Request) -> Consultation:
    """Read the forum in the request's path, or raise NotFoundError."""
    state = read_state(connection, validate_forum_name(request.path_params["forum"]))
    return overview.read_consultations(connection, forums.c.key == state.key)[0]
