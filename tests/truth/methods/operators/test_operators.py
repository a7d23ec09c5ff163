"""The operators and the count of dominated sets, against brute-force implementations of their definitions."""

from collections import defaultdict
from itertools import permutations
from operator import le

import numpy as np
import pytest
from hypothesis import given

import troth
from tests.support.axiom_cases import (
    RANDOM_NETWORKS,
    audit_with_config,
    build_operator,
    load_unlabeled_network,
    to_dense_levels,
)
from tests.support.configured_methods import resolve_with_config
from troth.axioms.data_checks import DataAuditConfig
from troth.truth.methods.operators import graph
from troth.truth.methods.operators.config import DominationConfig, RefinedVotingConfig, SumsConfig

FLOATING_POINT_CONFIG = SumsConfig(max_exact_nodes=0)


def sample_sparse_claims(seed, source_count=300, object_count=400, draw_count=900):
    """Draw uniform claims of two values. A repeated (source, object) pair keeps its last value."""
    rng = np.random.default_rng(seed)
    draws = rng.integers((source_count, object_count, 2), size=(draw_count, 3)).tolist()
    value_by_key = {(source, object_id): "ab"[value] for source, object_id, value in draws}
    return [(*key, value) for key, value in value_by_key.items()]


def build_path_claims(length):
    """Return a path graph, in which sources k and k + 1 claim the only fact of object k."""
    return [(object_id + offset, object_id, "x") for object_id in range(length) for offset in (0, 1)]


def build_hub_claims(count):
    """Return claims by source 0 on `count` further objects."""
    return [(0, 1000 + index, "x") for index in range(count)]


def build_adjacency(rows):
    """Map each source, and each (object, value) fact, to its neighbors."""
    adjacency = defaultdict(list)
    for source, object_id, value in rows:
        adjacency[source].append((object_id, value))
        adjacency[object_id, value].append(source)
    return adjacency


def get_levels(result):
    """Return the levels of the sources and of the facts, as dicts in which higher is better."""
    source_levels = {source: -rank for source, rank in result.sources["source", "rank"].rows()}
    fact_rows = result.facts["object", "value", "rank"].rows()
    return source_levels, {(object_id, value): -rank for object_id, value, rank in fact_rows}


def compute_refined_levels(adjacency):
    """Rank by degree, and break ties by the neighbors' sorted levels until none can be broken."""
    levels = {node: len(neighbors) for node, neighbors in adjacency.items()}
    while True:
        keys = [(levels[node], *sorted(levels[neighbor] for neighbor in adjacency[node])) for node in levels]
        if len(set(keys)) == len(set(levels.values())):
            return levels
        levels = dict(zip(levels, to_dense_levels(keys), strict=True))


def has_dominating_matching(lower, upper):
    """Return whether some matching pairs each value in `lower` with one at least as high, and one higher."""
    matchings = (list(zip(lower, partners, strict=True)) for partners in permutations(upper))
    return len(lower) == len(upper) and any(
        all(x <= y for x, y in pairs) and any(x < y for x, y in pairs) for pairs in matchings
    )


def is_profile_dominated(lower, upper):
    """Return whether one sorted list of levels is dominated by another."""
    return len(lower) == len(upper) and lower != upper and all(map(le, lower, upper))


def run_operator(name, network, config=None):
    """Return the dense levels of the sources and of the facts."""
    return list(map(to_dense_levels, build_operator(name, config)(network)))


@given(RANDOM_NETWORKS)
def test_sc_voting_counts_dominated_sources(network):
    vote_counts = list(map(len, network.list_neighbors("facts")))
    profiles = [[vote_counts[fact] for fact in facts] for facts in network.list_neighbors("sources")]
    expected = [sum(has_dominating_matching(lower, upper) for lower in profiles) for upper in profiles]
    assert to_dense_levels(build_operator("sc-voting")(network).sources) == to_dense_levels(expected)


@given(RANDOM_NETWORKS)
def test_unbounded_sums_matches_600_iterations_on_integers(network):
    source_facts = network.list_neighbors("sources")
    fact_sources = network.list_neighbors("facts")
    belief = list(map(len, fact_sources))
    for _ in range(600):
        trust = [sum(belief[fact] for fact in facts) for facts in source_facts]
        belief = [sum(trust[source] for source in sources) for sources in fact_sources]
    assert run_operator("unbounded-sums", network) == [to_dense_levels(trust), to_dense_levels(belief)]


@pytest.mark.parametrize(
    "rows",
    [*map(sample_sparse_claims, range(4)), build_path_claims(150), [*build_path_claims(60), (17, 99, "x")]],
)
def test_refined_voting_matches_its_definition(rows, small_shards):
    expected = compute_refined_levels(build_adjacency(rows))
    for levels in get_levels(troth.resolve(rows, "refined-voting")):
        assert to_dense_levels(levels.values()) == to_dense_levels(expected[node] for node in levels)


def test_refined_voting_reports_reaching_max_iter():
    summary = troth.resolve(build_path_claims(50), "refined-voting", max_iter=3).summary
    assert (summary["converged"], summary["exact"]) == (False, False)


