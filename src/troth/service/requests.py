"""Request models, validators and size limits. A model's docstring is its OpenAPI description."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, NotRequired

import polars as pl
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    StrictBool,
    TypeAdapter,
    ValidationError,
    with_config,
)
from pydantic_core import ErrorDetails
from typing_extensions import TypedDict

from troth.bridging.vote_scale import parse_vote_scale
from troth.core.errors import InputError
from troth.core.formatting import escape_control_characters
from troth.service.openapi import set_schema_name
from troth.service.settings import UP_DOWN_SCALE

# docs/serve.md states these limits.
MAX_BODY_BYTES = 16 << 20
MAX_BATCH_VOTES = 100_000
MAX_ID_LENGTH = 200  # characters
MAX_TEXT_LENGTH = 20_000  # characters
MAX_FORUM_NAME_LENGTH = 100  # characters

_NUMBER_TYPES = (int, float)
_VOTE_BY_KEYWORD = {"up": 1, "agree": 1, "down": -1, "disagree": -1, "pass": 0}
_INVALID_ID_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\ufeff\ud800-\udfff]")  # controls, BOM, surrogates
_INVALID_TEXT_CHARACTER = re.compile("[\x00\ud800-\udfff]")  # the database cannot store these
_FORUM_NAME_PATTERN = re.compile(rf"\w[\w.@-]{{0,{MAX_FORUM_NAME_LENGTH - 1}}}")
_HOUR_ONLY_OFFSET_PATTERN = re.compile(r":[\d.]+[+-]\d\d$")
_MAX_CLOCK_SKEW = timedelta(days=1)  # enough for a client that sends its local time as UTC
_DATETIME_ADAPTER = TypeAdapter(datetime)
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ONE_MICROSECOND = timedelta(microseconds=1)


class BatchRowError(InputError):
    """One row of a vote batch is invalid. `row_number` is 1-based."""

    def __init__(self, row_index: int, cause: str) -> None:
        super().__init__(f"Row {row_index + 1}, {cause}. No vote of this batch was stored.")
        self.row_number = row_index + 1


def format_field_name(name: object) -> str:
    """Escape and truncate a field name for an error message. A client can send any name."""
    return escape_control_characters(name)[:40]


def get_error_cause(error: ErrorDetails) -> str:
    """Return the message of one of Pydantic's errors, starting in lower case."""
    # For a validator's ValueError, `msg` has a prefix from Pydantic, and `ctx` has the exception itself.
    cause = str(error["ctx"]["error"]) if error["type"] == "value_error" else error["msg"]
    return cause[0].lower() + cause[1:]


def validate_forum_name(forum_name: str) -> str:
    """Return `forum_name`, or raise InputError if it is not a valid name."""
    if not _FORUM_NAME_PATTERN.fullmatch(forum_name):
        raise InputError(
            f"A forum's name must have 1 to {MAX_FORUM_NAME_LENGTH} letters, digits and underscores. "
            "After the first character, it may also have dots, hyphens and @."
        )
    return forum_name


def parse_id(value: object) -> str:
    """Return a voter, item or thread id as a string without surrounding whitespace, or raise ValueError."""
    if type(value) not in (str, int):
        raise ValueError(f"an id must be a string or an integer, not {type(value).__name__}")
    string_id = str(value).strip()
    if not 0 < len(string_id) <= MAX_ID_LENGTH:
        raise ValueError(f"an id must have 1 to {MAX_ID_LENGTH} characters, not {len(string_id):,}")
    if not string_id.isprintable() and _INVALID_ID_CHARACTER.search(string_id):  # the first test is faster
        raise ValueError("an id must not contain control characters")
    return string_id


def _parse_vote(value: object) -> float | str | None:
    """Accept a finite number, a keyword or None. `convert_batch_to_frame` checks it against the scale."""
    if value is None or (isinstance(value, str) and value in _VOTE_BY_KEYWORD):
        return value
    if isinstance(value, _NUMBER_TYPES) and not isinstance(value, bool) and abs(value) < 1e300:
        return float(value)
    raise ValueError(f"a vote must be a number, null, or one of {', '.join(_VOTE_BY_KEYWORD)}")


def _validate_text(text: str) -> str:
    if _INVALID_TEXT_CHARACTER.search(text):
        raise ValueError("text must not contain a null character or an unpaired surrogate")
    return text


def _parse_timestamp(value: object) -> int:
    """Convert ISO 8601, or seconds or milliseconds since the Unix epoch, to microseconds since the epoch."""
    if isinstance(value, str) and _HOUR_ONLY_OFFSET_PATTERN.search(value):
        value += ":00"  # PostgreSQL writes the offset +02, but Pydantic requires +02:00
    try:
        return _to_epoch_microseconds(_DATETIME_ADAPTER.validate_python(value))
    except ValidationError:
        raise ValueError("a time must be ISO 8601, or seconds or milliseconds since 1970") from None


def _to_epoch_microseconds(time: datetime) -> int:
    """Convert `time` to microseconds since the Unix epoch. A naive datetime is interpreted as UTC."""
    aware_time = time if time.tzinfo else time.replace(tzinfo=UTC)
    return (aware_time - _UNIX_EPOCH) // _ONE_MICROSECOND


