"""Import Polis exports and database rows: the vote log or the vote matrix, with the comments."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath

import polars as pl

from troth.core.errors import InputError
from troth.core.formatting import escape_control_characters, quote_value
from troth.core.table import InputTable, RowBatch, VoteScale
from troth.io.converters.timestamps import (
    convert_time_column,
    format_date_range,
    infer_date_order,
    parse_timestamps,
)
from troth.io.dataframes import to_text_series
from troth.io.layouts.wide import MatrixLayout
from troth.io.options import ReadOptions
from troth.io.readers.base import ColumnSelection, Sheet
from troth.io.readers.dispatch import open_file
from troth.io.readers.files import InputFile

# Agreement is 1 in an export and -1 in the database.
_SCALES_BY_SIGN = {
    "export": VoteScale(-1, 1, middle_is_pass=True),
    "database": VoteScale(1, -1, middle_is_pass=True),
}
# The name of a downloaded file starts with the minute of the download and the conversation's id. A browser
# may append a copy number, as in `2025-01-06-1001-abc-votes (1).csv`.
_FILE_NAME_PATTERN = re.compile(
    r"(?P<timestamp>\d{4}-\d\d-\d\d-\d{4}-)?(?P<conversation>.*?)"
    r"(?P<table>participants?-votes|participant-importance|votes|comments|summary)"
    r"(?: ?\(\d+\))?\.(?:csv|json)"
)

# For each reason in the summary's `dropped`, its key in `excluded_items`.
_EXCLUSION_KEYS = {
    "on a rejected comment": "rejected",
    "on a meta statement": "meta",
    "on a statement that nobody was shown": "unshown",
}
_SUMMARY_KEY_BY_FIELD = {"topic": "title", "conversation-description": "description"}  # fields of summary.csv
_MARKDOWN_LINK_PATTERN = re.compile(r"\[([^\[\]]*)\]\(http[^\s()\[]*\)")  # the group is the link's text

_ItemsByReason = dict[str, list[str]]  # the comments whose votes are dropped, by the reason in the summary


def is_polis(sheet: Sheet) -> bool:
    return _is_vote_log(sheet) or _is_vote_matrix(sheet) or _is_importance_matrix(sheet)


def _is_vote_log(sheet: Sheet) -> bool:
    """Return whether the sheet has a row for each vote, from the database, Red Dwarf or an export."""
    if sheet.has_columns("pid", "tid", "vote"):
        return True
    if sheet.has_columns("participant_id", "statement_id", "vote"):  # the JSON of the library Red Dwarf
        return sheet.has_columns("weight_x_32767") or sheet.has_columns("modified", "conversation_id")
    # Other sites also have `comment_id` and `voter_id`, with other vote scales. An export is identified by
    # the hyphens in those names, or by its two time columns.
    names = {name.lower() for name in sheet.header[:20]}
    is_export = {"comment-id", "voter-id"} <= names or sheet.has_columns("timestamp", "datetime")
    return is_export and sheet.has_columns("comment-id", "voter-id", "vote")


def _is_vote_matrix(sheet: Sheet) -> bool:
    return sheet.has_columns("participant", "group-id", "n-votes") and not _is_importance_matrix(sheet)


def _is_importance_matrix(sheet: Sheet) -> bool:
    """Return whether the sheet has the layout of the vote matrix, but with 1 for an important statement."""
    return sheet.has_columns("participant", "group-id", "n-important") and not sheet.has_columns("n-agree")


def _is_comment_table(sheet: Sheet) -> bool:
    return (
        sheet.has_columns("comment-id", "comment-body")
        or sheet.has_columns("tid", "txt")
        or sheet.has_columns("statement_id", "txt")
    )


def read_polis(sheets: Sequence[Sheet], options: ReadOptions) -> tuple[InputTable, list[Sheet]]:
    """Return the votes of one conversation, and the sheets that were used.

    The vote log is preferred to the vote matrix. Unless `options.keep_rejected` is set, the votes on rejected
    comments, on meta statements and on statements that were never shown are dropped.
    """
    vote_sheets = list(filter(_is_vote_log, sheets)) or list(filter(_is_vote_matrix, sheets))
    if not vote_sheets:
        importance_sheet = next(filter(_is_importance_matrix, sheets))
        raise InputError(
            f"{importance_sheet.name} records which statements the participants marked as important, and "
            "contains no votes. Pass votes.csv or participant-votes.csv."
        )
    _require_one_conversation(list(filter(is_polis, sheets)), vote_sheets)
    first_sheet = vote_sheets[0]
    comment_sheets = [
        sheet
        for sheet in sheets
        if _is_comment_table(sheet) and (sheet.is_explicit or _can_share_conversation(sheet, first_sheet))
    ]
    comment_sheets = comment_sheets or list(
        filter(_is_comment_table, _open_sibling_table(first_sheet, "comments", options))
    )
    comments = None
    if comment_sheets:
        comments = pl.concat(map(_read_comments, comment_sheets), how="diagonal")
        comments = comments.unique("item", keep="last", maintain_order=True)

    if _is_vote_log(first_sheet):
        sheet_selections = [(sheet, _select_log_columns(sheet, options)) for sheet in vote_sheets]
        date_order = infer_date_order(sheet_selections, ("voter", "item"), options)
        readers = [
            partial(_iter_vote_batches, sheet, selection, date_order) for sheet, selection in sheet_selections
        ]
        first_selection = sheet_selections[0][1]
        column_names = {role: first_sheet.header[index] for role, index in first_selection.items()}
    else:
        readers = [partial(_iter_vote_batches, sheet, None, None) for sheet in vote_sheets]
        column_names = {"voter": "participant", "item": "(a column each)"}
    excluded_items: _ItemsByReason = {}
    if comments is not None and not options.keep_rejected:
        excluded_items = _find_moderated_items(comments)
        if "author" in comments.columns:
            all_batches = (batch for reader in readers for batch in reader({}))
            excluded_items["on a statement that nobody was shown"] = _find_unshown_items(
                all_batches, comments
            )

    sign = options.polis_sign or ("database" if first_sheet.has_columns("pid", "tid") else "export")
    metadata: dict[str, object] = {
        "format": "polis",
        "columns": column_names,
        "polis_sign": sign,
        **_read_conversation_summary(sheets, first_sheet, options),
        "excluded_items": _count_excluded_items(excluded_items) or None,
    }
    if comments is not None and "time" in comments.columns:
        times = parse_timestamps(comments["time"], None)
        metadata["statement_dates"] = format_date_range(times.to_list())
    table = InputTable(
        [partial(reader, excluded_items) for reader in readers],
        metadata,
        scale=_SCALES_BY_SIGN[sign],
        items=None if comments is None else comments.select("item", "text"),
    )
    return table, [*vote_sheets, *comment_sheets]


def _require_one_conversation(polis_sheets: Sequence[Sheet], vote_sheets: Sequence[Sheet]) -> None:
    """Raise InputError if the sheets mix conversations or sign conventions.

    Conversations cannot be combined, because each numbers its voters and comments from 0.
    """
    directories = sorted({str(PurePath(sheet.name).parent) for sheet in polis_sheets})
    conversation_ids = {_parse_conversation_id(sheet.name) for sheet in polis_sheets}
    is_repeated_download = len(conversation_ids) == 1 and None not in conversation_ids
    # Several vote files that were found in a directory, and are not database rows, need a common id.
    has_unrelated_vote_files = (
        len(vote_sheets) > 1
        and not is_repeated_download
        and not vote_sheets[0].is_explicit
        and not vote_sheets[0].has_columns("pid")
    )
    if len(conversation_ids - {None}) > 1 or len(directories) > 1 or has_unrelated_vote_files:
        files_by_conversation = {
            _parse_conversation_id(sheet.name) or sheet.name: sheet.name for sheet in polis_sheets
        }
        names = directories if len(directories) > 1 else list(files_by_conversation.values())
        raise InputError(
            f"{names[0]} and {names[1]} are different Polis conversations. Pass only one of them."
        )
    for sheet in vote_sheets:
        selection = sheet.select_columns(conversation=["zid", "conversation-id"])
        if not selection:
            continue
        conversation_count = sheet.read_columns(selection)["conversation"].drop_nulls().n_unique()
        if conversation_count > 1:
            raise InputError(
                f"{sheet.name} contains {conversation_count:,} Polis conversations in column "
                f"{quote_value(sheet.header[selection['conversation']])}. Pass the rows of only one."
            )
    if len({sheet.has_columns("pid", "tid") for sheet in vote_sheets}) > 1:
        raise InputError(
            "The input mixes Polis exports with database rows, whose votes have the opposite sign. "
            "Pass only one of these formats."
        )


def _select_log_columns(sheet: Sheet, options: ReadOptions) -> dict[str, int]:
    return sheet.select_columns(
        voter=["voter-id", "pid", "participant_id"],
        item=["comment-id", "tid", "statement_id"],
        vote=["vote"],
        time=[options.time] if options.time else ["timestamp", "modified", "created"],
    )


def _parse_conversation_id(path: str) -> str | None:
    """Return the conversation in the name of a downloaded file, or None if the name has no timestamp."""
    match = _FILE_NAME_PATTERN.fullmatch(PurePath(path).name)
    return match["conversation"] if match and match["timestamp"] else None


def _can_share_conversation(comment_sheet: Sheet, vote_sheet: Sheet) -> bool:
    """Return False only if the two file names contain different conversation ids."""
    conversation_ids = {_parse_conversation_id(comment_sheet.name), _parse_conversation_id(vote_sheet.name)}
    return len(conversation_ids - {None}) < 2


def _read_conversation_summary(
    sheets: Sequence[Sheet], vote_sheet: Sheet, options: ReadOptions
) -> dict[str, str]:
    """Return the `title` and `description` in the conversation's summary.csv, which has a field in each row.

    No result depends on them, so a missing or unreadable file gives an empty mapping.
    """
    fields: dict[str, str] = {}
    with suppress(InputError):
        summary_sheets = [
            sheet
            for sheet in sheets
            if (match := _FILE_NAME_PATTERN.fullmatch(PurePath(sheet.name).name))
            and match["table"] == "summary"
            and PurePath(sheet.name).parent == PurePath(vote_sheet.name).parent
            and _can_share_conversation(sheet, vote_sheet)
        ]
        for sheet in summary_sheets or _open_sibling_table(vote_sheet, "summary", options):
            if len(sheet.header) >= 2:
                rows = sheet.read_columns({"field": 0, "value": 1}).cast(pl.String).drop_nulls().rows()
                fields |= {
                    field.strip().lower(): _MARKDOWN_LINK_PATTERN.sub(r"\1", value).strip()
                    for field, value in [sheet.header[:2], *rows]
                }
    return {key: fields[field] for field, key in _SUMMARY_KEY_BY_FIELD.items() if fields.get(field)}


def _count_excluded_items(excluded_items: _ItemsByReason) -> dict[str, int]:
    """Return the summary's `excluded_items`. An item with several reasons is counted under the first."""
    reason_by_item = {item: reason for reason, items in reversed(excluded_items.items()) for item in items}
    counts = Counter(reason_by_item.values())
    return {key: counts[reason] for reason, key in _EXCLUSION_KEYS.items() if counts[reason]}


