"""Refits the calibration of `auto`, leaving out one data set at a time, for docs/accuracy.md.

    python -m benchmarks.calibration DATA [DATA ...]

DATA is as for benchmarks.accuracy. A data set of ratings that has a truth_mean.csv also counts as numbers.
Each data set is graded with the constants that are best on the others, and with the default ones.
"""

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

import troth
from benchmarks.accuracy import MIN_TRUE_ANSWERS, find_data_sets, print_table, read_data_set
from tests.support.configured_methods import prepare_configured_task
from troth.truth.known_answers import encode_known_answers
from troth.truth.methods.auto.config import AutoConfig
from troth.truth.methods.auto.confusion_em import MIN_PROBABILITY, build_claim_indicators, compute_log_scores
from troth.truth.methods.auto.dependence import compute_discounts
from troth.truth.methods.auto.labels import LABEL_MODEL_TAG, LabelModelParams
from troth.truth.methods.auto.precision_model import DesignEffect
from troth.truth.methods.auto.weighted_mean import WEIGHTED_MEAN_TAG
from troth.truth.methods.label_tables import recode_claims

CONFIG = AutoConfig()
DEFAULT_CURVE = (CONFIG.calibration.compression_slope, CONFIG.calibration.compression_scale)
CURVES = [DEFAULT_CURVE, *product((1.2, 1.35, 1.5, 1.65, 1.8, 2.0), np.arange(0.6, 2.01, 0.1).round(1))]
VARIANCE_RATIOS = [CONFIG.weighted_mean.shared_variance_ratio, 0.1, 0.5, 1, 1.25, 1.75, 2, 2.5, 3]
TRAINING_CLAIMS = 3  # claims of each object from which `label_distribution` predicts its other claims
MIN_HELD_OUT_CLAIMS = 500


def compute_shard_scores(shard, params, discounts):
    """Return the uncalibrated log scores (n_objects, n_labels), and the effective claim counts."""
    indicators = build_claim_indicators(shard, len(params.labels))
    log_scores = compute_log_scores(indicators, params.log_probabilities, discounts)
    return log_scores.T, indicators.to_csr(discounts).sum(axis=1)


def grade_curves(result, claim_table, truth):
    """Return (n_curves, 2): the log loss and the calibration error of the leading reading's answers."""
    params = LabelModelParams.from_tables(result.model.tables)
    claims = recode_claims(prepare_configured_task(claim_table, "auto", None).claims, params.labels)
    discounts = compute_discounts(claims, params.links, CONFIG.dependence)
    log_scores, claim_counts = claims.shards.concat(compute_shard_scores, params, discounts)
    known = encode_known_answers(truth, claims)
    log_scores = np.ascontiguousarray(log_scores[known.objects].T)
    is_correct = log_scores.argmax(axis=0) == known.values
    label_mask = params.log_probabilities.log_prior > np.log(2 * MIN_PROBABILITY)
    metrics = []
    for slope, scale in CURVES:
        calibration = params.calibration._replace(scale=params.calibration.scale * scale / DEFAULT_CURVE[1])
        config = replace(CONFIG.calibration, compression_slope=slope)
        table = calibration.compute_probabilities(log_scores, claim_counts[known.objects], label_mask, config)
        probabilities = table.max(axis=0)
        log_loss = -np.log(np.where(is_correct, probabilities, 1 - probabilities)).mean()
        bin_errors = np.bincount(np.minimum(probabilities * 10, 9).astype(int), probabilities - is_correct)
        metrics.append((log_loss, np.abs(bin_errors).sum() / len(known)))
    return np.array(metrics)


def measure_coverages(result, claims, truth):
    """Return the share of true numbers inside the interval, for each of VARIANCE_RATIOS."""
    coverages = []
    for ratio in VARIANCE_RATIOS:
        model = result.model.add_tables(design_effect=pl.DataFrame([DesignEffect(float(ratio))._asdict()]))
        answers = replace(result, model=model).answer(claims)
        coverages.append(replace(result, answers=answers).grade(truth)["within_interval"])
    return np.array(coverages)


def measure_next_claim_losses(claims):
    """Return the log losses of four predictions of each object's other claims, or None if there are few."""
    claims = claims[np.random.default_rng(0).permutation(len(claims))]
    is_training = pl.int_range(pl.len()).over("object") < TRAINING_CLAIMS
    training = claims.filter(is_training)
    held_out = claims.filter(~is_training)
    if len(held_out) < MIN_HELD_OUT_CLAIMS:
        return None
    result = troth.resolve(training)
    prior = training.group_by("value").agg(constant=pl.len() / len(training))
    predictions = result.probabilities.with_columns(
        pl.col("value").cast(pl.String), label_distribution=result.label_distribution["share"]
    )
    counts = training.group_by("object", "value").len()
    table = held_out.join(predictions, ["object", "value"]).join(prior, "value")
    table = table.join(counts, ["object", "value"], "left").with_columns(
        smoothed_counts=(pl.col("len").fill_null(0) + len(prior) * pl.col("constant"))
        / (TRAINING_CLAIMS + len(prior))
    )
    columns = pl.col("label_distribution", "smoothed_counts", "probability", "constant")
    return table.select(-columns.log().mean()).row(0, named=True)


def print_table_with_means(title, rows):
    table = pl.DataFrame(rows)
    print_table(title, pl.concat([table, table.mean().with_columns(set=pl.lit("mean"))]))


def print_curve_table(metrics_by_set):
    total_losses = sum(metrics_by_set.values())[:, 0]
    rows = []
    for name, metrics in metrics_by_set.items():
        index = np.argmin(total_losses - metrics[:, 0])
        columns = ("set", "slope", "scale", "log_loss", "error", "default_log_loss", "default_error")
        rows.append(dict(zip(columns, (name, *CURVES[index], *metrics[index], *metrics[0]), strict=True)))
    print_table_with_means("Labels and ratings, with constants fitted to the other sets", rows)


def print_coverage_table(coverages_by_set):
    rows = []
    for name, coverages in coverages_by_set.items():
        other_coverages = np.mean([values for key, values in coverages_by_set.items() if key != name], axis=0)
        index = np.argmin(np.abs(other_coverages - 0.9))
        ratio = float(VARIANCE_RATIOS[index])
        rows.append({"set": name, "ratio": ratio, "inside": coverages[index], "default": coverages[0]})
    print_table_with_means("Estimated numbers, with the ratio fitted to the other sets", rows)


def main():
    metrics_by_set = {}
    coverages_by_set = {}
    loss_rows = []
    for data_directory in sys.argv[1:]:
        for name, directory in find_data_sets(Path(data_directory)).items():
            claims, truth = read_data_set(directory)
            result = troth.resolve(claims)
            if result.summary["model"] == LABEL_MODEL_TAG and len(truth) >= MIN_TRUE_ANSWERS:
                metrics_by_set[name] = grade_curves(result, claims, truth)
                if losses := measure_next_claim_losses(claims):
                    loss_rows.append({"set": name, **losses})
            if (directory / "truth_mean.csv").exists():
                result = troth.resolve(claims, kind="numbers")
                truth = directory / "truth_mean.csv"
            if result.summary["model"] == WEIGHTED_MEAN_TAG:
                coverages_by_set[name] = measure_coverages(result, claims, truth)
    print_curve_table(metrics_by_set)
    if len(coverages_by_set) > 1:
        print_coverage_table(coverages_by_set)
    if loss_rows:
        print_table_with_means("Log loss of predicting a further claim", loss_rows)


if __name__ == "__main__":
    main()