def _parse_scale(value: object) -> tuple[float, float]:
    """Return the down vote and the up vote of a pair of numbers, or of text as for `troth.rank`."""
    try:
        if isinstance(value, str | list):
            scale = parse_vote_scale(value)
            return scale.down, scale.up
    except (InputError, OverflowError):
        pass
    raise ValueError("a scale must be two different finite numbers, such as [1, 5]")


def _parse_anchor(value: object) -> int | None:
    """Return the anchor's sign, or None to remove the anchor."""
    if value is None:
        return None
    if value in (1, "good"):
        return 1
    if value in (-1, "bad"):
        return -1
    raise ValueError('an anchor must be 1, "good", -1, "bad" or null')


Id = Annotated[str, PlainValidator(parse_id, json_schema_input_type=str | int)]
_ItemText = Annotated[str, Field(max_length=MAX_TEXT_LENGTH), AfterValidator(_validate_text)]
_Timestamp = Annotated[
    int,  # microseconds since the Unix epoch
    PlainValidator(_parse_timestamp, json_schema_input_type=datetime | float),
    Field(description="ISO 8601, or seconds or milliseconds since 1970. Without a zone it is UTC."),
]
_Scale = Annotated[
    tuple[float, float], PlainValidator(_parse_scale, json_schema_input_type=tuple[float, float] | str)
]
_VoteValue = float | Literal["up", "agree", "down", "disagree", "pass"] | None


@set_schema_name("Vote")
@with_config(ConfigDict(extra="forbid"))
class VoteRequest(TypedDict):
    """A null vote withdraws one. Of a voter's votes on an item, the latest counts."""

    voter: Id
    item: Id
    vote: Annotated[_VoteValue, PlainValidator(_parse_vote, json_schema_input_type=_VoteValue)]
    time: NotRequired[_Timestamp | None]
    text: NotRequired[_ItemText | None]
    thread: NotRequired[Id | None]


@set_schema_name("ItemFields")
@with_config(ConfigDict(extra="forbid"))
class ItemUpdateRequest(TypedDict, total=False):
    """Fields that are left out stay as they were."""

    text: _ItemText | None
    anchor: Annotated[
        int | None, PlainValidator(_parse_anchor, json_schema_input_type=Literal[1, -1, "good", "bad"] | None)
    ]
    time: _Timestamp
    thread: Id | None
    hidden: StrictBool


@set_schema_name("ForumFields")
@with_config(ConfigDict(extra="forbid"))
class ForumUpdateRequest(TypedDict, total=False):
    """Fields that are left out stay as they were. `groups` has each voter's group, and replaces them all."""

    title: _ItemText | None
    description: _ItemText | None
    scale: _Scale | None
    verified: StrictBool
    public: StrictBool
    down_rate: Annotated[float, Field(ge=0, le=1, strict=True)] | None
    groups: dict[Id, Id] | None


class FeedQuery(BaseModel):
    """The query parameters of GET /feed."""

    model_config = ConfigDict(extra="forbid")

    camp: str = Field("", description="A camp's number or label.")
    thread: Id | None = Field(None, description="List only the items of this thread.")
    limit: int = Field(20, ge=1, le=10_000)
    cursor: str = Field("", description="The `next` of the page before.")
    recency: float = Field(0, ge=0, le=1e6, description="The score that a day of age costs.")


VoteBatch = Annotated[list[VoteRequest], Field(max_length=MAX_BATCH_VOTES, fail_fast=True)]


def convert_batch_to_frame(batch: list[VoteRequest], scale: tuple[float, float]) -> pl.DataFrame:
    """Return the columns that `add_votes` takes, with keywords converted to numbers.

    Raise BatchRowError for a vote outside `scale`, a keyword on a scale other than `UP_DOWN_SCALE`, or a time
    more than `_MAX_CLOCK_SKEW` in the future.
    """
    low, high = sorted(scale)
    max_timestamp = _to_epoch_microseconds(datetime.now(UTC) + _MAX_CLOCK_SKEW)
    numeric_votes: list[float | None] = []
    for row_index, row in enumerate(batch):
        vote = row["vote"]
        numeric_vote = _VOTE_BY_KEYWORD[vote] if isinstance(vote, str) else vote
        is_out_of_range = numeric_vote is not None and not low <= numeric_vote <= high
        is_unsupported_keyword = numeric_vote != vote and scale != UP_DOWN_SCALE
        if is_out_of_range or is_unsupported_keyword:
            raise BatchRowError(row_index, f"vote: must be a number from {low:g} to {high:g}, not {vote!r}")
        if (row.get("time") or 0) > max_timestamp:  # no vote with a correct time could replace this one
            raise BatchRowError(row_index, "time: must be at most one day in the future")
        numeric_votes.append(numeric_vote)
    dtypes = {"voter": pl.String, "item": pl.String, "time": pl.Int64}
    dtypes |= dict.fromkeys({"text", "thread"} & set().union(*batch), pl.String)
    columns = (pl.Series(name, [row.get(name) for row in batch], dtype) for name, dtype in dtypes.items())
    return pl.DataFrame([*columns, pl.Series("vote", numeric_votes, pl.Float64)])
