"""The organiser's write handlers and their request models. Each blocks, and so runs in a thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, StrictBool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from troth.core.errors import InputError
from troth.service.commands.forums import delete_forum, update_forum, upsert_forum
from troth.service.commands.items import upsert_item
from troth.service.commands.transaction import ForumTransaction, begin_forum_write
from troth.service.consultation import invitations, statements
from troth.service.consultation.catalogue import serialize_translation
from troth.service.consultation.endpoints import validate_body
from troth.service.consultation.links import build_participant_link, generate_forum_name
from troth.service.consultation.pages import build_attachment_response
from troth.service.registry import ForumRegistry
from troth.service.requests import Id, validate_forum_name

MAX_TITLE_LENGTH = 120  # characters
MAX_QUESTION_LENGTH = 1000


def _normalize_title(title: str) -> str:
    if not (normalized_title := statements.normalize_text(title)):
        raise ValueError("a title must not be blank")
    return normalized_title


def _normalize_question(question: str) -> str:
    return "\n".join(map(statements.normalize_text, question.splitlines())).strip()


_Title = Annotated[str, Field(max_length=MAX_TITLE_LENGTH), AfterValidator(_normalize_title)]
_Question = Annotated[str, Field(max_length=MAX_QUESTION_LENGTH), AfterValidator(_normalize_question)]


class _CreationRequest(BaseModel, extra="forbid"):
    title: _Title
    description: _Question = ""
    statements: str = ""  # one on each line
    shows_results: StrictBool = False


class _UpdateRequest(BaseModel, extra="forbid"):
    """Only the fields that the body has are stored, so the defaults are never used."""

    title: _Title = ""
    description: _Question = ""
    public: StrictBool = False
    closed: StrictBool = False
    shows_results: StrictBool = False
    verified: StrictBool = False
    catalogue: dict[str, str] | None = None


class _StatementsRequest(BaseModel, extra="forbid"):
    statements: str  # one on each line


class _DecisionRequest(BaseModel, extra="forbid"):
    decision: statements.Decision
    items: Annotated[list[Id], Field(max_length=statements.MAX_STATEMENTS_PER_REQUEST)]


class _CorrectionRequest(BaseModel, extra="forbid"):
    item: Id
    text: str


class _AnchorRequest(BaseModel, extra="forbid"):
    item: Id
    anchor: Literal[1, -1] | None


class _InvitationsRequest(BaseModel, extra="forbid"):
    count: Annotated[int, Field(ge=1, le=invitations.MAX_INVITATIONS_PER_REQUEST)]


class OrganiserActions:
    """The caller has authenticated each request. A handler that returns None responds with `{}`."""

    def __init__(self, registry: ForumRegistry) -> None:
        self._registry = registry

    def create_consultation(self, request: Request, body: bytes) -> Response:
        """Create a private forum. `location` in the response is relative to /."""
        fields = validate_body(body, _CreationRequest)
        texts = statements.parse_statement_lines(fields.statements)
        forum_name = generate_forum_name(fields.title)
        upsert_forum(self._registry.database, forum_name, fields.model_dump(exclude={"statements"}))
        with begin_forum_write(self._registry.database, forum_name) as transaction:
            statements.publish_statements(transaction, texts)
        return JSONResponse({"forum": forum_name, "location": f"organise/{forum_name}"})

    def update_consultation(self, request: Request, body: bytes) -> None:
        fields: dict[str, Any] = validate_body(body, _UpdateRequest).model_dump(exclude_unset=True)
        if fields.get("catalogue") is not None:
            fields["catalogue"] = serialize_translation(fields["catalogue"])
        with self._begin_write(request) as transaction:
            update_forum(transaction, fields)

    def delete_consultation(self, request: Request, body: bytes) -> Response:
        forum_name = _get_forum_name(request)
        forum_key, _ = delete_forum(self._registry.database, forum_name)
        self._registry.refit_scheduler.clear_failure(forum_key)
        self._registry.finish_erasure(forum_name)
        return JSONResponse({"location": ""})

    def add_statements(self, request: Request, body: bytes) -> None:
        texts = statements.parse_statement_lines(validate_body(body, _StatementsRequest).statements)
        if not texts:
            raise InputError("Please write a statement first.")
        with self._begin_write(request) as transaction:
            statements.publish_statements(transaction, texts)

    def correct_statement(self, request: Request, body: bytes) -> None:
        fields = validate_body(body, _CorrectionRequest)
        with self._begin_write(request) as transaction:
            statements.correct_statement(transaction, fields.item, fields.text)

    def moderate_statements(self, request: Request, body: bytes) -> None:
        fields = validate_body(body, _DecisionRequest)
        with self._begin_write(request) as transaction:
            statements.apply_decision(transaction, fields.decision, fields.items)

    def set_anchor(self, request: Request, body: bytes) -> None:
        fields = validate_body(body, _AnchorRequest)
        with self._begin_write(request) as transaction:
            for item_id in statements.filter_item_ids(transaction, [fields.item]):
                upsert_item(transaction, item_id, {"anchor": fields.anchor})

    def refit_ranking(self, request: Request, body: bytes) -> None:
        self._registry.refit_if_stale(_get_forum_name(request))

    def create_invitations(self, request: Request, body: bytes) -> Response:
        """Respond with a CSV file of links. The code is in the fragment, which no proxy receives or logs."""
        count = validate_body(body, _InvitationsRequest).count
        with self._begin_write(request) as transaction:
            codes = invitations.create_invitations(transaction, count)
        forum_name = transaction.state.name
        link = build_participant_link(request, self._registry.settings.public_url, forum_name)
        content = "".join(["link\r\n", *(f"{link}#invitation={code}\r\n" for code in codes)])
        return build_attachment_response(content.encode(), f"{forum_name}-invitations.csv", "text/csv")

    def cancel_invitations(self, request: Request, body: bytes) -> None:
        with self._begin_write(request) as transaction:
            invitations.cancel_unused_invitations(transaction)

    @contextmanager
    def _begin_write(self, request: Request) -> Iterator[ForumTransaction]:
        """Open a write on the request's forum that participants see before the response is sent."""
        forum_name = _get_forum_name(request)
        with begin_forum_write(self._registry.database, forum_name) as transaction:
            yield transaction
        self._registry.refresh_if_loaded(forum_name)


def _get_forum_name(request: Request) -> str:
    return validate_forum_name(request.path_params["forum"])
