"""Inter-rater agreement: overall, and on each label.

Where the objects have slices or questions, chance is measured within each. Otherwise sources would seem to
agree merely because the usual answer differs from one question to the next.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from troth.core.arrays import Floats, Ints
from troth.core.formatting import format_count
from troth.core.sorting import factorize_keys
from troth.truth.diagnostics.encoding import (
    FactCounts,
    encode_fact_counts,
    find_indices,
    get_claims,
    sum_by_group,
)
from troth.truth.diagnostics.krippendorff import (
    AgreementEstimate,
    MeasurementLevel,
    ReliabilityData,
    estimate_alpha,
    estimate_raw_agreement,
)
from troth.truth.slices.assignment import Slices
from troth.truth.slices.questions import infer_questions

if TYPE_CHECKING:
    from troth.truth.result import Resolution


# The minimum alpha for each interpretation. The first two thresholds are Krippendorff's.
_ALPHA_INTERPRETATIONS = (
    (0.8, "well enough to rely on one source's claims"),
    (2 / 3, "well enough only for tentative conclusions from one source's claims"),
    (0.05, "too little to rely on one source's claims, so an object needs several"),
    (-np.inf, "hardly more than chance would have them, if at all"),
)


def get_agreement_slices(result: Resolution) -> Slices:
    """Return the slices of `by`, or else any questions, of the objects that have at least two claims."""
    answers = result.answers.filter(pl.col("claims") > 1, pl.col("object").is_first_distinct())
    names = answers.get_column("slice", default=None)
    if names is None and len(answers):
        names = infer_questions(answers["object"], result.summary)
    return Slices.from_column(answers["object"], names if len(answers) else None)


def build_agreement_table(result: Resolution) -> pl.DataFrame:
    """Return a row for each slice and measure, from `alpha` to `raw`. Undefined values are null."""
    slices = get_agreement_slices(result)
    estimates = result.kind.estimate_agreement(result, slices) if len(slices.objects) else {}
    estimates = estimates or dict.fromkeys(("alpha", "raw"), AgreementEstimate(*np.full((3, 1), np.nan)))
    slice_indices, measure_indices = np.divmod(np.arange(slices.count * len(estimates)), len(estimates))
    columns = {} if slices.names is None else {"slice": slices.names.gather(slice_indices)}
    columns["measure"] = pl.Series(list(estimates)).gather(measure_indices)
    arrays = np.array(list(estimates.values()))  # (n_measures, 3, n_slices)
    for index, name in enumerate(AgreementEstimate._fields):
        columns[name] = pl.Series(arrays[measure_indices, index, slice_indices], nan_to_null=True)
    return pl.DataFrame(columns)


def is_alpha_defined(result: Resolution) -> bool:
    """Return whether alpha can be measured, in any slice."""
    return result.agreement.filter(measure="alpha")["value"].count() > 0


def describe_agreement(result: Resolution) -> tuple[str, str]:
    """Return a statement of alpha, and a sentence that interprets it."""
    table = result.agreement
    rows = table.filter(measure="alpha").drop_nulls("value")
    if rows.is_empty():
        if table["value"].count():  # raw agreement is defined
            reason = "Wherever two sources spoke, they gave one same value."
        else:
            reason = "No object has two claims."
        return "Krippendorff's alpha cannot be measured", reason
    alphas = rows["value"].to_numpy()
    alpha = np.median(alphas)
    distance = result.kind.distance_description
    if len(rows) > 1:
        slices = format_count(len(rows), "slice" if "slice" in result.answers else "question")
        statement = (
            f"{alphas.min():z.2f} to {alphas.max():z.2f} within {slices} ({distance}, median {alpha:z.2f})"
        )
    else:
        low, high = rows.select("low", "high").row(0)
        interval = "" if low is None else f", 90% interval {low:z.2f} to {high:z.2f}"
        statement = f"{alpha:z.2f} ({distance}{interval})"
    interpretation = next(text for min_alpha, text in _ALPHA_INTERPRETATIONS if alpha >= min_alpha)
    detail = f"Where 0 is chance and 1 is perfect, the sources agree {interpretation}."
    if result.contested:
        detail = (
            "0 is chance and 1 is perfect. Alpha cannot show which bloc is right, so rely on no source's "
            "claims until you have checked a few objects."
        )
    if result.kind.measurement_level == "interval":
        detail += " It is relative to the spread between objects, so it can be high despite a source's bias."
    return f"Krippendorff's alpha is {statement}", detail


def estimate_value_agreement(
    result: Resolution, slices: Slices, include_fleiss_kappa: bool = False
) -> dict[str, AgreementEstimate]:
    """Return alpha and raw agreement in each of `get_agreement_slices`, for single-valued claims.

    `include_fleiss_kappa` adds Fleiss' kappa if all objects with several claims have the same number.
    """
    level = result.kind.measurement_level
    counts, object_sizes = count_pairable_facts(result)
    value_count = len(counts.values)
    cell_keys, entry_cell = split_by_slice(
        slices.codes[counts.object_index], counts.value_index, slices.count, value_count
    )
    data = ReliabilityData(
        unit_group=slices.codes,
        unit_weight=np.ones(len(object_sizes)),
        entry_unit=counts.object_index,
        entry_cell=entry_cell,
        entry_count=counts.claim_count,
        cell_group=cell_keys // value_count,
        cell_value=get_interval_values(counts.values, level)[cell_keys % value_count],
    )
    estimates = {"alpha": estimate_alpha(data, level)}
    if include_fleiss_kappa and object_sizes.min() == object_sizes.max():
        # Fleiss' kappa is nominal alpha without the small-sample correction.
        nominal_alpha = estimates["alpha"] if level == "nominal" else estimate_alpha(data, "nominal")
        claim_counts = data.sum_by_group(object_sizes)
        estimates["fleiss_kappa"] = AgreementEstimate(
            *(1 - (1 - alpha) * claim_counts / (claim_counts - 1) for alpha in nominal_alpha)
        )
    return estimates | {"raw": estimate_raw_agreement(data)}


def split_by_slice(slice_codes: Ints, codes: Ints, slice_count: int, code_count: int) -> tuple[Ints, Ints]:
    """Return sorted keys `slice * code_count + code`, and each element's index among them.

    Several slices get only the keys that occur. One slice gets every code, which needs no sort.
    """
    if slice_count == 1:
        return np.arange(code_count), codes
    return factorize_keys(slice_codes.astype(np.int64) * code_count + codes)


def build_label_agreement_table(result: Resolution) -> pl.DataFrame:
    """Return, for each label, nominal alpha on the binary question of whether that label applies.

    `raw` is the positive specific agreement: the probability that a second source gives the label too.
    """
    result.kind.require_feature("label_agreement")
    counts, object_sizes = result.kind.count_label_usage(result)
    used_values, fact_label = np.unique(counts.value_index, return_inverse=True)
    slices = get_agreement_slices(result)
    group_keys, fact_group = split_by_slice(
        slices.codes[counts.object_index], fact_label, slices.count, len(used_values)
    )
    group_slice, group_label = np.divmod(group_keys, max(len(used_values), 1))
    data = _build_one_vs_rest_data(counts, fact_group, group_slice, object_sizes, slices)
    label_claims = sum_by_group(fact_label, counts.claim_count)
    other_source_counts = object_sizes[counts.object_index] - 1
    confirmed_claims = sum_by_group(
        fact_label, counts.claim_count * (counts.claim_count - 1) / other_source_counts
    )
    return pl.DataFrame(
        {
            "value": counts.values.gather(used_values),
            "claims": label_claims.astype(int),
            **to_alpha_columns(estimate_alpha(data, "nominal", group_label if slices.count > 1 else None)),
            "raw": confirmed_claims / label_claims,
        }
    ).fill_nan(None)


def _build_one_vs_rest_data(
    counts: FactCounts, fact_group: Ints, group_slice: Ints, object_sizes: Floats, slices: Slices
) -> ReliabilityData:
    """Return one group for each label in each slice, with two cells: that label's claims, and all others.

    Each fact is a unit. The objects on which no source gave the label differ only in their number of
    claims, so one weighted unit represents all those of one size.
    """
    group_count = len(group_slice)
    sizes, object_size_index = np.unique(object_sizes, return_inverse=True)
    objects_per_size = np.bincount(
        slices.codes * len(sizes) + object_size_index, minlength=slices.count * len(sizes)
    )
    # These two arrays are matrices (n_groups, n_sizes), flattened by rows.
    present_counts = np.bincount(
        fact_group * len(sizes) + object_size_index[counts.object_index], minlength=group_count * len(sizes)
    )
    absent_counts = objects_per_size.reshape(slices.count, len(sizes))[group_slice].ravel() - present_counts
    absent_indices = np.flatnonzero(absent_counts)
    unit_group = np.concatenate([fact_group, absent_indices // max(len(sizes), 1)])
    positive_counts = np.concatenate([counts.claim_count, np.zeros(len(absent_indices))])
    negative_counts = np.concatenate(
        [object_sizes[counts.object_index] - counts.claim_count, np.tile(sizes, group_count)[absent_indices]]
    )
    return ReliabilityData(
        unit_group=unit_group,
        unit_weight=np.concatenate([np.ones(len(fact_group)), absent_counts[absent_indices]]),
        entry_unit=np.tile(np.arange(len(unit_group)), 2),
        entry_cell=np.concatenate([2 * unit_group, 2 * unit_group + 1]),
        entry_count=np.concatenate([positive_counts, negative_counts]),
        cell_group=np.arange(2 * group_count) // 2,
        cell_value=np.zeros(2 * group_count),
    )


def count_pairable_facts(result: Resolution) -> tuple[FactCounts, Floats]:
    """Return the facts of the objects with at least two claims, renumbered, and their claim counts."""
    counts = encode_fact_counts(result)
    object_sizes = sum_by_group(counts.object_index, counts.claim_count)
    is_pairable = object_sizes > 1
    fact_mask = is_pairable[counts.object_index]
    pairable_counts = FactCounts(
        object_index=(np.cumsum(is_pairable) - 1)[counts.object_index[fact_mask]],
        value_index=counts.value_index[fact_mask],
        claim_count=counts.claim_count[fact_mask],
        values=counts.values,
    )
    return pairable_counts, object_sizes[is_pairable]


def count_part_labels(result: Resolution) -> tuple[FactCounts, Floats]:
    """Count the sources that gave each label to any part of an object, and those that saw the object."""
    objects = result.answers.filter(pl.col("claims") > 1).unique("object", maintain_order=True)
    source_counts = (
        get_claims(result, objects["object"])
        .drop_nulls("value")
        .group_by("object", "value")
        .agg(source_count=pl.n_unique("source").cast(pl.Float64))
        .sort("object", "value")
    )
    values = source_counts["value"].unique().sort()
    counts = FactCounts(
        object_index=find_indices(objects["object"], source_counts["object"]),
        value_index=find_indices(values, source_counts["value"]),
        claim_count=source_counts["source_count"].to_numpy(),
        values=values,
    )
    return counts, objects["claims"].to_numpy().astype(float)


def get_interval_values(values: pl.Series, level: MeasurementLevel) -> Floats:
    """Return `values` as floats at the interval level, and zeros at the levels that ignore them."""
    return values.to_numpy().astype(float) if level == "interval" else np.zeros(len(values))


def to_alpha_columns(estimate: AgreementEstimate) -> dict[str, Floats]:
    return {"alpha": estimate.value, "low": estimate.low, "high": estimate.high}
