"""Migrates the model and the message of a ranking that was saved in an earlier format.

A migration maps the saved keys of one format to those of the next. It therefore uses literal keys, and not
the parameter classes, which describe only the current format.
"""

import re
from dataclasses import replace

import numpy as np

from troth.base.model import Arrays, Model
from troth.bridging.camps import MIN_CAMP_SIZE
from troth.bridging.methods.bridge.config import StatusConfig
from troth.bridging.methods.bridge.diagnostics import MessageSentence, describe_overweighted_camp
from troth.bridging.methods.bridge.statuses import compute_min_vote_ratios
from troth.bridging.summary import RankSummary

# The templates of format 1's sentences that the report rewords or omits, and then any other sentence.
_FORMAT_1_SENTENCE_PATTERN = re.compile(
    r"Camp (?P<camp>\d+) has (?P<share>\d+)% of the voters and (?P<weight>\d+)% of the say: is it genuine\?"
    r"|(?P<omitted>The votes can be read in more than one way, so the ranking is contested\."
    r"|To settle it, .*?(?:\.(?= )|\Z)"
    r"|[\d,]+ of the voters oppose what the others agree on, and were discounted\.)"
    r"|\S.*?(?:\.(?= )|\Z)",
    re.DOTALL,
)


def migrate_ranking_model(model: Model, summary: RankSummary, version: int) -> Model:
    """Return `model`, which was saved in format `version`, in the current format."""
    if version < 2:
        model = _migrate_format_1(model, summary)
    if version < 3 and model.tag == "bridge":
        model = _migrate_bridge_format_2(model)
    return model


def _migrate_format_1(model: Model, summary: RankSummary) -> Model:
    """Convert the model of any method from format 1 to format 2."""
    # Format 1 stored only counts and sums of votes. They determine the up and down counts, unless the votes
    # were graded.
    item_arrays = model.rows["items"]
    up_counts = np.rint((item_arrays["camp_votes"] + item_arrays["camp_sums"]) / 2)
    item_arrays = item_arrays | {"camp_up": up_counts, "camp_down": item_arrays["camp_votes"] - up_counts}
    model = replace(model, tag=summary["method"], rows=model.rows | {"items": item_arrays})
    return _migrate_bridge_format_1(model, summary) if model.tag == "bridge" else model


def parse_format_1_message(message: str) -> list[MessageSentence]:
    """Parse the `summary["message"]` of a ranking that was first saved in format 1.

    Such a message states values, such as the number of voters in lockstep, that were saved nowhere else.
    """
    sentences = []
    for match in _FORMAT_1_SENTENCE_PATTERN.finditer(message):
        if match["camp"]:
            share = int(match["share"]) / 100
            weight = int(match["weight"]) / 100
            sentences.append(describe_overweighted_camp(int(match["camp"]), share, weight))
        else:
            sentences.append(MessageSentence(match[0], None if match["omitted"] else match[0]))
    return sentences


def _migrate_bridge_format_1(model: Model, summary: RankSummary) -> Model:
    """Convert the arrays of `bridge` from format 1 to format 2.

    Format 1 assigned discounted voters to no camp, on evidence that would not remove them in format 2. They
    become objectors, whose agreement a status needs.
    """
    old_voter_arrays = model.rows["voters"]
    voter_camps = old_voter_arrays["camp"]
    vote_counts = old_voter_arrays["votes"]
    membership = old_voter_arrays["membership"] * old_voter_arrays["weight"][:, None]
    voter_arrays: Arrays = {
        "camp": voter_camps,
        "votes": vote_counts,
        "weight": old_voter_arrays["weight"],
        "membership": membership,
        "trust": np.ones(len(voter_camps)),
    }
    if summary.get("opposed_voters", 0) >= MIN_CAMP_SIZE:
        voter_arrays["objector"] = (voter_camps == 0) & (vote_counts > 0)

    item_arrays = {key: array for key, array in model.rows["items"].items() if key != "place"}

    camp_count = len(model.shared["say"])
    shared_arrays: Arrays = {
        "mean": model.shared["mean"],
        "say": model.shared["say"],
        "shares": model.shared["shares"],
        "confirmed_by": np.append(model.shared["confirmed_by"], camp_count),
        "covariance": model.shared["spread"],
        "projection": model.shared["polarity"],
        "needed": np.ones(camp_count, bool),
        "strays": compute_min_vote_ratios(membership, voter_camps, vote_counts, StatusConfig()),
        "contested": np.array([summary["contested"]]),
    }
    return replace(model, rows={"voters": voter_arrays, "items": item_arrays}, shared=shared_arrays)


def _migrate_bridge_format_2(model: Model) -> Model:
    """Convert the arrays of `bridge` from format 2 to format 3.

    Format 2 stored no classes, so none can object. A ranking of likes gets a down rate of 0, with the same
    activity for every voter. Its baselines are chosen so that each camp's top item keeps its approval.
    """
    voter_arrays = model.rows["voters"] | {"class": np.zeros(len(model.tables["voters"]), np.int8)}
    shared_arrays = model.shared | {"class_sizes": np.zeros(0), "max_down_rate": np.ones(1)}
    shared_arrays["parts"] = np.zeros(len(model.shared["say"]), np.int64)
    shared_arrays["shortfall_weights"] = 0.05 * (model.shared["say"] > 0)  # as in the stored scores
    if "per_item" in shared_arrays:
        likes_per_item, likes_per_view, camp_sizes = map(
            shared_arrays.pop, ("per_item", "per_view", "members")
        )
        exposure = np.minimum(model.rows["items"]["camp_up"].max(axis=0) + likes_per_item, camp_sizes)
        is_active = voter_arrays["votes"] > 0
        voter_arrays["depth"] = np.zeros(len(is_active))
        voter_arrays["activity"] = np.column_stack([is_active, is_active]).astype(np.float32)
        shared_arrays |= {
            "stratum_depths": np.arange(2.0),
            "smoothing": np.zeros((2, 2)),
            "view_coverage": np.ones(1),
            "down_rates": np.zeros(len(camp_sizes)),
            "top_like_rates": exposure / np.maximum(camp_sizes, 1),
            # Without fitted views there is no baseline, so every later view counts as an opinion.
            "top_view_rates": np.where(likes_per_view > 0, np.minimum(2 * likes_per_view, 1), 1),
            "top_up_counts": exposure,
            "activity_moments": camp_sizes[:, None, None] * np.ones((2, 2)),
        }
    return replace(model, rows=model.rows | {"voters": voter_arrays}, shared=shared_arrays)
