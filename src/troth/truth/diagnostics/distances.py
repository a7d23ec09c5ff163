"""Distances in [0, 1] between complete annotations, and Krippendorff's alpha with such a distance.

Braylan, Alonso and Lease (2022) discuss alpha with task-specific distances.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from troth.core.arrays import Floats, Ints, compute_group_offsets
from troth.core.sorting import factorize_keys
from troth.truth.diagnostics.encoding import (
    find_indices,
    get_claims,
    sample_evenly,
    subsample_evenly,
    sum_by_group,
)
from troth.truth.diagnostics.krippendorff import AgreementEstimate, estimate_from_distance_sums
from troth.truth.methods.structured.alignment import WordSequences, normalize_tokens, split_into_tokens
from troth.truth.slices.assignment import Slices

if TYPE_CHECKING:
    from troth.truth.result import Resolution

# Takes two tables with the columns of claims and an integer column `pair`. A table's rows with one `pair`
# form one annotation. Returns `pair` and `distance` for each `pair` in both tables, in ascending order.
DistanceFunction = Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame]


@dataclass(frozen=True)
class DistanceSamplingConfig:
    """Sizes of the sample from which agreement is estimated. They bound the time on large inputs."""

    max_object_count: int = 2000  # objects whose claims are read
    max_pair_count: int = 20_000  # pairs of annotations whose distance is computed
    max_pairs_per_annotation: int = 200  # on a small input, more draws only repeat the same pairs
    max_part_comparisons: int = 4_000_000  # pairs of parts; annotations with many parts get fewer draws


_DEFAULT_CONFIG = DistanceSamplingConfig()
_ZERO_DISTANCE_TOLERANCE = 1e-12  # a smaller distance is rounding error, so the annotations are identical


def compute_text_distances(first: pl.DataFrame, second: pl.DataFrame, exact: bool) -> pl.DataFrame:
    """Return the normalized word-level Levenshtein distance. See DistanceFunction for the tables."""
    from troth.truth.methods.structured.edit_distance import compute_edit_distances  # imports RapidFuzz

    pairs = first.join(second, "pair").sort("pair")
    texts = pl.concat([pairs["value"], pairs["value_right"]])
    distinct_texts = texts.unique(maintain_order=True)
    offsets, tokens = split_into_tokens(distinct_texts)
    distinct_tokens = tokens.unique(maintain_order=True)
    token_words = normalize_tokens(distinct_tokens, exact).rank("dense").to_numpy()
    strings = WordSequences(offsets, token_words[find_indices(distinct_tokens, tokens)]).to_strings()
    # A sample repeats pairs of texts, in either order, so each is compared once.
    lower, upper = np.sort(find_indices(distinct_texts, texts).reshape(2, -1), axis=0)
    keys, pair_key = factorize_keys(lower * len(strings) + upper)
    distances = compute_edit_distances(
        [strings[index] for index in keys // len(strings)], [strings[index] for index in keys % len(strings)]
    )
    return pairs.select("pair", distance=pl.Series(distances[pair_key]))


def compute_part_distances(
    first: pl.DataFrame, second: pl.DataFrame, coordinates: tuple[str, ...]
) -> pl.DataFrame:
    """Return 1 minus the mean IoU of each part with its best match in the other annotation.

    A match has the same label. For tags this is the Dice distance. See DistanceFunction for the tables.
    """
    pairs = first.select("pair").unique().join(second, "pair", "semi").sort("pair")
    first_parts = _select_parts(first, coordinates)
    second_parts = _select_parts(second, coordinates)
    matches = first_parts.join(second_parts, ["pair", "value"]).with_columns(
        iou=_build_iou_expression(coordinates)
    )
    best_matches = pl.concat(
        matches.group_by("pair", part_index).agg(pl.max("iou")).drop(part_index)
        for part_index in ("index", "index_right")
    )
    # Sorting fixes the order of summation, so that the result is reproducible.
    iou_sums = best_matches.group_by("pair").agg(pl.col("iou").sort().sum())
    part_counts = pl.concat([first_parts["pair"], second_parts["pair"]]).value_counts()
    pairs = pairs.join(part_counts, "pair", "left", maintain_order="left")
    pairs = pairs.join(iou_sums, "pair", "left", maintain_order="left")
    # Two empty annotations have a null count, and so a distance of 0.
    return pairs.select("pair", distance=(1 - pl.col("iou").fill_null(0) / pl.col("count")).fill_null(0))


def _select_parts(annotations: pl.DataFrame, coordinates: tuple[str, ...]) -> pl.DataFrame:
    """Return the rows that are parts, with a row `index`, text labels and floating-point coordinates."""
    return (
        annotations.drop_nulls(coordinates[0] if coordinates else "value")
        .select("pair", pl.col("value").cast(pl.String).fill_null(""), pl.col(coordinates).cast(pl.Float64))
        .with_row_index()
    )


def _build_iou_expression(coordinates: tuple[str, ...]) -> pl.Expr:
    """Return the intersection over union of `coordinates` and their `_right` columns. It is 1 for tags."""
    dimension_count = len(coordinates) // 2
    intersection = pl.lit(1.0)
    left_area = pl.lit(1.0)
    right_area = pl.lit(1.0)
    for low, high in zip(coordinates[:dimension_count], coordinates[dimension_count:], strict=True):
        lower_bounds = pl.col(low, f"{low}_right")
        upper_bounds = pl.col(high, f"{high}_right")
        intersection *= (pl.min_horizontal(upper_bounds) - pl.max_horizontal(lower_bounds)).clip(0)
        left_area *= pl.col(high) - pl.col(low)
        right_area *= pl.col(f"{high}_right") - pl.col(f"{low}_right")
    return (intersection / (left_area + right_area - intersection)).fill_nan(0)


def estimate_distance_agreement(
    result: Resolution,
    slices: Slices,
    compute_distances: DistanceFunction,
    config: DistanceSamplingConfig = _DEFAULT_CONFIG,
) -> dict[str, AgreementEstimate]:
    """Estimate alpha and raw agreement in each of `slices`, from a seeded sample of their objects.

    Each sampled annotation is compared with another of the same object for the observed disagreement, and
    with any other annotation of the same slice for the expected disagreement.
    """
    objects = pl.DataFrame({"object": slices.objects, "slice_code": slices.codes})
    max_slice_objects = max(config.max_object_count // slices.count, 2)
    objects = pl.concat(
        rows[subsample_evenly(len(rows), max_slice_objects)] for rows in objects.partition_by("slice_code")
    )
    claims = get_claims(result, objects["object"]).join(objects, "object", maintain_order="left")
    claims = claims.sort("slice_code", "object", "source").with_columns(
        annotation=pl.struct("object", "source").rle_id()
    )
    annotations = claims.unique("annotation", keep="first", maintain_order=True)
    annotation_object = annotations["object"].rle_id().to_numpy()
    annotation_slice = annotations["slice_code"].to_numpy()
    annotation_count = len(annotation_object)
    comparisons_per_pair = int(np.mean(np.bincount(claims["annotation"]) ** 2))
    max_pair_count = min(
        config.max_pair_count,
        config.max_pairs_per_annotation * annotation_count,
        config.max_part_comparisons // comparisons_per_pair,
    )
    slice_offsets = compute_group_offsets(annotation_slice, slices.count)
    pairs_per_slice = max(max_pair_count // slices.count, 2)
    sample = np.concatenate(
        [
            start + sample_evenly(stop - start, pairs_per_slice)
            for start, stop in pairwise(slice_offsets.tolist())
        ]
    )
    rng = np.random.default_rng(0)
    same_object_partners = _draw_partners(sample, annotation_object, rng)
    random_partners = _draw_partners(sample, annotation_slice, rng)

    def select_annotations(indices: Ints) -> pl.DataFrame:
        pairs = pl.DataFrame({"annotation": indices}, {"annotation": pl.UInt32}).with_row_index("pair")
        return pairs.join(claims, "annotation")

    def compute_distances_to(partners: Ints) -> Floats:
        return compute_distances(select_annotations(sample), select_annotations(partners))[
            "distance"
        ].to_numpy()

    _, first_rows, sample_unit = np.unique(annotation_object[sample], return_index=True, return_inverse=True)
    unit_slice = annotation_slice[sample[first_rows]]
    observed = compute_distances_to(same_object_partners)
    expected = compute_distances_to(random_partners)
    unequal_counts = sum_by_group(sample_unit, observed > _ZERO_DISTANCE_TOLERANCE)
    return {
        "alpha": estimate_from_distance_sums(
            sum_by_group(sample_unit, observed),
            sum_by_group(sample_unit, expected),
            unit_slice,
            lower_limit=-1,
        ),
        "raw": estimate_from_distance_sums(
            unequal_counts, np.bincount(sample_unit).astype(float), unit_slice, lower_limit=0
        ),
    }


def _draw_partners(sample: Ints, annotation_group: Ints, rng: np.random.Generator) -> Ints:
    """Draw, for each sampled annotation, another one of the same group. `annotation_group` is sorted."""
    group_offsets = compute_group_offsets(annotation_group, int(annotation_group[-1]) + 1)
    starts = group_offsets[annotation_group[sample]]
    sizes = np.diff(group_offsets)[annotation_group[sample]]
    partners: Ints = starts + (sample - starts + rng.integers(1, sizes)) % sizes
    return partners
