"""Claim networks whose nodes have indices and no names.

They are small, immutable and hashable, because a search builds and caches hundreds of thousands of them.
A set of facts is stored as a bit mask: an integer in which bit f is set if fact f is a member.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

Side = Literal["sources", "facts"]  # one part of the bipartite graph of claims
Levels = tuple[int, ...]  # a ranking with ties: one integer for each node of a side, where higher is better
SIDES: tuple[Side, Side] = ("sources", "facts")


class NetworkSize(NamedTuple):
    """The numbers of sources, facts and objects in a network."""

    sources: int
    facts: int
    objects: int


class NodePermutation(NamedTuple):
    """A renaming of a network's nodes: the new index of each source, fact and object."""

    sources: tuple[int, ...]
    facts: tuple[int, ...]
    objects: tuple[int, ...]

    def get_new_indices(self, side: Side) -> tuple[int, ...]:
        return self.sources if side == "sources" else self.facts


class OperatorOutput(NamedTuple):
    """The rankings of sources and of facts that an operator assigns to one network."""

    sources: Levels
    facts: Levels

    def get_levels(self, side: Side) -> Levels:
        return self.sources if side == "sources" else self.facts


class UnlabeledNetwork(NamedTuple):
    """A claim network whose sources, facts and objects are each indexed from 0."""

    source_masks: tuple[int, ...]  # for each source, the bit mask of the facts that it claims
    fact_objects: tuple[int, ...]  # for each fact, the index of its object
    object_count: int

    @property
    def size(self) -> NetworkSize:
        return NetworkSize(len(self.source_masks), len(self.fact_objects), self.object_count)

    @property
    def complexity(self) -> tuple[int, int, int]:
        """The sort key of counterexamples: (node count, claim count, object count)."""
        return sum(self.size), sum(map(int.bit_count, self.source_masks)), self.object_count

    @property
    def object_masks(self) -> tuple[int, ...]:
        """For each object, the bit mask of its facts."""
        return compute_object_masks(self.fact_objects, self.object_count)

    def list_neighbors(self, side: Side) -> list[tuple[int, ...]]:
        """Return the adjacency lists of `side`: each source's facts, or each fact's sources."""
        if side == "sources":
            return [decode_mask(mask) for mask in self.source_masks]
        fact_sources: list[tuple[int, ...]] = [()] * len(self.fact_objects)
        for source, mask in enumerate(self.source_masks):
            for fact in decode_mask(mask):
                fact_sources[fact] += (source,)
        return fact_sources

    def add_claim(self, source: int, fact: int) -> "UnlabeledNetwork":
        """Return a copy in which `source` claims `fact` and no other fact of the same object."""
        source_masks = list(self.source_masks)
        object_mask = self.object_masks[self.fact_objects[fact]]
        source_masks[source] = source_masks[source] & ~object_mask | 1 << fact
        return UnlabeledNetwork(tuple(source_masks), self.fact_objects, self.object_count)

    def permute_nodes(self, permutation: NodePermutation) -> "UnlabeledNetwork":
        """Return the isomorphic network in which each node has its new index under `permutation`."""
        source_masks = [
            _permute_mask(self.source_masks[source], permutation.facts)
            for source in invert_permutation(permutation.sources)
        ]
        fact_objects = [
            permutation.objects[self.fact_objects[fact]] for fact in invert_permutation(permutation.facts)
        ]
        return UnlabeledNetwork(tuple(source_masks), tuple(fact_objects), self.object_count)


Operator = Callable[[UnlabeledNetwork], OperatorOutput]


@lru_cache(maxsize=1 << 17)
def compute_normal_form(network: UnlabeledNetwork) -> tuple[UnlabeledNetwork, NodePermutation]:
    """Return a heuristic canonical form of `network`, and the permutation that produces it.

    Facts are sorted by an invariant (the degrees of their sources), objects by the invariants of their
    facts, and sources by their masks. Two networks with equal normal forms are isomorphic. The converse
    fails occasionally, when non-equivalent facts have equal invariants.
    """
    # A fact's invariant is a histogram of its sources' degrees, with four bits for each degree.
    invariants = [0] * len(network.fact_objects)
    for mask in network.source_masks:
        claimed_facts = decode_mask(mask)
        for fact in claimed_facts:
            invariants[fact] += 1 << 4 * len(claimed_facts)
    facts_by_object = [sorted(decode_mask(mask), key=invariants.__getitem__) for mask in network.object_masks]
    object_keys = [(len(facts), [invariants[fact] for fact in facts]) for facts in facts_by_object]
    object_order = sorted(range(len(facts_by_object)), key=object_keys.__getitem__)
    fact_order = [fact for object_index in object_order for fact in facts_by_object[object_index]]
    new_fact_indices = invert_permutation(fact_order)
    new_object_indices = invert_permutation(object_order)
    source_masks = [_permute_mask(mask, new_fact_indices) for mask in network.source_masks]
    source_order = sorted(range(len(source_masks)), key=source_masks.__getitem__, reverse=True)
    fact_objects = tuple([new_object_indices[network.fact_objects[fact]] for fact in fact_order])
    normal_form = UnlabeledNetwork(
        tuple(sorted(source_masks, reverse=True)), fact_objects, network.object_count
    )
    permutation = NodePermutation(invert_permutation(source_order), new_fact_indices, new_object_indices)
    return normal_form, permutation


@lru_cache(maxsize=1 << 14)
def compute_object_masks(fact_objects: tuple[int, ...], object_count: int) -> tuple[int, ...]:
    """Return the bit mask of each object's facts, given the object index of each fact."""
    return tuple(
        encode_mask(fact for fact, fact_object in enumerate(fact_objects) if fact_object == object_index)
        for object_index in range(object_count)
    )


@lru_cache(maxsize=1 << 14)
def decode_mask(mask: int) -> tuple[int, ...]:
    """Return the indices of the set bits of `mask`, in ascending order."""
    return tuple(fact for fact in range(mask.bit_length()) if mask >> fact & 1)


def encode_mask(facts: Iterable[int]) -> int:
    """Return the bit mask of distinct fact indices."""
    return sum(1 << fact for fact in facts)


def invert_permutation(permutation: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))


@lru_cache(maxsize=1 << 16)
def _permute_mask(mask: int, new_fact_indices: tuple[int, ...]) -> int:
    return encode_mask(new_fact_indices[fact] for fact in decode_mask(mask))
