"""A simulated crowd whose objects have numeric features and texts."""

import numpy as np
import polars as pl

from tests.support.predictions import TRUE_CODES

TOPIC_WORDS = [
    ["goal", "match", "referee", "striker", "stadium", "league"],
    ["oven", "recipe", "garlic", "simmer", "butter", "dough"],
    ["planet", "orbit", "galaxy", "comet", "telescope", "lunar"],
    ["loan", "interest", "bank", "mortgage", "shares", "invoice"],
]


def simulate_vectors(skill=2.0, true_codes=TRUE_CODES, column_count=8):
    """Return features (n_objects, column_count), of which one for each label has the mean `skill`."""
    noise = np.random.default_rng(2).normal(size=(len(true_codes), column_count))
    return noise + skill * np.eye(column_count)[true_codes]


def to_feature_table(vectors):
    return pl.DataFrame(vectors, orient="row").with_row_index("object")


def simulate_texts(on_topic_share=0.7):
    """Return `object` and `text`, with four words that are each of the true label's topic or of any."""
    rng = np.random.default_rng(3)
    shape = (len(TRUE_CODES), 4)
    topics = np.where(rng.random(shape) < on_topic_share, TRUE_CODES[:, None], rng.integers(4, size=shape))
    words = np.array(TOPIC_WORDS)[topics, rng.integers(6, size=shape)]
    return pl.DataFrame({"text": [" ".join(row) for row in words]}).with_row_index("object")