@pytest.mark.parametrize("method", ["voting", "sc-voting", "bwa"])
@pytest.mark.parametrize(
    "config",
    [
        DominationConfig(max_direct_sets=1, tile_size=3),
        DominationConfig(max_direct_sets=1, tile_size=70),
        DominationConfig(max_direct_sets=10**6, tile_size=1),
    ],
    ids=["many tiles", "bitsets of two words", "direct comparison"],
)
def test_coherence_counts_on_data_match_brute_force(method, config):
    rows = sample_sparse_claims(5, source_count=200, object_count=120, draw_count=450)
    method_config = config if method == "sc-voting" else None
    source_levels, fact_levels = get_levels(resolve_with_config(rows, method, method_config))
    levels = source_levels | fact_levels
    table = audit_with_config(rows, method, "coherence", DataAuditConfig(domination=config), method_config)
    profiles = {
        node: sorted(levels[neighbor] for neighbor in neighbors)
        for node, neighbors in build_adjacency(rows).items()
    }
    for axiom, nodes in (("source-coherence", source_levels), ("fact-coherence", fact_levels)):
        pairs = [(x, y) for x, y in permutations(nodes, 2) if is_profile_dominated(profiles[x], profiles[y])]
        reversed_count = sum(levels[x] > levels[y] for x, y in pairs)
        tied_count = sum(levels[x] == levels[y] for x, y in pairs)
        if method == "bwa":  # its scores are inexact, so a tie is inconclusive
            expected = (len(pairs), reversed_count, tied_count)
        else:
            expected = (len(pairs), reversed_count + tied_count, 0)
        assert table.filter(axiom=axiom)["pairs", "violations", "too_close"].row(0) == expected


@pytest.mark.parametrize("method", ["sums", "unbounded-sums"])
def test_rounding_ties_are_not_coherence_violations(method):
    # Two paths of different lengths start at a hub. Their scores differ by less at each step toward it.
    second_path = [
        (source + 100 if source else 0, object_id + 100, value)
        for source, object_id, value in build_path_claims(9)
    ]
    rows = [*build_hub_claims(200), *build_path_claims(8), *second_path]
    table = troth.audit(method, "coherence", data=rows).axioms
    assert not table["violated"].any()
    assert table["too_close"][0] > 0


@pytest.mark.parametrize(("source_count", "object_count"), [(150, 4), (12, 40)])
def test_sc_voting_merges_shards_without_gathering_the_graph(
    source_count, object_count, small_shards, monkeypatch
):
    monkeypatch.setattr(graph, "_build_graph", lambda *_: pytest.fail("The claim graph was gathered."))
    rows = sample_sparse_claims(1, source_count, object_count, draw_count=1500)
    adjacency = build_adjacency(rows)
    trust = dict(troth.resolve(rows, "sc-voting").sources["source", "trust"].rows())
    profiles = {source: sorted(len(adjacency[fact]) for fact in adjacency[source]) for source in trust}
    assert trust == {
        source: sum(is_profile_dominated(lower, upper) for lower in profiles.values())
        for source, upper in profiles.items()
    }
    assert any(trust.values())


@given(RANDOM_NETWORKS)
def test_floating_point_sums_matches_the_exact_limit(network):
    assert run_operator("sums", network, FLOATING_POINT_CONFIG) == run_operator("sums", network)


@pytest.mark.parametrize("network_name", ["late_flip", "tied_components", "start_vector", "paper_sums_top"])
@pytest.mark.parametrize("method", ["sums", "unbounded-sums"])
def test_floating_point_orders_components_as_exact_arithmetic_does(network_name, method):
    network = load_unlabeled_network(network_name)
    assert run_operator(method, network, FLOATING_POINT_CONFIG) == run_operator(method, network)


def test_sums_converges_to_the_eigenvector_of_a_long_path(small_shards):
    result = troth.resolve(build_path_claims(120), "sums")
    assert result.summary["converged"]
    assert not result.summary["exact"]
    eigenvector = np.sin(np.pi * (np.arange(121) + 0.5) / 121)
    assert result.sources.sort("source")["trust"].to_numpy() == pytest.approx(eigenvector, rel=1e-7)


def test_sums_orders_tiny_scores_and_ranks_them_above_a_slower_component(small_shards):
    sources = troth.resolve([*build_path_claims(60), *build_hub_claims(50), (999, 999, "x")], "sums").sources
    assert sources["source", "rank"].rows() == list(zip([*range(61), 999], range(1, 63), strict=True))
    assert sources["trust"][-1] == 0


def test_sums_with_max_iter_gives_the_published_iterates():
    rows = sample_sparse_claims(0, source_count=8, object_count=30, draw_count=150)
    adjacency = build_adjacency(rows)
    scores = dict.fromkeys(adjacency, 0.5)
    for node_type in [int, tuple] * 4:  # the sources, and then the facts
        totals = {
            node: sum(scores[neighbor] for neighbor in neighbors)
            for node, neighbors in adjacency.items()
            if type(node) is node_type
        }
        scores |= {node: total / max(totals.values()) for node, total in totals.items()}
    result = troth.resolve(rows, "sums", max_iter=4)
    assert (result.summary["rounds"], result.summary["exact"]) == (4, False)
    expected = {source: scores[source] for source in range(8)}
    assert dict(result.sources["source", "trust"].rows()) == pytest.approx(expected)


def test_input_beyond_a_limit_raises_limit_error():
    rows = sample_sparse_claims(0)
    with pytest.raises(troth.LimitError, match="comparisons"):
        resolve_with_config(rows, "sc-voting", DominationConfig(max_comparisons=10))
    with pytest.raises(troth.LimitError, match="refined-voting takes at most 10 claims"):
        resolve_with_config(rows, "refined-voting", RefinedVotingConfig(max_claims=10))
