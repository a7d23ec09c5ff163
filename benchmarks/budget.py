"""Accuracy against the number of claims acquired, and the forecast beside the replay: docs/labelling.md.

    python -m benchmarks.budget DATA [--chart budget.html] [--seeds 2] [--most 5]

DATA has a directory for each data set, with claims.csv (source, object, value) and truth.csv (object, value).
Each replay starts from two claims per object, and acquires the rest in batches of a tenth of the objects,
from the crowd's real claims. The data sets have no features, so ActiveLab's model is the vote shares.
"""

import argparse
import math
import warnings
from pathlib import Path

import numpy as np
import plotly.graph_objects as go
import polars as pl
from cleanlab.multiannotator import get_active_learning_scores
from plotly.subplots import make_subplots

import troth
from benchmarks.measure import print_header, print_row
from troth.reporting.plots import BLUE, GREY, ORANGE

_INITIAL_BUDGET = 2  # claims per object
_CLAIM_COLUMNS = ("source", "object", "value")
_STRATEGY_COLORS = {"troth": BLUE, "even spread and a vote": GREY, "ActiveLab": ORANGE}
_CHART_COLUMN_COUNT = 3

# The conditions for replaying a data set.
_MAX_LABEL_COUNT = 10
_MIN_TRUTH_COUNT = 300  # objects with a true value
_MIN_TRUTH_SHARE = 0.8  # of the objects
_MIN_CLAIMS_PER_OBJECT = 5  # on average


def compute_vote_shares(claims, pseudo_count=0.0):
    """Return each label's share of each object's claims, with shape (n_objects, n_labels)."""
    counts = np.full((claims["object"].max() + 1, claims["value"].max() + 1), pseudo_count)
    np.add.at(counts, (claims["object"], claims["value"]), 1)
    return counts / counts.sum(1, keepdims=True)


def compute_vote_accuracy(claims, truth):
    """Return the expected accuracy of a plurality vote that breaks ties at random."""
    shares = compute_vote_shares(claims)
    is_plurality = shares == shares.max(1, keepdims=True)
    selection_probabilities = is_plurality / is_plurality.sum(1, keepdims=True)
    return float(selection_probabilities[truth["object"], truth["value"]].mean())


def rank_with_troth(claims, truth):
    """Return the accuracy of `resolve`, and all objects in the order of `doubtful`."""
    result = troth.resolve(claims)
    return result.grade(truth)["accuracy"], result.doubtful(len(result.answers))["object"]


def rank_with_activelab(claims, truth):
    """Return the accuracy of a vote, and all objects by ascending ActiveLab score."""
    wide_claims = claims.pivot("source", index="object").sort("object").drop("object")
    label_matrix = wide_claims.cast(pl.Float64).to_numpy()
    scores, _ = get_active_learning_scores(label_matrix, compute_vote_shares(claims, 0.5))
    return compute_vote_accuracy(claims, truth), pl.Series("object", np.argsort(scores, kind="stable"))


def iter_replay_accuracies(claims, truth, rank_objects, budgets):
    """Yield the accuracy at each of `budgets`, in claims per object, acquiring claims by `rank_objects`.

    The column `arrival` of `claims` numbers each object's claims in the order in which they are acquired.
    """
    is_acquired = (claims["arrival"] < _INITIAL_BUDGET).to_numpy().copy()
    batch_size = claims["object"].n_unique() // 10
    accuracy, ranked_objects = rank_objects(claims.filter(is_acquired).select(_CLAIM_COLUMNS), truth)
    for budget in budgets:
        target_count = (claims["arrival"] < budget).sum()
        while is_acquired.sum() < target_count:
            next_claims = claims.with_row_index().filter(~is_acquired).unique("object", keep="first")
            ranked_rows = ranked_objects.to_frame().join(next_claims, "object", maintain_order="left")
            is_acquired[ranked_rows["index"].head(min(batch_size, target_count - is_acquired.sum()))] = True
            accuracy, ranked_objects = rank_objects(claims.filter(is_acquired).select(_CLAIM_COLUMNS), truth)
        yield accuracy


