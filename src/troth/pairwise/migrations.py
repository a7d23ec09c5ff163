"""Converts a leaderboard that was saved in format 2 to the current format."""

from dataclasses import replace
from typing import Any

import polars as pl

from troth.base.model import Model
from troth.pairwise.parameters import NO_EFFECTS


def migrate_leaderboard(
    summary: Any, tables: dict[str, pl.DataFrame], model: Model
) -> tuple[Any, dict[str, pl.DataFrame], Model]:
    """Add an empty set of covariates, and `both_bad` counts of 0. Format 2 counted those verdicts as ties."""
    both_bad = pl.lit(0, pl.Int64).alias("both_bad")
    tables = {name: table.with_columns(both_bad) for name, table in tables.items()}
    model = model.add_tables(pairs=model.tables["pairs"].with_columns(both_bad))
    return summary | {"both_bad": 0}, tables, replace(model, shared=NO_EFFECTS.to_arrays())
