"""Random networks that are too large to enumerate, and the shrinking of a counterexample among them."""

from collections.abc import Iterator
from itertools import combinations
from random import Random

from troth.axioms.unlabeled_network import UnlabeledNetwork, compute_object_masks, decode_mask, encode_mask

# A random network has at most 9 sources and 12 facts, as the manual states.
MAX_SOURCES = 9
MAX_OBJECTS = 4
MAX_FACTS_PER_OBJECT = 3
# The probability that a source makes a claim about an object is uniform in this range. Sparse networks
# must be common, because only they have several connected components.
_DENSITY_RANGE = (0.25, 0.9)


def sample_network(rng: Random, min_node_count: int) -> UnlabeledNetwork:
    """Draw a network with at least one claim and `min_node_count` nodes, by rejection sampling."""
    while True:
        object_count = rng.randint(1, MAX_OBJECTS)
        facts_per_object = [rng.randint(1, MAX_FACTS_PER_OBJECT) for _ in range(object_count)]
        fact_objects = tuple(index for index, count in enumerate(facts_per_object) for _ in range(count))
        object_masks = compute_object_masks(fact_objects, object_count)
        density = rng.uniform(*_DENSITY_RANGE)
        source_masks = tuple(
            encode_mask(rng.choice(decode_mask(mask)) for mask in object_masks if rng.random() < density)
            for _ in range(rng.randint(2, MAX_SOURCES))
        )
        network = UnlabeledNetwork(source_masks, fact_objects, object_count)
        if any(source_masks) and sum(network.size) >= min_node_count:
            return network


def list_shrink_candidates(network: UnlabeledNetwork) -> list[UnlabeledNetwork]:
    """Return the networks that are one reduction away and still have a claim, in order of complexity."""
    candidates = (candidate for candidate in _iter_reductions(network) if any(candidate.source_masks))
    return sorted(candidates, key=lambda candidate: candidate.complexity)


def _iter_reductions(network: UnlabeledNetwork) -> Iterator[UnlabeledNetwork]:
    """Yield each result of removing one node or claim, or of merging two sources or two objects."""
    source_masks, fact_objects, object_count = network
    object_masks = network.object_masks

    # Remove a source, or one of its claims.
    for source, mask in enumerate(source_masks):
        preceding = source_masks[:source]
        following = source_masks[source + 1 :]
        yield network._replace(source_masks=preceding + following)
        for fact in decode_mask(mask):
            yield network._replace(source_masks=(*preceding, mask ^ 1 << fact, *following))

    # Merge two sources whose claims do not conflict.
    for first, second in combinations(range(len(source_masks)), 2):
        merged_mask = source_masks[first] | source_masks[second]
        if all((merged_mask & object_mask).bit_count() <= 1 for object_mask in object_masks):
            other_masks = (mask for source, mask in enumerate(source_masks) if source not in (first, second))
            yield network._replace(source_masks=(merged_mask, *other_masks))

    # Remove an object with its facts, or one fact.
    for removed_mask in dict.fromkeys([*object_masks, *(1 << fact for fact in range(len(fact_objects)))]):
        remaining = {fact: index for fact, index in enumerate(fact_objects) if not removed_mask >> fact & 1}
        yield _build_subnetwork(source_masks, remaining)

    # Merge two objects, unless a source has a claim about both.
    for first, second in combinations(range(object_count), 2):
        if not any(mask & object_masks[first] and mask & object_masks[second] for mask in source_masks):
            merged = {fact: first if index == second else index for fact, index in enumerate(fact_objects)}
            yield _build_subnetwork(source_masks, merged)


def _build_subnetwork(source_masks: tuple[int, ...], object_by_fact: dict[int, int]) -> UnlabeledNetwork:
    """Keep only the facts and objects in `object_by_fact`, and renumber both from 0."""
    objects = sorted(set(object_by_fact.values()))
    new_masks = tuple(
        encode_mask(new_index for new_index, fact in enumerate(object_by_fact) if mask >> fact & 1)
        for mask in source_masks
    )
    return UnlabeledNetwork(new_masks, tuple(map(objects.index, object_by_fact.values())), len(objects))
