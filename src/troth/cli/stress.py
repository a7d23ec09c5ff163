"""The `troth stress` command."""

from typing import TYPE_CHECKING, Any

from click import command, option

import troth
from troth.cli import options
from troth.cli.output import CommandOutput, add_output_options
from troth.cli.read_options import add_read_options
from troth.reporting.formatting import format_summary_counts

if TYPE_CHECKING:
    from troth.bridging.stress import Stress


@command("stress")
@options.data_argument
@options.build_methods_option("The methods to attack. Default: all but community-notes.")
@option("--most", type=int, help="The most fake accounts. Default: one for each voter.")
@option("--previous", is_flag=True, help="Give each method its unattacked ranking, as in a nightly run.")
@option("--seed", default=0, help="The same seed gives the same fake accounts.")
@options.threads_option
@options.cluster_option
@add_output_options(input_parameters=["data"], exclude=["max_rows"])
@add_read_options("votes")
def run_stress(
    data: tuple[str, ...],
    read_options: dict[str, Any],
    output: CommandOutput,
    methods: list[str],
    **job_options: Any,
) -> None:
    """Count the fake accounts that could replace half the top ten."""
    with output.show_progress():
        result = troth.stress(list(data), methods, **job_options, **read_options)
    output.emit_result(result, lambda: _print_stress_result(result))


def _print_stress_result(result: "Stress") -> None:
    """Print, for each attack goal, the required number of fake accounts by method and attack."""
    import polars as pl

    from troth.cli.terminal import print_line, print_table

    max_accounts = result.summary["most"]
    top_count = result.summary["top"]
    goals_by_column_prefix = {
        "": f"replace half of the top {top_count}",
        "overturn_": f"overturn the top {top_count}",
    }
    for prefix, goal in goals_by_column_prefix.items():
        outcomes = result.needed.select(f"{prefix}accounts", f"{prefix}contested").rows()
        cells = [_format_account_count(count, is_contested, max_accounts) for count, is_contested in outcomes]
        table = result.needed.with_columns(cell=pl.Series(cells)).pivot(
            "attack", index="method", values="cell"
        )
        print_table(table, f"Fake accounts needed to {goal}", len(table))
    votes, voters = format_summary_counts(result.summary, "vote", "voter")
    print_line(f"They were added to a copy of {votes} by {voters}.")
    print_line(
        "Near-ties are cheap to replace. Overturned: half the top sank below the middle, or came from there."
    )
    if result.needed["contested"].any() or result.needed["overturn_contested"].any():
        print_line("Contested: the attack worked, but the method warned that the votes allow two readings.")


def _format_account_count(account_count: int | None, is_contested: bool, max_accounts: int) -> str:
    """Format one table cell. An `account_count` of None means that `max_accounts` did not reach the goal."""
    if account_count is None:
        return f"over {max_accounts:,}"
    return f"{account_count:,} (contested)" if is_contested else f"{account_count:,}"
