"""Adapts a built-in method or a user's rule to an operator: a function from a network to two rankings."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate
from math import isclose
from numbers import Real
from pathlib import Path
from traceback import extract_tb
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from troth.axioms.definitions.base import Violation
from troth.axioms.network import Name, Network, serialize_network, to_named_network
from troth.axioms.preorder import Preorder
from troth.axioms.unlabeled_network import (
    SIDES,
    OperatorOutput,
    Side,
    UnlabeledNetwork,
    decode_mask,
    invert_permutation,
)
from troth.core.arrays import Floats, Ints
from troth.core.errors import InputError
from troth.core.progress import use_progress_listener
from troth.truth.claims import Claims, ClaimShard, build_single_shard_claims
from troth.truth.fit import ClaimFit, Resolver, ResolveSettings
from troth.truth.kinds.registry import KINDS
from troth.truth.ties import TIE_TOLERANCE, compute_dense_ranks

Rule = Callable[[Network], Any]  # a user's function, which returns dicts of trust and of belief

_ROUNDING_TOLERANCE = 1e-14  # relative; on a small network, mathematically equal scores differ by less
_DETERMINISM_TRIALS = 10  # reruns; a rule that flips a fair coin passes all with probability 0.001
_MAX_CLAIMS_IN_MESSAGE = 100  # a larger network is left out of an error message


class NodeRanking(NamedTuple):
    """The ranking of the sources, or of the facts. Shapes are (n_nodes,)."""

    levels: Ints  # higher is better
    inexact_scores: Floats | None  # the floating-point scores if rounding can cause ties, and otherwise None


Rankings = tuple[NodeRanking, NodeRanking]  # of the sources, and of the facts


class _MethodInput(NamedTuple):
    """A network as a built-in method receives it: with the facts sorted by object, and no empty object."""

    source_count: int
    facts_per_object: tuple[int, ...]
    fact_sources: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class AuditedOperator:
    """An operator that also exposes its scores, so that a violation can be told from a rounding error."""

    name: str
    compute_rankings: Callable[[UnlabeledNetwork], Rankings]

    def __call__(self, network: UnlabeledNetwork) -> OperatorOutput:
        sources, facts = self.compute_rankings(network)
        return OperatorOutput(tuple(sources.levels.tolist()), tuple(facts.levels.tolist()))

    def is_rounding_tie(self, violation: Violation) -> bool:
        """Return whether, in some network, the pair ties within TIE_TOLERANCE although its scores differ."""
        for network_index, network in enumerate(violation.case.networks):
            levels, scores = self.compute_rankings(network)[SIDES.index(violation.case.side)]
            x, y = violation.get_pair_indices(network_index)
            if scores is None or levels[x] != levels[y]:
                continue
            if not isclose(scores[x], scores[y], rel_tol=_ROUNDING_TOLERANCE):
                return True
        return False

    def validate_determinism(self, violation: Violation) -> None:
        """Raise InputError unless reruns reproduce the violation's outputs, which a replay depends on."""
        for network, output in zip(violation.case.networks, violation.outputs, strict=True):
            if any(self(network) != output for _ in range(_DETERMINISM_TRIALS)):
                raise InputError(
                    f"{self.name} returned different rankings for the same network, and the axioms apply "
                    "only to deterministic methods. Seed any random number generator inside the function."
                    f"{_format_input_note(to_named_network(network))}"
                )


def build_method_operator(method: Resolver, kind: str) -> AuditedOperator:
    """Wrap the fit function that `resolve` calls, with its default settings for `kind`."""
    settings = ResolveSettings(KINDS[kind])

    # Networks that differ only in empty objects, or in how objects' facts interleave, give the same input.
    @lru_cache(maxsize=1 << 16)
    def fit_method(method_input: _MethodInput) -> Rankings:
        with use_progress_listener(None):
            return extract_rankings(method.fit(_to_claims(method_input, settings.kind.has_labels), settings))

    def compute_rankings(network: UnlabeledNetwork) -> Rankings:
        # A claim shard needs the facts sorted by object.
        fact_order = [fact for mask in network.object_masks for fact in decode_mask(mask)]
        fact_sources = network.list_neighbors("facts")
        sources, facts = fit_method(
            _MethodInput(
                source_count=len(network.source_masks),
                facts_per_object=tuple([mask.bit_count() for mask in network.object_masks if mask]),
                fact_sources=tuple([fact_sources[fact] for fact in fact_order]),
            )
        )
        if fact_order == sorted(fact_order):  # as in every normal form
            return sources, facts
        positions = np.array(invert_permutation(fact_order))
        fact_scores = None if facts.inexact_scores is None else facts.inexact_scores[positions]
        return sources, NodeRanking(facts.levels[positions], fact_scores)

    return AuditedOperator(method.name, compute_rankings)


def build_rule_operator(rule: Rule, name: str) -> AuditedOperator:
    """Wrap a user's rule, which receives each network with letters as names."""
    return AuditedOperator(name, lambda network: apply_rule(rule, name, to_named_network(network)))


