"""Unanimity and Groundedness: the facts that must rank highest and lowest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from troth.axioms.definitions.base import Axiom, AxiomCase, NodePair, Violation
from troth.axioms.network import Network
from troth.axioms.unlabeled_network import OperatorOutput, UnlabeledNetwork


@dataclass(frozen=True)
class ExtremeFactAxiom(Axiom):
    """No fact ranks above one that every source claims (Unanimity), or below an unclaimed one (Groundedness).

    In each pair of a case, the first fact must not rank above the second.
    """

    is_unanimity: bool  # false for Groundedness

    def generate_cases(self, network: UnlabeledNetwork) -> Iterable[AxiomCase]:
        vote_counts = [len(sources) for sources in network.list_neighbors("facts")]
        extreme_count = len(network.source_masks) if self.is_unanimity else 0
        facts = range(len(vote_counts))
        pairs = [
            (other_fact, fact) if self.is_unanimity else (fact, other_fact)
            for fact in facts
            if vote_counts[fact] == extreme_count
            for other_fact in facts
        ]
        if pairs:
            yield AxiomCase((network,), "facts", pairs)

    def find_violating_pairs(self, case: AxiomCase, outputs: Sequence[OperatorOutput]) -> Iterable[NodePair]:
        levels = outputs[0].facts
        return [(lower, upper) for lower, upper in case.pairs if levels[lower] > levels[upper]]

    def explain_violation(self, violation: Violation, networks: Sequence[Network]) -> str:
        lower, upper = violation.get_pair_names(networks)
        premise = f"Every source claims {upper}" if self.is_unanimity else f"No source claims {lower}"
        return f"{premise}, but {violation.format_order(networks)}."
