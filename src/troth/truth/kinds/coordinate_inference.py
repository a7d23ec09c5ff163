"""Distinguishes the coordinates of spans and boxes from columns with the same names, such as work times."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from troth.core.arrays import Floats, Ints, hash_splitmix64
from troth.core.table import InputTable
from troth.truth.methods.structured.overlaps import compute_iou


@dataclass(frozen=True)
class CoordinateInferenceConfig:
    """Thresholds for concluding that columns such as `start` and `end` are not coordinates."""

    min_timestamp: float = 1e9  # seconds; Unix time has exceeded this since 2001
    max_extra_row_share: float = 0.05  # of the rows; a table of labels may have this many blanks or revisions
    min_sample_size: int = 10  # pairs of rows, or objects; fewer are too few for a conclusion
    max_disjoint_share: float = 0.8  # of an object's neighboring parts; real annotations rarely exceed it
    min_adjusted_iou: float = 0.1  # on a scale from 0 for parts of different objects to 1 for identical parts


_DEFAULT_CONFIG = CoordinateInferenceConfig()


def find_reason_to_ignore_coordinates(
    table: InputTable,
    coordinates: tuple[str, ...],
    methods_accept_parts: bool,
    config: CoordinateInferenceConfig = _DEFAULT_CONFIG,
) -> str | None:
    """Return why the columns `coordinates` are not coordinates, or None if they may be.

    There is a reason only if the table also has the form of single-valued claims.
    """
    rows = _read_if_single_valued(table, coordinates, config)
    if rows is None:
        return None
    if not methods_accept_parts:
        return "the method takes no parts"
    rows = rows.drop_nulls(coordinates).sort("object", *coordinates)
    bounds = rows.select(coordinates).to_numpy().T  # (n_coordinates, n_rows)
    if len(rows) and (bounds > config.min_timestamp).all():
        return "they are times by the clock"
    # Each of these rows forms a pair with the next row, which has the same object.
    pair_rows = np.flatnonzero((rows["object"] == rows["object"].shift(-1)).fill_null(False).to_numpy())
    has_enough_pairs = len(pair_rows) >= config.min_sample_size
    pair_iou = compute_iou(bounds[:, pair_rows], bounds[:, pair_rows + 1])
    if has_enough_pairs and np.mean(pair_iou == 0) > config.max_disjoint_share:
        return "the sources hardly ever overlap in them"
    if not rows.select((pl.col("value").n_unique().over("object") > 1).any()).item():
        return None  # the sources agree on every value, so only the coordinates are left to resolve
    if (
        rows["object"].gather(pair_rows).n_unique() > 1
        and (bounds[:, pair_rows] == bounds[:, pair_rows + 1]).all()
    ):
        return "they are the same for all of an object's sources"
    if has_enough_pairs and rows["object"].n_unique() >= config.min_sample_size:
        baseline_iou = _compute_shuffled_iou(bounds, rows["object"].rle_id().to_numpy(), pair_rows)
        if pair_iou.mean() - baseline_iou < config.min_adjusted_iou * (1 - baseline_iou):
            return "an object's sources agree in them no more than by chance"
    return None


def _read_if_single_valued(
    table: InputTable, coordinates: tuple[str, ...], config: CoordinateInferenceConfig
) -> pl.DataFrame | None:
    """Return all rows if they are single-valued claims. The first batch is tested before the rest is read."""
    if "value" not in table.roles:
        return None
    columns = ("source", "object", "value", *coordinates)
    batches = (batch.rows.select(columns) for part in table.parts for batch in part())
    first_batch = next(batches, None)
    if first_batch is None or not _is_single_valued(first_batch, coordinates, config):
        return None
    rows = pl.concat(chain([first_batch], batches))
    return rows if _is_single_valued(rows, coordinates, config) else None


def _is_single_valued(
    rows: pl.DataFrame, coordinates: tuple[str, ...], config: CoordinateInferenceConfig
) -> bool:
    """Return whether nearly every row is the only one of its (source, object), and is not empty.

    Annotations of parts have several rows for some objects, or empty rows for objects without parts.
    """
    if rows.schema["value"] == pl.List:
        return False
    has_value = pl.col("value").cast(pl.String).fill_null("") != ""
    pair_count = rows.filter(has_value | pl.col(coordinates[0]).is_not_null()).n_unique(["source", "object"])
    return bool(rows.select(has_value.any()).item()) and pair_count >= (1 - config.max_extra_row_share) * len(
        rows
    )


def _compute_shuffled_iou(bounds: Floats, row_object: Ints, pair_rows: Ints) -> float:
    """Return the mean IoU of neighboring parts after a fixed permutation of the parts among the objects."""
    shuffled = bounds[:, hash_splitmix64(np.arange(len(row_object), dtype=np.uint64)).argsort()]
    shuffled = shuffled[:, np.lexsort((*shuffled[::-1], row_object))]
    return float(compute_iou(shuffled[:, pair_rows], shuffled[:, pair_rows + 1]).mean())
