"""Metrics that compare a ranking with the ground truth of a simulated community."""

import numpy as np
from scipy.stats import rankdata, spearmanr

import troth
from troth.bridging.result import Ranking
from troth.bridging.simulation import Community, CommunitySize
from troth.bridging.simulation.generators import generate_two_camps


def get_item_column(ranking: Ranking, column: str = "score") -> np.ndarray:
    return ranking.items.sort("item")[column].to_numpy()


def compute_quality_correlation(ranking: Ranking, community: Community) -> float:
    """The rank correlation of the scores with the planted quality."""
    return spearmanr(ranking.items["score"], community.quality[ranking.items["item"].to_numpy()])[0]


def compute_polarity_correlation(ranking: Ranking, community: Community) -> float:
    """How far the scores follow the planted polarity."""
    return abs(np.corrcoef(get_item_column(ranking), community.polarity[:, 0])[0, 1])


def compute_target_gain(attacked: Ranking, clean: Ranking, community: Community) -> float:
    """The percentile points that the attackers' targets gain."""
    gained = rankdata(get_item_column(attacked)) - rankdata(get_item_column(clean))
    return 100 * gained[community.target_items].mean() / len(gained)


def sample_anchors(community: Community, seed: int) -> dict[int, int]:
    """Five items from the best third and five from the worst."""
    rng = np.random.default_rng(seed)
    (bad, _, good) = np.array_split(np.argsort(community.quality), 3)
    return {int(item): sign for pool, sign in ((good, 1), (bad, -1)) for item in rng.choice(pool, 5, False)}


def measure_interval_coverage(seed: int, majority: float, votes_each: int) -> tuple[float, float]:
    """The share of intervals that hold the mean of two camps' expected votes, and their mean width."""
    community = generate_two_camps(seed, CommunitySize(votes_per_voter=votes_each), majority)
    quality_slopes, polarity_slopes = np.meshgrid(
        np.linspace(0.5, 2, 30), np.outer([1, -1], np.linspace(1, 3, 30))
    )
    truth = np.tanh(
        (np.outer(community.quality, quality_slopes) + np.outer(community.polarity, polarity_slopes)) / 2
    ).mean(axis=1)
    ranking = troth.rank(community.votes)
    low = get_item_column(ranking, "low")
    high = get_item_column(ranking, "high")
    return ((low <= truth) & (truth <= high)).mean(), (high - low).mean()
