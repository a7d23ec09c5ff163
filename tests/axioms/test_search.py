"""The search finds the known violations, and detects a violation of each axiom by a faulty rule."""

import pytest

import troth
from tests.support.axiom_cases import build_vote_rule
from troth.axioms.definitions import AXIOMS

# The node count of the smallest counterexample, for each axiom that the method violates.
EXPECTED_VIOLATION_SIZES = {
    "voting": {"coherence": 6, "source-coherence": 6},
    "sc-voting": {"coherence": 9, "fact-coherence": 9, "independence": 9, "source-independence": 9},
    "sums": {
        "monotonicity": 7,
        "weak-monotonicity": 9,
        "per-object-independence": 7,
        "strong-independence": 7,
        "independence": 8,
        "source-independence": 11,
        "fact-independence": 8,
    },
    "unbounded-sums": {
        "monotonicity": 11,
        "weak-monotonicity": 11,
        "per-object-independence": 7,
        "strong-independence": 7,
    },
    "refined-voting": {"per-object-independence": 7, "strong-independence": 7},
}


def count_votes(network, fact):
    return len(network.sources_of(fact))


def count_claims(network, source):
    return len(network.facts_of(source))


def negate_in_large_network(network, score):
    return score if len(network.claims) < 3 else -score


def build_rule(trust=lambda network, source: 0, belief=count_votes):
    """Return a rule from functions that score one source and one fact. The default is Voting."""

    def apply_scores(network):
        return (
            {source: trust(network, source) for source in network.sources},
            {fact: belief(network, fact) for fact in network.facts},
        )

    return apply_scores


def score_disputed_facts_highest(network, fact):
    votes = count_votes(network, fact)
    return min(votes, 1) + (0 < votes < len(network.sources))


# For each axiom, a rule that violates it.
VIOLATING_RULES = {
    "source-coherence": build_rule(
        trust=lambda network, source: -sum(count_votes(network, fact) for fact in network.facts_of(source))
    ),
    "fact-coherence": build_rule(trust=count_claims),
    "symmetry": build_rule(belief=lambda network, fact: (count_votes(network, fact), fact)),
    "unanimity": build_rule(belief=score_disputed_facts_highest),
    "groundedness": build_vote_rule(lambda votes: abs(votes - 1) * 0.5 + votes // 2),
    "monotonicity": build_vote_rule(lambda votes: min(votes, 2)),
    "weak-monotonicity": build_vote_rule(lambda votes: votes % 3),
    "per-object-independence": build_rule(
        belief=lambda network, fact: sum(count_claims(network, source) for source in network.sources_of(fact))
    ),
    "strong-independence": build_rule(
        belief=lambda network, fact: (
            len(network.facts_about(network.object_of(fact))),
            count_votes(network, fact),
        )
    ),
    "source-independence": build_rule(
        trust=lambda network, source: (
            negate_in_large_network(network, count_claims(network, source)) * (len(network.claims) - 3)
        )
    ),
    "fact-independence": build_rule(
        belief=lambda network, fact: negate_in_large_network(network, count_votes(network, fact))
    ),
}


@pytest.mark.parametrize("method", EXPECTED_VIOLATION_SIZES)
def test_search_finds_exactly_the_known_violations(method):
    # Only the two kinds of Sums need the default size. A smaller one keeps the other tests fast.
    table = troth.audit(method, size=None if "sums" in method else 9, samples=30).axioms
    violations = table.filter("violated")["axiom", "sources", "facts", "objects"].rows()
    assert {axiom: sum(size) for axiom, *size in violations} == EXPECTED_VIOLATION_SIZES[method]
    assert table["axiom"].to_list() == list(AXIOMS)


@pytest.mark.parametrize("axiom", VIOLATING_RULES)
def test_violation_of_each_axiom_is_found_and_replayed(axiom, tmp_path):
    result = troth.audit(VIOLATING_RULES[axiom], axiom, size=9, samples=0)
    assert result.axioms["violated"].to_list() == [True]
    replay_path = result.save(tmp_path) / result.axioms["file"][0]
    replayed = troth.audit(VIOLATING_RULES[axiom], replay=replay_path)
    assert replayed.counterexample(axiom) == result.counterexample(axiom)
    compliant_method = "refined-voting" if "coherence" in axiom else "voting"
    assert troth.audit(compliant_method, replay=replay_path).counterexample(axiom) is None


def test_rule_that_violates_only_the_stronger_axiom_passes_the_weaker():
    for stronger, weaker in ("monotonicity", "weak-monotonicity"), ("strong-independence", "poi"):
        assert (
            troth.audit(VIOLATING_RULES[stronger], weaker, size=8, samples=20).counterexample(weaker) is None
        )


def test_random_search_finds_and_shrinks_a_violation_beyond_the_enumerated_size():
    capped_voting = build_vote_rule(lambda votes: min(votes, 4))
    result = troth.audit(capped_voting, "monotonicity", size=6, samples=300)
    assert result.axioms["bound"][0].startswith("found at random")
    assert result.counterexample("monotonicity").size == (5, 2, 2)
    assert troth.audit(capped_voting, "monotonicity", size=6, samples=300).summary == result.summary


def test_asymmetric_rule_is_not_evaluated_on_normal_forms():
    # The rule breaks ties by name. That satisfies Strong Independence, unless the nodes are permuted.
    table = troth.audit(VIOLATING_RULES["symmetry"], "strong-independence", size=7, samples=10).axioms
    assert not table["violated"][0]
    assert "one naming of each" in table["bound"][0]
