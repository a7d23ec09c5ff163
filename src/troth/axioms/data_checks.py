"""Checks one result on real claims against the axioms that need no second network.

These are Coherence, Unanimity and Groundedness.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from troth.axioms.definitions.base import Axiom
from troth.axioms.definitions.coherence import Coherence
from troth.axioms.definitions.extremes import ExtremeFactAxiom
from troth.axioms.network import Network
from troth.axioms.operators import Rankings
from troth.core.arrays import Ints
from troth.truth.claims import Claims, ClaimShard
from troth.truth.methods.operators.config import MAX_GRAPH_CLAIMS, DominationConfig
from troth.truth.methods.operators.domination import count_dominated_sets
from troth.truth.methods.operators.graph import BipartiteGraph, gather_claim_graph

_DEFAULT_DOMINATION_CONFIG = DominationConfig()


@dataclass(frozen=True)
class DataAuditConfig:
    """The limits on an audit of real claims."""

    max_claims: int = MAX_GRAPH_CLAIMS  # bounds the memory of the process that holds the graph
    max_sampled_sets: int = 16_384  # of each size; comparing all with all would take quadratic time
    domination: DominationConfig = _DEFAULT_DOMINATION_CONFIG


@dataclass(frozen=True)
class AxiomPairCounts:
    """The result of checking one axiom on one result."""

    constrained_count: int  # pairs whose order the axiom constrains
    violation_count: int
    inconclusive_count: int  # pairs that tie, where rounding may hide a difference
    explanation: str | None  # of one violation
    is_complete: bool = True  # false if only a sample of the pairs was compared


class DataChecker:
    """Holds the graph of real claims, and checks rankings of its nodes.

    In the private methods, `levels` has the shape (n_nodes,): the sources' levels, and then the facts'.
    """

    def __init__(self, claims: Claims, config: DataAuditConfig) -> None:
        self._claims = claims
        self._config = config
        graph_shard = gather_claim_graph(claims, "An audit of data", config.max_claims)
        self._graph = next(graph_shard.iter_results(_get_graph))
        self._fact_object, self._fact_value = claims.shards.concat(_get_fact_codes)

    @cached_property
    def network(self) -> Network:
        """The claims as the argument of a user's rule. The name of a fact is its (object, value) pair."""
        claims = self._claims
        graph = self._graph
        sources = claims.sources.to_list()
        fact_objects = claims.objects.gather(self._fact_object).to_list()
        facts = list(zip(fact_objects, claims.values.gather(self._fact_value).to_list(), strict=True))
        claim_source = graph.neighbors[claims.n_claims :].tolist()  # the adjacency lists of the facts
        claim_fact = np.arange(len(facts)).repeat(graph.degrees[graph.source_count :]).tolist()
        claim_rows = tuple(
            (sources[source], fact_objects[fact], facts[fact])
            for source, fact in zip(claim_source, claim_fact, strict=True)
        )
        return Network(tuple(sources), tuple(facts), tuple(claims.objects.to_list()), claim_rows)

    def check_axiom(self, axiom: Axiom, rankings: Rankings) -> AxiomPairCounts:
        """Count the pairs that `axiom` constrains, and those that `rankings` puts in the wrong order."""
        sources, facts = rankings
        levels = np.concatenate([sources.levels, facts.levels])
        if isinstance(axiom, Coherence):
            ranking = sources if axiom.side == "sources" else facts
            return self._check_coherence(axiom, levels, has_exact_ties=ranking.inexact_scores is None)
        assert isinstance(axiom, ExtremeFactAxiom)
        return self._check_extreme_facts(axiom, levels)

    def _check_coherence(self, axiom: Coherence, levels: Ints, has_exact_ties: bool) -> AxiomPairCounts:
        """Count dominated pairs. A tie is a violation if `has_exact_ties`, and otherwise inconclusive."""
        graph = self._graph
        nodes = graph.source_nodes if axiom.side == "sources" else graph.fact_nodes
        groups = (
            (group, np.sort(levels[neighbors], axis=1))
            for group, neighbors in graph.iter_degree_groups(nodes)
        )
        executor = self._claims.shards.executor.local_executor
        counts = count_dominated_sets(
            groups, levels, executor, self._config.domination, self._config.max_sampled_sets
        )
        violation_counts = counts.at_or_above if has_exact_ties else counts.above
        violating_nodes = violation_counts.nonzero()[0]
        explanation = None
        if len(violating_nodes):
            dominating_node = int(violating_nodes[graph.degrees[violating_nodes].argmin()])
            explanation = self._explain_incoherence(axiom, nodes, levels, dominating_node)
        return AxiomPairCounts(
            constrained_count=int(counts.total.sum()),
            violation_count=int(violation_counts.sum()),
            inconclusive_count=int((counts.at_or_above - violation_counts).sum()),
            explanation=explanation,
            is_complete=counts.is_complete,
        )

    def _explain_incoherence(self, axiom: Coherence, nodes: Ints, levels: Ints, dominating_node: int) -> str:
        """Describe the violation between `dominating_node` and the highest node that it dominates."""
        graph = self._graph
        has_same_degree = graph.degrees[nodes] == graph.degrees[dominating_node]
        [(group, neighbors)] = graph.iter_degree_groups(nodes[has_same_degree])
        profiles = np.sort(levels[neighbors], axis=1)
        dominating_profile = profiles[group == dominating_node]
        is_dominated = (profiles <= dominating_profile).all(axis=1) & (profiles < dominating_profile).any(
            axis=1
        )
        dominated_nodes = group[is_dominated]
        dominated_node = int(dominated_nodes[levels[dominated_nodes].argmax()])
        outcome = (
            "the two tie" if levels[dominated_node] == levels[dominating_node] else "the first ranks higher"
        )
        return (
            f"The {axiom.neighbor_side} of {self._format_node(dominated_node)} are {axiom.dominated_phrase} "
            f"than those of {self._format_node(dominating_node)}, but {outcome}."
        )

    def _check_extreme_facts(self, axiom: ExtremeFactAxiom, levels: Ints) -> AxiomPairCounts:
        """Count the facts that rank above a unanimous fact, or below an unclaimed one."""
        graph = self._graph
        facts = graph.fact_nodes
        extreme_facts = facts[graph.degrees[facts] == (graph.source_count if axiom.is_unanimity else 0)]
        # With the sign reversed for Groundedness, both axioms require the extreme facts to be maximal.
        signed_levels = levels if axiom.is_unanimity else -levels
        sorted_levels = np.sort(signed_levels[facts])
        violation_counts = len(facts) - sorted_levels.searchsorted(signed_levels[extreme_facts], "right")
        explanation = None
        if violation_counts.any():
            extreme_name = self._format_node(int(extreme_facts[violation_counts.argmax()]))
            other_name = self._format_node(int(facts[signed_levels[facts].argmax()]))
            if axiom.is_unanimity:
                explanation = f"Every source claims {extreme_name}, but {other_name} ranks higher."
            else:
                explanation = f"No source claims {extreme_name}, but {other_name} ranks lower."
        extreme_count = len(extreme_facts)
        pair_count = extreme_count * (len(facts) - extreme_count) + extreme_count * (extreme_count - 1) // 2
        return AxiomPairCounts(pair_count, int(violation_counts.sum()), 0, explanation)

    def _format_node(self, node: int) -> str:
        """Return a source's quoted id, or a fact's value and object, such as `'blue' for 'sky'`."""
        claims = self._claims
        if node < self._graph.source_count:
            return repr(claims.sources[node])
        fact = node - self._graph.source_count
        value = claims.values[int(self._fact_value[fact])]
        object_id = claims.objects[int(self._fact_object[fact])]
        return f"{value!r} for {object_id!r}"


def can_check_on_data(axiom: Axiom) -> bool:
    """Return whether one result can violate `axiom`. The other axioms compare results on two networks."""
    return isinstance(axiom, Coherence | ExtremeFactAxiom)


def _get_graph(graph: BipartiteGraph) -> BipartiteGraph:
    """Return the argument. Mapping this over a shard transfers the graph from its worker."""
    return graph


def _get_fact_codes(shard: ClaimShard) -> tuple[Ints, Ints]:
    """Return the global object index and the value code of each fact."""
    return shard.first_object + shard.fact_object, shard.fact_value
