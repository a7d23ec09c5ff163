"""Reads the facts that head a served report: the forum's title, question, moderation, erasures and dates."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select

from troth.io.converters.timestamps import MIN_CALENDAR_TIME, format_date_range
from troth.service.consultation.moderation import count_statements
from troth.service.consultation.overview import Erasures
from troth.service.database import Database
from troth.service.tables import forums, votes


class ReportHeading(NamedTuple):
    """A forum's `title` and `description`, which may be empty, and its counts of unpublished statements."""

    title: str = ""
    question: str = ""
    removed_count: int = 0  # hidden items and rejected statements
    pending_count: int = 0
    erasure_notice: str = ""


def read_report_heading(database: Database, forum_key: int) -> ReportHeading:
    """Return the forum's current heading, which is empty if the forum has been deleted."""
    query = select(*forums.c["title", "description", *Erasures._fields]).where(forums.c.key == forum_key)
    with database.begin_read() as connection:
        row = connection.execute(query).first()
        counts = count_statements(connection, forum_key)
    if row is None:
        return ReportHeading()
    return ReportHeading(
        title=row.title or "",
        question=row.description or "",
        removed_count=counts["hidden"] + counts["rejected"],
        pending_count=counts["pending"],
        erasure_notice=Erasures._make(row[2:]).format_notice(),
    )


def read_vote_dates(connection: Connection, forum_key: int) -> list[str] | None:
    """Return the summary's `vote_dates`. An imported vote without a time has 0, and is ignored."""
    query = select(func.min(votes.c.time), func.max(votes.c.time)).where(
        votes.c.forum == forum_key, votes.c.vote.is_not(None), votes.c.time > MIN_CALENDAR_TIME
    )
    return format_date_range(connection.execute(query).one())
