"""Import X's Community Notes download: ratings of any year, with the notes' texts and published statuses."""

import html
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from troth.core.errors import InputError
from troth.core.table import InputTable, RowBatch, VoteScale
from troth.io.dataframes import to_text_series
from troth.io.readers.base import Chunk, ColumnSelection, Sheet
from troth.io.readers.csv_reader import disable_tsv_quoting

_RATER_COLUMNS = ("raterParticipantId", "participantId")  # the current name and the previous name
_VOTES_BY_LEVEL = {"HELPFUL": 1.0, "SOMEWHAT_HELPFUL": 0.5, "NOT_HELPFUL": 0.0}
_TRUE_FLAGS = ["1", "1.0", "true", "True", "TRUE"]
_NOTE_ID_PATTERN = r"^[0-9]+$"
_ROUNDED_NOTE_ID_PATTERN = r"^[0-9][.,][0-9]+[eE]\+?1[0-9]$"  # scientific notation, such as 1.7E+18
# 3 October 2022, in milliseconds since the Unix epoch. X changed its rating form on that day, and scores
# a note classified as NOT_MISLEADING only if it was written later.
_RATING_FORM_CHANGE_MILLIS = 1_664_755_200_000
# The complaints that a rating can have, in the order of their bits. A column's name starts with `notHelpful`.
NOT_HELPFUL_TAGS = (
    *("Incorrect", "SourcesMissingOrUnreliable", "IrrelevantSources", "SpamHarassmentOrAbuse"),
    *("HardToUnderstand", "Other", "OpinionSpeculationOrBias", "MissingKeyPoints", "Outdated"),
    *("ArgumentativeOrBiased", "OffTopic", "OpinionSpeculation", "NoteNotNeeded"),
)
# The columns of the notes' table that only the methods read.
INTERNAL_NOTE_COLUMNS = ("x_eligible", "x_misleading", "x_author", "x_created", "x_decided", "x_core_share")


def is_community_notes(sheet: Sheet) -> bool:
    """Return whether the sheet is a ratings file."""
    has_rating = sheet.has_columns("helpfulnessLevel") or sheet.has_columns("helpful", "notHelpful")
    return has_rating and sheet.has_columns("noteId") and sheet.find_column(*_RATER_COLUMNS) is not None


def validate_ratings_exist(sheets: Sequence[Sheet]) -> None:
    """Raise InputError if the sheets are notes or statuses of a download, and nothing else."""
    if all(sheet.has_columns("noteId", "noteAuthorParticipantId") for sheet in sheets):
        raise InputError(
            f"{sheets[0].name} is part of a Community Notes download, but the input has none of its ratings. "
            "Add the files ratings-00000.tsv and so on."
        )


def read_community_notes(
    sheets: Sequence[Sheet], with_details: bool = False
) -> tuple[InputTable, list[Sheet]]:
    """Return the ratings as votes from 0 to 1, and the sheets that were used.

    `with_details` adds each rating's `rating_tags`, the notes' authors and times, and the raters' groups.
    """
    rating_sheets = [sheet for sheet in sheets if is_community_notes(sheet)]
    other_sheets = [sheet for sheet in sheets if not is_community_notes(sheet)]
    note_sheets = [sheet for sheet in other_sheets if sheet.has_columns("noteId", "summary")]
    status_sheets = [sheet for sheet in other_sheets if sheet.has_columns("noteId", "currentStatus")]
    enrolment_sheets = [
        sheet
        for sheet in other_sheets
        if with_details and sheet.has_columns("participantId", "modelingGroup")
    ]
    sheet_selections = [
        (disable_tsv_quoting(sheet), _select_rating_columns(sheet, with_details)) for sheet in rating_sheets
    ]
    first_sheet, first_selection = sheet_selections[0]
    column_names: dict[str, str] = {
        role: first_sheet.header[first_selection[role]]
        for role in ("voter", "item", "time")
        if role in first_selection
    }
    column_names["vote"] = first_sheet.header[
        first_selection["level" if "level" in first_selection else "helpful"]
    ]
    parts = [
        partial(_iter_rating_batches, partition, selection, with_details)
        for sheet, selection in sheet_selections
        for partition in sheet.split_partitions()
    ]
    table = InputTable(
        parts,
        {"format": "community-notes", "columns": column_names},
        scale=VoteScale(0, 1),
        items=_build_note_table(note_sheets, status_sheets, with_details),
        voters=_read_rater_groups(enrolment_sheets),
    )
    return table, [*rating_sheets, *note_sheets, *status_sheets, *enrolment_sheets]


