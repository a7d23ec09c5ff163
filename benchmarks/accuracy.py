"""Measures the accuracy and calibration of the resolvers on real claims, for docs/accuracy.md.

    python -m benchmarks.accuracy DATA [--standard] [--known]

DATA has a directory for each data set, with claims.csv (source, object, value) and truth.csv (object, value).
It may have peers.csv (dataset, method, accuracy, mae, ece, logloss) with other programs' results.
"""

import argparse
from pathlib import Path

import polars as pl

import troth

MIN_TRUE_ANSWERS = 100  # a data set with fewer is too noisy to count in the means
KNOWN_ANSWER_COUNT = 100  # true answers that --known passes to `auto`
KNOWN_SAMPLE_SEEDS = range(3)

# The name in peers.csv of each standard method.
PEER_METHOD_NAMES = {
    "average-log": "truthdiscovery AverageLog",
    "investment": "truthdiscovery Investment",
    "pooled-investment": "truthdiscovery PooledInvestment",
    "truthfinder": "truthdiscovery TruthFinder",
    "crh": "CRH (own)",
    "dawid-skene": "crowd-kit DawidSkene",
    "bwa": "BWA",
}
PEER_SCHEMA = {
    "dataset": pl.String,
    "method": pl.String,
    "accuracy": pl.Float64,
    "mae": pl.Float64,
    "ece": pl.Float64,
    "logloss": pl.Float64,
}


def find_data_sets(data_directory):
    """Return {name: directory} for the subdirectories that have a truth.csv, in name order."""
    return {path.parent.name: path.parent for path in sorted(data_directory.glob("*/truth.csv"))}


def read_data_set(directory):
    """Return the claims and the true answers, with every column as text."""
    claims = pl.read_csv(directory / "claims.csv", infer_schema=False)
    truth = pl.read_csv(directory / "truth.csv", infer_schema=False)
    return claims, truth


def read_peer_results(path):
    """Return the peers' metrics, which have no rows if `path` does not exist."""
    if not path.exists():
        return pl.DataFrame(schema=PEER_SCHEMA)
    return pl.read_csv(path, schema_overrides=PEER_SCHEMA).select(list(PEER_SCHEMA))


def evaluate_method(directory, method="auto", kind="auto"):
    """Return the data set's name and kind, and the metrics of `method` on it."""
    result = troth.resolve(directory / "claims.csv", method, kind)
    reported_kind = result.summary["kind"].replace("ratings", "labels")  # the peers treat ratings as labels
    return {"dataset": directory.name, "kind": reported_kind, **result.grade(directory / "truth.csv")}


def print_table(title, table):
    with pl.Config(
        tbl_formatting="MARKDOWN", tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, fmt_str_lengths=60
    ):
        pl.Config.set_float_precision(3).set_tbl_hide_column_data_types().set_tbl_hide_dataframe_shape()
        print(f"\n{title}\n\n{table}")


def print_kind_tables(kind, data_sets, auto_results, peer_results):
    """Print the metrics of `auto` on the data sets of `kind`, with the baseline's and the best peer's."""
    is_numeric = kind == "numbers"
    metric = "mean_error" if is_numeric else "accuracy"
    peer_metric = "mae" if is_numeric else "accuracy"
    baseline_method = "median" if is_numeric else "voting"

    table = auto_results.filter(kind=kind).drop("kind", "coverage")
    baseline_scores = [evaluate_method(data_sets[name], baseline_method)[metric] for name in table["dataset"]]
    table = table.select(column for column in table if column.count())  # drops the metrics of other kinds
    table = table.with_columns(pl.Series(baseline_method, baseline_scores))
    best_peers = (
        peer_results.sort(peer_metric, "method", descending=[not is_numeric, False])
        .unique("dataset", keep="first")
        .select("dataset", best=peer_metric, best_peer="method")
    )
    table = table.join(best_peers, "dataset", "left").sort("dataset")
    print_table(kind, table)
    if not is_numeric:
        print_mean_tables(kind, table.filter(pl.col("gold") >= MIN_TRUE_ANSWERS), peer_results)


