"""The synthetic data sets of `troth demo`. Every generator has a fixed seed."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from troth.core.arrays import Bools

_ANIMALS = np.array(["cat", "dog", "fox"])
# The probability that a labeler knows the true label. Otherwise it guesses uniformly.
_SKILL_BY_SOURCE = {
    "careful-1": 0.92,
    "careful-2": 0.88,
    "careful-3": 0.84,
    "hasty-1": 0.35,
    "hasty-2": 0.3,
    "guesser": 0,
}

# Each item's (intercept, polarity), in log-odds. A positive polarity favors drivers, a negative one cyclists.
_PROPOSALS = {
    "Fix the potholes on the main road": (2.2, 0),
    "Light the path by the school": (2.0, -0.3),
    "Repaint the faded crossings": (1.7, 0.1),
    "Run the last bus an hour later": (1.4, -0.4),
    "Clear the drains before winter": (1.3, 0.2),
    "Plant trees along the high street": (1.0, -0.6),
    "Put up clearer signs at the roundabout": (0.9, 0.5),
    "Make car parking free in the centre": (0.7, 3.2),
    "Add a lane for cars on the bridge": (0.5, 3.0),
    "Build a car park by the station": (0.6, 2.4),
    "Give cars longer green lights": (0.1, 2.6),
    "Raise the speed limit for cars": (-0.5, 2.4),
    "Open the market square to cars": (-0.8, 2.2),
    "Make cyclists pay road tax": (-0.6, 3.0),
    "Build a protected bike lane on the bridge": (0.7, -3.0),
    "Put bike racks at every shop": (0.9, -2.0),
    "Close the centre to traffic on Sundays": (0.2, -2.8),
    "Lend cargo bikes for free": (0.1, -2.2),
    "Turn parking bays into bike lanes": (-0.4, -3.0),
    "Give bikes priority at every junction": (-0.7, -2.6),
    "Cancel the night bus": (-1.4, 0.4),
    "Stop gritting the side streets": (-1.8, 0),
    "Switch off the street lights at ten": (-2.0, -0.2),
    "Sell the town park": (-2.4, 0.3),
}

# Bradley-Terry strengths, in log-odds.
_STRENGTH_BY_CHATBOT = {
    "albatross": 1.7,
    "heron": 0.9,
    "kestrel": 0.7,
    "magpie": 0.1,
    "plover": 0,
    "robin": -0.6,
    "sparrow": -1.0,
    "wren": -1.8,
}
# Each judge's (discrimination, position bias toward the left item).
_PAIRWISE_JUDGES = {
    **{f"careful-{number}": (1.0, 0.1) for number in range(1, 7)},
    "always-left": (0.0, 2.5),
    "coin-tosser": (0.0, 0.0),
    "contrarian": (-1.0, 0.0),
}
# The probability that an LLM judge's verdict differs from a reply's apparent quality.
_ERROR_RATE_BY_LLM_JUDGE = {"large": 0.04, "medium": 0.09, "other": 0.11, "small": 0.25}


def generate_demo_tables() -> dict[str, pl.DataFrame]:
    """Return all demo tables, keyed by relative file path without the extension."""
    claims, truth = generate_photo_labels()
    verdicts, verdicts_truth = _generate_llm_verdicts()
    systems, systems_truth = _generate_system_verdicts()
    polis_votes, polis_comments = _generate_polis_export()
    return {
        "claims": claims,
        "claims-spare": generate_photo_labels(held_out=True)[0],
        "truth": truth,
        "votes": generate_town_votes(),
        "comparisons": _generate_chatbot_comparisons(),
        "verdicts": verdicts,
        "verdicts-truth": verdicts_truth,
        "systems": systems,
        "systems-truth": systems_truth,
        "polis/votes": polis_votes,
        "polis/comments": polis_comments,
    }


def generate_photo_labels(
    photo_count: int = 150, *, held_out: bool = False
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return claims and their ground truth. Each source labels a photo with probability 0.7.

    If `held_out` is true, return the claims for the other (source, photo) pairs.
    """
    rng = np.random.default_rng(0)
    source_ids = np.array(list(_SKILL_BY_SOURCE))
    skills = np.array(list(_SKILL_BY_SOURCE.values()))
    photo_ids = np.array([f"photo-{number:03}" for number in range(1, photo_count + 1)])
    true_labels = rng.choice(_ANIMALS, photo_count)
    shape = (len(source_ids), photo_count)
    knows_label = rng.random(shape) < skills[:, None]
    claim_matrix = np.where(knows_label, true_labels, rng.choice(_ANIMALS, shape))
    is_observed = rng.random(shape) < 0.7
    source_indices, photo_indices = np.nonzero(~is_observed if held_out else is_observed)
    claims = {
        "source": source_ids[source_indices],
        "object": photo_ids[photo_indices],
        "value": claim_matrix[source_indices, photo_indices],
    }
    return pl.DataFrame(claims), pl.DataFrame({"object": photo_ids, "value": true_labels})


