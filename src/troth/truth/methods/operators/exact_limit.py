"""The limit of Sums and UnboundedSums in exact arithmetic.

Let M be the sources-by-facts claim matrix, and A = M M'. After n iterations, a node's score is the sum over
the eigenvalues L of A of coefficient(L) * L ** n. Each coefficient is an integer polynomial in L, its
numerator, divided by p'(L), where p is the minimal polynomial of A. Reduced modulo the minimal polynomial of
L, equal numerators are equal lists of integers, and interval arithmetic orders the unequal ones.

Values typed `Any` are FLINT objects: integers, integer matrices and polynomials, and real intervals.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from flint import arb, ctx, fmpz_mat, fmpz_poly

from troth.core.arrays import Floats, Ints
from troth.truth.claims import Claims, ClaimShard

_INITIAL_PRECISION_BITS = 128  # doubled until the intervals are narrow enough
_MIN_ACCURATE_BITS = 60  # of each score, which is more than the 53 bits of a float64


class ExactLimit(NamedTuple):
    """The limit for the sources, or for the facts. Shapes are (n_nodes,)."""

    scores: Floats  # scaled to a maximum of 1
    ranks: Ints  # dense; 1 is best


@dataclass(frozen=True, eq=False)
class _Eigenvalue:
    """An eigenvalue of A, represented exactly as a root of an irreducible integer polynomial."""

    minimal_polynomial: Any  # p, of the matrix A
    factor: tuple[Any, ...]  # the coefficients of the irreducible factor of p that has this root
    root_index: int  # among the factor's roots, in ascending order

    def compute_interval(self, precision_bits: int) -> Any:
        return _compute_real_roots(self.factor, precision_bits)[self.root_index]

    @cached_property
    def projection(self) -> Any:
        """The matrix that maps a node's scores in successive iterations to its numerator.

        Its shape is (degree of p, degree of the factor). Row k holds the coefficient of x ** k in
        p(x) / (x - L), as a polynomial in L that is reduced modulo the factor.
        """
        factor = fmpz_poly(list(self.factor))
        factor_degree = len(self.factor) - 1
        polynomial = self.minimal_polynomial
        remainders = (polynomial.right_shift(power + 1) % factor for power in range(polynomial.degree()))
        return fmpz_mat([[remainder[power] for power in range(factor_degree)] for remainder in remainders])


def compute_exact_limits(
    claims: Claims, initial_trust: Ints, use_all_eigenvalues: bool
) -> tuple[ExactLimit, ExactLimit]:
    """Return the limits of the sources and of the facts, starting from `initial_trust`, (n_sources,).

    Nodes are ranked by their coefficients on the largest eigenvalue. With `use_all_eigenvalues`, ties are
    broken by the coefficients on the others, in descending order.
    """
    claim_matrix = fmpz_mat(claims.shards.concat(_build_dense_claim_matrix).tolist())
    gram = claim_matrix.transpose() * claim_matrix
    eigenvalues = _find_eigenvalues(tuple(gram.minpoly().coeffs()))
    # The history starts after one iteration, which makes every coefficient on the eigenvalue 0 vanish.
    trust = fmpz_mat(len(initial_trust), 1, initial_trust.tolist())
    trust_by_iteration = []
    for _ in eigenvalues:
        trust = gram * trust
        trust_by_iteration.append(trust.entries())
    source_history = fmpz_mat(trust_by_iteration).transpose()
    if not use_all_eigenvalues:
        eigenvalues = eigenvalues[:1]
    return _rank_nodes(source_history, eigenvalues), _rank_nodes(claim_matrix * source_history, eigenvalues)


def _build_dense_claim_matrix(shard: ClaimShard) -> Ints:
    """Return the 0/1 matrix of shape (n_facts, n_sources)."""
    matrix = np.zeros((shard.n_facts, shard.n_sources), np.int8)
    matrix[shard.claim_fact, shard.claim_source] = 1
    return matrix


@lru_cache(maxsize=4096)
def _find_eigenvalues(polynomial_coefficients: tuple[Any, ...]) -> list[_Eigenvalue]:
    """Return the roots of the minimal polynomial, which are real and distinct, in descending order."""
    polynomial = fmpz_poly(list(polynomial_coefficients))
    eigenvalues = [
        _Eigenvalue(polynomial, tuple(factor.coeffs()), root_index)
        for factor, _ in polynomial.factor()[1]
        for root_index in range(factor.degree())
    ]
    for precision_bits in _iter_precisions():
        order = _argsort_intervals(
            [eigenvalue.compute_interval(precision_bits) for eigenvalue in eigenvalues]
        )
        if order:
            break
    return [eigenvalues[index] for index in reversed(order)]


@lru_cache(maxsize=4096)
def _compute_real_roots(factor: tuple[Any, ...], precision_bits: int) -> list[Any]:
    """Return an interval around each root, in ascending order. A is symmetric, so all roots are real."""
    with ctx.workprec(precision_bits):
        roots: list[Any] = fmpz_poly(list(factor)).complex_roots()
    return sorted((root.real for root, _ in roots), key=arb.mid)


def _rank_nodes(history: Any, eigenvalues: Sequence[_Eigenvalue]) -> ExactLimit:
    """Rank nodes lexicographically by their coefficients. `history` has shape (n_nodes, n_iterations)."""
    numerators, levels = _sort_numerators(history, eigenvalues[0])
    scores = np.array([float(numerator / numerators[-1]) for numerator in numerators])[levels]
    sort_keys: list[tuple[int, ...]] = [(-level,) for level in levels]
    # Nodes with equal histories tie in every iteration. Once all others are separated, the ranking is final.
    distinct_history_count = len(set(map(tuple, history.tolist()))) if len(eigenvalues) > 1 else 0
    sign = -1
    for eigenvalue in eigenvalues[1:]:
        if len(set(sort_keys)) == distinct_history_count:
            break
        sign = -sign  # the denominator p' alternates in sign between consecutive roots
        _, levels = _sort_numerators(history, eigenvalue)
        sort_keys = [(*key, sign * level) for key, level in zip(sort_keys, levels, strict=True)]
    rank_by_key = {key: rank for rank, key in enumerate(sorted(set(sort_keys)), 1)}
    return ExactLimit(scores, np.array([rank_by_key[key] for key in sort_keys], np.int32))


def _sort_numerators(history: Any, eigenvalue: _Eigenvalue) -> tuple[list[Any], list[int]]:
    """Return the distinct numerators as ascending intervals, and each node's index among them."""
    code_by_numerator: dict[tuple[Any, ...], int] = {}
    node_codes = [
        code_by_numerator.setdefault(tuple(numerator), len(code_by_numerator))
        for numerator in (history * eigenvalue.projection).tolist()
    ]
    for precision_bits in _iter_precisions():
        with ctx.workprec(precision_bits):
            root = eigenvalue.compute_interval(precision_bits)
            intervals = [arb(fmpz_poly(list(numerator))(root)) for numerator in code_by_numerator]
        order = _argsort_intervals(intervals)
        if order and all(interval.rel_accuracy_bits() >= _MIN_ACCURATE_BITS for interval in intervals):
            break
    level_by_code = {code: level for level, code in enumerate(order)}
    return [intervals[code] for code in order], [level_by_code[code] for code in node_codes]


def _argsort_intervals(intervals: Sequence[Any]) -> list[int]:
    """Return the ascending order of intervals around distinct numbers, or [] if any two overlap."""
    order = sorted(range(len(intervals)), key=lambda index: intervals[index].mid())
    return order if all(intervals[lower] < intervals[upper] for lower, upper in pairwise(order)) else []


def _iter_precisions() -> Iterator[int]:
    """Yield working precisions in bits, doubling without end."""
    precision_bits = _INITIAL_PRECISION_BITS
    while True:
        yield precision_bits
        precision_bits *= 2
