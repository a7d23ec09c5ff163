"""Reads what the organiser sees of a consultation: its description, its participation and its erasures."""

from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from troth.core.formatting import format_count
from troth.service.commands.transaction import get_current_timestamp
from troth.service.settings import DEFAULT_FORUM, UP_DOWN_SCALE, ForumSettings
from troth.service.tables import forums, items, statements, votes

_MICROSECONDS_PER_HOUR = 3_600_000_000


class Erasures(NamedTuple):
    """Totals of the erasures that deleted a vote or a published statement, as stored in `troth_forums`."""

    erasure_count: int
    closed_erasure_count: int  # those made while the consultation was closed
    erased_statement_count: int
    erased_answer_count: int  # other participants' votes and passes on those statements

    def format_notice(self) -> str:
        """Return the sentences for the organiser's pages and the report, or "" if `erasure_count` is 0."""
        if not self.erasure_count:
            return ""
        text = f"{format_count(self.erasure_count, 'participant')} erased their data"
        if self.closed_erasure_count:
            text += f", {self.closed_erasure_count:,} of them after the consultation had closed"
        if self.erased_statement_count:
            text += (
                f". That also removed {format_count(self.erased_statement_count, 'published statement')}, "
                f"with {format_count(self.erased_answer_count, 'answer')} by other people"
            )
        return f"{text}. The figures here leave all of this out, so they can differ from an earlier report."


@dataclass(frozen=True)
class Consultation:
    key: int
    name: str
    title: str
    question: str
    settings: ForumSettings
    translation_json: str | None
    pending_count: int
    erasures: Erasures

    @property
    def status(self) -> str:
        """One of draft, open and closed."""
        return "draft" if not self.settings.public else "closed" if self.settings.closed else "open"


class Participation(NamedTuple):
    participant_count: int  # with a vote or a pass
    vote_count: int
    pass_count: int
    last_hour_count: int  # participants who answered in that time
    last_day_count: int


def read_consultations(connection: Connection, *conditions: ColumnElement[bool]) -> list[Consultation]:
    """Read the forums that satisfy all `conditions`, newest first."""
    is_pending = (statements.c.forum == forums.c.key) & (statements.c.state == "pending")
    pending_count = select(func.count()).where(is_pending).scalar_subquery()
    columns = forums.c["key", "name", "title", "description", "settings", "catalogue", *Erasures._fields]
    query = select(*columns, pending_count.label("pending_count")).where(*conditions)
    return [
        Consultation(
            row.key,
            row.name,
            row.title or row.name,
            row.description or "",
            ForumSettings.from_json(row.settings),
            row.catalogue,
            row.pending_count,
            Erasures._make(getattr(row, name) for name in Erasures._fields),
        )
        for row in connection.execute(query.order_by(forums.c.key.desc()))
    ]


def read_listed_consultations(connection: Connection) -> list[Consultation]:
    """Read all forums, except the default one while it has neither a title nor an item."""
    has_items = select(items.c.number).where(items.c.forum == forums.c.key).exists()
    return read_consultations(
        connection, (forums.c.name != DEFAULT_FORUM) | forums.c.title.is_not(None) | has_items
    )


def read_participation(connection: Connection, consultation: Consultation) -> Participation:
    """Count the answers that a refit would read, so that the totals equal those of the results."""
    settings = consultation.settings
    item_numbers = select(items.c.number).where(items.c.forum == consultation.key)
    if settings.is_consultation:
        item_numbers = item_numbers.where(~items.c.hidden)
    is_pass = votes.c.vote.in_([0] if settings.vote_range == UP_DOWN_SCALE else [])
    voters = (
        select(
            func.count().filter(~is_pass).label("vote_count"),
            func.count().filter(is_pass).label("pass_count"),
            func.max(votes.c.time).label("last_time"),
        )
        .where(votes.c.forum == consultation.key, votes.c.number.in_(item_numbers), votes.c.vote.is_not(None))
        .group_by(votes.c.voter)
        .subquery()
    )
    now = get_current_timestamp()
    query = select(
        func.count(),
        func.coalesce(func.sum(voters.c.vote_count), 0),
        func.coalesce(func.sum(voters.c.pass_count), 0),
        func.count().filter(voters.c.last_time > now - _MICROSECONDS_PER_HOUR),
        func.count().filter(voters.c.last_time > now - 24 * _MICROSECONDS_PER_HOUR),
    )
    return Participation(*map(int, connection.execute(query).one()))
