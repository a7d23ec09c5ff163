"""Reads the organiser's lists of statements: pending, published, hidden and rejected."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Select, func, literal, select

from troth.service.consultation.similarity import find_similar_texts
from troth.service.tables import items, statements, votes

LIST_NAMES = ("pending", "published", "hidden", "rejected")
PAGE_SIZE = 50
_MAX_COMPARED_ROWS = 1000  # of each list, in the search for near-duplicates


@dataclass
class StatementRow:
    item_id: str
    text: str
    list_name: str
    answer_count: int = 0  # votes and passes
    author_pending_count: int = 0  # including this statement
    similar_rows: list["StatementRow"] = field(default_factory=list)


def count_statements(connection: Connection, forum_key: int) -> dict[str, int]:
    """Return the length of each list."""
    return {
        name: connection.execute(
            select(func.count()).select_from(_build_list_query(forum_key, name).order_by(None).subquery())
        ).scalar_one()
        for name in LIST_NAMES
    }


def read_statement_page(
    connection: Connection, forum_key: int, list_name: str, page_index: int
) -> list[StatementRow]:
    """Read one page of a list. Pending statements come oldest first, with their near-duplicates."""
    query = _build_list_query(forum_key, list_name).offset(page_index * PAGE_SIZE).limit(PAGE_SIZE)
    if list_name in ("published", "hidden"):
        is_answer = (votes.c.forum == forum_key) & (votes.c.number == items.c.number)
        query = query.add_columns(select(func.count(votes.c.vote)).where(is_answer).scalar_subquery())
    elif list_name == "pending":
        query = query.add_columns(literal(0), func.count().over(partition_by=statements.c.author))
    rows = _read_rows(connection, query)
    if list_name == "pending" and rows:
        row_limits = dict.fromkeys(LIST_NAMES, _MAX_COMPARED_ROWS)
        row_limits["pending"] = min(page_index * PAGE_SIZE, _MAX_COMPARED_ROWS)
        earlier_rows = [
            row
            for name, limit in row_limits.items()
            for row in _read_rows(connection, _build_list_query(forum_key, name).limit(limit))
        ]
        matches = find_similar_texts([row.text for row in earlier_rows], [row.text for row in rows])
        all_rows = earlier_rows + rows
        for row, indices in zip(rows, matches, strict=True):
            row.similar_rows = [all_rows[index] for index in indices]
    return rows


def _read_rows(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[StatementRow]:
    return [StatementRow(*row) for row in connection.execute(query)]


def _build_list_query(forum_key: int, list_name: str) -> Select[*tuple[Any, ...]]:
    """Select the first three fields of `StatementRow`, in the list's order."""
    if list_name in ("published", "hidden"):
        return (
            select(items.c.item, func.coalesce(items.c.text, items.c.item), literal(list_name))
            .where(items.c.forum == forum_key, items.c.hidden == (list_name == "hidden"))
            .order_by(items.c.number.desc())
        )
    return (
        select(statements.c.item, statements.c.text, literal(list_name))
        .where(statements.c.forum == forum_key, statements.c.state == list_name)
        .order_by(statements.c.time if list_name == "pending" else statements.c.time.desc())
    )
