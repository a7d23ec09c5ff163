"""Comparing each network with a reference network is equivalent to each independence axiom's definition."""

from collections import defaultdict
from itertools import combinations

import pytest

from troth.axioms.definitions import AXIOMS
from troth.axioms.enumeration import iter_all_networks
from troth.axioms.unlabeled_network import NetworkSize, decode_mask


def expand_to_component(network, fact_mask):
    """Return the mask of the facts that sources and objects connect to those in `fact_mask`."""
    for _ in network.fact_objects:
        for mask in (*network.source_masks, *network.object_masks):
            if mask & fact_mask:
                fact_mask |= mask
    return fact_mask


def iter_shared_subnetworks(axiom, network):
    """Yield each constrained pair of facts, with what another network must share for the axiom to apply."""
    fact_sources = network.list_neighbors("facts")
    fact_objects = network.fact_objects
    for f, g in combinations(range(len(fact_objects)), 2):
        if axiom == "strong-independence":
            yield (f, g), (fact_sources[f], fact_sources[g])
            continue
        shared_mask = network.object_masks[fact_objects[f]]
        if axiom == "fact-independence":
            shared_mask = expand_to_component(network, shared_mask)
        if shared_mask >> g & 1:
            yield (
                (f, g),
                tuple((fact, fact_objects[fact], fact_sources[fact]) for fact in decode_mask(shared_mask)),
            )


@pytest.mark.parametrize("axiom", ["per-object-independence", "strong-independence", "fact-independence"])
@pytest.mark.parametrize("size", [NetworkSize(2, 3, 2), NetworkSize(2, 3, 3), NetworkSize(1, 4, 2)])
def test_reference_cases_generate_the_equivalence_classes_of_the_definition(axiom, size):
    # The elements of a class are (pair of facts, network).
    expected_classes = defaultdict(set)
    class_by_element = {}
    for network in iter_all_networks(size):
        for pair, subnetwork in iter_shared_subnetworks(axiom, network):
            expected_classes[pair, subnetwork].add((pair, network))
            class_by_element.setdefault((pair, network), {(pair, network)})
        for case in AXIOMS[axiom].generate_cases(network):
            for pair in case.pairs:
                elements = [(pair, case_network) for case_network in case.networks]
                merged_class = set().union(
                    *(class_by_element.get(element, {element}) for element in elements)
                )
                class_by_element.update(dict.fromkeys(merged_class, merged_class))
    assert set(map(frozenset, class_by_element.values())) == set(map(frozenset, expected_classes.values()))
