"""Stores participants' and the organiser's statements, and applies moderation decisions."""

import hashlib
import re
from collections.abc import Collection, Iterable
from typing import Literal

from sqlalchemy import exists, func, insert, select, update

from troth.core.errors import InputError
from troth.service.commands.items import upsert_item
from troth.service.commands.transaction import ForumTransaction, get_current_timestamp
from troth.service.consultation.errors import RefusalError
from troth.service.consultation.participants import validate_open, validate_participant
from troth.service.tables import items, statements, votes

# docs/consultation.md states these limits.
MAX_STATEMENT_LENGTH = 280  # characters
MAX_STATEMENTS_PER_PARTICIPANT = 20
MAX_PENDING_STATEMENTS = 5000  # in one consultation
MAX_STATEMENTS_PER_REQUEST = 500  # of the organiser

# Control characters, and the bidirectional overrides that could make a text read differently than it is.
_REMOVED_CHARACTER_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\u202d\u202e\ufeff]")
_LIST_MARKER_PATTERN = re.compile(r"^\s*([-*•]|\d{1,3}[.)])\s+")

Decision = Literal["approve", "reject", "reject_author", "hide", "show"]


def normalize_text(text: str) -> str:
    """Return `text` on one line, with single spaces and without control characters."""
    return _REMOVED_CHARACTER_PATTERN.sub("", " ".join(text.split())).strip()


def parse_statement_lines(lines: str) -> list[str]:
    """Return one statement for each non-empty line, without a bullet or a list number."""
    texts = []
    for line_number, line in enumerate(lines.splitlines(), 1):
        text = normalize_text(_LIST_MARKER_PATTERN.sub("", line))
        if len(text) > MAX_STATEMENT_LENGTH:
            raise InputError(
                f"The statement on line {line_number} has {len(text):,} characters, "
                f"and the limit is {MAX_STATEMENT_LENGTH}."
            )
        if text:
            texts.append(text)
    if len(texts) > MAX_STATEMENTS_PER_REQUEST:
        raise InputError(
            f"Add at most {MAX_STATEMENTS_PER_REQUEST} statements at a time, not {len(texts):,}."
        )
    return texts


def publish_statements(transaction: ForumTransaction, texts: Iterable[str]) -> None:
    """Create an item for each of the organiser's `texts`. A repeated text creates no second item."""
    for text in texts:
        upsert_item(transaction, _derive_item_id(text, ""), {"text": text})


def submit_statement(transaction: ForumTransaction, voter_id: str, raw_text: str) -> None:
    """Store a participant's statement as pending. A retry with the same text has no effect."""
    connection = transaction.connection
    state = transaction.state
    validate_open(state.settings)
    validate_participant(connection, state.key, voter_id)
    text = normalize_text(raw_text)
    if len(text) > MAX_STATEMENT_LENGTH:
        raise RefusalError(422, "too_long")
    if not any(character.isalnum() for character in text):
        has_visible_character = any(character.isprintable() and character != " " for character in text)
        raise RefusalError(422, "no_words" if has_visible_character else "empty")
    item_id = _derive_item_id(text, f"{state.settings.cookie_secret} {voter_id}")
    query = select(
        func.count().filter(statements.c.item == item_id),
        func.count().filter(statements.c.author == voter_id),
        func.count().filter(statements.c.state == "pending"),
    ).where(statements.c.forum == state.key)
    is_stored, own_count, pending_count = connection.execute(query).one()
    if is_stored:
        return
    if own_count >= MAX_STATEMENTS_PER_PARTICIPANT:
        raise RefusalError(409, "statement_limit")
    if pending_count >= MAX_PENDING_STATEMENTS:
        raise RefusalError(409, "queue_full")
    row = {"forum": state.key, "item": item_id, "author": voter_id, "state": "pending", "text": text}
    connection.execute(insert(statements), row | {"time": get_current_timestamp()})


def apply_decision(transaction: ForumTransaction, decision: Decision, item_ids: Collection[str]) -> None:
    """Moderate the statements in `item_ids`. One that was erased meanwhile is skipped, not recreated.

    "reject_author" rejects all pending statements of their authors. An approved one can only be hidden.
    """
    connection = transaction.connection
    in_forum = statements.c.forum == transaction.state.key
    is_selected = in_forum & statements.c.item.in_(item_ids)
    if decision in ("hide", "show"):
        for item_id in filter_item_ids(transaction, item_ids):
            upsert_item(transaction, item_id, {"hidden": decision == "hide"})
    elif decision == "approve":
        is_unpublished = is_selected & (statements.c.state != "approved")
        query = select(statements.c.item, statements.c.text).where(is_unpublished).order_by(statements.c.time)
        for item_id, text in connection.execute(query).all():
            upsert_item(transaction, item_id, {"text": text})
        connection.execute(update(statements).where(is_unpublished).values(state="approved", text=None))
    else:
        if decision == "reject_author":
            author_ids = connection.scalars(select(statements.c.author).where(is_selected)).all()
            is_selected = in_forum & statements.c.author.in_(author_ids)
        is_pending = is_selected & (statements.c.state == "pending")
        connection.execute(update(statements).where(is_pending).values(state="rejected"))


def correct_statement(transaction: ForumTransaction, item_id: str, raw_text: str) -> None:
    """Replace the text of a statement. Raise InputError if it has a vote or a pass, or does not exist.

    An item also gets a new id, so a vote from a page that still shows the old text is refused.
    """
    connection = transaction.connection
    forum_key = transaction.state.key
    text = normalize_text(raw_text)
    if not 0 < len(text) <= MAX_STATEMENT_LENGTH:
        raise InputError(f"A statement must have from 1 to {MAX_STATEMENT_LENGTH} characters.")
    is_statement = (statements.c.forum == forum_key) & (statements.c.item == item_id)
    update_submission = update(statements).where(is_statement)
    if connection.execute(
        update_submission.where(statements.c.state != "approved").values(text=text)
    ).rowcount:
        return
    has_answers = exists().where(
        votes.c.forum == forum_key, votes.c.number == items.c.number, votes.c.vote.is_not(None)
    )
    query = select(items.c.text, has_answers.label("has_answers"))
    row = connection.execute(query.where(items.c.forum == forum_key, items.c.item == item_id)).first()
    if row is None:
        raise InputError("This statement has been changed or removed. Load the page again.")
    if row.text == text:
        return
    if row.has_answers:
        raise InputError(
            "Someone has answered this statement, so its wording cannot change. "
            "Hide it, and publish a new one."
        )
    if filter_item_ids(transaction, [_derive_item_id(text, "")]):
        raise InputError("Another statement already has that wording.")
    is_submission = connection.scalar(select(exists().where(is_statement)))
    new_id = _derive_item_id(text, item_id if is_submission else "")
    upsert_item(transaction, item_id, {"item": new_id, "text": text})
    connection.execute(update_submission.values(item=new_id))


def filter_item_ids(transaction: ForumTransaction, item_ids: Collection[str]) -> list[str]:
    """Return those of `item_ids` that exist in `troth_items`."""
    query = select(items.c.item).where(items.c.forum == transaction.state.key, items.c.item.in_(item_ids))
    return list(transaction.connection.scalars(query))


def _derive_item_id(text: str, salt: str) -> str:
    """Hash `text` to an id. A participant's `salt` has a secret, so an export does not reveal the author."""
    return "s-" + hashlib.sha256(f"{salt} {text}".encode()).hexdigest()[:12]
