"""Claim networks with named nodes: the argument of a user's rule, and the content of a counterexample."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from troth.axioms.preorder import Preorder
from troth.axioms.unlabeled_network import OperatorOutput, Side, UnlabeledNetwork, decode_mask, encode_mask
from troth.core.errors import InputError

Name = Hashable

# The default names of nodes, as in the literature.
_SOURCE_LETTERS = "stuvwxyz"
_FACT_LETTERS = "fghijklm"
_OBJECT_LETTERS = "opqr"


@dataclass(frozen=True)
class Network:
    """A set of claims over fixed sets of sources, facts and objects.

    A source may have no claims (it is idle), a fact may have no sources, and an object may have no facts.
    """

    sources: tuple[Name, ...]
    facts: tuple[Name, ...]
    objects: tuple[Name, ...]
    claims: tuple[tuple[Name, Name, Name], ...]  # (source, object, fact)
    unclaimed_facts: tuple[tuple[Name, Name], ...] = ()  # (object, fact)

    def sources_of(self, fact: Name) -> tuple[Name, ...]:
        """Return the sources that claim `fact`."""
        return self._sources_by_fact[fact]

    def facts_of(self, source: Name) -> tuple[Name, ...]:
        """Return the facts that `source` claims."""
        return self._facts_by_source[source]

    def object_of(self, fact: Name) -> Name:
        """Return the object that `fact` is about."""
        return self._object_by_fact[fact]

    def facts_about(self, object: Name) -> tuple[Name, ...]:
        """Return the mutually exclusive facts of `object`."""
        return self._facts_by_object[object]

    @property
    def idle_sources(self) -> tuple[Name, ...]:
        """The sources that have no claims."""
        return tuple(source for source in self.sources if not self.facts_of(source))

    @cached_property
    def _sources_by_fact(self) -> dict[Name, tuple[Name, ...]]:
        return _group_by_key(self.facts, ((fact, source) for source, _, fact in self.claims))

    @cached_property
    def _facts_by_source(self) -> dict[Name, tuple[Name, ...]]:
        return _group_by_key(self.sources, ((source, fact) for source, _, fact in self.claims))

    @cached_property
    def _facts_by_object(self) -> dict[Name, tuple[Name, ...]]:
        return _group_by_key(self.objects, ((self.object_of(fact), fact) for fact in self.facts))

    @cached_property
    def _object_by_fact(self) -> dict[Name, Name]:
        # Both kinds of row end with (object, fact).
        return {row[-1]: row[-2] for row in (*self.claims, *self.unclaimed_facts)}


def get_node_names(network: Network, side: Side) -> tuple[Name, ...]:
    return network.sources if side == "sources" else network.facts


def build_ranking(network: Network, output: OperatorOutput, side: Side) -> Preorder:
    """Return the operator's ranking of `side`, in the names of `network`."""
    levels = dict(zip(get_node_names(network, side), output.get_levels(side), strict=True))
    return Preorder.from_scores(levels)


def to_named_network(network: UnlabeledNetwork, name_template: Network | None = None) -> Network:
    """Name the nodes of `network` as in `name_template`, a network of the same size, or else with letters."""
    if name_template is None:
        sources = _generate_names(_SOURCE_LETTERS, len(network.source_masks))
        facts = _generate_names(_FACT_LETTERS, len(network.fact_objects))
        objects = _generate_names(_OBJECT_LETTERS, network.object_count)
    else:
        sources = name_template.sources
        facts = name_template.facts
        objects = name_template.objects
    object_fact_pairs = [
        (objects[object_index], fact) for object_index, fact in zip(network.fact_objects, facts, strict=True)
    ]
    claims = tuple(
        (source, *object_fact_pairs[fact_index])
        for source, mask in zip(sources, network.source_masks, strict=True)
        for fact_index in decode_mask(mask)
    )
    claimed_facts = {fact for _, _, fact in claims}
    unclaimed_facts = tuple(pair for pair in object_fact_pairs if pair[1] not in claimed_facts)
    return Network(sources, facts, objects, claims, unclaimed_facts)


def to_unlabeled_network(network: Network) -> UnlabeledNetwork:
    """Replace each name by its index in `network.sources`, `network.facts` or `network.objects`."""
    fact_indices = {fact: index for index, fact in enumerate(network.facts)}
    source_masks = tuple(
        encode_mask(fact_indices[fact] for fact in network.facts_of(source)) for source in network.sources
    )
    fact_objects = tuple(network.objects.index(network.object_of(fact)) for fact in network.facts)
    return UnlabeledNetwork(source_masks, fact_objects, len(network.objects))


