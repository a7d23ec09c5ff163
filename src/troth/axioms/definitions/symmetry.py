"""Symmetry: an operator commutes with permutations of the sources, facts and objects."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from random import Random

from troth.axioms.definitions.base import AxiomCase, InvarianceAxiom, Violation
from troth.axioms.network import Network
from troth.axioms.unlabeled_network import SIDES, NetworkSize, NodePermutation, UnlabeledNetwork

# Networks of up to this many nodes are few, so each can be checked under a generating set of permutations.
MAX_EXTENDED_CHECK_NODES = 8


@dataclass(frozen=True)
class Symmetry(InvarianceAxiom):
    """Permuting the nodes of a network permutes its rankings in the same way."""

    def generate_cases(self, network: UnlabeledNetwork) -> Iterable[AxiomCase]:
        """Return the cases of one random permutation, or the extended cases if the network is small.

        There are too many permutations to check them all.
        """
        if sum(network.size) <= MAX_EXTENDED_CHECK_NODES:
            return self.generate_extended_cases(network)
        return iter_permutation_cases(network, [_sample_permutation(network)])

    def generate_extended_cases(self, network: UnlabeledNetwork) -> Iterable[AxiomCase]:
        """Return the cases of every adjacent transposition, the reversal and one random permutation."""
        reversal = NodePermutation(*(tuple(reversed(range(count))) for count in network.size))
        permutations = [*iter_adjacent_transpositions(network.size), reversal, _sample_permutation(network)]
        return iter_permutation_cases(network, permutations)

    def explain_violation(self, violation: Violation, networks: Sequence[Network]) -> str:
        network = networks[0]
        name_groups = (network.sources, network.facts, network.objects)
        renamings = [
            f"{name} to {names[new_index]}"
            for names, new_indices in zip(name_groups, violation.case.permutation or (), strict=True)
            for name, new_index in zip(names, new_indices, strict=True)
            if name != names[new_index]
        ]
        expected_order = violation.format_order(networks, 0, use_second_names=True)
        return (
            f"At first {violation.format_order(networks, 0)}. "
            f"After renaming {', '.join(renamings) or 'nothing'}, "
            f"that must become {expected_order}; but {violation.format_order(networks, 1)}."
        )


def iter_permutation_cases(
    network: UnlabeledNetwork, permutations: Iterable[NodePermutation]
) -> Iterator[AxiomCase]:
    """Yield, for each permutation and side, a case that compares `network` with its permuted copy."""
    for permutation in permutations:
        networks = (network, network.permute_nodes(permutation))
        for side, node_count in zip(SIDES, network.size, strict=False):
            yield AxiomCase(networks, side, list(combinations(range(node_count), 2)), permutation)


def iter_adjacent_transpositions(size: NetworkSize) -> Iterator[NodePermutation]:
    """Yield each swap of two adjacent sources, facts or objects. These generate every permutation."""
    for node_type, node_count in enumerate(size):
        for index in range(node_count - 1):
            new_indices = [list(range(count)) for count in size]
            new_indices[node_type][index : index + 2] = [index + 1, index]
            yield NodePermutation(*map(tuple, new_indices))


@lru_cache(maxsize=1 << 14)
def _sample_permutation(network: UnlabeledNetwork) -> NodePermutation:
    """Draw a uniform permutation from a generator that is seeded by the network itself."""
    # The text of the seed determines the permutation, and so the counterexamples that an audit reports.
    source_masks, fact_objects, object_count = network
    rng = Random(f"Pattern(claimed={source_masks}, about={fact_objects}, n_objects={object_count})")
    return NodePermutation(*(tuple(rng.sample(range(count), count)) for count in network.size))
