"""What the structured methods share at their boundary: their registration, and the fit that they return."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from troth.base.method import Method
from troth.base.model import Model
from troth.core.arrays import Bools, Floats, Ints
from troth.core.executor import Shards
from troth.truth.claims import Claims
from troth.truth.fit import ClaimFit, Resolver
from troth.truth.methods.structured.annotations import ShardAnnotations
from troth.truth.methods.structured.detection import DetectionFit

_BELIEF_DECIMALS = 9  # beliefs are rounded so that floating-point noise does not break ties


class InferredParts(NamedTuple):
    """One shard's fused parts, both accepted and rejected."""

    object: Ints  # (n_parts,)
    label: Ints  # (n_parts,)
    coordinates: Floats  # (n_parts, n_coordinates)
    probability: Floats  # (n_parts,)
    support: Ints  # (n_parts,); the number of sources that marked the part
    is_accepted: Bools  # (n_parts,)
    annotation_belief: Floats  # for each annotation; those of the known parts come last, and may be omitted


def build_methods(
    fit_function: Callable[..., ClaimFit], auto_description: str, voting_description: str
) -> tuple[Resolver, ...]:
    """Return a kind's methods `auto` and `voting`.

    `fit_function(claims, settings, model=None, *, is_voting=False)` fits, or scores if it is given a model.
    """
    voting_function = partial(fit_function, is_voting=True)
    return (
        Method("auto", fit_function, fit_function, auto_description),
        Method("voting", voting_function, voting_function, voting_description),
    )


def build_parts_fit(
    claims: Claims,
    annotations: Shards[ShardAnnotations],
    inferred_parts: Shards[InferredParts],
    labels: pl.Series,
    detection: DetectionFit,
    model: Model,
    *,
    is_voting: bool,
    **extra_source_columns: Floats,
) -> ClaimFit:
    """Return the fit, whose table `parts` has every inferred part. Trust is each source's F1 score.

    If `is_voting`, the fit has no probabilities and no model, and every trust is 1.
    """
    parts, exposure_counts, belief = annotations.concat(_finalize_shard_parts, inferred_parts)
    coordinate_columns = dict(zip(claims.coordinates, parts.coordinates.T, strict=True))
    probability = [None] * len(exposure_counts) if is_voting else parts.probability
    table = pl.DataFrame(
        {
            "object": claims.objects.gather(parts.object),
            "value": labels.gather(parts.label),
            **coordinate_columns,
            "probability": pl.Series(probability, dtype=pl.Float64),
            "accepted": parts.is_accepted,
            "support": parts.support.astype(np.int64),
            "claims": exposure_counts.astype(np.int64),
        }
    )
    if not (parts.coordinates % 1).any():  # whole numbers get the type that the claims' coordinates have
        table = table.with_columns(pl.col(name).cast(dtype) for name, dtype in claims.coordinates.items())
    recall = detection.recall
    precision = detection.precision
    return ClaimFit(
        trust=np.ones(len(recall)) if is_voting else 2 * recall * precision / (recall + precision),
        belief=belief,
        source_weight=detection.source_weights,
        source_columns={"recall": recall, "precision": precision, **extra_source_columns},
        model=Model() if is_voting else model,
        convergence=detection.convergence,
        tables={"parts": table.sort("object", *coordinate_columns, "value")},
    )


def _finalize_shard_parts(
    annotations: ShardAnnotations, parts: InferredParts
) -> tuple[InferredParts, Ints, Floats]:
    """Return the parts with global object indices, each part's exposure count, and each fact's belief.

    The belief in a fact that says "no parts" is the probability that all of its object's parts are wrong.
    """
    no_part_probabilities = np.ones(annotations.object_count)
    np.multiply.at(no_part_probabilities, parts.object, 1 - parts.probability)
    annotation_counts = np.bincount(annotations.fact, minlength=len(annotations.fact_object))
    belief = np.where(annotation_counts, 0, no_part_probabilities[annotations.fact_object])
    np.maximum.at(belief, annotations.fact, parts.annotation_belief[: len(annotations.fact)])
    global_parts = parts._replace(
        object=parts.object + annotations.first_object, annotation_belief=np.zeros(0)
    )
    return global_parts, annotations.exposure_counts[parts.object], belief.round(_BELIEF_DECIMALS)
