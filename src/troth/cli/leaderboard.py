"""The `troth leaderboard` command."""

from typing import TYPE_CHECKING, Any

import click
from click import command, option

import troth
from troth.cli import options
from troth.cli.output import CommandOutput, add_output_options
from troth.cli.read_options import COMPARISON_ROLE_HELP, add_read_options

if TYPE_CHECKING:
    from troth.pairwise.result import Leaderboard


@command("leaderboard")
@options.data_argument
@option("--method", default="auto", help="auto or bradley-terry.")
@option(
    "--covariates",
    multiple=True,
    metavar="NAMES",
    help="Control for these, such as length, read from left_length and right_length or the answers' text.",
)
@option(
    "--next", "pair_count", type=click.IntRange(min=1), metavar="N", help="Print N pairs to compare next."
)
@options.max_iter_option
@options.tol_option
@options.threads_option
@options.cluster_option
@add_output_options(input_parameters=["data"])
@add_read_options("comparisons", COMPARISON_ROLE_HELP)
def run_leaderboard(
    data: tuple[str, ...],
    read_options: dict[str, Any],
    output: CommandOutput,
    pair_count: int | None,
    **job_options: Any,
) -> None:
    """Score items from verdicts on pairs of them."""
    if pair_count and (output.as_json or output.quiet):
        raise click.UsageError("--next prints a table, so it cannot be combined with --json or --quiet.")
    with output.show_progress():
        leaderboard = troth.leaderboard(list(data), **job_options, **read_options)
    output.emit_result(leaderboard, lambda: _print_leaderboard(leaderboard, output.max_rows, pair_count))


def _print_leaderboard(leaderboard: "Leaderboard", max_rows: int, pair_count: int | None) -> None:
    """Print the top items, `pair_count` pairs to compare next, and the warnings and findings."""
    import polars as pl

    from troth.cli.terminal import print_line, print_table
    from troth.pairwise.findings import build_findings, build_warnings, describe_comparisons

    rank_interval = pl.format("{}-{}", "best_rank", "worst_rank").alias("could be")
    items = leaderboard.items.select("rank", "item", "score", "low", "high", rank_interval, "comparisons")
    print_table(items, "Items, best first", max_rows)
    if len(leaderboard.covariates):
        print_table(leaderboard.covariates, "Effects of the covariates", len(leaderboard.covariates))
    if pair_count:
        print_table(leaderboard.next_pairs(pair_count), "Pairs to compare next", pair_count)
    print_line(f"{leaderboard.summary['method']}: {describe_comparisons(leaderboard.summary)}.")
    for warning in build_warnings(leaderboard):
        print_line(f"{warning.title} {warning.detail}", "bold")
    for finding in build_findings(leaderboard):
        print_line(finding.title)
