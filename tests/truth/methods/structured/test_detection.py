"""The two-coin model of tags, spans and boxes."""

import numpy as np
import pytest
from scipy.special import log_expit, logit

import troth


@pytest.mark.parametrize("mistaken_count", [2, 3])
def test_a_tag_that_only_a_small_minority_ever_gives_is_rejected(mistaken_count):
    rows = [
        (source, index, ["none" if index % 5 == 0 and source < mistaken_count else f"topic-{index % 6}"])
        for index in range(100)
        for source in range(15)
    ]
    result = troth.resolve(rows, kind="tags")
    assert result.answers["value"].to_list() == [f"topic-{index % 6}" for index in range(100)]
    assert result.tables["parts"].filter(value="none")["probability"].max() < 0.2


def simulate_tags_with_salience(concentration):
    """Return claims and truth. Nine sources mark each (object, tag) pair with one beta-distributed rate."""
    rng = np.random.default_rng(0)
    is_true = rng.random((400, 5)) < 0.3
    mean_rates = np.where(is_true, 0.75, 0.1)
    rates = rng.beta(concentration * mean_rates, concentration * (1 - mean_rates))
    tags = np.array(list("abcde"))
    rows = [
        (source, index, tags[rng.random(5) < rates[index]].tolist())
        for index in range(400)
        for source in range(9)
    ]
    return rows, {index: tags[mask].tolist() for index, mask in enumerate(is_true)}


@pytest.mark.parametrize(
    ("concentration", "correlation_range", "max_log_loss_ratio"),
    [(1e6, (0, 0.02), 1), (4, (0.1, 0.25), 0.75)],
)
def test_vote_correlation_is_estimated_and_lowers_the_log_loss(
    concentration, correlation_range, max_log_loss_ratio
):
    rows, truth = simulate_tags_with_salience(concentration)
    result = troth.resolve(rows)
    correlation = result.model.values["vote_correlation"]
    assert correlation_range[0] <= correlation <= correlation_range[1]
    parts = result.tables["parts"]
    signs = np.array([1 if tag in truth[index] else -1 for index, tag in parts["object", "value"].rows()])
    log_odds = signs * logit(parts["probability"].to_numpy().clip(0, 1 - 1e-15))
    independent_log_odds = log_odds * (1 + 8 * correlation)
    assert log_expit(log_odds).mean() / log_expit(independent_log_odds).mean() <= max_log_loss_ratio
