"""`troth.compare`: runs several methods on one input and tabulates their differences."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, NamedTuple

import polars as pl

from troth.base.execution import (
    build_read_options,
    get_choice,
    normalize_choice,
    open_executor,
    record_input_files,
)
from troth.base.result import Result
from troth.bridging.api import apply_method_filter, build_ranking
from troth.bridging.fit import MAX_DIMS, RankingMethod, RankSettings
from troth.bridging.methods.registry import METHODS
from troth.bridging.votes import VoteNetwork, load_votes
from troth.comparison.summary import ClaimComparisonSummary, ComparisonSummary, VoteComparisonSummary
from troth.core.convergence import StoppingCriteria
from troth.core.errors import InputError
from troth.core.executor import Executor
from troth.io import detect_input_type
from troth.reporting.components import Report
from troth.truth.api import fit_partial_resolution
from troth.truth.comparators import NUMERIC_COMPARATOR, ColumnComparator
from troth.truth.inputs import prepare_task
from troth.truth.kinds.base import Kind
from troth.truth.kinds.registry import ANY_KIND_SCHEMA, DEFAULT_METHOD, METHOD_KINDS
from troth.truth.metrics import METRIC_NAMES, AnswerEvaluation

# These operators exist to satisfy axioms, and are compared only if they are requested by name.
_THEORETICAL_METHODS = ("sc-voting", "refined-voting", "unbounded-sums")
_DEFAULT_RANKING_METHODS = ("bridge", "intercept", "entropy-2", "entropy-3")
_TOP_ITEM_COUNT = 10  # items in the top whose overlap is measured


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """The results of several methods on one input.

    Attributes
    ----------
    methods : DataFrame
        One row per method, with its accuracy metrics if true values were given.
    agreement : DataFrame
        One row per ordered pair of methods.
    disagreements : DataFrame
        Each method's answer or rank, for the objects or items on which the methods differ.
    summary : dict
        Statistics of the input, and the methods that were skipped.
    """

    summary: ComparisonSummary
    methods: pl.DataFrame
    agreement: pl.DataFrame
    disagreements: pl.DataFrame
    extras: dict[str, pl.DataFrame]  # "calibration" for graded claims, "scores" for votes

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        return {
            "methods": self.methods,
            "agreement": self.agreement,
            "disagreements": self.disagreements,
            **self.extras,
        }

    def _build_report(self) -> Report:
        from troth.comparison.report import build_comparison_report

        return build_comparison_report(self.summary, self.tables)

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(self.methods['method'])} on {self.summary['of']}>"


class _MethodRuns(NamedTuple):
    """The outcome of running each method."""

    tables: dict[str, pl.DataFrame]  # the answers or items of each method that finished
    seconds: list[float]  # wall-clock time, in the order of `tables`
    skipped: dict[str, str]  # the error message of each method that rejected the input


@record_input_files
def compare(
    data: Any,
    truth: Any = None,
    methods: Sequence[str] | None = None,
    kind: str = "auto",
    *,
    exact: bool = False,
    threads: int | None = None,
    cluster: Any = None,
    **reading: Any,
) -> Comparison:
    """Run several methods on the same claims or votes.

    Parameters
    ----------
    data : path, paths, directory, table or rows
        Claims or votes, which are distinguished by their columns.
    truth : mapping, table or path, optional
        The true values of some objects. They are used only for evaluation, and no method receives them.
    methods : sequence of str, optional
        Names that `resolve` or `rank` takes. For votes, a name may end in `dims`, and the default is
        "bridge", "intercept", "entropy-2" and "entropy-3". For claims, it is all methods of the kind except
        "sc-voting", "refined-voting" and "unbounded-sums".
    kind, exact, threads, cluster, **reading
        As for `resolve`.

    Returns
    -------
    Comparison
        Each method's metrics and run time, the agreement of each pair, and where they differ.

    Examples
    --------
    >>> troth.compare("demo/claims.csv", "demo/truth.csv", ["voting", "auto"]).methods["method"].to_list()
    ['auto', 'voting']
    """
    data = list(data) if isinstance(data, Iterator) else data  # it may be read twice
    requested_names = list(dict.fromkeys([methods] if isinstance(methods, str) else methods or ()))
    is_claims = (
        truth is not None
        or kind != "auto"
        or detect_input_type(data, build_read_options(reading, ANY_KIND_SCHEMA)) == "claims"
    )
    with open_executor(threads, cluster) as executor:
        if is_claims:
            return _compare_on_claims(data, truth, requested_names, kind, exact, executor, reading)
        needs_details = any(_parse_ranking_method(name)[0].reads_rating_details for name in requested_names)
        options = replace(build_read_options(reading), rating_details=needs_details)
        return _compare_on_votes(load_votes(data, executor, options), requested_names)


def _compare_on_claims(
    data: Any,
    truth: Any,
    requested_names: list[str],
    kind_name: str,
    exact: bool,
    executor: Executor,
    read_keywords: dict[str, Any],
) -> Comparison:
    """Resolve the claims in `data` by each method, and evaluate the answers if `truth` is given."""
    method_names = [normalize_choice("method", name, METHOD_KINDS) for name in requested_names]
    options = build_read_options(read_keywords, ANY_KIND_SCHEMA)
    # Passing no known answers also withholds those that the input marks, which every method would get right.
    task = prepare_task(
        data, method_names or [DEFAULT_METHOD], kind_name, [], StoppingCriteria(), exact, executor, options
    )
    kind = task.kind
    true_values = None if truth is None else kind.read_truth(truth, options)
    runs = _run_methods(
        method_names or [name for name in kind.methods if name not in _THEORETICAL_METHODS],
        lambda name: fit_partial_resolution(name, task).answers,
        allow_skipping=not requested_names,
    )
    answers = pl.DataFrame(
        {"object": task.claims.objects}
        | {name: kind.format_answers(table) for name, table in runs.tables.items()}
    )
    evaluations = {}
    extras = {}
    if true_values is not None:
        evaluations = {
            name: AnswerEvaluation(table, true_values, kind, task.claims.values, exact)
            for name, table in runs.tables.items()
        }
        extras["calibration"] = pl.concat(
            evaluation.compute_calibration().select(pl.lit(name).alias("method"), pl.all())
            for name, evaluation in evaluations.items()
        )
    agreement = _compute_pairwise_agreement(answers, kind.comparator)
    disagreements = _select_disagreements(answers, kind.comparator.compute_disagreement(list(runs.tables)))
    summary: ClaimComparisonSummary = {
        "job": "compare",
        "of": "claims",
        **task.claims.read_summary,
        "kind": kind.name,
        "kind_reason": task.notes["kind_reason"],
        "exact_values": task.claims.exact,
        "claims": task.claims.n_claims,
        "sources": len(task.claims.sources),
        "objects": len(answers),
        "gold": 0 if true_values is None else len(true_values),
        "disputed": len(disagreements),
        "skipped": runs.skipped,
    }
    return Comparison(summary, _build_metric_table(runs, evaluations, kind), agreement, disagreements, extras)


def _build_metric_table(
    runs: _MethodRuns, evaluations: dict[str, AnswerEvaluation], kind: Kind
) -> pl.DataFrame:
    """Return `Comparison.methods` for claims, best method first. Without evaluations, metrics are null."""
    rows = [
        {"method": name, "differs": int(answers.select(kind.mark_baseline_differences().sum()).item())}
        | (evaluations[name].compute_metrics() if evaluations else {})
        for name, answers in runs.tables.items()
    ]
    metric_types = dict.fromkeys([*METRIC_NAMES, *kind.get_metric_expressions()], pl.Float64)
    schema = {"method": pl.String, **metric_types, "differs": pl.Int64}
    table = pl.DataFrame(rows, schema).with_columns(seconds=pl.Series(runs.seconds))
    return table.sort(
        kind.primary_metric, descending=kind.is_higher_metric_better, nulls_last=True, maintain_order=True
    )


def _compare_on_votes(network: VoteNetwork, requested_names: list[str]) -> Comparison:
    """Rank the items of `network` by each method. The first method is the reference for the others."""
    methods_and_dims = {
        name: _parse_ranking_method(name) for name in requested_names or _DEFAULT_RANKING_METHODS
    }
    runs = _run_methods(
        list(methods_and_dims),
        lambda name: _rank_items(network, *methods_and_dims[name]),
        allow_skipping=not requested_names,
    )
    method_names = list(runs.tables)
    reference_name = method_names[0]
    scores = _join_scores(network, runs.tables).sort(
        reference_name, descending=True, nulls_last=True, maintain_order=True
    )
    ranks = scores.with_columns(pl.col(method_names).rank("min", descending=True).cast(pl.Int64))
    top_sets = [set(items["item"].head(_TOP_ITEM_COUNT)) for items in runs.tables.values()]
    method_table = pl.DataFrame(
        {
            "method": method_names,
            "correlation": [
                scores.select(NUMERIC_COMPARATOR.compute_agreement(reference_name, name)).item()
                for name in method_names
            ],
            "top_overlap": [len(top_set & top_sets[0]) / max(len(top_sets[0]), 1) for top_set in top_sets],
            "seconds": runs.seconds,
        },
        schema_overrides={"correlation": pl.Float64},
    )
    summary: VoteComparisonSummary = {
        "job": "compare",
        "of": "votes",
        **network.read_summary,
        "votes": network.vote_count,
        "voters": len(network.voter_ids),
        "items": len(network.item_ids),
        "skipped": runs.skipped,
    }
    agreement = _compute_pairwise_agreement(scores.select("item", *method_names), NUMERIC_COMPARATOR)
    disagreements = _select_disagreements(ranks, NUMERIC_COMPARATOR.compute_disagreement(method_names))
    return Comparison(summary, method_table, agreement, disagreements, {"scores": scores})


def _parse_ranking_method(name: str) -> tuple[RankingMethod, int | None]:
    """Split a name such as "entropy-3" into its method and its `dims`, which is None without a suffix."""
    method_name, _, dims = str(name).partition("-")
    if dims and dims not in map(str, range(1, MAX_DIMS + 1)):
        raise InputError(
            f"In the method {name!r}, the suffix must be a number of dimensions "
            f"from 1 to {MAX_DIMS}, not {dims!r}."
        )
    return get_choice("method", method_name, METHODS), int(dims) if dims else None


def _rank_items(network: VoteNetwork, method: RankingMethod, dims: int | None) -> pl.DataFrame:
    """Fit `method`, and return the `items` table of its ranking."""
    network = apply_method_filter(network, method)
    return build_ranking(network, method.name, method.fit(network, RankSettings(dims=dims))).items


def _join_scores(network: VoteNetwork, item_tables: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Return one row per item and one score column per method, null where the method filtered it out."""
    scores = pl.DataFrame({"item": network.item_ids})
    metadata = network.item_metadata
    if metadata is not None:
        scores = scores.hstack(metadata.select(name for name in ("text", "x_status") if name in metadata))
    for name, items in item_tables.items():
        scores = scores.join(
            items.select("item", pl.col("score").alias(name)), "item", "left", maintain_order="left"
        )
    return scores


