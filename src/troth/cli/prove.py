"""The `troth prove` command."""

from typing import TYPE_CHECKING

from click import argument, command, option

import troth
from troth.cli.output import CommandOutput, add_output_options
from troth.reporting.formatting import format_list, format_summary_counts

if TYPE_CHECKING:
    from troth.axioms.prove import Proof


@command("prove")
@argument(
    "axioms",
    nargs=-1,
    metavar="[AXIOM...]",
    help="Default: coherence symmetry monotonicity per-object-independence.",
)
@option("--size", default="3,4,2", metavar="S,F,O", help="The numbers of sources, facts and objects.")
@add_output_options(exclude=["include_report", "max_rows"], output_description="the tables and summary")
def run_prove(axioms: tuple[str, ...], size: str, output: CommandOutput) -> None:
    """Ask a SAT solver whether any method can have these axioms."""
    with output.show_progress():
        proof = troth.prove(axioms, size) if axioms else troth.prove(size=size)
    output.emit_result(proof, lambda: _print_proof(proof))


def _print_proof(proof: "Proof") -> None:
    """Print whether the axioms are satisfiable, the outcome without each one, and any impossibility proof."""
    from troth.cli.terminal import print_line

    summary = proof.summary
    all_axioms_row, *leave_one_out_rows = proof.answers.iter_rows(named=True)
    network_size = format_list(format_summary_counts(summary, "source", "fact", "object"))
    verdict = "Possible: some" if proof.satisfiable else "Impossible: no"
    print_line(f"{verdict} operator on {network_size} has {', '.join(summary['axioms'])}.", "bold")
    networks, variables, clauses = format_summary_counts(summary, "network", "variable", "clause")
    quantifier = "all " if summary["networks"] > 1 else ""
    print_line(f"Checked on {quantifier}{networks}: {variables}, {clauses}.")
    print_line()
    if proof.satisfiable:
        print_line(f"These axioms {_describe_forced_order(all_axioms_row)}.")
        print_line("That is true of this size, and proves nothing about larger ones.")
    for axiom, row in zip(summary["axioms"], leave_one_out_rows, strict=False):
        outcome = (
            f"an operator exists; the rest {_describe_forced_order(row)}"
            if row["satisfiable"]
            else "still impossible"
        )
        print_line(f"Without {axiom}: {outcome}.")
    if proof.argument:
        print_line()
        print_line("Two networks show why", "bold")
        for line in summary["argument"]:
            print_line(line)


def _describe_forced_order(row: dict[str, bool]) -> str:
    """State whether the axioms in a row of `Proof.answers` force facts to be ordered by vote count."""
    if row["forces_vote_order"]:
        return "force vote order on all facts"
    if row["forces_vote_order_within_objects"]:
        return "force vote order within each object, but not across objects"
    return "do not force vote order"