def extract_rankings(fit: ClaimFit) -> Rankings:
    """Return the rankings of the sources and the facts that `resolve` would report for `fit`."""

    def to_ranking(scores: Floats, ranks: Ints | None) -> NodeRanking:
        if ranks is None:
            ranks = compute_dense_ranks(scores)
        return NodeRanking(len(scores) - ranks, None if fit.notes.get("exact") else scores)

    return to_ranking(fit.trust, fit.source_rank), to_ranking(fit.belief, fit.fact_rank)


def apply_rule(rule: Rule, name: str, network: Network) -> Rankings:
    """Call a user's rule and rank its scores. An exception or invalid scores become an InputError."""
    try:
        result = rule(network)
    except (Exception, SystemExit) as error:
        location = _format_error_location(error)
        raise InputError(
            f"{name} raised {type(error).__name__}: {error}{location}{_format_input_note(network)}"
        ) from error
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise InputError(f"{name} must return two dicts: each source's trust, and each fact's belief.")
    trust, belief = result
    try:
        return _rank_scores(trust, network.sources, "sources"), _rank_scores(belief, network.facts, "facts")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} returned invalid scores: {error}{_format_input_note(network)}") from None


def _rank_scores(scores: Any, names: tuple[Name, ...], side: Side) -> NodeRanking:
    """Rank a rule's scores. Floats tie within TIE_TOLERANCE, and other ordered types are compared exactly."""
    if not isinstance(scores, Mapping):
        raise TypeError(f"the scores of the {side} must be a dict, not {type(scores).__name__}")
    try:
        values = [scores[name] for name in names]
    except KeyError as error:
        raise ValueError(f"there is no score for {error}, one of the {side}") from None
    for name, value in zip(names, values, strict=True):
        # Strings would put "10" below "9", and sets have no total order.
        if isinstance(value, str | bytes | Set) or value is None:
            raise TypeError(f"the score of {name!r} is {value!r}, which is not a number")
        if _contains_nan(value):
            raise ValueError(f"the score of {name!r} is NaN")
    has_floats = any(isinstance(value, float | np.floating) for value in values)
    if has_floats and all(isinstance(value, Real) for value in values):
        # After clipping, infinite scores tie only with each other.
        numbers: Floats = np.clip(np.array(values, float), -1e300, 1e300)
        # Small whole numbers never differ by less than the tolerance, so their ties are exact.
        is_exact = (numbers == numbers.round()) & (np.abs(numbers) < 1 / TIE_TOLERANCE)
        return NodeRanking(len(values) - compute_dense_ranks(numbers), None if is_exact.all() else numbers)
    levels = Preorder.from_scores(dict(enumerate(values))).levels
    return NodeRanking(np.array([levels[index] for index in range(len(values))]), None)


def _contains_nan(score: Any) -> bool:
    return any(map(_contains_nan, score)) if isinstance(score, tuple | list) else bool(score != score)


def _format_error_location(error: BaseException) -> str:
    """Return " (file, line N)" for the innermost frame in the rule's own file, or "" if there is none."""
    frames = extract_tb(error.__traceback__)[1:]  # the first frame is `apply_rule`
    rule_frames = [frame for frame in frames if frame.filename == frames[0].filename]
    if not rule_frames:
        return ""
    return f" ({Path(rule_frames[-1].filename).name}, line {rule_frames[-1].lineno})"


def _format_input_note(network: Network) -> str:
    """Return a line for an error message that lists the rule's input, or "" if the network is large."""
    if len(network.claims) > _MAX_CLAIMS_IN_MESSAGE:
        return ""
    document = serialize_network(network)
    keys = [key for key in ("claims", "unclaimed_facts", "idle_sources") if document[key]]
    return "\nThe input was: " + "; ".join(f"{key.replace('_', ' ')} {document[key]}" for key in keys)


def _to_claims(method_input: _MethodInput, has_labels: bool) -> Claims:
    """Convert `method_input` to claims in one shard.

    With `has_labels`, a fact's value is its index within its object. Otherwise each fact has its own.
    """
    source_count, facts_per_object, fact_sources = method_input
    if has_labels:
        values = [index for count in facts_per_object for index in range(count)]
    else:
        values = list(range(len(fact_sources)))
    shard = ClaimShard(
        first_object=0,
        n_sources=source_count,
        object_offsets=np.array([0, *accumulate(facts_per_object)], np.int32),
        fact_value=np.array(values, np.int32),
        fact_offsets=np.array([0, *accumulate(map(len, fact_sources))], np.int32),
        claim_source=np.array([source for sources in fact_sources for source in sources], np.int32),
    )
    return build_single_shard_claims(
        shard,
        _build_integer_ids("source", shard.n_sources),
        _build_integer_ids("object", len(facts_per_object)),
        _build_integer_ids("value", max(values) + 1),
    )


@cache
def _build_integer_ids(column: str, count: int) -> pl.Series:
    """Return the ids 0 to `count - 1`. With integers, no method finds similar spellings among the values."""
    return pl.Series(column, range(count))
