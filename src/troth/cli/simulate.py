"""The `troth simulate` command."""

from typing import TYPE_CHECKING, Any

from click import argument, command, option

import troth
from troth.cli.output import CommandOutput, add_output_options
from troth.core.formatting import format_count
from troth.reporting.formatting import format_summary_counts

if TYPE_CHECKING:
    from troth.bridging.simulation.api import Simulation


@command("simulate")
@argument("scenario", required=False, help="Leave it out to list the scenarios.")
@option("--seed", default=0, help="The same seed gives the same votes.")
@option("--voters", type=int, help="Honest voters. Attackers come on top.")
@option("--items", type=int, help="Items to vote on.")
@option("--votes-each", type=int, help="Votes that a voter casts.")
@add_output_options(
    exclude=["include_report", "max_rows"], output_description="the votes and what was planted"
)
def run_simulate(scenario: str | None, output: CommandOutput, **job_options: Any) -> None:
    """Make up a community whose items have a known quality."""
    if scenario is None:
        if output.output_directory is not None:
            raise troth.InputError("--out requires a SCENARIO. Run `troth simulate` to list the scenarios.")
        _print_scenarios(output.as_json)
        return
    simulation = troth.simulate(scenario, **job_options)
    output.emit_result(
        simulation, lambda: _print_simulation(simulation, evaluate_methods=output.output_directory is None)
    )


def _print_scenarios(as_json: bool) -> None:
    import polars as pl

    from troth.bridging.simulation.scenarios import ALL_SCENARIOS
    from troth.cli.terminal import print_json, print_table

    scenarios = pl.DataFrame(
        {"scenario": scenario.name, "code": scenario.code, "about": scenario.description}
        for scenario in ALL_SCENARIOS
    )
    if as_json:
        print_json({"job": "simulate"}, {"scenarios": scenarios})
    else:
        print_table(scenarios, max_rows=len(scenarios))


def _print_simulation(simulation: "Simulation", evaluate_methods: bool) -> None:
    """Print the summary and, if `evaluate_methods`, each ranker's Spearman correlation with true quality."""
    import polars as pl

    from troth.bridging.methods.registry import GENERAL_METHODS
    from troth.cli.terminal import print_line, print_table

    summary = simulation.summary
    print_line("{scenario}: {about}.".format_map(summary), "bold")
    votes, attackers, items = format_summary_counts(summary, "vote", "attacker", "item")
    print_line(f"{votes} by {format_count(summary['voters'], 'honest voter')} and {attackers} on {items}.")
    if not evaluate_methods or simulation.votes.is_empty():
        return
    rows = []
    for method in GENERAL_METHODS:
        ranking = troth.rank(simulation.votes, method)
        scored_items = ranking.items.join(simulation.items, on="item")
        correlation = scored_items.select(
            pl.corr("score", "quality", method="spearman").fill_nan(None)
        ).item()
        rows.append({"method": method, "correlation": correlation, "contested": ranking.contested or None})
    print_line()
    print_table(pl.DataFrame(rows), "Rank correlation with the planted quality")
    print_line("To keep the votes, add --out DIR.")
