"""The limit of Sums and UnboundedSums in floating point, by power iteration.

The scores of each connected component of the claim graph grow at the rate of its own largest eigenvalue.
Normalising each component separately finds that eigenvalue and its eigenvector, even for components whose
scores would underflow beside the others'.
"""

from typing import Any, NamedTuple

import numpy as np

from troth.core.arrays import Bools, Floats, Ints, build_csr_matrix
from troth.core.convergence import Convergence, StoppingCriteria, iterate_until_converged
from troth.core.executor import Shards
from troth.truth.claims import Claims, ClaimShard
from troth.truth.methods.operators.acceleration import MIN_DIVISOR, FixedPointAccelerator
from troth.truth.methods.operators.config import SumsConfig
from troth.truth.ties import TIE_TOLERANCE

_MatrixPair = tuple[Any, Any]  # a shard's (n_facts, n_sources) claim matrix in COO format, and its transpose


class LeadingTerms(NamedTuple):
    """After n iterations, a source's trust is about `trust * growth_rate ** n`, and likewise for belief."""

    growth_rate: Floats  # (n_sources,); the largest eigenvalue of each source's component
    trust: Floats  # (n_sources,)
    belief: Floats  # (n_facts,)
    convergence: Convergence


class _SourceComponents(NamedTuple):
    """The connected components of the claim graph, as a partition of the sources."""

    source_component: Ints  # (n_sources,); or [0], which broadcasts, if the graph is connected
    component_count: int

    def compute_dot_products(self, left: Floats, right: Floats | Bools) -> Floats:
        """Return the dot product of two (n_sources,) arrays within each component, (n_components,)."""
        products: Floats = left * right
        if self.component_count > 1:
            return np.bincount(self.source_component, products).view(float)
        total: Floats = products.sum(keepdims=True)
        return total

    def normalize_scores(self, scores: Floats) -> Floats:
        """Scale `scores`, (n_sources,), to unit Euclidean norm within each component."""
        norms = np.maximum(np.sqrt(self.compute_dot_products(scores, scores)), MIN_DIVISOR)
        return scores / norms[self.source_component]


def compute_leading_terms(
    claims: Claims, stopping: StoppingCriteria, config: SumsConfig, is_bounded: bool
) -> LeadingTerms:
    """Run the power iteration trust <- M M' trust, where M is the sources-by-facts claim matrix.

    Sums (`is_bounded`) starts from equal beliefs, and sets a component to zero once it is certain to grow
    more slowly than another. UnboundedSums starts from equal trust, and keeps every component.
    """
    matrices = claims.shards.map(_build_matrix_pair)
    if is_bounded:
        initial_trust = claims.source_claim_counts.astype(float)
    else:
        initial_trust = matrices.sum(_propagate_trust, np.ones(len(claims.sources)))
    components = _find_source_components(claims, matrices, config.connectivity_steps)
    growth_rates = np.zeros(components.component_count)
    warmup_iterations = config.warmup_with_max_iter if stopping.max_iter else config.warmup_iterations
    accelerator = FixedPointAccelerator(warmup_iterations, config)

    def run_iteration(previous_trust: Floats | None) -> tuple[Floats, float]:
        if previous_trust is None:  # the initial trust is the result of the first iteration
            return components.normalize_scores(initial_trust), np.inf
        extrapolated = accelerator.extrapolate_input()
        trust = previous_trust if extrapolated is None else components.normalize_scores(extrapolated)
        new_trust = matrices.sum(_propagate_trust, trust)
        growth_rates[:] = components.compute_dot_products(trust, new_trust)  # Rayleigh quotients
        if is_bounded and components.component_count > 1:
            # By the Collatz-Wielandt bound, a component's eigenvalue is at most max(new_trust / trust).
            reaches_max_rate = new_trust >= trust * growth_rates.max() * (1 - TIE_TOLERANCE)
            is_retained = components.compute_dot_products(trust, reaches_max_rate) > 0
            new_trust *= is_retained[components.source_component]
        new_trust = components.normalize_scores(new_trust)
        relative_change = (new_trust - trust) / np.maximum(np.maximum(new_trust, trust), MIN_DIVISOR)
        accelerator.record_iteration(trust, new_trust, relative_change)
        return new_trust, float(np.abs(relative_change).max())

    eigenvector, convergence = iterate_until_converged(
        run_iteration, None, stopping, max_iter=config.max_iter, tol=config.tol
    )
    assert eigenvector is not None
    # The leading coefficient is the projection of the initial trust on each component's eigenvector.
    projections = components.compute_dot_products(eigenvector, initial_trust)
    trust = eigenvector * projections[components.source_component]
    source_rates = np.broadcast_to(growth_rates[components.source_component], trust.shape)
    return LeadingTerms(source_rates, trust, matrices.concat(_compute_beliefs, trust), convergence)


def _build_matrix_pair(shard: ClaimShard) -> _MatrixPair:
    # Most facts have few claims, and with such short rows COO products are twice as fast as CSR ones.
    matrix = shard.claim_matrix.tocoo(copy=False)
    return matrix, matrix.T


def _compute_beliefs(matrices: _MatrixPair, trust: Floats) -> Floats:
    """Sum the trust of each fact's sources."""
    return np.atleast_1d(matrices[0] @ trust)


def _propagate_trust(matrices: _MatrixPair, trust: Floats) -> Floats:
    """Return the shard's term of M M' trust, with shape (n_sources,)."""
    return np.atleast_1d(matrices[1] @ _compute_beliefs(matrices, trust))


def _find_source_components(
    claims: Claims, matrices: Shards[_MatrixPair], step_count: int
) -> _SourceComponents:
    """Partition the sources, after first testing for a connected graph with `step_count` matrix products."""
    source_count = len(claims.sources)
    path_counts: Floats = (np.arange(source_count) == claims.source_claim_counts.argmax()).astype(float)
    for _ in range(step_count):
        path_counts = matrices.sum(_propagate_trust, path_counts)
        if path_counts.all():
            return _SourceComponents(np.zeros(1, np.intp), 1)
    # Linking each source to its representative in every shard joins the components of all shards.
    links = np.stack(list(claims.shards.iter_results(_find_component_representatives)), axis=1)
    source_component = _label_components(np.arange(source_count + 1) * links.shape[1], links.ravel())
    return _SourceComponents(source_component, int(source_component.max()) + 1)


def _find_component_representatives(shard: ClaimShard) -> Ints:
    """Return, for each source, one fixed source of its connected component within the shard."""
    # The nodes are the sources and then the facts. Edges are listed only at the facts.
    offsets = np.concatenate([np.zeros(shard.n_sources, np.int32), shard.fact_offsets])
    node_component = _label_components(offsets, shard.claim_source)
    source_component = node_component[: shard.n_sources]
    representatives = np.zeros(len(node_component), np.int32)
    representatives[source_component] = np.arange(shard.n_sources)
    return representatives[source_component]


def _label_components(offsets: Ints, neighbors: Ints) -> Ints:
    """Return the connected component of each node of an undirected graph in CSR form."""
    from scipy.sparse.csgraph import connected_components

    adjacency = build_csr_matrix(offsets, neighbors, len(offsets) - 1)
    return connected_components(adjacency, directed=False)[1].astype(np.intp)
