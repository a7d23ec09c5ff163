"""Measures each stage of `auto` by switching it off, for a table of docs/accuracy.md.

    python -m benchmarks.ablation DATA [DATA ...]

DATA is as for benchmarks.accuracy. Data sets of numbers, and those with few true answers, are skipped.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

import troth
from benchmarks.accuracy import MIN_TRUE_ANSWERS, find_data_sets, print_table, read_data_set
from tests.support.configured_methods import resolve_with_config
from troth.truth.methods.auto.config import (
    AutoConfig,
    CalibrationConfig,
    DependenceConfig,
    LabelModelConfig,
    TextSimilarityConfig,
)

LABEL_KINDS = ("labels", "ratings")
CATEGORICAL_KINDS = ("labels", "ratings", "open")


class Ablation(NamedTuple):
    kinds: tuple[str, ...]  # the kinds that use the stage
    resolve: Callable  # resolves claims without the stage


def build_ablation(kinds, **config_groups):
    """Return the ablation that runs `auto` with `AutoConfig(**config_groups)`."""
    return Ablation(
        kinds, partial(resolve_with_config, method_name="auto", config=AutoConfig(**config_groups))
    )


ABLATIONS = {
    "ordinal model of ratings": Ablation(("ratings",), partial(troth.resolve, kind="labels")),
    "bias and crowd factors": build_ablation(LABEL_KINDS, labels=LabelModelConfig(factor_prior_claims=1e9)),
    "shrinkage of the shared bias": build_ablation(
        LABEL_KINDS, labels=LabelModelConfig(shared_bias_prior_sources=0)
    ),
    "shrinkage of the class prior": build_ablation(
        ("labels",), labels=LabelModelConfig(shrink_prior_to_vote=False)
    ),
    "all dependence discounts": build_ablation(
        CATEGORICAL_KINDS, dependence=DependenceConfig(discount_claims=False)
    ),
    "discounts between non-copies": build_ablation(
        LABEL_KINDS, dependence=DependenceConfig(link_non_copies=False)
    ),
    "dependence measured against the vote": build_ablation(
        CATEGORICAL_KINDS, dependence=DependenceConfig(measure_against_vote=False)
    ),
    "calibration of log-odds": build_ablation(
        LABEL_KINDS, calibration=CalibrationConfig(compress_label_odds=False)
    ),
    "support between similar texts": build_ablation(
        ("open",), similarity=TextSimilarityConfig(max_support=0)
    ),
}


def iter_metric_changes(claims, truth):
    """Yield each applicable stage, and the change in accuracy (percentage points) and log loss if off."""
    result = troth.resolve(claims)
    baseline = result.grade(truth)
    for stage, ablation in ABLATIONS.items():
        if result.summary["kind"] in ablation.kinds:
            metrics = ablation.resolve(claims).grade(truth)
            accuracy_change = 100 * (metrics["accuracy"] - baseline["accuracy"])
            yield stage, accuracy_change, metrics["log_loss"] - baseline["log_loss"]


def main(data_directories):
    rows = []
    for data_directory in data_directories:
        for directory in find_data_sets(Path(data_directory)).values():
            claims, truth = read_data_set(directory)
            if len(truth) >= MIN_TRUE_ANSWERS:
                rows += iter_metric_changes(claims, truth)
    schema = {"switched off": pl.Enum(list(ABLATIONS)), "points": pl.Float64, "log_loss": pl.Float64}
    changes = pl.DataFrame(rows, schema, orient="row")
    summary = changes.group_by("switched off").agg(
        pl.len().alias("sets"), pl.mean("points", "log_loss"), worst=pl.min("points"), best=pl.max("points")
    )
    print_table("Change in accuracy and in log loss", summary.sort("switched off"))


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
