"""The `troth resolve` command."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from click import command, option

import troth
from troth.cli import options
from troth.cli.output import CommandOutput, add_output_options
from troth.cli.read_options import COORDINATE_ROLE_HELP, add_read_options
from troth.core.formatting import format_count
from troth.reporting.formatting import format_claim_totals

if TYPE_CHECKING:
    import polars as pl

    from troth.truth.result import Resolution

_METHOD_HELP = (
    "auto, voting, sc-voting, refined-voting, sums, unbounded-sums, average-log, investment, "
    "pooled-investment, truthfinder, crh, dawid-skene, bwa, mean or median."
)

_MAX_PANEL_SOURCES = 40  # a larger crowd is reviewed only on request, as that takes longer than the fit

# Metrics that are not printed as a name and a number of 3 significant digits.
_METRIC_TEMPLATES = {
    "mean_error": "mean absolute error {:.3g}",
    "within_interval": "{:.0%} inside their 90% intervals",
}

# The optional tables in `Resolution.extras`, in the order in which they are printed.
_EXTRA_TABLE_TITLES = {
    "confusion": "Confusion",
    "agreement": "Agreement",
    "label_agreement": "Agreement on each label",
    "pair_agreement": "Agreement of each pair",
    "source_review": "Without each source, least useful first",
    "soft_labels": "Soft labels",
    "label_distribution": "How a further source would answer",
}


@command("resolve")
@options.data_argument
@option("--method", default="auto", help=_METHOD_HELP)
@options.kind_option
@option("--known", metavar="FILE", help="A table of object and value, for answers that you know.")
@options.by_option
@option("--predictions", metavar="FILE", help="A model's probabilities for each object and label.")
@option(
    "--features",
    metavar="FILE",
    help="A table of object with numeric columns or text, to train a classifier on. Or the name of the "
    "claims' column of text, which is 'text' in a labelling tool's export.",
)
@option(
    "--encoder",
    metavar="MODEL",
    help="A sentence-embedding model's name or directory. By default, text becomes n-grams.",
)
@option("--truth", metavar="FILE", help="True values to grade the answers by. The fit never sees them.")
@option("--confusion", "include_confusion", is_flag=True, help="Add each source's confusion matrix.")
@option(
    "--agreement",
    "include_agreement",
    is_flag=True,
    help="Add the agreement overall, on each label and of each pair.",
)
@option(
    "--review-sources",
    "include_source_review",
    is_flag=True,
    help="Add what the answers would lose without each source.",
)
@option(
    "--soft-labels",
    "include_soft_labels",
    is_flag=True,
    help="Add the probabilities, with a column for each label.",
)
@option(
    "--label-distribution",
    "include_label_distribution",
    is_flag=True,
    help="Add how a further source would label each object.",
)
@options.exact_option
@options.max_iter_option
@options.tol_option
@options.threads_option
@options.cluster_option
@add_output_options(input_parameters=["data", "known", "by", "predictions", "features", "truth"])
@add_read_options(
    "claims", {"text": "Each object's text, in --features or else in the claims."} | COORDINATE_ROLE_HELP
)
def run_resolve(
    data: tuple[str, ...],
    read_options: dict[str, Any],
    output: CommandOutput,
    truth: str | None,
    include_confusion: bool,
    include_agreement: bool,
    include_source_review: bool,
    include_soft_labels: bool,
    include_label_distribution: bool,
    **job_options: Any,
) -> None:
    """Settle conflicting claims: the true values, and whom to trust."""
    import polars as pl

    from troth.truth.metrics import read_true_values

    with output.show_progress():
        result = troth.resolve(list(data), **job_options, **read_options)
        ground_truth = None if truth is None else read_true_values(result, truth)
        extra_tables = {}
        if include_confusion:
            extra_tables["confusion"] = result.confusion()
        if include_agreement:
            extra_tables["agreement"] = result.agreement
            if result.kind.supports_feature("label_agreement"):
                extra_tables["label_agreement"] = result.label_agreement()
            if result.kind.supports_feature("pair_agreement"):
                extra_tables["pair_agreement"] = result.pair_agreement()
        if include_source_review:
            extra_tables["source_review"] = result.review_sources(ground_truth)
        if include_soft_labels:
            probabilities = result.soft_labels().select(pl.all().name.prefix("p_"))
            extra_tables["soft_labels"] = result.answers.select("object").hstack(probabilities)
        if include_label_distribution:
            extra_tables["label_distribution"] = result.label_distribution
        result = replace(result, extras=result.extras | extra_tables)
        if ground_truth is not None:
            result = replace(result, summary={**result.summary, "grades": result.grade(ground_truth)})
    output.emit_result(result, lambda: _print_resolution(result, output.max_rows), ground_truth)


def _print_resolution(result: "Resolution", max_rows: int) -> None:
    """Print any comparison of slices, the inter-source agreement, the tables and the summary."""
    from troth.cli.terminal import print_line

    if result.contested:
        _print_dispute(result, max_rows)
    _print_shares(result, max_rows)
    alpha_text, interpretation = result.agreement_in_words()
    print_line(f"{alpha_text}.", "bold")
    print_line(interpretation)
    print_line()
    _print_resolution_tables(result, max_rows)
    _print_resolution_summary(result)


def _print_dispute(result: "Resolution", max_rows: int) -> None:
    """Print the two readings of a contested result, and the objects whose true values would decide."""
    from troth.cli.terminal import print_line
    from troth.truth.contested import describe_dispute, format_contested_headline

    print_line(f"{format_contested_headline(result)}.", "bold")
    print_line(describe_dispute(result))
    print_line("Look up a few of these objects, and resolve again with their true values as --known.")
    print_line()
    print_answers(result.extras["to_label"], result.answers, "To label", max_rows)


def print_answers(table: "pl.DataFrame", answers: "pl.DataFrame", title: str, max_rows: int) -> None:
    """Print `table`, with estimates rounded to the precision that the intervals in `answers` allow."""
    from troth.cli.terminal import print_table
    from troth.truth.estimate_rounding import round_estimates

    columns = [name for name in ("value", "alternative", "low", "high", "vote") if name in table]
    print_table(round_estimates(table, columns, answers), title, max_rows, columns)


def _print_shares(result: "Resolution", max_rows: int) -> None:
    """Print the statement on the shares, and their table, if there are known answers or slices."""
    from troth.cli.terminal import print_line, print_table
    from troth.truth import share_summary
    from troth.truth.prevalence import CORRECTED_NOTE

    if not share_summary.has_reported_shares(result):
        return
    has_intervals = result.shares["low"].count() > 0
    if statement := share_summary.describe_shares(result):
        print_line(f"{statement.headline}.", "bold")
        print_line(statement.detail)
        if not has_intervals:
            print_line("To draw a sample, add --out DIR and run: troth next DIR --random")
        print_line()
    comparison = share_summary.build_slice_comparison(result)
    table = result.shares if comparison is None else comparison.estimates
    title = "Shares"
    if not result.kind.has_labels or (comparison is not None and comparison.label is None):
        title = "Means"
        table = table.drop("value").rename({"share": "mean"})
    print_table(
        table.drop("note"), f"{title}, {CORRECTED_NOTE if has_intervals else table['note'][0]}", max_rows
    )


def _print_resolution_tables(result: "Resolution", max_rows: int) -> None:
    """Print the answers, the sources, and each optional table that `result` has."""
    from troth.cli.terminal import print_line, print_table
    from troth.truth.contested import CONTESTED_REVIEW_WARNING
    from troth.truth.tables import describe_ranking, has_skill

    kind = result.kind
    answer_columns = [
        "object",
        "value",
        *kind.coordinates,
        "probability",
        "low",
        "high",
        kind.consensus_column,
        "claims",
    ]
    print_answers(result.answers.select(answer_columns), result.answers, "Answers", max_rows)
    if len(result.answers) > max_rows:
        uncertain_answers = result.doubtful(min(max_rows, 5))
        print_answers(
            uncertain_answers.select(answer_columns), result.answers, "Most worth another opinion", max_rows
        )
    has_copying = len(result.extras.get("copying", ())) > 0
    source_columns = ["source", "trust", "low", "high", "claims"]
    if has_skill(result.sources):
        source_columns.insert(1, "skill")
    source_columns += [name for name in ("alternative_trust", "bias") if name in result.sources]
    if has_copying:
        source_columns.append("independence")
    source_title = f"Sources, most {describe_ranking(result.sources)} first"
    if result.contested:
        source_title += " if the answers are right"
    print_table(result.sources.select(source_columns), source_title, max_rows)
    _print_trust_warning(result)
    if has_copying:
        _print_copying(result, min(max_rows, 5))
    for name, title in _EXTRA_TABLE_TITLES.items():
        if name in result.extras:
            if name == "source_review" and result.contested and "grades" not in result.summary:
                print_line(CONTESTED_REVIEW_WARNING, "bold")
            print_table(result.extras[name], title, max_rows)


def _print_copying(result: "Resolution", max_rows: int) -> None:
    """Print the suspected pairs. A contested result gets a table for each reading."""
    from troth.cli.terminal import print_table

    pairs = result.copying
    if not result.contested:
        print_table(pairs, "Suspected of copying", max_rows)
        return
    for other_reading, condition in (
        ("alternative", "the answers are"),
        ("leading", "the alternative reading is"),
    ):
        rows = pairs.filter(pairs["reading"] != other_reading).drop("reading")
        if len(rows):
            print_table(rows, f"Suspected of copying, if {condition} right", max_rows)


def _print_trust_warning(result: "Resolution") -> None:
    """Say if trust depends on the reading, or if the most trusted source is not the best."""
    from troth.cli.terminal import print_line
    from troth.truth.contested import describe_contested_trust
    from troth.truth.diagnostics.source_ablation import (
        describe_misleading_trust,
        describe_skill_order,
        review_sources_for_summary,
    )
    from troth.truth.tables import has_skill

    warning: tuple[str, str] | None
    if result.contested:
        warning = describe_contested_trust(result)
    elif has_skill(result.sources):
        warning = describe_skill_order(result.sources)
    else:
        review = result.extras.get("source_review")
        is_panel = result.kind.has_labels and len(result.sources) <= _MAX_PANEL_SOURCES
        if review is None and is_panel and result.summary["known"]:
            review = review_sources_for_summary(result, None)
        warning = describe_misleading_trust(result, review)
    if warning:
        print_line("{}. {}".format(*warning))
        print_line()


def _print_resolution_summary(result: "Resolution") -> None:
    """Print the input's size and kind, the effect of any predictions, and any evaluation metrics."""
    from troth.cli.terminal import print_line, print_note
    from troth.truth.features.description import describe_features

    summary = result.summary
    print_line(f"{summary['method']}: {format_claim_totals(summary)}.")
    print_line("Read as {kind} ({kind_reason}).".format_map(summary))
    overruled_text = f"Answers that {result.kind.overruled_description}: {summary['differs_from_vote']:,}."
    if tie_count := len(result.answers.filter(result.kind.mark_baseline_differences(), overruled=False)):
        overruled_text += (
            f" With {tie_count:,} more where the vote is tied, "
            f"{summary['differs_from_vote'] + tie_count:,} differ from it."
        )
    print_line(overruled_text)
    if prediction_summary := summary.get("predictions"):
        template = "The model has weight {weight:.2f}. Answers changed: {changed:,}. Its own: {unclaimed:,}."
        print_line(template.format_map(prediction_summary))
        if prediction_summary["repeats_claims"]:
            print_line(
                "It repeats the claims that it was trained on. Give out-of-sample predictions.", "bold"
            )
    if feature_summary := summary.get("features"):
        print_line(". ".join(describe_features(feature_summary)))
    if metrics := summary.get("grades"):
        print_line(_describe_metrics(metrics))
    if missing_count := summary.get("known_not_found"):
        print_note(f"Left out {missing_count:,} of the known answers: their objects are not in the claims.")


def _describe_metrics(metrics: Mapping[str, Any]) -> str:
    """Describe the result of `Resolution.grade`: the number of checked objects, and each metric."""
    checked_count = round(metrics["gold"] * metrics["coverage"])
    metric_texts = (
        _METRIC_TEMPLATES.get(name, name.replace("_", " ") + " {:.3g}").format(value)
        for name, value in metrics.items()
        if value is not None and name not in ("gold", "coverage")
    )
    text = f"Against the true values of {format_count(checked_count, 'object')}: {', '.join(metric_texts)}."
    if unanswered_count := metrics["gold"] - checked_count:
        text += f" Objects with a true value and no answer: {unanswered_count:,}."
    return text
