"""The `troth inspect` command."""

from typing import Any

from click import Choice, command, option

from troth.cli import options
from troth.cli.read_options import COMPARISON_ROLE_HELP, COORDINATE_ROLE_HELP, add_read_options
from troth.core.formatting import format_count


@command("inspect")
@options.data_argument
@option(
    "--for",
    "job",
    type=Choice(["resolve", "rank", "leaderboard"]),
    help="The command as whose input to read it. Default: detected.",
)
@options.kind_option
@options.by_option
@options.build_top_option(5)
@options.json_option
@add_read_options("both", COMPARISON_ROLE_HELP | COORDINATE_ROLE_HELP)
def run_inspect(
    data: tuple[str, ...],
    job: str | None,
    kind: str,
    by: str | None,
    max_rows: int,
    as_json: bool,
    read_options: dict[str, Any],
) -> None:
    """Show how an input would be read, without fitting."""
    from troth.cli.terminal import (
        describe_read_summary,
        print_json,
        print_line,
        print_table,
        show_progress_bar,
    )
    from troth.inspection import inspect_input

    with show_progress_bar():
        inspection = inspect_input(list(data), job, kind, by, max_rows, read_options)
    summary = inspection.summary
    if as_json:
        print_json(summary, {"columns": inspection.columns, "rows": inspection.first_rows})
        return
    print_line(f"Format: {summary['format']}, read for troth {summary['job']}.", "bold")
    totals = (format_count(count, noun) for noun, count in summary["totals"].items())
    print_line(f"{format_count(summary['rows_read'], 'row')} read: {', '.join(totals)}.")
    if "kind" in summary:
        print_line("Kind: {kind} ({kind_reason}).".format_map(summary))
    print_line()
    print_table(inspection.columns, "Columns", len(inspection.columns))
    print_table(inspection.first_rows, "First rows", max_rows)
    for line in describe_read_summary({**summary, "ignored_columns": None}):
        print_line(line)
