"""A simulated crowd, and a simulated classifier's predictions for the same objects."""

import numpy as np
import polars as pl
from scipy.special import softmax

from tests.support.crowds import simulate_crowd

LABELS = ["v0", "v1", "v2", "v3"]
CLAIMS, TRUTH = simulate_crowd([0.7, 0.65, 0.6], object_count=800)
TRUE_CODES = np.array([LABELS.index(value) for value in TRUTH.values()])


def simulate_predictions(skill=1.8, sharpness=1.0):
    """Return probabilities (n_objects, n_labels), which are calibrated if `sharpness` is 1."""
    signal = np.random.default_rng(1).normal(size=(len(TRUE_CODES), 4)) + skill * np.eye(4)[TRUE_CODES]
    return softmax(sharpness * (skill or 1) * signal, axis=1)


def to_wide_table(probabilities):
    return pl.DataFrame(probabilities, LABELS, orient="row").with_row_index("object")


def to_long_table(probabilities):
    return to_wide_table(probabilities).unpivot(
        index="object", variable_name="label", value_name="probability"
    )
