"""Check the answer columns of a matrix. A check reports what may not be answers, and excludes nothing."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from troth.core.missing_values import MISSING_NUMBER_MARKERS
from troth.io.converters.numbers import parse_localized_numbers
from troth.io.inference.aggregates import find_aggregate_indices
from troth.io.inference.column_aliases import is_qualifier_name, normalize_column_name
from troth.io.inference.row_sample import ColumnSamples

# Matches the start of a numeric date or of a time of day.
_DATE_PATTERN = (
    r"^(?:\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d?:\d\d)(?:$|[ tT:,])"
)
# The normalized names of attributes of a row, whose codes may fit the scale of the answers.
_ATTRIBUTE_NAME_PATTERN = re.compile(
    "(gender|sex|age|race|ethnicity|education|income|party|region|country|language|site|group|cohort|condition"
    "|arm|treatment|wave|batch|block|split|fold|category|difficulty|status|progress|finished)(id|code|group)?"
)
# Matches within the normalized name of a column that describes answers, such as `ann_confidence`.
_ANSWER_METADATA_PATTERN = re.compile(
    r"(confidence|certainty|agreement|probability|entropy|duration|latency|elapsed|seconds|minutes"
    r"|time(spent|taken)|(work|lead|response|reaction)time)(score|level|rating|pct|ms|s)?\d*$"
    r"|^(conf|prob|secs?|quality|priority)(score|level)?\d*$|^confidence"
)
# What R, pandas, spreadsheets and databases write for a missing value.
_CANDIDATE_MISSING_MARKERS = ["NA", "N/A", "n/a", "#N/A", "<NA>", "nan", "NaN", "null", "NULL", "\\N"]
_MIN_EVIDENCE_CELLS = 5  # in a column; fewer cannot show that it is atypical
_MIN_CELLS_PER_LEVEL = 4  # on average; values that recur this often are a scale or a label set
_MIN_CORRELATION_ROWS = 10
_MAX_AGGREGATE_ROWS = 8  # last rows that may be totals, and so are omitted when columns are compared


def infer_missing_markers(samples: ColumnSamples, rows_are_objects: bool) -> list[str]:
    """Return the strings, such as `NA`, that stand for missing cells in this matrix.

    A candidate is a marker if it is more frequent than empty cells. `NA` and `N/A` are labels instead if
    sources agree on them: the rate at which two cells of one object both hold the string, given that the
    first does, is more than halfway from its base rate to 1.
    """
    frame = pl.DataFrame({str(index): cells for index, cells in samples.items()})
    stacked_cells = pl.concat([cells.alias("cell") for cells in frame])
    markers = []
    for candidate in stacked_cells.filter(stacked_cells.is_in(_CANDIDATE_MISSING_MARKERS)).unique().sort():
        # The shape is (n_columns, n_rows).
        is_candidate = (stacked_cells == candidate).fill_null(False).to_numpy().reshape(frame.width, -1)
        object_counts = is_candidate.sum(axis=0 if rows_are_objects else 1)
        source_count = frame.width if rows_are_objects else frame.height
        base_rate = is_candidate.mean()
        agreeing_pair_count = (object_counts * (object_counts - 1)).sum()
        agreement_rate = agreeing_pair_count / max(object_counts.sum() * (source_count - 1), 1)
        is_label = candidate.upper() in ("NA", "N/A") and agreement_rate > (1 + base_rate) / 2
        if not is_label and is_candidate.sum() > stacked_cells.null_count():
            markers.append(candidate)
    return markers


def stack_cells(samples: ColumnSamples, abstain_marker: object) -> pl.DataFrame:
    """Return a row of `column`, `row`, `text`, `number` and `type` for each cell that is not missing.

    `text` ignores letter case and number format. `type` is "numbers", "dates" or "words".
    """
    row_count = len(next(iter(samples.values())))
    texts = pl.concat([cells.alias("text") for cells in samples.values()]).str.to_lowercase()
    cells = pl.DataFrame({"text": texts, "number": parse_localized_numbers(texts)}).with_columns(
        column=pl.Series(list(samples)).gather(pl.int_range(len(texts), eager=True) // max(row_count, 1)),
        row=pl.int_range(pl.len()) % max(row_count, 1),
        number=pl.when(pl.col("number").is_finite()).then("number"),
    )
    is_date = pl.col("text").str.contains(_DATE_PATTERN)
    text_type = pl.when(is_date).then(pl.lit("dates")).otherwise(pl.lit("words"))
    return cells.filter(
        ~pl.col("text").is_in([*MISSING_NUMBER_MARKERS, str(abstain_marker).lower()])
    ).with_columns(
        text=pl.coalesce(pl.col("number").cast(pl.String), "text"),
        type=pl.when(pl.col("number").is_not_null()).then(pl.lit("numbers")).otherwise(text_type),
    )


def count_extra_header_rows(cells: pl.DataFrame) -> int:
    """Count the first rows, up to two, that hold only words which occur nowhere below them.

    The rows below must hold numbers or, if those words are mostly distinct, recurring labels.
    """
    rows = cells["row"].unique().sort()
    for count in (2, 1):
        if len(rows) < count + 3:
            continue
        titles = cells.filter(pl.col("row") < rows[count])
        body = cells.filter(pl.col("row") >= rows[count])
        is_title = (titles["type"] == "words") & ~titles["text"].is_in(body["text"].implode())
        if len(titles) < 2 * count or is_title.sum() < 0.9 * len(titles):
            continue
        has_labels = (body["text"].is_duplicated() | (body["type"] != "words")).sum() > 0.7 * len(body)
        has_distinct_titles = titles["text"].n_unique() > max(2, 0.7 * len(titles))
        if (body["type"] != "words").sum() > 0.9 * len(body) or (has_labels and has_distinct_titles):
            return int(rows[count - 1]) + 1
    return 0


def find_atypical_columns(cells: pl.DataFrame, header: Sequence[str], are_sources: bool) -> dict[int, str]:
    """Return, by column index, why a column may hold something other than answers.

    Sources answer the same questions, so their columns must resemble each other. Objects may differ in
    magnitude, so fewer checks apply to them. `cells` comes from `stack_cells`.
    """
    reasons = {
        index: "has the name of an attribute"
        for index in cells["column"].unique()
        if _ATTRIBUTE_NAME_PATTERN.fullmatch(normalize_column_name(header[index]))
        or (
            are_sources
            and is_qualifier_name(header[index])
            and cells.filter(column=index)["text"].n_unique() > 1
        )
    }
    if are_sources:
        metadata_indices = [
            index
            for index in cells["column"].unique()
            if _ANSWER_METADATA_PATTERN.search(normalize_column_name(header[index]))
        ]
        # If every name matches, as with `ann_probability` and `bo_probability`, these are the answers.
        if len(metadata_indices) < cells["column"].n_unique():
            reasons |= dict.fromkeys(metadata_indices, "has the name of metadata about the answers")
    if cells["column"].n_unique() < 2:
        return reasons
    columns = _profile_columns(cells)
    # Measurements need not repeat each other, so a numeric column weighs more in the choice of the type.
    weight = pl.max_horizontal("overlap", pl.when(type="numbers").then(0.6).otherwise(0.1)).sum()
    answer_type = columns.group_by("type").agg(weight=weight).sort("weight", "type")["type"][-1]
    is_dense = pl.col("cells") >= pl.col("cells").max() / 2
    has_evidence = pl.col("cells") >= _MIN_EVIDENCE_CELLS
    is_other_type = (pl.col("type") != answer_type) & (pl.col("cells").max() >= 3)
    for index, column_type in columns.filter(is_other_type).select("column", "type").rows():
        reasons[index] = f"holds {column_type} among columns of {answer_type}"

    columns = columns.filter(type=answer_type)
    cells = cells.filter(pl.col("column").is_in(columns["column"].implode()))
    min_sharing_count = max(2, len(columns) / 3)
    cells = cells.with_columns(is_common=pl.col("column").n_unique().over("text") >= min_sharing_count)
    columns = columns.join(cells.group_by("column").agg(coverage=pl.mean("is_common")), "column")
    typical_columns = columns.filter(pl.col("coverage") > 0.9)
    level_count = cells.filter("is_common")["text"].n_unique()
    has_scale = (
        len(typical_columns) >= min_sharing_count
        and typical_columns["cells"].sum() >= _MIN_CELLS_PER_LEVEL * level_count
    )
    is_unique = (pl.col("levels") == pl.col("cells")) & (pl.col("cells") > 1) & is_dense
    checks = {"counts the rows": pl.col("is_counter") & ~pl.col("is_counter").all() & (pl.col("cells") >= 8)}
    if has_scale:
        # A sparse source with one label of its own is a labeling function.
        is_unshared = (pl.col("overlap") < 0.5) & (is_dense | (pl.col("levels") > 1))
        checks["has values that most columns never use"] = (
            has_evidence & (pl.col("coverage") < 0.5) & (is_unshared | (is_dense & are_sources))
        )
    elif answer_type != "numbers":
        is_unrelated = (pl.col("overlap") == 0) & (pl.col("overlap").median() > 0.5)
        checks["has a different value in every row"] = is_unique & is_unrelated
    elif are_sources:
        low = pl.col("min").median()
        high = pl.col("max").median()
        is_near = pl.col("median").is_between(2 * low - high, 2 * high - low)
        # A noisy source errs in both directions, and one with a bias or other units follows the others.
        is_source = ((pl.col("min") < low) & (pl.col("max") > high)) | (
            pl.col("correlation").fill_nan(0) > 0.7
        )
        checks["lies far outside the range of the others"] = has_evidence & is_dense & ~is_near & ~is_source
    if are_sources and answer_type == "numbers":
        is_narrow = (pl.col("levels") > 1) & (pl.col("levels") <= pl.col("levels").median() / 2)
        is_complete = pl.col("cells") >= pl.max_horizontal(pl.col("cells").max(), _MIN_CORRELATION_ROWS)
        checks["has few values, which do not follow the others"] = (
            is_narrow & is_complete & (pl.col("correlation").fill_nan(0) < 0.5)
        )
    for reason, is_atypical in checks.items():
        reasons |= dict.fromkeys(columns.filter(is_atypical)["column"], reason)
    if answer_type == "numbers":
        reasons |= dict.fromkeys(_find_aggregate_columns(cells, header), "equals a statistic of each row")
    return dict(sorted(reasons.items()))


def _profile_columns(cells: pl.DataFrame) -> pl.DataFrame:
    """Return a row of statistics for each column that has a cell.

    `overlap` is the share of its cells whose value occurs in another column, and `correlation` is between
    the ranks of its numbers and the mean ranks of the other numbers in their rows.
    """
    number = pl.col("number")
    cells = cells.with_columns(
        is_shared=pl.col("column").n_unique().over("text") > 1,
        rank=number.rank().over("column") / number.count().over("column"),
    ).with_columns(
        others=(pl.sum("rank").over("row") - pl.col("rank")) / (number.count().over("row") - 1).clip(1),
    )
    return cells.group_by("column").agg(
        cells=pl.len(),
        levels=pl.n_unique("text"),
        type=pl.col("type").mode().min(),
        overlap=pl.mean("is_shared"),
        min=number.min(),
        median=number.median(),
        max=number.max(),
        is_counter=(number.diff() == 1).sum() == pl.len() - 1,
        correlation=pl.corr("rank", "others"),
    )


def _find_aggregate_columns(cells: pl.DataFrame, header: Sequence[str]) -> list[int]:
    """Return the columns at either end of the matrix that are a statistic of the other columns."""
    column_indices, column_codes = np.unique(cells["column"].to_numpy(), return_inverse=True)
    row_indices = cells["row"].to_numpy()
    row_count = row_indices.max() + 1
    numbers = np.full((len(column_indices), row_count), np.nan)
    numbers[column_codes, row_indices] = cells["number"].to_numpy()
    numbers = numbers[:, : row_count - min(row_count // 5, _MAX_AGGREGATE_ROWS)]
    aggregate_indices: list[int] = []
    for direction in (1, -1):
        order = np.flatnonzero(~np.isin(column_indices, aggregate_indices))[::direction]
        names = [header[index] for index in column_indices[order]]
        aggregate_indices += column_indices[
            order[find_aggregate_indices(numbers[order], names, True)]
        ].tolist()
    return aggregate_indices
