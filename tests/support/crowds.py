"""Seeded simulations of sources whose true values are known."""

import numpy as np
import polars as pl


def format_label(object_id, value):
    """Format a value code as a label that all objects share."""
    return f"v{value}"


def format_open_value(object_id, value):
    """Format a value code below 10 as a character that no other object has, so no two texts are similar."""
    return chr(0x4E00 + object_id * 10 + value)


def format_number(object_id, value):
    return float(value)


def simulate_labels(rng, truth, accuracy, label_count):
    """Return label codes that equal `truth` with probability `accuracy`, with uniform errors."""
    wrong_labels = (truth + rng.integers(1, label_count, len(truth))) % label_count
    return np.where(rng.random(len(truth)) < accuracy, truth, wrong_labels)


def build_claims_and_truth(values_by_source, truth, format_value=format_label):
    """Return the claims table and {object: true value}, given one value for each object from each source."""
    rows = [
        (source, object_id, format_value(object_id, value))
        for source, values in values_by_source.items()
        for object_id, value in enumerate(values)
    ]
    true_values = {object_id: format_value(object_id, value) for object_id, value in enumerate(truth)}
    return pl.DataFrame(rows, ["source", "object", "value"], orient="row"), true_values


def simulate_crowd(
    accuracies,
    copier_count=0,
    original_accuracy=0.55,
    copy_probability=1.0,
    label_count=4,
    object_count=300,
    seed=0,
    format_value=format_label,
):
    """Return the claims and truth of independent sources with `accuracies`, and of `copier_count` copiers.

    `copier-0` is the original. Each other copier repeats its claim with `copy_probability`, and otherwise
    answers independently with the same accuracy.
    """
    rng = np.random.default_rng(seed)
    truth = rng.integers(label_count, size=object_count)
    values_by_source = {
        f"honest-{index}": simulate_labels(rng, truth, accuracy, label_count)
        for index, accuracy in enumerate(accuracies)
    }
    original_values = simulate_labels(rng, truth, original_accuracy, label_count)
    for index in range(copier_count):
        is_copied = rng.random(object_count) < (copy_probability if index else 1)
        independent_values = simulate_labels(rng, truth, original_accuracy, label_count)
        values_by_source[f"copier-{index}"] = np.where(is_copied, original_values, independent_values)
    return build_claims_and_truth(values_by_source, truth, format_value)


def simulate_sensors(noise_sds, object_count=300, seed=0):
    """Return {source: readings} with normal errors of standard deviations `noise_sds`, and the truth."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(50, 20, object_count)
    readings = {
        f"sensor-{index}": truth + rng.normal(0, noise_sd, object_count)
        for index, noise_sd in enumerate(noise_sds)
    }
    return readings, truth


def format_rating(object_id, level):
    """Format a level code from 0 as a rating from 1."""
    return int(level) + 1


def simulate_ratings(noise_sd=0.5, format_value=format_rating):
    """Return claims and truth on five levels. Three of five raters, lenient to harsh, rate each object."""
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=500)
    levels_by_source = {
        source: np.clip(np.rint(rng.normal(truth - harshness, noise_sd)), 0, 4)
        for source, harshness in enumerate((-1, -0.3, 0, 0.3, 1))
    }
    claims, true_values = build_claims_and_truth(levels_by_source, truth, format_value)
    return claims.sample(fraction=1, shuffle=True, seed=0).group_by("object").head(3), true_values


def split_truth(truth, known_count):
    """Split {object: true value} into its first `known_count` entries and the held-out remainder."""
    entries = list(truth.items())
    return dict(entries[:known_count]), dict(entries[known_count:])


def get_column_by_id(frame, column):
    """Return a mapping from the first column of `frame` to `column`."""
    return dict(frame.select(frame.columns[0], column).rows())