def _run_methods(
    names: list[str], run_method: Callable[[str], pl.DataFrame], allow_skipping: bool
) -> _MethodRuns:
    """Call and time `run_method` once for each distinct name.

    With `allow_skipping`, a method other than the first that raises InputError is recorded as skipped.
    """
    runs = _MethodRuns({}, [], {})
    for name in dict.fromkeys(names):
        start_time = time.perf_counter()
        try:
            runs.tables[name] = run_method(name)
            runs.seconds.append(time.perf_counter() - start_time)
        except InputError as error:
            if not allow_skipping or name == names[0]:
                raise
            runs.skipped[name] = str(error)
    return runs


def _compute_pairwise_agreement(table: pl.DataFrame, comparator: ColumnComparator) -> pl.DataFrame:
    """Return the agreement of each ordered pair of columns of `table`, whose first column holds ids."""
    rows = [
        (first, second, table.select(comparator.compute_agreement(first, second)).item())
        for first, second in permutations(table.columns[1:], 2)
    ]
    return pl.DataFrame(
        rows, {"method": pl.String, "other": pl.String, "agreement": pl.Float64}, orient="row"
    )


def _select_disagreements(table: pl.DataFrame, disagreement: pl.Expr) -> pl.DataFrame:
    """Return the rows of `table` with a positive `disagreement`, largest first."""
    return table.filter(disagreement > 0).sort(disagreement, descending=True, maintain_order=True)
