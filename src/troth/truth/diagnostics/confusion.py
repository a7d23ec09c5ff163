"""Empirical confusion matrices of the sources, with the answers taken as the truth."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import polars as pl

from troth.io.dataframes import get_id_index
from troth.truth.claim_table import build_claim_table
from troth.truth.stored_tables import get_source_ids

if TYPE_CHECKING:
    from troth.truth.result import Resolution


def build_confusion_table(result: Resolution, source: Any) -> pl.DataFrame:
    """Count the claims by source, answer and claimed label, for `source` or, if it is None, all sources."""
    result.kind.require_feature("confusion")
    source_code = None if source is None else get_id_index(get_source_ids(result.model), source)
    return (
        build_claim_table(result.facts, result.model, source_code=source_code)
        .join(result.answers.select("object", truth="value"), "object")
        .group_by("source", "truth", claimed="value")
        .agg(claims=pl.len().cast(pl.Int64))
        .with_columns(share=pl.col("claims") / pl.sum("claims").over("source", "truth"))
        .sort("source", "truth", "claimed")
    )