def read_data_set(directory):
    """Return the claims and truth with integer codes for objects and values, or None if it is unsuitable."""
    claims = pl.read_csv(directory / "claims.csv", infer_schema=False)
    truth = pl.read_csv(directory / "truth.csv", infer_schema=False)
    object_count = claims["object"].n_unique()
    if (
        claims["value"].n_unique() > _MAX_LABEL_COUNT
        or len(truth) < max(_MIN_TRUTH_COUNT, _MIN_TRUTH_SHARE * object_count)
        or len(claims) < _MIN_CLAIMS_PER_OBJECT * object_count
    ):
        return None
    encodings = []
    for column in ("object", "value"):
        ids = claims[column].unique().sort()
        encodings.append(pl.col(column).replace_strict(ids, range(len(ids)), default=None))
    return claims.with_columns(encodings), truth.with_columns(encodings).drop_nulls()


def measure_strategies(claims, truth, seed, budgets):
    """Return each strategy's accuracy at each budget, for one random order of arrival.

    The forecast is troth's measured accuracy at the first budget, plus the rise that it predicts there.
    """
    claims = claims[np.random.default_rng(seed).permutation(len(claims))]
    claims = claims.with_columns(arrival=pl.int_range(pl.len()).over("object"))
    uniform_samples = [claims.filter(pl.col("arrival") < budget) for budget in budgets]
    initial_claims = claims.filter(pl.col("arrival") < _INITIAL_BUDGET).select(_CLAIM_COLUMNS)
    further_counts = [len(sample) - len(initial_claims) for sample in uniform_samples]
    accuracies = list(iter_replay_accuracies(claims, truth, rank_with_troth, budgets))
    return pl.DataFrame(
        {
            "budget": budgets,
            "troth": accuracies,
            "even spread and a vote": [compute_vote_accuracy(sample, truth) for sample in uniform_samples],
            "ActiveLab": iter_replay_accuracies(claims, truth, rank_with_activelab, budgets),
            "forecast": accuracies[0] + troth.resolve(initial_claims).forecast(further_counts)["rise"],
        }
    )


def average_by_budget(tables):
    return pl.concat(tables).group_by("budget", maintain_order=True).mean()


def write_chart(tables, path):
    """Write an HTML page with a subplot of accuracy against budget for each data set in `tables`."""
    row_count = math.ceil(len(tables) / _CHART_COLUMN_COUNT)
    figure = make_subplots(
        row_count, _CHART_COLUMN_COUNT, subplot_titles=list(tables), x_title="Claims an object"
    )
    for index, table in enumerate(tables.values()):
        row, column = divmod(index, _CHART_COLUMN_COUNT)
        for name, color in (_STRATEGY_COLORS | {"forecast": BLUE}).items():
            line = {"color": color, "dash": "solid" if name in _STRATEGY_COLORS else "dot"}
            trace = go.Scatter(x=table["budget"], y=table[name], name=name, line=line, showlegend=index == 0)
            figure.add_trace(trace, row + 1, column + 1)
    figure.update_yaxes(tickformat=".0%").update_layout(template="plotly_white", height=800).write_html(path)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--chart", default="budget.html")
    parser.add_argument("--seeds", dest="seed_count", type=int, default=2)
    parser.add_argument("--most", dest="max_budget", type=int, default=5)
    arguments = parser.parse_args()
    budgets = range(_INITIAL_BUDGET, arguments.max_budget + 1)
    warnings.filterwarnings("ignore", module="cleanlab")
    print_header("set", "claims an object", *_STRATEGY_COLORS, "forecast")
    tables = {}
    for directory in sorted(path.parent for path in arguments.data.glob("*/truth.csv")):
        data_set = read_data_set(directory)
        if data_set is None:
            continue
        tables[directory.name] = average_by_budget(
            measure_strategies(*data_set, seed, budgets) for seed in range(arguments.seed_count)
        )
        for cells in tables[directory.name].rows():
            print_row(directory.name, *cells)
    for cells in average_by_budget(tables.values()).rows():
        print_row("mean", *cells)
    write_chart(tables, arguments.chart)


if __name__ == "__main__":
    main()
