"""Exhaustive enumeration of small networks: all of them, or one from each isomorphism class."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations_with_replacement, product
from math import comb

from troth.axioms.unlabeled_network import (
    NetworkSize,
    UnlabeledNetwork,
    compute_normal_form,
    compute_object_masks,
    decode_mask,
    encode_mask,
)


@cache
def list_nonisomorphic_networks(node_count: int) -> list[UnlabeledNetwork]:
    """Return one network from each isomorphism class, in normal form and in order of complexity.

    `node_count` is the total number of sources, facts and objects. Every object has at least one fact.
    """
    networks = []
    for fact_count in range(1, node_count - 1):
        for facts_per_object in _iter_integer_partitions(fact_count, fact_count):
            source_count = node_count - fact_count - len(facts_per_object)
            if source_count > 0:
                representatives = _iter_orbit_representatives(source_count, facts_per_object)
                networks += [compute_normal_form(network)[0] for network in representatives]
    return sorted(networks, key=lambda network: network.complexity)


def iter_all_networks(size: NetworkSize) -> Iterator[UnlabeledNetwork]:
    """Yield every network of `size` that has a claim, including isomorphic ones and empty objects."""
    for fact_objects in product(range(size.objects), repeat=size.facts):
        for source_masks in product(_list_valid_masks(fact_objects, size.objects), repeat=size.sources):
            if any(source_masks):
                yield UnlabeledNetwork(source_masks, fact_objects, size.objects)


def count_all_networks(size: NetworkSize) -> int:
    """Count the networks that `iter_all_networks` yields, by dynamic programming over the objects.

    An object with k facts offers each source k + 1 choices: one of the facts, or no claim.
    """
    # counts[n] is the number of ways to assign n facts to the objects so far, and to claim them.
    counts = [1] + [0] * size.facts
    for _ in range(size.objects):
        counts = [
            sum(comb(n, k) * (k + 1) ** size.sources * counts[n - k] for k in range(n + 1))
            for n in range(size.facts + 1)
        ]
    claimless_count: int = size.objects**size.facts
    return counts[-1] - claimless_count


def _list_valid_masks(fact_objects: tuple[int, ...], object_count: int) -> list[int]:
    """Return, in ascending order, every mask that has at most one fact of each object."""
    choices_per_object = [
        [0, *(1 << fact for fact in decode_mask(object_mask))]
        for object_mask in compute_object_masks(fact_objects, object_count)
    ]
    return sorted(map(sum, product(*choices_per_object)))


def _iter_integer_partitions(total: int, max_part: int) -> Iterator[tuple[int, ...]]:
    """Yield each non-increasing tuple of integers from 1 to `max_part` whose sum is `total`."""
    if total == 0:
        yield ()
    for first_part in range(min(total, max_part), 0, -1):
        for remaining_parts in _iter_integer_partitions(total - first_part, first_part):
            yield first_part, *remaining_parts


def _iter_orbit_representatives(
    source_count: int, facts_per_object: Sequence[int]
) -> Iterator[UnlabeledNetwork]:
    """Yield one network from each isomorphism class whose objects have these numbers of facts.

    Sorting the source masks removes permutations of the sources. After a network is yielded, a depth-first
    search over the generators of the fact permutations marks the rest of its orbit as visited.
    """
    object_count = len(facts_per_object)
    fact_objects = tuple(index for index, count in enumerate(facts_per_object) for _ in range(count))
    valid_masks = _list_valid_masks(fact_objects, object_count)
    mask_mappings = [
        {mask: encode_mask(swap.get(fact, fact) for fact in decode_mask(mask)) for mask in valid_masks}
        for swap in _iter_fact_swaps(facts_per_object)
    ]
    visited = {(0,) * source_count}  # excludes the network that has no claims
    for source_masks in combinations_with_replacement(valid_masks, source_count):
        if source_masks in visited:
            continue
        yield UnlabeledNetwork(source_masks, fact_objects, object_count)
        visited.add(source_masks)
        stack = [source_masks]
        while stack:
            current_masks = stack.pop()
            images = {tuple(sorted([mapping[mask] for mask in current_masks])) for mapping in mask_mappings}
            unvisited = images - visited
            visited |= unvisited
            stack += unvisited


def _iter_fact_swaps(facts_per_object: Sequence[int]) -> Iterator[dict[int, int]]:
    """Yield generators of the fact permutations that preserve objects, as {old index: new index}.

    They swap two adjacent facts of one object, or two adjacent objects with equal numbers of facts.
    """
    start = 0
    for object_index, count in enumerate(facts_per_object):
        for fact in range(start, start + count - 1):
            yield {fact: fact + 1, fact + 1: fact}
        if object_index and facts_per_object[object_index - 1] == count:
            facts = range(start, start + count)
            yield {fact: fact - count for fact in facts} | {fact - count: fact for fact in facts}
        start += count