def _generate_llm_verdicts(reply_count: int = 1500) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a wide table with one pass/fail column for each LLM judge, and the ground truth.

    The errors are correlated: half of the bad replies appear good to every judge.
    """
    rng = np.random.default_rng(0)
    reply_ids = [f"reply-{number:04}" for number in range(1, reply_count + 1)]
    is_good = rng.random(reply_count) < 0.64
    appears_good = is_good | (rng.random(reply_count) < 0.5)
    truth = {"object": reply_ids, "value": np.where(is_good, "pass", "fail")}
    return pl.DataFrame({"reply": reply_ids} | _draw_verdicts(appears_good, rng)), pl.DataFrame(truth)


def _generate_system_verdicts(prompt_count: int = 1500) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a wide table of the LLM judges' verdicts on two systems' replies, and the ground truth.

    "current" is the better system, but most bad replies of "candidate" appear good to every judge.
    """
    rng = np.random.default_rng(0)
    prompt_ids = np.repeat([f"prompt-{number:04}" for number in range(1, prompt_count + 1)], 2)
    keys = {"prompt": prompt_ids, "system": np.tile(["candidate", "current"], prompt_count)}
    difficulty = np.repeat(rng.random(prompt_count), 2) + rng.normal(0, 0.15, 2 * prompt_count)
    is_good = difficulty < np.tile([0.58, 0.65], prompt_count)
    appears_good = is_good | (rng.random(2 * prompt_count) < np.tile([0.6, 0.1], prompt_count))
    truth = pl.DataFrame(keys | {"value": np.where(is_good, "pass", "fail")})
    return pl.DataFrame(keys | _draw_verdicts(appears_good, rng)), truth


def _draw_verdicts(appears_good: Bools, rng: np.random.Generator) -> dict[str, NDArray[np.str_]]:
    """Return each LLM judge's verdicts. The judge "small-tuned" copies "small" with 3% noise."""
    reply_count = len(appears_good)
    pass_masks = {
        judge: appears_good ^ (rng.random(reply_count) < error_rate)
        for judge, error_rate in _ERROR_RATE_BY_LLM_JUDGE.items()
    }
    pass_masks["small-tuned"] = pass_masks["small"] ^ (rng.random(reply_count) < 0.03)
    return {judge: np.where(pass_mask, "pass", "fail") for judge, pass_mask in pass_masks.items()}


def generate_town_votes(driver_count: int = 240, cyclist_count: int = 60) -> pl.DataFrame:
    """Return up and down votes by two camps. Each voter votes on an item with probability 0.75.

    P(up) = sigmoid(item intercept + voter polarity * item polarity).
    """
    rng = np.random.default_rng(0)
    intercepts, item_polarities = np.array(list(_PROPOSALS.values())).T
    voter_count = driver_count + cyclist_count
    voter_polarities = np.repeat([1, -1], [driver_count, cyclist_count]) * rng.uniform(0.7, 1.3, voter_count)
    voter_indices, item_indices = np.nonzero(rng.random((voter_count, len(_PROPOSALS))) < 0.75)
    log_odds = intercepts[item_indices] + voter_polarities[voter_indices] * item_polarities[item_indices]
    is_up_vote = rng.logistic(size=len(voter_indices)) < log_odds
    votes = pl.DataFrame(
        {"voter": voter_indices + 1, "item": item_indices + 1, "vote": np.where(is_up_vote, 1, -1)}
    )
    return votes.with_columns(
        voter=pl.format("resident-{}", "voter"),
        item=pl.format("p{}", "item"),
        text=pl.Series(list(_PROPOSALS)).gather(item_indices),
    )


def _generate_chatbot_comparisons(row_count: int = 1800, prompt_count: int = 60) -> pl.DataFrame:
    """Return Bradley-Terry comparisons with ties, judge effects and chatbot-by-prompt random effects."""
    rng = np.random.default_rng(0)
    chatbots = np.array(list(_STRENGTH_BY_CHATBOT))
    strengths = np.array(list(_STRENGTH_BY_CHATBOT.values()))
    quality = strengths + rng.normal(0, 0.6, (prompt_count, len(chatbots)))  # shape (n_prompts, n_chatbots)
    prompt_indices = rng.integers(prompt_count, size=row_count)
    judge_indices = rng.integers(len(_PAIRWISE_JUDGES), size=row_count)
    left_indices = rng.integers(len(chatbots), size=row_count)
    right_indices = (left_indices + rng.integers(1, len(chatbots), size=row_count)) % len(chatbots)
    discrimination, position_bias = np.array(list(_PAIRWISE_JUDGES.values()))[judge_indices].T
    quality_difference = quality[prompt_indices, left_indices] - quality[prompt_indices, right_indices]
    margin = discrimination * quality_difference + position_bias + rng.logistic(size=row_count)
    return pl.DataFrame(
        {
            "prompt": prompt_indices + 1,
            "left": chatbots[left_indices],
            "right": chatbots[right_indices],
            "winner": np.select([margin > 0.3, margin < -0.3], ["left", "right"], "tie"),
            "judge": np.array(list(_PAIRWISE_JUDGES))[judge_indices],
        }
    )


def _generate_polis_export() -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the town's votes and comments in the Polis export format. A tenth of the votes become passes."""
    rng = np.random.default_rng(0)
    # Sorting by the reversed id interleaves the two camps in time.
    town_votes = generate_town_votes().sort(pl.col("voter").str.reverse(), maintain_order=True)
    votes = town_votes.select(
        (1_700_000_000 + 60 * pl.int_range(pl.len())).alias("timestamp"),
        (pl.col("item").str.strip_prefix("p").cast(int) - 1).alias("comment-id"),
        pl.col("voter").rle_id().alias("voter-id"),
        pl.col("vote") * pl.Series(rng.random(len(town_votes)) > 0.1),
    )
    comments = pl.DataFrame(
        {"comment-id": range(len(_PROPOSALS)), "moderated": 1, "comment-body": list(_PROPOSALS)}
    )
    return votes, comments
