"""The report's version of a ranking's message."""

from dataclasses import replace

import pytest

import troth
from tests.support.samples import sample_votes
from troth.bridging.report import method_message
from troth.bridging.report.method_message import format_method_message
from troth.bridging.simulation import SCENARIOS, CommunitySize

OVERWEIGHTED_CAMP_TEXT = "Camp 2 has far more weight than its size would give it: is it genuine?"


def rank_scenario(name):
    return troth.rank(SCENARIOS[name](2, CommunitySize(500, 100, 40)).votes)


def rank_with_incomplete_groups():
    votes = sample_votes()
    voter_ids = votes["voter"].unique().sort()[3:]
    return troth.rank(votes, groups={voter_id: index % 2 for index, voter_id in enumerate(voter_ids)})


@pytest.mark.parametrize(
    ("build_ranking", "expected"),
    [
        (lambda: rank_scenario("b_90"), OVERWEIGHTED_CAMP_TEXT),
        (
            lambda: rank_scenario("sockpuppets-40"),
            "Camp 2 votes against what the others agree on, as an opposition or fakes would. "
            "It has no weight in the score, but every status needs its votes.",
        ),
        (rank_with_incomplete_groups, "3 of the voters are in no group, so their votes are not counted."),
    ],
    ids=["overweighted", "contested", "groups"],
)
def test_message_is_built_from_stored_values_without_parsing(build_ranking, expected, tmp_path, monkeypatch):
    monkeypatch.delattr(method_message, "parse_format_1_message")
    ranking = build_ranking()
    assert format_method_message(ranking) == expected
    assert format_method_message(troth.load(ranking.save(tmp_path))) == expected


def test_format_1_message_keeps_its_own_sentences_after_it_is_saved_again(tmp_path):
    lockstep_text = (
        "About 12 of the voters vote in lockstep, as a brigade would. "
        "Their votes count, but they have no say of their own as a camp."
    )
    message = (
        "The votes can be read in more than one way, so the ranking is contested. "
        "To settle it, mark these items good or bad and pass them as anchors: a.1, b. "
        "1,200 of the voters oppose what the others agree on, and were discounted. "
        f"{lockstep_text} Camp 2 has 7% of the voters and 50% of the say: is it genuine?"
    )
    ranking = troth.rank(sample_votes())
    replace(ranking, summary=ranking.summary | {"message": message}).save(tmp_path)
    assert format_method_message(troth.load(tmp_path)) == f"{lockstep_text} {OVERWEIGHTED_CAMP_TEXT}"