def format_network(network: Network) -> str:
    """Return a one-line description, such as `o: f by s t, g by nobody; idle: u`."""

    def format_fact(fact: Name) -> str:
        return f"{fact} by {' '.join(map(str, network.sources_of(fact))) or 'nobody'}"

    clauses = [
        f"{object_name}: {', '.join(map(format_fact, network.facts_about(object_name)))}"
        for object_name in network.objects
        if network.facts_about(object_name)
    ]
    if network.idle_sources:
        clauses.append("idle: " + " ".join(map(str, network.idle_sources)))
    return "; ".join(clauses)


def serialize_network(network: Network) -> dict[str, Any]:
    """Return the JSON object that represents `network` in a replay file."""
    return {
        "sources": list(network.sources),
        "facts": list(network.facts),
        "objects": list(network.objects),
        "claims": [list(claim) for claim in network.claims],
        "unclaimed_facts": [list(pair) for pair in network.unclaimed_facts],
        "idle_sources": list(network.idle_sources),
    }


def deserialize_network(document: Any) -> Network:
    """Validate a JSON object from a replay file, and return its network with every name as a string.

    Only the key `claims` is required. The keys `sources`, `facts` and `objects` set the order of the nodes.
    """
    if not isinstance(document, dict) or "claims" not in document:
        raise InputError("A network must be a JSON object with `claims`, a list of [source, object, fact].")
    claims = tuple(_parse_rows(document, "claims", "source", "object", "fact"))
    unclaimed_facts = tuple(_parse_rows(document, "unclaimed_facts", "object", "fact"))
    object_fact_pairs = dict.fromkeys([*(claim[1:] for claim in claims), *unclaimed_facts])
    idle_sources = _get_list(document, "idle_sources")
    sources = _deduplicate_names(
        [*_get_list(document, "sources"), *(claim[0] for claim in claims), *idle_sources]
    )
    facts = _deduplicate_names([*_get_list(document, "facts"), *(fact for _, fact in object_fact_pairs)])
    objects = _deduplicate_names(
        [*_get_list(document, "objects"), *(object_name for object_name, _ in object_fact_pairs)]
    )
    if not claims:
        raise InputError("A network's `claims` is empty. It must have at least one claim.")
    if not len(object_fact_pairs) == len(facts) == len({fact for _, fact in object_fact_pairs}):
        raise InputError(
            "Each fact must belong to exactly one object in `claims` and `unclaimed_facts`. "
            "Give the facts of different objects different names."
        )
    if len({claim[:2] for claim in claims}) < len(claims):
        raise InputError(
            "A network's `claims` repeats a (source, object) pair. "
            "A source can make only one claim about each object."
        )
    return Network(sources, facts, objects, claims, unclaimed_facts)


def _get_list(document: dict[str, Any], key: str) -> Sequence[Any]:
    """Return the list under `key`, or an empty sequence if the key is absent."""
    value = document.get(key, ())
    if not isinstance(value, list | tuple):
        raise InputError(f"A network's `{key}` must be a list, not {type(value).__name__}.")
    return value


def _parse_rows(document: dict[str, Any], key: str, *columns: str) -> list[Any]:
    """Return the rows under `key` as tuples of strings, each of which must have one value per column."""
    rows = _get_list(document, key)
    if not all(isinstance(row, list | tuple) and len(row) == len(columns) for row in rows):
        raise InputError(f"A network's `{key}` must be a list of [{', '.join(columns)}].")
    return [tuple(map(str, row)) for row in rows]


def _generate_names(letters: str, count: int) -> tuple[Name, ...]:
    """Return `count` names: single letters if there are enough, else s01, s02 and so on."""
    if count <= len(letters):
        return tuple(letters[:count])
    digit_count = len(str(count))
    return tuple(f"{letters[0]}{number:0{digit_count}}" for number in range(1, count + 1))


def _deduplicate_names(names: Iterable[Any]) -> tuple[Name, ...]:
    return tuple(dict.fromkeys(map(str, names)))


def _group_by_key(keys: Sequence[Name], pairs: Iterable[tuple[Name, Name]]) -> dict[Name, tuple[Name, ...]]:
    """Collect the values of (key, value) `pairs` under each of `keys`, including keys that have none."""
    groups: dict[Name, list[Name]] = {key: [] for key in keys}
    for key, value in pairs:
        groups[key].append(value)
    return {key: tuple(group) for key, group in groups.items()}