def _open_sibling_table(vote_sheet: Sheet, table_name: str, options: ReadOptions) -> list[Sheet]:
    """Open the conversation's latest file of `table_name` in the directory of `vote_sheet`, if any."""
    if vote_sheet.is_in_memory:
        return []
    vote_match = _FILE_NAME_PATTERN.fullmatch(PurePath(vote_sheet.name).name)
    if not vote_match:
        return []
    directory = Path(vote_sheet.name).parent
    file_names = [
        path.name
        for path in directory.expanduser().glob(f"*{table_name}*")
        if (match := _FILE_NAME_PATTERN.fullmatch(path.name))
        and match.group("conversation", "table") == (vote_match["conversation"], table_name)
        and path.is_file()
    ]
    if not file_names:
        return []
    latest_path = directory / max(file_names)
    return [open_file(InputFile(escape_control_characters(latest_path), latest_path.expanduser()), options)]


def _read_comments(sheet: Sheet) -> pl.DataFrame:
    """Return the comment columns as text. All except `text` are trimmed and in lower case."""
    selection = sheet.select_columns(
        item=["comment-id", "tid", "statement_id"],
        author=["author-id", "pid", "participant_id"],
        text=["comment-body", "txt"],
        moderation=["moderated", "mod"],
        is_meta=["is-meta"],
        time=["timestamp", "created"],
    )
    comments = sheet.read_columns(selection).cast(pl.String)
    return comments.with_columns(pl.exclude("text").str.strip_chars().str.to_lowercase())