def print_mean_tables(kind, table, peer_results):
    """Print the means over the data sets of `table`, and those of each peer that has results for all."""
    print_table(f"{kind}, means", table.select(pl.col(pl.Float64).mean()))
    peer_means = (
        peer_results.join(table, "dataset", "semi")
        .group_by("method")
        .agg(pl.len(), pl.col("accuracy", "ece", "logloss").mean())
    )
    print_table(f"{kind}, peers' means", peer_means.filter(len=len(table)).sort("accuracy", descending=True))


def print_known_answer_table(data_sets, auto_results):
    """Print mean metrics over random samples of known answers, evaluated on the remaining true answers."""
    rows = []
    large_sets = auto_results.filter(pl.col("gold") >= 3 * KNOWN_ANSWER_COUNT)
    for name, kind in large_sets.select("dataset", "kind").rows():
        claims, truth = read_data_set(data_sets[name])
        metric = "mean_error" if kind == "numbers" else "accuracy"
        requested_kind = kind if kind == "numbers" else "auto"
        baseline = troth.resolve(claims, kind=requested_kind)
        for seed in KNOWN_SAMPLE_SEEDS:
            shuffled = truth.sample(fraction=1, shuffle=True, seed=seed)
            known = shuffled[:KNOWN_ANSWER_COUNT]
            held_out = shuffled[KNOWN_ANSWER_COUNT:]
            metrics = troth.resolve(claims, kind=requested_kind, known=known).grade(held_out)
            rows.append(
                {
                    "dataset": name,
                    "kind": kind,
                    "alone": baseline.grade(held_out)[metric],
                    "known": metrics[metric],
                    "calibration_error": metrics["calibration_error"],
                    "within_interval": metrics["within_interval"],
                }
            )
    columns = ["dataset", "kind", "alone", "known", "calibration_error", "within_interval"]
    table = pl.DataFrame(rows, columns, infer_schema_length=None)
    means = table.group_by("dataset", "kind", maintain_order=True).mean()
    print_table(f"With {KNOWN_ANSWER_COUNT} known answers", means)


def print_standard_method_table(data_sets, peer_results):
    """Print each standard method's mean accuracy beside that of a peer's implementation."""
    rows = []
    for method, peer_name in PEER_METHOD_NAMES.items():
        peer_rows = peer_results.filter(method=peer_name).drop_nulls("accuracy")
        accuracies = [evaluate_method(data_sets[name], method)["accuracy"] for name in peer_rows["dataset"]]
        mean_accuracy = pl.Series(accuracies, dtype=pl.Float64).mean()
        rows.append((method, len(accuracies), mean_accuracy, peer_rows["accuracy"].mean(), peer_name))
    columns = ["method", "sets", "troth", "peer", "peer's name"]
    print_table("Standard methods", pl.DataFrame(rows, columns, orient="row"))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--standard", action="store_true", help="also run the standard methods")
    parser.add_argument(
        "--known", action="store_true", help=f"also give auto {KNOWN_ANSWER_COUNT} of the true answers"
    )
    parser.add_argument("--ignore", action="append", default=[], help="a method of peers.csv to leave out")
    arguments = parser.parse_args()
    data_sets = find_data_sets(arguments.data)
    if not data_sets:
        parser.error(f"{arguments.data} has no subdirectory with a truth.csv")
    peer_results = read_peer_results(arguments.data / "peers.csv").filter(
        pl.col("dataset").is_in(list(data_sets)), ~pl.col("method").is_in(arguments.ignore)
    )
    numeric_sets = set(peer_results.drop_nulls("mae")["dataset"])
    rows = [
        evaluate_method(directory, kind="numbers" if name in numeric_sets else "auto")
        for name, directory in data_sets.items()
    ]
    auto_results = pl.DataFrame(rows, infer_schema_length=None)
    for kind in auto_results["kind"].unique().sort():
        print_kind_tables(kind, data_sets, auto_results, peer_results)
    if arguments.known:
        print_known_answer_table(data_sets, auto_results)
    if arguments.standard:
        print_standard_method_table(data_sets, peer_results)


if __name__ == "__main__":
    main()
