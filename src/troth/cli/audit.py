"""The `troth audit` command."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import argument, command, option

import troth
from troth.cli import options
from troth.cli.output import CommandOutput, add_output_options
from troth.cli.read_options import add_read_options
from troth.reporting.formatting import format_claim_totals

if TYPE_CHECKING:
    from troth.axioms.result import Audit

_MAX_METHODS_PER_TABLE = 5  # more columns would not fit in a terminal


@command("audit")
@argument(
    "methods",
    nargs=-1,
    metavar="[METHOD...]",
    help="Methods of resolve, or module:function. Default: every method.",
)
@option("--axiom", "axioms", multiple=True, metavar="NAME", help="Check only this axiom. May be repeated.")
@option("--size", type=int, help="Try every network with up to this many sources, facts and objects in all.")
@option("--samples", type=int, help="Then try this many random larger networks.")
@option("--seed", default=0, help="Seed of the random networks.")
@option("--kind", default="auto", help="auto, open or labels: what the method is told the values are.")
@option(
    "--replay",
    metavar="FILE",
    type=options.parse_path,
    help="Try the networks in this file instead of searching.",
)
@option(
    "--data", multiple=True, metavar="FILE", help="Judge the result on these claims instead of searching."
)
@options.exact_option
@options.threads_option
@option(
    "--processes", type=int, help="Processes that search the built-in methods. Default: one for each core."
)
@add_output_options(input_parameters=["data", "replay"], exclude=["max_rows"])
@add_read_options("claims")
def run_audit(
    methods: tuple[str, ...],
    axioms: tuple[str, ...],
    replay: Path | None,
    data: tuple[str, ...],
    processes: int | None,
    read_options: dict[str, Any],
    output: CommandOutput,
    **job_options: Any,
) -> None:
    """Check methods against the axioms, and show counterexamples."""
    from troth.core.executor import ThreadExecutor

    # Anything that a user-defined method prints goes to stderr, so that it cannot corrupt the table or JSON.
    with output.show_progress(), redirect_stdout(sys.stderr):
        audit = troth.audit(
            methods or None,
            axioms or None,
            replay=replay,
            data=list(data) or None,
            processes=ThreadExecutor().worker_count if processes is None else processes,
            **job_options,
            **read_options,
        )
    if data:
        output.emit_result(audit, lambda: _print_data_audit(audit))
    else:
        output.emit_result(audit, lambda: _print_search_audit(audit, output.output_directory, bool(replay)))


def _print_search_audit(audit: "Audit", output_directory: Path | None, is_replay: bool) -> None:
    """Print the counterexamples, a table of verdicts by axiom and method, and the search bounds."""
    import polars as pl

    from troth.axioms.search import INCONCLUSIVE_SUFFIX
    from troth.cli.terminal import print_line, print_table

    for counterexample in audit.counterexamples:
        headline, *detail_lines = str(counterexample).split("\n")
        print_line(headline, "bold")
        for line in detail_lines:
            print_line(line)
        print_line()

    is_inconclusive = pl.col("bound").str.ends_with(INCONCLUSIVE_SUFFIX)
    verdict = (
        pl.when("violated")
        .then(pl.format("X ({},{},{})", "sources", "facts", "objects"))
        .when(is_inconclusive)
        .then(pl.lit("?"))
        .otherwise(pl.lit("ok"))
    )
    verdict_columns = [
        rows.select(verdict).to_series().alias(method)
        for (method,), rows in audit.axioms.group_by("method", maintain_order=True)
    ]
    axiom_names = audit.axioms["axiom"].unique(maintain_order=True).alias("")
    for start in range(0, len(verdict_columns), _MAX_METHODS_PER_TABLE):
        table = pl.DataFrame(verdict_columns[start : start + _MAX_METHODS_PER_TABLE])
        print_table(table.insert_column(0, axiom_names), max_rows=len(axiom_names))

    if audit.counterexamples:
        print_line("X: violated, in a network of that many (sources, facts, objects).")
    if len(audit.axioms.filter(is_inconclusive)):
        print_line("?: violated only by scores that tie to ten digits but differ, which may be rounding.")
    passed_checks = audit.axioms.filter(~pl.col("violated") & ~is_inconclusive)
    if len(passed_checks):
        print_line("ok: no violation was found, which is not a proof. Searched:")
    # One bound is printed for each method. That of symmetry is used only if no other axiom passed.
    bounds = passed_checks.group_by("method", maintain_order=True).agg(
        pl.col("bound").sort_by(pl.col("axiom") == "symmetry").first()
    )
    for bound, methods in bounds.group_by("bound", maintain_order=True).agg("method").iter_rows():
        print_line(f"  {', '.join(methods)}: {bound}")
    if audit.counterexamples and not is_replay:
        example = audit.summary["counterexamples"][0]
        print_line(
            f"To replay one: troth audit {example['method']} --replay {output_directory / example['file']}"
            if output_directory
            else "Add --out DIR for drawings, and a file that replays each counterexample."
        )


def _print_data_audit(audit: "Audit") -> None:
    """Print the violations and the verdict table of an audit on the user's claims."""
    from troth.cli.terminal import print_line, print_note, print_table

    # Coherence is the conjunction of two other rows, so it would repeat their violations.
    component_checks = audit.axioms.filter(audit.axioms["axiom"] != "coherence")
    violations = component_checks.select("method", "axiom", "explanation").drop_nulls()
    for method, axiom, explanation in violations.iter_rows():
        print_line(f"{method} breaks {axiom}. {explanation}")
        print_line()
    print_table(audit.axioms.drop("bound", "explanation"), max_rows=len(audit.axioms))
    print_line(f"{format_claim_totals(audit.summary)}.")
    print_line("An axiom says nothing about these claims where it has no pairs to compare.")
    if component_checks["too_close"].sum():
        print_line(
            "too_close: pairs that tie to ten digits. That may be only rounding, so they are not violations."
        )
    for method in audit.summary["not_converged"]:
        print_note(f"{method} did not converge, so the scores of its last iteration were checked.")
