"""No response depends on which members cast the votes on an item that has few of them."""

import itertools
import random
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sqlalchemy import delete, update

import troth
from tests.support.servers import (
    get_current_feed,
    get_json,
    make_two_camp_votes,
    post_vote_rows,
    post_votes,
    refit_forum,
    refresh_forum,
)
from troth.bridging.tables import sort_descending
from troth.io import ReadOptions
from troth.service import tables
from troth.service.masking import mask_votes

MEMBERS = [f"voter-{index}" for index in range(60)]


def draw_masked_votes(rng, values):
    """Return the values of up to four votes and up to six passes for each of eight items."""
    return {
        f"few-{index}": [*rng.choices(values, k=1 + index % 4), *[0] * rng.randrange(7)] for index in range(8)
    }


def assign_voters(rng, values_by_item):
    """Return rows of (voter, item, vote) in which random members cast `values_by_item`."""
    return [
        (voter, item, value)
        for item, values in values_by_item.items()
        for voter, value in zip(rng.sample(MEMBERS, len(values)), values, strict=True)
    ]


def read_all_responses(forum, item_ids):
    """Return the body of every route that shows scores or depends on them, from a new snapshot."""
    with forum.registry.database.begin_write() as connection:
        connection.execute(delete(tables.impressions))
    forum.registry.loaded_forums.pop(forum.name)
    paths = ["/feed?limit=99", "/feed?limit=99&camp=1", "/feed?limit=99&camp=2", "/camps", "/report"]
    paths += [*(f"/items/{item}" for item in ["i5", *item_ids]), "/next?voter=reader&limit=99"]
    return {path: forum.get(path).raise_for_status().text for path in paths}


@pytest.mark.parametrize("values", [(1, -1, 0.5), (1,)], ids=["votes", "likes"])
@pytest.mark.parametrize("is_in_fit", [False, True], ids=["new", "fitted"])
def test_permuting_the_voters_of_masked_items_changes_no_response(forum, monkeypatch, values, is_in_fit):
    """The forum's parameters are held fixed, while a fitted item has the results of its new voters."""
    rng = random.Random(len(values))
    values_by_item = draw_masked_votes(rng, values)
    post_votes(forum, [vote for vote in make_two_camp_votes() if vote["vote"] in values])
    post_vote_rows(forum, *(("reader", f"i{item}", 1) for item in (4, 6, 8)))
    rows = assign_voters(rng, values_by_item)
    if is_in_fit:
        post_vote_rows(forum, *rows)
    snapshot = refit_forum(forum)
    assert len(snapshot.ranking.camps) == 2
    responses = []
    unmasked_scores = set()
    for _ in range(3):
        post_vote_rows(forum, *((voter, item, None) for voter, item, _ in rows))
        rows = assign_voters(rng, values_by_item)
        post_vote_rows(forum, *rows)
        votes = pl.DataFrame(rows, {"voter": pl.String, "item": pl.String, "vote": pl.Float64}, orient="row")
        unmasked_scores.add(tuple(snapshot.ranking.score(votes, scale=(-1, 1)).sort("item")["score"]))
        if is_in_fit:
            ranking = replace_item_results(snapshot.ranking, votes)
            monkeypatch.setattr("troth.service.snapshot.read_ranking", lambda *_, ranking=ranking: ranking)
            with forum.registry.database.begin_write() as connection:
                connection.execute(update(tables.changes).values(rescored="[]"))
        responses.append(read_all_responses(forum, values_by_item))
    assert len(unmasked_scores) == 3
    assert responses[0] == responses[1] == responses[2]


def replace_item_results(ranking, votes):
    """Return `ranking` with the rows and camp totals that its parameters give the items of `votes`."""
    scored = ranking._score_votes(votes, ReadOptions(scale=(-1, 1)))
    params = ranking._params
    indices = ranking.model.get_row_indices("items", scored.items["item"])
    totals = type(params.camp_totals)(*map(np.copy, params.camp_totals))
    for array, new_values in zip(totals, scored.aggregates.camp_totals, strict=True):
        array[indices] = new_values
    items, item_rows = sort_descending(ranking.items.update(scored.items, on="item").sort("item"), "score")
    params = replace(params, camp_totals=totals, item_rows=pl.Series(item_rows))
    return replace(ranking, items=items, model=params.add_to_model(ranking.model))


def test_masked_scores_follow_the_votes_and_the_fifth_vote_unmasks(forum):
    post_votes(forum, make_two_camp_votes())
    ranking = refit_forum(forum).ranking
    for up_count in range(5):
        post_vote_rows(
            forum,
            *((MEMBERS[2 * index], f"up-{up_count}", 1 if index < up_count else -1) for index in range(4)),
        )
    rows = [row for row in get_current_feed(forum) if row["votes"] == 4]
    assert [row["item"] for row in rows] == [f"up-{up_count}" for up_count in range(4, -1, -1)]
    assert {row["status"] for row in rows} == {"undecided"}
    assert get_json(forum, "/items/up-4")["score"] == rows[0]["score"]
    votes = [(voter, "up-4", 1) for voter in MEMBERS[:10:2]]
    post_vote_rows(forum, *votes)
    refresh_forum(forum)
    assert get_json(forum, "/items/up-4")["score"] == ranking.score(votes)["score"][0]


@pytest.mark.parametrize("up_count", range(5))
def test_masked_score_is_near_the_lowest_over_all_assignments_of_camps(up_count):
    ranking = troth.rank(make_two_camp_votes())
    rows = [
        (str(camps), MEMBERS[2 * index + camp], 1.0 if index < up_count else -1.0)
        for camps in itertools.product((0, 1), repeat=4)
        for index, camp in enumerate(camps)
    ]
    votes = pl.DataFrame(rows, ["item", "voter", "vote"], orient="row")
    masked_scores, true_scores = (
        ranking.score(table, scale=(-1, 1), split="none")["score"]
        for table in (mask_votes(ranking, votes, (-1, 1)).votes, votes)
    )
    assert masked_scores.to_list() == pytest.approx([true_scores.min()] * 16, abs=0.05)


def test_fifth_up_vote_raises_the_score_whichever_camps_voted(forum):
    post_votes(forum, make_two_camp_votes())
    refit_forum(forum)
    post_vote_rows(forum, *((voter, "masked", 1) for voter in MEMBERS[:4]))
    for odd_count in range(6):
        voters = [MEMBERS[2 * index + (index < odd_count)] for index in range(5)]
        post_vote_rows(forum, *((voter, f"unmasked-{odd_count}", 1) for voter in voters))
    scores = {row["item"]: row["score"] for row in get_current_feed(forum)}
    assert min(scores[f"unmasked-{odd_count}"] for odd_count in range(6)) > scores["masked"] > 0


def test_votes_are_unchanged_without_two_camps_and_outside_the_camps():
    fitted_votes = pl.DataFrame(make_two_camp_votes())
    votes = pl.DataFrame({"item": "new", "voter": ["newcomer", "voter-59"], "vote": [1.0, -1.0]})
    one_camp = troth.rank(fitted_votes, groups=dict.fromkeys(MEMBERS, "all"))
    assert mask_votes(one_camp, votes, (-1, 1)).votes.equals(votes)
    masked_votes, masked_ids = mask_votes(troth.rank(fitted_votes), votes, (-1, 1))
    assert masked_votes.row(0) == votes.row(0) and masked_votes.row(1) != votes.row(1)
    assert masked_ids.to_list() == ["new"]
