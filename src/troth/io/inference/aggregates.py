"""Detect the marginal rows and columns of a matrix that hold aggregates of the others, such as totals."""

from collections.abc import Callable, Sequence

import numpy as np

from troth.core.arrays import Floats
from troth.io.inference.column_aliases import normalize_column_name

# Normalized row or column names that declare an aggregate.
AGGREGATE_NAMES = ("total", "totals", "sum", "grandtotal", "mean", "average")
_MAX_AGGREGATE_VECTORS = 8  # trailing rows or columns that are tested, since aggregates are at the margin
_ORDER_STATISTICS: dict[str, Callable[..., Floats]] = {
    "min": np.nanmin,
    "max": np.nanmax,
    "median": np.nanmedian,
}
_ROUNDING_TOLERANCE = 0.0505  # just over half of the last digit of a number with one decimal


def find_aggregate_indices(vectors: Floats, names: Sequence[str], are_columns: bool) -> list[int]:
    """Return the indices of the trailing vectors that equal a statistic of the vectors before them.

    `vectors` has shape (n_vectors, n_cells), with NaN for missing cells, and `names` has a name for each
    vector. The vectors are the input's columns if `are_columns` is true, and otherwise its rows.
    """
    aggregate_indices: list[int] = []
    for index in range(max(2, len(vectors) - _MAX_AGGREGATE_VECTORS), len(vectors)):
        data_vectors = np.delete(vectors[:index], aggregate_indices, axis=0)
        if _is_aggregate(vectors[index], data_vectors, normalize_column_name(names[index]), are_columns):
            aggregate_indices.append(index)
    return aggregate_indices


@np.errstate(all="ignore")
def _is_aggregate(candidate: Floats, data_vectors: Floats, name: str, are_columns: bool) -> bool:
    """Return whether `candidate` (n_cells,) is a cell-wise statistic of `data_vectors` (n_vectors, n_cells).

    Unless the normalized `name` is in AGGREGATE_NAMES, the match must be unlikely to be a coincidence.
    """
    is_comparable = np.isfinite(data_vectors).any(axis=0) & np.isfinite(candidate)
    candidate = candidate[is_comparable]
    data_vectors = data_vectors[:, is_comparable]
    if not len(candidate):
        return False
    varying_count = np.count_nonzero(np.nanmin(data_vectors, axis=0) < np.nanmax(data_vectors, axis=0))
    # An order statistic is also a plausible answer, so it needs its own name.
    if order_statistic := _ORDER_STATISTICS.get(name.removesuffix("imum")):
        is_equal = np.allclose(candidate, order_statistic(data_vectors, axis=0))
        return bool(is_equal and varying_count >= (5 if are_columns else 2))
    # Other statistics must differ from every answer in several cells. Small tables match by coincidence.
    is_novel = ~(np.abs(data_vectors - candidate) <= 2 * _ROUNDING_TOLERANCE).any(axis=0)
    is_large = len(candidate) >= 4 if are_columns else len(data_vectors) >= 5 and np.ptp(candidate) > 0
    if name not in AGGREGATE_NAMES and not (is_large and is_novel.sum() >= 3):
        return False
    counts = np.isfinite(data_vectors).sum(axis=0)
    sums = np.nansum(data_vectors, axis=0)
    std = np.nanstd(data_vectors, axis=0)
    statistics = [sums, sums / counts, counts, std, std * np.sqrt(counts / np.maximum(counts - 1, 1))]
    statistics += [(data_vectors == vote).sum(axis=0) for vote in (-1, 0, 1)]
    return any(np.allclose(candidate, value, rtol=1e-9, atol=_ROUNDING_TOLERANCE) for value in statistics)
