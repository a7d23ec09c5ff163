"""Rebuilds the table of claims from a resolution's facts and stored claims."""

import numpy as np
import polars as pl

from troth.base.model import Model
from troth.core.arrays import Ints, concatenate_ranges
from troth.core.errors import LimitError
from troth.truth.stored_tables import StoredClaims, has_stored_claims
from troth.truth.tables import MAX_STORED_CLAIMS


def build_claim_table(
    facts: pl.DataFrame, model: Model, fact_indices: Ints | None = None, source_code: int | None = None
) -> pl.DataFrame:
    """Return rows of `source`, `object`, `value`, any coordinates, and `weight`, in the order of `facts`.

    `fact_indices` restricts the claims to those rows of `facts`, and `source_code` to one source.
    """
    if not has_stored_claims(model):
        raise LimitError(
            f"A result of more than {MAX_STORED_CLAIMS:,} claims does not store the individual claims."
        )
    stored = StoredClaims.from_model(model)
    if fact_indices is None:
        fact_indices = np.arange(len(facts))
    claim_counts = facts["claims"].to_numpy()[fact_indices]
    first_claims = stored.first_claim.to_numpy()[fact_indices]
    claim_fact = np.repeat(fact_indices, claim_counts)
    claim_indices = concatenate_ranges(first_claims, first_claims + claim_counts)
    claim_source = stored.claim_source.to_numpy()[claim_indices]
    if source_code is not None:
        is_selected = claim_source == source_code
        claim_fact = claim_fact[is_selected]
        claim_indices = claim_indices[is_selected]
        claim_source = claim_source[is_selected]
    fact_keys = facts.drop("belief", "rank", "claims")
    table: pl.DataFrame = stored.sources[claim_source].hstack(fact_keys[claim_fact])
    if stored.claim_weight is not None:
        table = table.with_columns(stored.claim_weight.gather(claim_indices).cast(pl.Float64))
    return table.select("source", *fact_keys.columns, "weight")
