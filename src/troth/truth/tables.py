"""Converts a method's arrays into the tables of a Resolution."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from troth.base.model import Model
from troth.core.arrays import Floats, Ints
from troth.core.id_encoding import decode_ids
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit
from troth.truth.ties import compute_dense_ranks

MAX_STORED_CLAIMS = 20_000_000  # to bound its size, a larger result does not store the individual claims


def compute_fact_ranks(claims: Claims, fit: ClaimFit) -> Ints:
    """Return the method's own fact ranks if it has them, or else the dense ranks of the beliefs."""
    if fit.fact_rank is not None:
        return fit.fact_rank
    return compute_dense_ranks(fit.belief, claims.shards.executor.local_executor)


def collect_fact_columns(claims: Claims) -> dict[str, NDArray[Any]]:
    """Return the object code, value code, claim count and any coordinates of every fact."""
    columns = dict(zip(("object", "value", "claims"), claims.shards.concat(_get_fact_columns), strict=True))
    if claims.coordinates:
        coordinate_columns = claims.shards.concat(attrgetter("fact_coordinates")).T
        columns.update(zip(claims.coordinates, coordinate_columns, strict=True))
    return columns


def override_known_answers(answers: pl.DataFrame, known_rows: Ints, known_values: pl.Series) -> pl.DataFrame:
    """Replace the answers in `known_rows` by `known_values`, with probability 1 and intervals of width 0.

    `known_values` is empty for tags, spans and boxes, whose methods have already applied the known parts.
    """
    if not len(known_values):
        return answers
    fitted = answers[known_rows]
    is_overruled = (known_values != fitted["vote"]) & (
        fitted["overruled"] | (known_values != fitted["value"])
    )
    updates: dict[str, Any] = {"value": known_values, "tied": False, "overruled": is_overruled}
    optional_updates = {"probability": 1.0, "low": known_values, "high": known_values}
    updates |= {name: values for name, values in optional_updates.items() if answers[name].count()}
    return answers.with_columns(
        answers[name].clone().scatter(known_rows, values) for name, values in updates.items()
    )


def build_fact_table(
    objects: pl.Series,
    values: pl.Series,
    fact_columns: dict[str, NDArray[Any]],
    coordinates: Mapping[str, pl.DataType],
) -> pl.DataFrame:
    """Return the facts table. It pops from `fact_columns`, to free the codes as they are decoded."""
    columns = {
        "object": decode_ids(objects, fact_columns.pop("object")),
        "value": decode_ids(values, fact_columns.pop("value")),
    }
    for name, dtype in coordinates.items():
        columns[name] = pl.Series(fact_columns.pop(name), nan_to_null=True).cast(dtype)
    return pl.DataFrame(columns | {name: fact_columns.pop(name) for name in ("belief", "rank", "claims")})


def build_source_table(claims: Claims, fit: ClaimFit, skill: Floats | None) -> pl.DataFrame:
    """Return the sources table, with the best source first: by `skill` if given, and otherwise by trust."""
    low, high = fit.trust_interval or (None, None)
    columns = {
        "source": claims.sources,
        "trust": fit.trust,
        "rank": compute_source_ranks(fit.trust, skill) if fit.source_rank is None else fit.source_rank,
        "claims": claims.source_claim_counts,
        "low": low,
        "high": high,
        "independence": fit.independence,
        "skill": skill,
        **{name: pl.Series(values, nan_to_null=True) for name, values in fit.source_columns.items()},
    }
    float_columns = dict.fromkeys(("trust", "low", "high", "independence", "skill"), pl.Float64)
    return pl.DataFrame(columns, schema_overrides=float_columns).sort("rank", maintain_order=True)


def compute_source_ranks(trust: Floats, skill: Floats | None) -> Ints:
    """Return dense ranks by `skill`, with ties broken by `trust`, or by `trust` alone if `skill` is None."""
    trust_ranks = compute_dense_ranks(trust)
    if skill is None:
        return trust_ranks
    skill_ranks = compute_dense_ranks(skill - skill.min() + 1)  # positive, as the tie tolerance is relative
    keys = skill_ranks.astype(np.int64) * (len(trust) + 1) + trust_ranks
    return np.unique(keys, return_inverse=True)[1].astype(trust_ranks.dtype) + 1


def has_skill(sources: pl.DataFrame) -> bool:
    """Return whether the table `sources` is ranked by skill. A result of format 1 or 2 lacks the column."""
    return "skill" in sources and sources["skill"].count() > 0


def describe_ranking(sources: pl.DataFrame) -> str:
    """Return the adjective for the order of `sources`, as in "the most skilled"."""
    return "skilled" if has_skill(sources) else "trusted"


def add_claim_tables(claims: Claims, fit: ClaimFit) -> Model:
    """Return the method's model with the source weights and, up to MAX_STORED_CLAIMS, the claims.

    `Resolution.answer` and `Resolution.explain` need them. `stored_tables.StoredClaims` reads them.
    """
    source_weight = fit.trust if fit.source_weight is None else fit.source_weight
    model = fit.model.add_tables(sources=pl.DataFrame({"source": claims.sources, "weight": source_weight}))
    if claims.n_claims > MAX_STORED_CLAIMS:
        return model
    claim_table = pl.DataFrame({"source": claims.shards.concat(attrgetter("claim_source"))})
    if fit.claim_weight is not None:
        claim_table.insert_column(1, pl.Series("weight", fit.claim_weight.concat(_to_float32)))
    return model.add_tables(claims=claim_table)


def _get_fact_columns(shard: ClaimShard) -> tuple[Ints, Ints, Ints]:
    return shard.first_object + shard.fact_object, shard.fact_value, shard.fact_claim_counts


def _to_float32(weights: Floats) -> Floats:
    return weights.astype(np.float32, copy=False)
