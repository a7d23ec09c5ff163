"""The interface of an axiom: it generates test cases, checks them, and explains a violation."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from troth.axioms.network import Name, Network, get_node_names
from troth.axioms.unlabeled_network import NodePermutation, Operator, OperatorOutput, Side, UnlabeledNetwork

NodePair = tuple[int, int]  # the indices of two sources, or of two facts


class AxiomCase(NamedTuple):
    """One or two networks, and the pairs of nodes whose order an axiom constrains in them."""

    networks: tuple[UnlabeledNetwork, ...]
    side: Side
    pairs: Sequence[NodePair]  # indices in the first network
    permutation: NodePermutation | None = None  # maps those indices to the second network's, if they differ

    def map_pair(self, pair: NodePair) -> NodePair:
        """Return the indices that the nodes of `pair` have in the last network."""
        if self.permutation is None:
            return pair
        new_indices = self.permutation.get_new_indices(self.side)
        return new_indices[pair[0]], new_indices[pair[1]]


class Violation(NamedTuple):
    """A pair of nodes that an operator puts in an order which the axiom forbids.

    In the methods, `network_index` is 0 for the first network of the case and 1 for the second, and
    `networks` are the networks of the case with named nodes.
    """

    case: AxiomCase
    pair: NodePair
    outputs: tuple[OperatorOutput, ...]  # one for each network of the case

    def get_pair_indices(self, network_index: int) -> NodePair:
        return self.case.map_pair(self.pair) if network_index else self.pair

    def get_pair_names(self, networks: Sequence[Network], network_index: int = 0) -> tuple[Name, Name]:
        names = get_node_names(networks[network_index], self.case.side)
        x, y = self.get_pair_indices(network_index)
        return names[x], names[y]

    def format_order(
        self, networks: Sequence[Network], network_index: int = 0, use_second_names: bool = False
    ) -> str:
        """Return the order of the pair in one network, such as `f < g`.

        With `use_second_names`, the pair has its names from the second network, whichever order is shown.
        """
        levels = self.outputs[network_index].get_levels(self.case.side)
        x, y = self.get_pair_indices(network_index)
        x_name, y_name = self.get_pair_names(networks, 1 if use_second_names else network_index)
        if levels[x] == levels[y]:
            return f"{x_name} = {y_name}"
        return f"{x_name} < {y_name}" if levels[x] < levels[y] else f"{y_name} < {x_name}"


@dataclass(frozen=True)
class Axiom(ABC):
    """A property of an operator. The operator has it if it passes the cases of every network."""

    name: str
    statement: str  # one sentence for the report

    @abstractmethod
    def generate_cases(self, network: UnlabeledNetwork) -> Iterable[AxiomCase]:
        """Return the cases to check for `network`."""

    @abstractmethod
    def find_violating_pairs(self, case: AxiomCase, outputs: Sequence[OperatorOutput]) -> Iterable[NodePair]:
        """Return the pairs of `case` that `outputs`, one for each network, put in a forbidden order."""

    @abstractmethod
    def explain_violation(self, violation: Violation, networks: Sequence[Network]) -> str:
        """Describe `violation` for the user. `networks` are those of its case, with named nodes."""

    def generate_extended_cases(self, network: UnlabeledNetwork) -> Iterable[AxiomCase]:
        """Return a superset of `generate_cases`, for a network that is being shrunk or replayed."""
        return self.generate_cases(network)

    def iter_violations(self, operator: Operator, cases: Iterable[AxiomCase]) -> Iterator[Violation]:
        """Run `operator` on the networks of each case, and yield the violations lazily."""
        for case in cases:
            outputs = tuple(map(operator, case.networks))
            for pair in self.find_violating_pairs(case, outputs):
                yield Violation(case, pair, outputs)


@dataclass(frozen=True)
class Conjunction:
    """A named axiom that holds if all of its `parts` hold."""

    name: str
    statement: str
    parts: tuple[Axiom, ...]


@dataclass(frozen=True)
class InvarianceAxiom(Axiom):
    """An axiom under which the two networks of a case must put each pair in the same order."""

    def find_violating_pairs(self, case: AxiomCase, outputs: Sequence[OperatorOutput]) -> Iterable[NodePair]:
        first = outputs[0].get_levels(case.side)
        second = outputs[1].get_levels(case.side)
        if case.permutation:
            second = tuple(second[index] for index in case.permutation.get_new_indices(case.side))
        return [
            (x, y)
            for x, y in case.pairs
            if (first[x] < first[y]) != (second[x] < second[y])
            or (first[x] > first[y]) != (second[x] > second[y])
        ]


def get_conjuncts(axiom: Axiom | Conjunction) -> tuple[Axiom, ...]:
    """Return the parts of a conjunction, or a tuple of the axiom itself."""
    return axiom.parts if isinstance(axiom, Conjunction) else (axiom,)


def list_distinct_conjuncts(axioms: Iterable[Axiom | Conjunction]) -> list[Axiom]:
    """Replace each conjunction by its parts, and remove duplicates while keeping the order."""
    return list(dict.fromkeys(conjunct for axiom in axioms for conjunct in get_conjuncts(axiom)))
