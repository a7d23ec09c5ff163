"""A schema describes the columns that a job needs. Readers depend on schemas, and on no job."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache


@dataclass(frozen=True)
class Schema:
    """The roles of a job's input. A role is the meaning of a column, such as `source`, whatever its name."""

    row_noun: str  # what one row is, for messages
    required_roles: tuple[str, ...]
    key_roles: tuple[str, ...]  # rows that agree on these are duplicates, and the latest is retained
    optional_roles: tuple[str, ...]
    column_aliases: Mapping[str, str] = field(hash=False)  # space-separated names by role, best first
    value_role: str = "value"  # the claimed value; if it is optional, only `numeric_roles` can replace it
    numeric_roles: tuple[str, ...] = ()  # parsed as numbers
    list_roles: tuple[str, ...] = ()  # their cells may hold lists
    role_groups: tuple[tuple[str, ...], ...] = ()  # optional roles of which a table has all or none

    @property
    def all_roles(self) -> tuple[str, ...]:
        return (*self.required_roles, *self.optional_roles)

    @property
    def triple_roles(self) -> tuple[str, ...]:
        """The roles of a matrix's columns, rows and cells, and of the three fields of an unnamed row."""
        return (*self.required_roles[:2], self.value_role)

    def get_column_aliases(self, role: str) -> tuple[str, ...]:
        """Return the role's column names, best first, in lower case and without separators.

        An id role also gets the suffixed forms, such as `workerid` and `workername`.
        """
        is_id = role not in (self.value_role, *self.numeric_roles, "time", "text", "forecast")
        return _expand_aliases(self.column_aliases.get(role, role), is_id)


@lru_cache
def _expand_aliases(stems: str, is_id: bool) -> tuple[str, ...]:
    suffixes = ("id", "ids", "", "name") if is_id else ("",)
    return tuple(stem + suffix for stem in stems.replace("_", "").split() for suffix in suffixes)


PERSON_ALIASES = (
    "worker annotator rater performer labeler labeller judge coder reviewer participant respondent user"
)
TIME_ALIASES = "time timestamp updatedat modified createdatmillis createdat created submittedat datetime date"

CLAIM_SCHEMA = Schema(
    "claim",
    required_roles=("source", "object", "value"),
    key_roles=("source", "object"),
    optional_roles=("time",),
    column_aliases={
        "source": f"source {PERSON_ALIASES} contributor voter grader evaluator sensor model",
        "object": "object task question item example instance entity variable image document doc sample "
        "subject unit sentence prompt tweet file text",
        "value": "value label answer claim annotation judgment judgement verdict rating response choice vote "
        "class prediction score",
        "time": TIME_ALIASES,
    },
)

VOTE_SCHEMA = Schema(
    "vote",
    required_roles=("voter", "item", "vote"),
    key_roles=("voter", "item"),
    value_role="vote",
    optional_roles=("time", "text", "thread", "forecast"),
    column_aliases={
        "voter": f"voter {PERSON_ALIASES} member person source",
        "item": "item comment statement note post proposal idea option object task question movie",
        "vote": "vote rating value score opinion response answer label reaction upvote",
        "text": "text commentbody itemtext commenttext statementtext",
        "thread": "thread",
        "forecast": "forecast",
        "time": TIME_ALIASES,
    },
)