def _find_moderated_items(comments: pl.DataFrame) -> _ItemsByReason:
    """Return the ids of the comments that a moderator rejected, and of those marked as meta statements."""
    conditions = {
        "on a rejected comment": ("moderation", ["-1", "-1.0", "−1"]),
        "on a meta statement": ("is_meta", ["true", "t", "1"]),
    }
    return {
        reason: comments.filter(pl.col(column).is_in(values))["item"].drop_nulls().to_list()
        for reason, (column, values) in conditions.items()
        if column in comments.columns
    }


def _find_unshown_items(batches: Iterable[RowBatch], comments: pl.DataFrame) -> list[str]:
    """Return the ids of the statements whose only voter is their author.

    Polis records an agreeing vote by the author, even if moderators never show the statement to anyone.
    """
    votes = pl.concat(
        batch.rows.drop_nulls("vote").select(pl.col("item", "voter").cast(pl.String)) for batch in batches
    )
    voter_ranges = votes.group_by("item").agg(min_voter=pl.min("voter"), max_voter=pl.max("voter"))
    single_voter_items = voter_ranges.filter(pl.col("min_voter") == pl.col("max_voter"))
    # A statement submitted after the comments were downloaded has a null author, and is also dropped.
    is_author = (pl.col("min_voter") == pl.col("author")).fill_null(True)
    return single_voter_items.join(comments, on="item", how="left").filter(is_author)["item"].to_list()


def _iter_vote_batches(
    sheet: Sheet, selection: ColumnSelection | None, date_order: str | None, excluded_items: _ItemsByReason
) -> Iterator[RowBatch]:
    """Yield the votes in a log with the columns `selection`, or in a matrix if `selection` is None."""
    if selection is None:
        # Only the numbered columns are read, so that `xid`, an external identity, reaches no output.
        vote_indices = [index for index, name in enumerate(sheet.header) if name.isdecimal()]
        if not vote_indices:
            raise InputError(f"The input is empty: {sheet.name} has no vote columns.")
        layout = MatrixLayout(
            sheet, ("voter", "item", "vote"), sheet.find_column("participant"), vote_indices
        )
        chunks = layout.iter_chunks()
    else:
        chunks = sheet.iter_chunks(selection)
    for chunk in chunks:
        for reason, item_ids in excluded_items.items():
            is_excluded = to_text_series(chunk.rows["item"]).str.strip_chars().is_in(item_ids)
            chunk = chunk.drop_rows(is_excluded, reason)
        yield convert_time_column(chunk, date_order).to_batch()
