"""The `troth compare` command."""

from typing import TYPE_CHECKING, Any

from click import command, option

import troth
from troth.cli import options
from troth.cli.output import CommandOutput, add_output_options
from troth.cli.read_options import COORDINATE_ROLE_HELP, add_read_options
from troth.core.formatting import format_count

if TYPE_CHECKING:
    from troth.comparison.api import Comparison


@command("compare")
@options.data_argument
@option("--truth", metavar="FILE", help="A table of object and true value, to grade the methods by.")
@options.build_methods_option("The methods to include. Default: the usual ones.")
@options.kind_option
@options.exact_option
@options.threads_option
@options.cluster_option
@add_output_options(input_parameters=["data", "truth"])
@add_read_options("both", COORDINATE_ROLE_HELP)
def run_compare(
    data: tuple[str, ...],
    read_options: dict[str, Any],
    output: CommandOutput,
    truth: str | None,
    methods: list[str],
    **job_options: Any,
) -> None:
    """Run several methods on the same claims or votes."""
    with output.show_progress():
        comparison = troth.compare(list(data), truth, methods, **job_options, **read_options)
    output.emit_result(comparison, lambda: _print_comparison(comparison, output.max_rows))


def _print_comparison(comparison: "Comparison", max_rows: int) -> None:
    """Print the table of methods, their disagreements, and the methods that were skipped."""
    from troth.cli.terminal import print_line, print_note, print_table

    summary = comparison.summary
    methods = comparison.methods
    disagreements = comparison.disagreements
    if summary["of"] == "votes":
        print_table(methods, f"Methods, beside {methods['method'][0]}", len(methods))
        disagreements_title = "Each method's place for the items that they dispute most"
    else:
        print_table(methods, "Methods, best first" if summary["gold"] else "Methods", len(methods))
        disagreements_title = "Objects that the methods dispute most"
    if disagreements.is_empty():
        print_line("The methods agree throughout.")
    elif summary["of"] == "claims" and summary["gold"]:
        object_total = format_count(summary["objects"], "object")
        print_line(f"The methods disagree on {summary['disputed']:,} of {object_total}.")
    else:
        print_table(disagreements, disagreements_title, max_rows)
    for method, reason in summary["skipped"].items():
        print_note(f"Skipped {method}: {reason}")
