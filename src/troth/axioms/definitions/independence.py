"""The independence axioms: changes to a network that must not affect the order of a pair of nodes.

Each axiom quantifies over all pairs of networks that share a subnetwork. By transitivity, it is sufficient
to compare every network with a reference network, which has only the shared claims and assigns the other
facts to objects in a canonical way.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, permutations

from troth.axioms.definitions.base import AxiomCase, InvarianceAxiom, NodePair, Violation
from troth.axioms.network import Network
from troth.axioms.unlabeled_network import Side, UnlabeledNetwork, decode_mask

ObjectAssignment = tuple[int, ...]  # the object index of each fact


@dataclass(frozen=True)
class PerObjectIndependence(InvarianceAxiom):
    """The order of an object's facts depends only on the claims about that object."""

    def generate_cases(self, network: UnlabeledNetwork) -> Iterable[AxiomCase]:
        for object_mask in network.object_masks:
            pairs = list(combinations(decode_mask(object_mask), 2))
            if pairs:
                assignment = _assign_unshared_facts(network, object_mask)
                yield from _iter_reference_cases(network, object_mask, "facts", pairs, [assignment])

    def explain_violation(self, violation: Violation, networks: Sequence[Network]) -> str:
        object_name = networks[0].object_of(violation.get_pair_names(networks)[0])
        orders = _format_both_orders(violation, networks)
        return f"The networks agree on everything claimed about {object_name}, {orders}"


@dataclass(frozen=True)
class StrongIndependence(InvarianceAxiom):
    """The order of two facts depends only on the sources of those two facts."""

    def generate_cases(self, network: UnlabeledNetwork) -> Iterable[AxiomCase]:
        fact_count = len(network.fact_objects)
        second_object = min(1, network.object_count - 1)
        for f, g in combinations(range(fact_count), 2):
            # Only their sources are shared, so the two facts may also belong to other objects.
            assignments = [
                _complete_assignment(fact_count, network.object_count, ((x, 0), (y, second_object)))
                for x, y in permutations((f, g))
            ]
            yield from _iter_reference_cases(network, 1 << f | 1 << g, "facts", [(f, g)], assignments)

    def explain_violation(self, violation: Violation, networks: Sequence[Network]) -> str:
        f, g = violation.get_pair_names(networks)
        orders = _format_both_orders(violation, networks)
        return f"The networks agree on who claims {f} and who claims {g}, {orders}"


@dataclass(frozen=True)
class ComponentIndependence(InvarianceAxiom):
    """The order of the nodes of a connected component depends only on that component."""

    side: Side

    def generate_cases(self, network: UnlabeledNetwork) -> Iterable[AxiomCase]:
        for component_mask in _find_component_masks(network):
            sources = [source for source, mask in enumerate(network.source_masks) if mask & component_mask]
            pairs = list(combinations(sources if self.side == "sources" else decode_mask(component_mask), 2))
            if pairs:
                assignment = _assign_unshared_facts(network, component_mask)
                yield from _iter_reference_cases(network, component_mask, self.side, pairs, [assignment])

    def explain_violation(self, violation: Violation, networks: Sequence[Network]) -> str:
        x, y = violation.get_pair_names(networks)
        orders = _format_both_orders(violation, networks)
        return f"The networks differ only in a part not connected to {x} and {y}, {orders}"


def _iter_reference_cases(
    network: UnlabeledNetwork,
    shared_mask: int,
    side: Side,
    pairs: list[NodePair],
    assignments: list[ObjectAssignment],
) -> Iterator[AxiomCase]:
    """Pair `network` with reference networks that keep only the claims of the facts in `shared_mask`.

    The first reference keeps every fact's object, which gives the most readable counterexample. The others
    use `assignments`.
    """
    source_masks = tuple([mask & shared_mask for mask in network.source_masks])
    if not any(source_masks):
        # A network must have a claim, so the first source claims the first fact that is not shared.
        lowest_unset_bit = ~shared_mask & (shared_mask + 1)
        source_masks = (lowest_unset_bit, *source_masks[1:])
    for fact_objects in dict.fromkeys([network.fact_objects, *assignments]):
        reference = UnlabeledNetwork(source_masks, fact_objects, network.object_count)
        if reference != network:
            yield AxiomCase((reference, network), side, pairs)


def _assign_unshared_facts(network: UnlabeledNetwork, shared_mask: int) -> ObjectAssignment:
    """Return the canonical assignment in which the facts in `shared_mask` keep their objects."""
    fixed_pairs = tuple((fact, network.fact_objects[fact]) for fact in decode_mask(shared_mask))
    return _complete_assignment(len(network.fact_objects), network.object_count, fixed_pairs)


@lru_cache(maxsize=1 << 14)
def _complete_assignment(
    fact_count: int, object_count: int, fixed_pairs: tuple[tuple[int, int], ...]
) -> ObjectAssignment:
    """Extend the (fact, object) pairs in `fixed_pairs` to all facts, in a canonical way.

    Each other fact gets the next unused object, and the last such object takes all the remaining facts.
    """
    object_by_fact = dict(fixed_pairs)
    unused_objects = [index for index in range(object_count) if index not in object_by_fact.values()]
    available_objects = unused_objects or [object_count - 1]
    unassigned_facts = [fact for fact in range(fact_count) if fact not in object_by_fact]
    for position, fact in enumerate(unassigned_facts):
        object_by_fact[fact] = available_objects[min(position, len(available_objects) - 1)]
    return tuple(object_by_fact[fact] for fact in range(fact_count))


def _find_component_masks(network: UnlabeledNetwork) -> list[int]:
    """Return the fact mask of each connected component. A shared source or object connects two facts."""
    components = [mask for mask in network.object_masks if mask]
    for source_mask in network.source_masks:
        merged_mask = sum(mask for mask in components if mask & source_mask)
        if merged_mask:
            components = [mask for mask in components if not mask & source_mask] + [merged_mask]
    return components


def _format_both_orders(violation: Violation, networks: Sequence[Network]) -> str:
    first_order = violation.format_order(networks, 0)
    second_order = violation.format_order(networks, 1)
    return f"yet {first_order} in the first and {second_order} in the second."
