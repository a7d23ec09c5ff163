"""Inter-rater agreement for each pair of sources, on the objects that both made claims about."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Floats, Ints, concatenate_ranges, mark_run_starts
from troth.core.errors import LimitError, mark_option
from troth.core.executor import ThreadExecutor
from troth.core.sorting import factorize_keys, sort_keys_stably
from troth.io.dataframes import get_id_index
from troth.truth.diagnostics.agreement import (
    get_agreement_slices,
    get_interval_values,
    split_by_slice,
    to_alpha_columns,
)
from troth.truth.diagnostics.encoding import find_indices, get_candidate_values, get_claims, sum_by_group
from troth.truth.diagnostics.krippendorff import MeasurementLevel, ReliabilityData, estimate_alpha
from troth.truth.stored_tables import get_source_ids

if TYPE_CHECKING:
    from troth.truth.result import Resolution

MAX_CLAIM_PAIRS = 10_000_000  # pairs of claims that share an object; bounds the memory of `pair_agreement`
_BLOCK_CLAIM_PAIRS = 1 << 16  # pairs of claims in one task, so that its arrays stay in the CPU cache


class _EncodedClaims(NamedTuple):
    """The claims as integer codes, sorted by object and then by source."""

    source: Ints  # (n_claims,): indices into `source_ids`
    value: Ints  # (n_claims,): indices into `interval_values`
    slice_code: Ints  # (n_claims,)
    later_count: Ints  # (n_claims,): the number of claims that follow on the same object
    source_ids: pl.Series  # sorted
    interval_values: Floats  # (n_values,)
    slice_count: int


def build_pair_agreement_table(result: Resolution, requested_sources: Iterable[Any] | None) -> pl.DataFrame:
    """Return alpha, Cohen's kappa and raw agreement for each pair of sources that shares an object."""
    result.kind.require_feature("pair_agreement")
    claims = _encode_claims(result, requested_sources)
    pair_count = claims.later_count.sum()
    if pair_count > MAX_CLAIM_PAIRS:
        raise LimitError(
            f"{pair_count:,} pairs of claims share an object, above the limit of {MAX_CLAIM_PAIRS:,}. "
            f"Select fewer sources with {mark_option('sources')}."
        )
    # A pair belongs to the block of its first source, so each pair of sources is within one block.
    source_blocks = np.cumsum(sum_by_group(claims.source, claims.later_count)) // _BLOCK_CLAIM_PAIRS
    sorted_sources, claim_order = sort_keys_stably(claims.source)
    block_starts = np.flatnonzero(mark_run_starts(source_blocks[sorted_sources]))
    level = result.kind.measurement_level
    calls = [(claims, first_claims, level) for first_claims in np.split(claim_order, block_starts[1:])]
    return pl.concat(ThreadExecutor().fetch_results(_measure_block_agreement, calls))


def _encode_claims(result: Resolution, requested_sources: Iterable[Any] | None) -> _EncodedClaims:
    """Encode the claims of `requested_sources`, or of all sources if it is None."""
    claims = _get_source_claims(result, requested_sources)
    source_ids = claims["source"].unique().sort()
    values = get_candidate_values(result)
    slices = get_agreement_slices(result)
    claim_source = find_indices(source_ids, claims["source"])
    claim_object = find_indices(slices.objects, claims["object"])
    pairable_rows = np.flatnonzero(claim_object >= 0)  # `slices` has the objects with several claims
    _, order = sort_keys_stably((claim_object * len(source_ids) + claim_source)[pairable_rows])
    rows = pairable_rows[order]
    claim_object = claim_object[rows]
    return _EncodedClaims(
        source=claim_source[rows],
        value=find_indices(values, claims["value"])[rows],
        slice_code=slices.codes[claim_object],
        later_count=np.cumsum(np.bincount(claim_object))[claim_object] - np.arange(len(rows)) - 1,
        source_ids=source_ids,
        interval_values=get_interval_values(values, result.kind.measurement_level),
        slice_count=slices.count,
    )


def _measure_block_agreement(
    claims: _EncodedClaims, block_claims: Ints, level: MeasurementLevel
) -> pl.DataFrame:
    """Return the rows of the table whose first source has its claims among the indices `block_claims`.

    Each pair of sources is one group in each slice, and each shared object is a unit with two claims.
    """
    source_count = len(claims.source_ids)
    value_count = len(claims.interval_values)
    later_counts = claims.later_count[block_claims]
    first_claims = np.repeat(block_claims, later_counts)
    second_claims = concatenate_ranges(block_claims + 1, block_claims + 1 + later_counts)
    pair_keys, unit_pair = factorize_keys(
        claims.source[first_claims] * source_count + claims.source[second_claims]
    )
    group_keys, unit_group = split_by_slice(
        claims.slice_code[first_claims], unit_pair, claims.slice_count, len(pair_keys)
    )
    group_pair = group_keys % max(len(pair_keys), 1)
    unit_values = np.stack([claims.value[first_claims], claims.value[second_claims]])  # (2, n_units)
    cell_keys, entry_cell = factorize_keys((unit_group * value_count + unit_values).ravel())
    cell_group, cell_value = np.divmod(cell_keys, value_count)
    is_equal = unit_values[0] == unit_values[1]
    data = ReliabilityData(
        unit_group=unit_group,
        unit_weight=np.ones(len(unit_group)),
        entry_unit=np.tile(np.arange(len(unit_group)), 2),
        entry_cell=entry_cell,
        entry_count=np.concatenate([1.0 + is_equal, 1.0 - is_equal]),  # two equal claims form one entry
        cell_group=cell_group,
        cell_value=claims.interval_values[cell_value],
    )
    shared_counts = np.bincount(unit_pair)
    raw_agreement = sum_by_group(unit_pair, is_equal) / shared_counts
    first_marginals, second_marginals = (
        np.bincount(cells, minlength=len(cell_keys)) for cells in np.split(entry_cell, 2)
    )
    expected_matches = sum_by_group(cell_group, first_marginals * second_marginals) / np.bincount(unit_group)
    expected_agreement = sum_by_group(group_pair, expected_matches) / shared_counts
    kappa = pl.Series(raw_agreement - expected_agreement) / pl.Series(1 - expected_agreement)
    alpha = estimate_alpha(
        data, level if len(pair_keys) else "nominal", group_pair if claims.slice_count > 1 else None
    )
    first_sources, second_sources = np.divmod(pair_keys, source_count)
    return pl.DataFrame(
        {
            "source": claims.source_ids.gather(first_sources),
            "other": claims.source_ids.gather(second_sources),
            "shared": shared_counts,
            **to_alpha_columns(alpha),
            "cohen_kappa": kappa.to_numpy(),
            "raw": raw_agreement,
        },
        nan_to_null=True,
    )


def _get_source_claims(result: Resolution, requested_sources: Iterable[Any] | None) -> pl.DataFrame:
    """Return the claims of `requested_sources`, or all if None. Raise InputError for an unknown source."""
    claims = get_claims(result)
    if requested_sources is None:
        return claims
    if isinstance(requested_sources, str):
        requested_sources = [requested_sources]
    source_ids = get_source_ids(result.model)
    source_indices = [get_id_index(source_ids, source) for source in requested_sources]
    return claims.filter(pl.col("source").is_in(source_ids.gather(source_indices).implode()))