def _select_rating_columns(sheet: Sheet, with_tags: bool) -> dict[str, int]:
    tag_columns = {tag: [f"notHelpful{tag}"] for tag in NOT_HELPFUL_TAGS if with_tags}
    return sheet.select_columns(
        voter=_RATER_COLUMNS,
        item=["noteId"],
        time=["createdAtMillis"],
        level=["helpfulnessLevel"],
        helpful=["helpful"],
        not_helpful=["notHelpful"],
        **tag_columns,
    )


def _iter_rating_batches(sheet: Sheet, selection: ColumnSelection, with_details: bool) -> Iterator[RowBatch]:
    """Yield the ratings as batches of votes, with times in microseconds."""
    for chunk in sheet.iter_chunks(selection):
        if not sheet.is_in_memory:
            chunk = _drop_continuation_lines(chunk)
        chunk = chunk.assign_columns(vote=_parse_ratings(chunk))
        chunk = chunk.drop_rows(chunk.rows["vote"].is_null(), "no helpfulness rating")
        columns = {}
        if "time" in selection:
            columns["time"] = _parse_milliseconds("time")
        if with_details:
            columns.setdefault("time", pl.lit(None, pl.Int64))
            columns["rating_tags"] = _pack_tags(chunk.rows)
        rows = chunk.rows.select("voter", "item", "vote", **columns)
        yield RowBatch(rows, chunk.dropped, chunk.get_location)


def _parse_milliseconds(column_name: str) -> pl.Expr:
    """Return the times in microseconds. X writes -1, or nothing, for an event that has not happened."""
    milliseconds = pl.col(column_name).cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
    return pl.when(milliseconds >= 0).then(milliseconds * 1000)


def _pack_tags(rows: pl.DataFrame) -> pl.Expr:
    """Return the tags of each rating as the bits of one integer."""
    bits = np.zeros(len(rows), np.uint16)
    if tags := [tag for tag in NOT_HELPFUL_TAGS if tag in rows]:
        texts = pl.col(tags).cast(pl.String)
        # In an unmodified file every flag is one digit, and a comparison is much faster than a search.
        has_long_flags = any(rows.select(texts.str.len_bytes().max() > 1).row(0))
        for is_set in rows.select(texts.is_in(_TRUE_FLAGS) if has_long_flags else texts.eq_missing("1")):
            bits |= is_set.fill_null(False).to_numpy() * np.uint16(1 << NOT_HELPFUL_TAGS.index(is_set.name))
    return pl.lit(pl.Series(bits))


def _read_rater_groups(sheets: Sequence[Sheet]) -> pl.DataFrame | None:
    """Return `voter` and the modelling `group` from the enrolment files, or None if there are none."""
    if not sheets:
        return None
    rows = pl.concat(
        sheet.read_columns(sheet.select_columns(voter=["participantId"], group=["modelingGroup"]))
        for sheet in sheets
    )
    return rows.with_columns(pl.col("group").cast(pl.Float64, strict=False).cast(pl.Int64, strict=False))


def _drop_continuation_lines(chunk: Chunk) -> Chunk:
    """Drop the lines that have no note id, which unescaped line breaks in a free-text field produce.

    Raise InputError if a note id is in scientific notation.
    """
    note_ids = chunk.rows["item"]
    if not note_ids.cast(pl.UInt64, strict=False).is_null().any():
        return chunk
    chunk.raise_on_invalid(
        note_ids.str.contains(_ROUNDED_NOTE_ID_PATTERN),
        note_ids,
        "is a noteId that a spreadsheet has rounded. Use the unmodified downloaded files.",
    )
    has_note_id = note_ids.str.strip_chars().str.contains(_NOTE_ID_PATTERN).fill_null(False)
    return chunk.drop_rows(~has_note_id, "line without a note id")


def _parse_ratings(chunk: Chunk) -> pl.Series:
    """Return each row's vote from `helpfulnessLevel`, or else from the older flags, or else null."""
    rows = chunk.rows
    votes = pl.Series(dtype=pl.Float32).clear(len(rows))
    if "level" in rows.columns:
        levels = to_text_series(rows["level"])
        votes = _map_levels_to_votes(levels)
        # The text is normalized only if some level has no exact match, which saves time on unmodified files.
        if votes.null_count() > levels.null_count():
            levels = levels.str.strip_chars().str.to_uppercase()
            votes = _map_levels_to_votes(levels)
            message = f"is not a valid helpfulnessLevel. Expected one of {', '.join(_VOTES_BY_LEVEL)}."
            chunk.raise_on_invalid(votes.is_null() & (levels != ""), levels, message)
    for flag_column, vote in (("helpful", 1), ("not_helpful", 0)):
        if flag_column in rows.columns and votes.has_nulls():
            is_flagged = to_text_series(rows[flag_column]).str.strip_chars().is_in(_TRUE_FLAGS)
            votes = votes.set((votes.is_null() & is_flagged).fill_null(False), vote)
    return votes


