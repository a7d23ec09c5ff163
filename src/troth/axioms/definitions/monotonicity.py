"""Monotonicity: an additional claim improves the rank of a fact."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from troth.axioms.definitions.base import Axiom, AxiomCase, NodePair, Violation
from troth.axioms.network import Network
from troth.axioms.unlabeled_network import OperatorOutput, UnlabeledNetwork


@dataclass(frozen=True)
class Monotonicity(Axiom):
    """If g <= f and then f gains a claim, g < f must follow; or only g <= f, unless `is_strict`.

    Each pair of a case is (g, f).
    """

    is_strict: bool

    def generate_cases(self, network: UnlabeledNetwork) -> Iterable[AxiomCase]:
        """Yield a case for each claim that `network` does not have."""
        facts = range(len(network.fact_objects))
        for fact in facts:
            pairs = [(other_fact, fact) for other_fact in facts if other_fact != fact]
            for source, mask in enumerate(network.source_masks):
                if pairs and not mask >> fact & 1:
                    yield AxiomCase((network, network.add_claim(source, fact)), "facts", pairs)

    def find_violating_pairs(self, case: AxiomCase, outputs: Sequence[OperatorOutput]) -> Iterable[NodePair]:
        before = outputs[0].facts
        after = outputs[1].facts
        return [
            (g, f)
            for g, f in case.pairs
            if before[g] <= before[f] and (after[g] >= after[f] if self.is_strict else after[g] > after[f])
        ]

    def explain_violation(self, violation: Violation, networks: Sequence[Network]) -> str:
        before, after = networks
        other_fact, fact = violation.get_pair_names(networks)
        [(source, _, _)] = set(after.claims) - set(before.claims)
        replacement = "".join(f" instead of {claim[2]}" for claim in set(before.claims) - set(after.claims))
        requirement = "end below" if self.is_strict else "not end above"
        return (
            f"At first {violation.format_order(networks, 0)}. Then {source} claims {fact}{replacement}, "
            f"so {other_fact} must {requirement} {fact}; but {violation.format_order(networks, 1)}."
        )
