"""Coherence: the ranking of the sources and the ranking of the facts must support each other."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from operator import le

from troth.axioms.definitions.base import Axiom, AxiomCase, NodePair, Violation
from troth.axioms.network import Name, Network
from troth.axioms.unlabeled_network import OperatorOutput, Side, UnlabeledNetwork


@dataclass(frozen=True)
class Coherence(Axiom):
    """If the neighbors of node x are dominated by those of node y, then x must rank below y.

    One set is dominated by another of the same size if its sorted levels are elementwise less than or
    equal to the other's, and not all equal.
    """

    side: Side  # the side of x and y

    @property
    def neighbor_side(self) -> Side:
        return "facts" if self.side == "sources" else "sources"

    @property
    def dominated_phrase(self) -> str:
        """How an explanation describes a dominated set of neighbors."""
        return "less believable" if self.side == "sources" else "less trustworthy"

    def generate_cases(self, network: UnlabeledNetwork) -> Iterable[AxiomCase]:
        """Yield one case with each ordered pair of nodes that have equal degrees and different neighbors."""
        neighbors = network.list_neighbors(self.side)
        pairs = [
            (x, y)
            for x, y in permutations(range(len(neighbors)), 2)
            if len(neighbors[x]) == len(neighbors[y]) and neighbors[x] != neighbors[y]
        ]
        if pairs:
            yield AxiomCase((network,), self.side, pairs)

    def find_violating_pairs(self, case: AxiomCase, outputs: Sequence[OperatorOutput]) -> Iterable[NodePair]:
        levels = outputs[0].get_levels(self.side)
        neighbor_levels = outputs[0].get_levels(self.neighbor_side)
        profiles = [
            sorted([neighbor_levels[neighbor] for neighbor in neighbors])
            for neighbors in case.networks[0].list_neighbors(self.side)
        ]
        return [
            (x, y)
            for x, y in case.pairs
            if levels[x] >= levels[y]
            and profiles[x] != profiles[y]
            and all(map(le, profiles[x], profiles[y]))
        ]

    def explain_violation(self, violation: Violation, networks: Sequence[Network]) -> str:
        get_neighbors = networks[0].facts_of if self.side == "sources" else networks[0].sources_of
        dominated, dominating = violation.get_pair_names(networks)
        return (
            f"The {self.neighbor_side} of {dominated}, {_format_set(get_neighbors(dominated))}, "
            f"are {self.dominated_phrase} than those of {dominating}, "
            f"{_format_set(get_neighbors(dominating))}, so {dominated} must be below {dominating}; "
            f"but {violation.format_order(networks)}."
        )


def _format_set(names: Iterable[Name]) -> str:
    return "{" + ", ".join(map(str, names)) + "}"