def _map_levels_to_votes(levels: pl.Series) -> pl.Series:
    cases = (
        pl.when(pl.first() == level).then(pl.lit(vote, pl.Float32)) for level, vote in _VOTES_BY_LEVEL.items()
    )
    return levels.to_frame().select(pl.coalesce(cases)).to_series()


def _build_note_table(
    note_sheets: Sequence[Sheet], status_sheets: Sequence[Sheet], with_details: bool
) -> pl.DataFrame | None:
    """Return a row for each note. A column is omitted if no file provides it.

    `thread` is the id of the note's post. `x_status` and `x_core_status` are X's statuses, and `x_decided` is
    the time of its latest status other than Needs More Ratings. `x_eligible` is whether X scores the note: it
    is deleted, classifies the post as misleading, or classifies it as not misleading and was written after
    the change of the rating form.
    """
    author_aliases = ["noteAuthorParticipantId", "participantId"] if with_details else []
    statuses = _read_note_columns(
        status_sheets,
        x_status=["currentStatus"],
        x_core_status=["currentCoreStatus"],
        x_decided=["timestampMillisOfLatestNonNMRStatus"],
        history_time=["createdAtMillis"],
        history_author=author_aliases,
    )
    notes = _read_note_columns(
        note_sheets,
        text=["summary"],
        thread=["tweetId"],
        classification=["classification"],
        note_time=["createdAtMillis"],
        note_author=author_aliases,
    )
    if notes is not None:
        notes = notes.with_columns(text=_unescape_html(notes["text"]), in_notes_file=True)
        if statuses is not None:
            notes = notes.join(statuses, on="item", how="full", coalesce=True, maintain_order="left_right")
    elif statuses is not None:
        notes = statuses
    else:
        return None

    creation_times = [_parse_milliseconds(name) for name in ("history_time", "note_time") if name in notes]
    authors = [name for name in ("history_author", "note_author") if name in notes]
    notes = notes.with_columns(
        x_created=pl.coalesce(*creation_times, pl.lit(None, pl.Int64)),
        x_author=pl.coalesce(*authors, pl.lit(None, pl.String)),
        x_decided=_parse_milliseconds("x_decided") if "x_decided" in notes else pl.lit(None, pl.Int64),
    )
    if "classification" in notes.columns:
        is_recent = pl.col("x_created") > _RATING_FORM_CHANGE_MILLIS * 1000
        is_misleading = pl.col("classification") == "MISINFORMED_OR_POTENTIALLY_MISLEADING"
        is_not_misleading = pl.col("classification") == "NOT_MISLEADING"
        is_deleted = pl.col("in_notes_file").is_null()
        is_eligible = is_deleted | is_misleading | (is_not_misleading & is_recent)
        notes = notes.with_columns(x_eligible=is_eligible.fill_null(False), x_misleading=is_misleading)
    notes = notes.select("^(item|text|thread|x_.*)$")
    return notes if with_details else notes.drop("x_created", "x_author", "x_decided")


def _read_note_columns(sheets: Sequence[Sheet], **aliases: Sequence[str]) -> pl.DataFrame | None:
    """Return `item` and the columns in `aliases` from the last row of each note, or None without sheets."""
    if not sheets:
        return None
    frames = [
        disable_tsv_quoting(sheet).read_columns(sheet.select_columns(item=["noteId"], **aliases))
        for sheet in sheets
    ]
    rows = pl.concat(frames, how="diagonal").filter(pl.col("item").str.contains(_NOTE_ID_PATTERN))
    return rows.unique("item", keep="last", maintain_order=True)


def _unescape_html(texts: pl.Series) -> pl.Series:
    """Replace HTML entities in one pass, so that `&amp;lt;` becomes `&lt;`."""
    entities = texts.str.extract_all(r"&#?\w{1,10};").explode().drop_nulls().unique().to_list()
    return texts.str.replace_many(entities, list(map(html.unescape, entities))) if entities else texts
