"""Parts of a forum that share few voters are ranked as if each were alone."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.planted_camps import generate_up_probabilities, sample_camp_votes
from tests.support.ranking_metrics import get_item_column
from troth.bridging.hashing import compute_item_hashes
from troth.bridging.methods.bridge.parts import find_forum_parts
from troth.bridging.report.sections import build_rank_report
from troth.bridging.votes import load_votes
from troth.core.executor import ThreadExecutor
from troth.io import ReadOptions


def sample_parts(min_vote=-1):
    """Return the votes of a part with two camps, and of one with three camps and other ids."""
    first = sample_camp_votes(generate_up_probabilities(2, 40), [200, 100], 0.7)
    second = sample_camp_votes(generate_up_probabilities(3, 40), [80, 60, 40], 0.8)
    second = second.with_columns(pl.col("voter") + 1000, pl.col("item") + 40)
    return [votes.filter(pl.col("vote") >= min_vote) for votes in (first, second)]


@pytest.mark.parametrize("min_vote", [-1, 1], ids=["votes", "likes"])
def test_each_part_has_its_own_camps_statuses_and_scores(min_vote, tmp_path):
    parts = sample_parts(min_vote)
    votes = pl.concat(parts)
    ranking = troth.load(troth.rank(votes).save(tmp_path))
    separate_rankings = [troth.rank(part) for part in parts]
    assert ranking.camps["voters"].to_list() == pytest.approx([200, 100, 80, 60, 40], abs=3)
    assert "2 parts that share" in ranking.summary["message"]
    statuses, scores = (
        np.concatenate([get_item_column(separate, column) for separate in separate_rankings])
        for column in ("status", "score")
    )
    assert (get_item_column(ranking, "status") == statuses).mean() > 0.9
    assert get_item_column(ranking) == pytest.approx(scores, abs=0.15)
    assert ranking.items.filter(item=0)["approval_3"].item() is None
    assert_frame_equal(ranking.score(votes).sort("item"), ranking.items.sort("item"), abs_tol=1e-5)
    page = ranking.page()
    assert "Common ground" in page
    assert "the support of every camp in the same part of the forum" in page
    assert "all 5 camps" not in page


def test_camps_keep_their_numbers_across_fits():
    votes = pl.concat(sample_parts())
    previous = troth.rank(votes)
    ranking = troth.rank(votes.filter(pl.col("voter") >= 150), previous=previous)
    assert ranking.camps["voters"].to_list() == pytest.approx([50, 100, 80, 60, 40], abs=3)


def test_small_component_is_not_a_part():
    isolated_votes = [(2000 + voter, item, 1) for voter in range(6) for item in (100, 101)]
    ranking = troth.rank([*sample_parts()[0].rows(), *isolated_votes])
    assert len(ranking.camps) == 2
    assert ranking.items.filter(item=100)["status"].item() == "undecided"


def test_new_item_is_scored_by_every_part_that_voted_on_it():
    ranking = troth.rank(pl.concat(sample_parts()))
    up_votes = [(voter, 500, 1) for voter in range(300)]
    down_votes = [(voter, 500, -1) for voter in range(1000, 1180)]
    assert ranking.score(up_votes + down_votes)["score"].item() == pytest.approx(-0.2, abs=0.1)
    one_part = ranking.score(up_votes).select("score", "status")
    assert one_part["status"].item() == "supported"
    assert_frame_equal(ranking.score(up_votes + down_votes[:1]).select("score", "status"), one_part)


def test_few_likes_from_another_part_do_not_imply_its_dislike():
    likes = pl.concat(sample_parts(min_vote=1))
    ranking = troth.rank(likes)
    item = ranking.items.filter(pl.col("item") < 40).row(0, named=True)
    other_likes = [(voter, item["item"], 1) for voter in (1000, 1001, 1002, 1003, 1080, 1081, 1140, 1141)]
    scored = ranking.score(likes.filter(item=item["item"]).rows() + other_likes).row(0, named=True)
    assert scored["score"] > 0.2
    assert scored["high"] > 0.7


def add_shared_voters(votes, shared_count):
    """Give the first part's first `shared_count` voters the votes of as many voters of the second part."""
    copied_votes = votes.filter(pl.col("voter").is_between(1000, 1000 + shared_count, "left"))
    return pl.concat([votes, copied_votes.with_columns(pl.col("voter") - 1000)])


def find_part_sizes(is_cast):
    """Return the number of voters in each part, given a mask of shape (n_voters, n_items)."""
    voters, items = np.nonzero(is_cast)
    votes = pl.DataFrame({"voter": voters, "item": items, "vote": np.ones(len(voters), int)})
    network = load_votes(votes, ThreadExecutor(1), ReadOptions())
    return [mask.sum() for mask in find_forum_parts(network, compute_item_hashes(network), len(is_cast) / 10)]


@pytest.mark.parametrize("min_vote", [-1, 1], ids=["votes", "likes"])
@pytest.mark.parametrize("shared_count", [1, 5])
def test_few_shared_voters_change_few_statuses(shared_count, min_vote):
    votes = pl.concat(sample_parts(min_vote))
    expected_statuses = get_item_column(troth.rank(votes), "status")
    votes = add_shared_voters(votes, shared_count)
    ranking = troth.rank(votes)
    assert ranking.camps["voters"].to_list() == pytest.approx([200, 100, 80, 60, 40], abs=6)
    assert (get_item_column(ranking, "status") == expected_statuses).mean() > 0.95
    assert_frame_equal(ranking.score(votes).sort("item"), ranking.items.sort("item"), abs_tol=1e-5)


@pytest.mark.parametrize("density", [0.02, 0.1, 0.9])
@pytest.mark.parametrize("seed", range(3))
def test_parts_are_found_despite_voters_who_vote_in_all_of_them(density, seed):
    voter_parts = np.repeat([0, 1, 2], [600, 250, 150])
    is_eligible = voter_parts[:, None] == np.arange(600) // 200
    is_eligible[[0, 700]] = True
    is_cast = is_eligible & (np.random.default_rng(seed).random(is_eligible.shape) < density)
    assert find_part_sizes(is_cast) == pytest.approx([600, 250, 150], rel=0.05)


def test_forum_whose_voters_come_and_go_is_one_part():
    is_eligible = np.abs(np.linspace(0, 1, 1000)[:, None] - np.linspace(0, 1, 300)) < 0.05
    assert len(find_part_sizes(is_eligible & (np.random.default_rng(0).random((1000, 300)) < 0.5))) == 1


def test_camps_that_like_a_few_common_items_are_one_part():
    is_eligible = (np.arange(500)[:, None] < 300) == (np.arange(100) < 50)
    is_eligible[:, :2] = True
    assert len(find_part_sizes(is_eligible & (np.random.default_rng(0).random((500, 100)) < 0.2))) == 1


@pytest.mark.parametrize("min_vote", [-1, 1], ids=["votes", "likes"])
def test_camp_cards_compare_camps_only_within_their_part(min_vote):
    parts = sample_parts(min_vote)

    def get_card_lines(votes):
        sections = {section.title: section for section in build_rank_report(troth.rank(votes)).sections}
        cards = sections["Camps"].blocks[0].cards
        return [
            {title: lines for title, lines in card.lists.items() if "feed" not in title} for card in cards
        ]

    assert get_card_lines(pl.concat(parts)) == get_card_lines(parts[0]) + get_card_lines(parts[1])
