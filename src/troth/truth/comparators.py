"""Measures of how far columns of answers or scores agree, for comparing methods. Each kind selects one."""

from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple

import polars as pl


class ColumnComparator(NamedTuple):
    """Builds expressions over a table that has a column of values for each method."""

    compute_agreement: Callable[[str, str], pl.Expr]  # of two columns, aggregated over the rows; at most 1
    compute_disagreement: Callable[[list[str]], pl.Expr]  # among the columns in each row; 0 if all are equal
    is_correlation: bool  # whether the agreement is a correlation, rather than a share of the rows


def _compute_match_rate(first_column: str, second_column: str) -> pl.Expr:
    return (pl.col(first_column) == pl.col(second_column)).mean()


def _count_unequal_pairs(columns: list[str]) -> pl.Expr:
    """Return an expression for the number of ordered pairs of `columns` that differ in each row."""
    mismatches = (pl.col(first) != pl.col(second) for first, second in permutations(columns, 2))
    return pl.sum_horizontal(pl.lit(0), *mismatches)


def _compute_rank_correlation(first_column: str, second_column: str) -> pl.Expr:
    """Return an expression for Spearman's correlation, which is null if a column is constant."""
    return pl.corr(first_column, second_column, method="spearman").fill_nan(None)


def _compute_row_range(columns: list[str]) -> pl.Expr:
    return pl.max_horizontal(columns) - pl.min_horizontal(columns)


EQUALITY_COMPARATOR = ColumnComparator(_compute_match_rate, _count_unequal_pairs, is_correlation=False)
NUMERIC_COMPARATOR = ColumnComparator(_compute_rank_correlation, _compute_row_range, is_correlation=True)
