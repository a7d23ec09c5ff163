"""Every ranking and violation of the published and verified networks."""

import json

import pytest

import troth
from tests.support.axiom_cases import CASES, build_operator, load_network, to_public_name
from troth.axioms.definitions import AXIOMS
from troth.axioms.network import (
    build_ranking,
    deserialize_network,
    get_node_names,
    serialize_network,
    to_unlabeled_network,
)
from troth.axioms.preorder import Preorder


@pytest.mark.parametrize("name", CASES["networks"])
def test_operators_give_the_known_rankings(name):
    network = load_network(name)
    for method, expected in CASES["networks"][name]["rankings"].items():
        output = build_operator(method)(to_unlabeled_network(network))
        for side, tiers in expected.items():
            assert build_ranking(network, output, side) == Preorder(tiers), (method, side)


@pytest.mark.parametrize("name", ["figure2", "usums_monotonicity_2", "late_flip", "tied_components"])
def test_resolve_gives_the_known_rankings(name):
    case = CASES["networks"][name]
    for method, expected in case["rankings"].items():
        result = troth.resolve(case["claims"], to_public_name(method))
        assert result.summary["exact"]
        for side, table, column in ("sources", result.sources, "source"), ("facts", result.facts, "value"):
            ranking = Preorder.from_scores(dict(zip(table[column], -table["rank"], strict=True)))
            assert ranking == Preorder(expected[side])


@pytest.mark.parametrize(
    "expected",
    CASES["violations"],
    ids=lambda violation: f"{violation['operator']}-{violation['networks'][0]}",
)
def test_known_violations_are_found_and_replayed(expected, tmp_path):
    axiom = AXIOMS[to_public_name(expected["axiom"])]
    first = load_network(expected["networks"][0])
    node_order = {"sources": first.sources, "facts": first.facts, "objects": first.objects}
    networks = tuple(
        to_unlabeled_network(deserialize_network(serialize_network(load_network(name)) | node_order))
        for name in expected["networks"]
    )
    cases = [
        case for network in networks for case in axiom.generate_cases(network) if case.networks == networks
    ]
    violating_pairs = [
        {get_node_names(first, violation.case.side)[node] for node in violation.pair}
        for violation in axiom.iter_violations(build_operator(expected["operator"]), cases)
    ]
    assert set(expected.get("pair") or (expected["fact"], expected["other"])) in violating_pairs

    path = tmp_path / "case.json"
    path.write_text(json.dumps({"networks": [CASES["networks"][name] for name in expected["networks"]]}))
    assert troth.audit(to_public_name(expected["operator"]), axiom.name, replay=path).axioms["violated"].all()


def test_rankings_are_formatted_as_in_the_literature():
    network = load_network("figure2")
    output = build_operator("sums")(to_unlabeled_network(network))
    assert str(build_ranking(network, output, "sources")) == "s < u = v < t"
    assert str(build_ranking(network, output, "facts")) == "f = h < g < i"


def test_sums_scores_equal_the_analytic_limit():
    result = troth.resolve(CASES["networks"]["figure2"]["claims"], "sums")
    assert result.sources["trust"].to_list() == pytest.approx([1, 0.5**0.5, 0.5**0.5, 0], abs=1e-15)
    assert result.facts["belief"].to_list() == pytest.approx([1, 2**0.5 - 1, 0, 0], abs=1e-15)
