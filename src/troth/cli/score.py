"""The `troth score` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import UsageError, argument, command, option

import troth
from troth.cli import options
from troth.cli.output import CommandOutput, add_output_options
from troth.cli.rank import print_ranked_items
from troth.cli.read_options import COMPARISON_ROLE_HELP, COORDINATE_ROLE_HELP, add_read_options
from troth.cli.resolve import print_answers
from troth.reporting.formatting import format_summary_counts

if TYPE_CHECKING:
    from troth.base.result import Scored


@command("score")
@options.result_directory_argument
@argument("data", nargs=-1, help="Files, a folder, a database URL, or - for standard input.")
@option("--features", metavar="FILE", help="The new objects' features, if the resolution had features.")
@option("--predictions", metavar="FILE", help="A model's probabilities, if the resolution had them.")
@option("--by", metavar="COLUMN|FILE", help="The new objects' slices, if the resolution had slices.")
@add_output_options(input_parameters=["data", "result_directory", "by", "features", "predictions"])
@add_read_options("both", COMPARISON_ROLE_HELP | COORDINATE_ROLE_HELP)
def run_score(
    result_directory: Path,
    data: tuple[str, ...],
    read_options: dict[str, Any],
    output: CommandOutput,
    **resolution_options: str | None,
) -> None:
    """Judge new items or objects by a saved result, without a refit."""
    resolution_inputs = {name: path for name, path in resolution_options.items() if path is not None}
    if not data and not resolution_inputs:
        raise UsageError("Missing argument 'DATA...'.")
    with output.show_progress():
        result = troth.load(result_directory)
        if resolution_inputs and not isinstance(result, troth.Resolution):
            raise UsageError(f"--{next(iter(resolution_inputs))} applies only to a result of troth resolve.")
        scored = result.apply(list(data), **resolution_inputs, **read_options)
    output.emit_result(scored, lambda: _print_scores(scored, output.max_rows))


def _print_scores(scored: "Scored", max_rows: int) -> None:
    """Print the output of a saved resolution, leaderboard or ranking on new data."""
    from troth.cli.terminal import print_line, print_table

    if "answers" in scored.tables:
        print_answers(scored.tables["answers"], scored.tables["answers"], "Answers", max_rows)
        return
    if "comparisons" in scored.summary:
        print_table(scored.table, "Items, best first", max_rows)
        return
    print_ranked_items(scored.tables["items"], max_rows)
    summary = scored.summary
    votes, voters = format_summary_counts(summary, "vote", "voter")
    print_line(f"{summary['method']}: {votes} by {voters}, {summary['unknown_voters']:,} of them new.")
    if summary["contested"]:
        print_line("The saved ranking is contested, so these scores are too.", "bold")
