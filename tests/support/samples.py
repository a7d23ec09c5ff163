"""Small seeded inputs that several test files share."""

import numpy as np
import polars as pl

from tests.support.structured_crowds import STRUCTURED_SIMULATORS


def sample_claims(kind="labels", seed=0, source_count=12, object_count=80):
    if kind in STRUCTURED_SIMULATORS:
        return STRUCTURED_SIMULATORS[kind](seed, source_count, object_count // 2)[0]
    rng = np.random.default_rng(seed)
    source, object_index = np.nonzero(rng.random((source_count, object_count)) < 0.6)
    skill = rng.uniform(0.2, 0.9, source_count)[source]
    truth = rng.integers(4, size=object_count)[object_index]
    value = np.where(rng.random(len(source)) < skill, truth, rng.integers(4, size=len(source)))
    values = {
        "labels": [f"v{v}" for v in value],
        "ratings": value + 1,
        "open": [f"v{o}-{v}" for o, v in zip(object_index, value, strict=True)],
        "numbers": np.round(10 * truth + rng.normal(size=len(source)) / skill, 2),
    }
    return pl.DataFrame(
        {
            "source": [f"s{s}" for s in source],
            "object": [f"o{o}" for o in object_index],
            "value": values[kind],
        }
    )


def sample_votes(seed=0, voter_count=150, item_count=40):
    rng = np.random.default_rng(seed)
    voter, item = np.nonzero(rng.random((voter_count, item_count)) < 0.6)
    quality, polarity = rng.normal(size=(2, item_count))
    voter_polarity = np.where(np.arange(voter_count) < 0.65 * voter_count, 1, -1) * rng.uniform(
        1, 3, voter_count
    )
    is_up = rng.logistic(size=len(voter)) < 1.3 * quality[item] + voter_polarity[voter] * polarity[item]
    vote = np.where(rng.random(len(voter)) < 0.05, 0, np.where(is_up, 1, -1))
    return pl.DataFrame({"voter": [f"u{u}" for u in voter], "item": [f"i{j}" for j in item], "vote": vote})
