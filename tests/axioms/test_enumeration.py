"""The enumeration, normal forms and shrinking of networks."""

from itertools import permutations, product

import pytest
from hypothesis import given

from tests.support.axiom_cases import RANDOM_NETWORKS
from troth.axioms.enumeration import count_all_networks, iter_all_networks, list_nonisomorphic_networks
from troth.axioms.network import to_named_network, to_unlabeled_network
from troth.axioms.sampling import list_shrink_candidates
from troth.axioms.unlabeled_network import NetworkSize, NodePermutation, compute_normal_form


def list_sizes(node_count):
    """Return each size with `node_count` nodes that has a source, and no more objects than facts."""
    return [
        NetworkSize(node_count - fact_count - object_count, fact_count, object_count)
        for fact_count in range(1, node_count)
        for object_count in range(1, fact_count + 1)
        if fact_count + object_count < node_count
    ]


def compute_canonical_form(network):
    """Return the least of all permutations of `network`, by brute force."""
    index_permutations = product(*(permutations(range(count)) for count in network.size))
    return min(network.permute_nodes(NodePermutation(*indices)) for indices in index_permutations)


@pytest.mark.parametrize("node_count", range(3, 8))
def test_enumeration_has_each_isomorphism_class_exactly_once(node_count):
    networks = (network for size in list_sizes(node_count) for network in iter_all_networks(size))
    expected = {compute_canonical_form(network) for network in networks if all(network.object_masks)}
    assert sorted(map(compute_canonical_form, list_nonisomorphic_networks(node_count))) == sorted(expected)


def test_network_count_matches_the_enumeration():
    for size in NetworkSize(2, 3, 2), NetworkSize(3, 2, 3), NetworkSize(1, 1, 1):
        assert count_all_networks(size) == len(set(iter_all_networks(size)))
    sizes = [size for node_count in range(3, 10) for size in list_sizes(node_count)]
    assert sum(map(count_all_networks, [*sizes, NetworkSize(4, 4, 2)])) == 128_680


@given(RANDOM_NETWORKS)
def test_normalizing_naming_and_shrinking_give_valid_networks(network):
    normal_form, permutation = compute_normal_form(network)
    assert network.permute_nodes(permutation) == normal_form
    assert to_unlabeled_network(to_named_network(network)) == network
    for candidate in list_shrink_candidates(network):
        assert candidate.complexity < network.complexity
        assert all(
            (source_mask & object_mask).bit_count() <= 1
            for source_mask in candidate.source_masks
            for object_mask in candidate.object_masks
        )
