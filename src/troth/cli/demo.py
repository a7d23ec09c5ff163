"""The `troth demo` command."""

from pathlib import Path
from typing import TYPE_CHECKING

from click import command, option

import troth
from troth.cli import options

if TYPE_CHECKING:
    import polars as pl


@command("demo")
@option(
    "--out",
    "output_directory",
    metavar="DIR",
    type=options.parse_path,
    help="Also write the examples to this folder, as CSV files.",
)
def run_demo(output_directory: Path | None) -> None:
    """See both main jobs on small made-up examples."""
    from troth.cli.demo_data import generate_demo_tables
    from troth.cli.terminal import print_line
    from troth.io.writer import write_directory, write_table

    tables = generate_demo_tables()

    def write_demo_files(staging_directory: Path) -> None:
        for name, frame in tables.items():
            (staging_directory / name).parent.mkdir(exist_ok=True)
            write_table(frame, staging_directory / name)

    if output_directory is not None:
        write_directory(output_directory, write_demo_files)
    _run_resolve_demo(tables["claims"], tables["truth"])
    _run_rank_demo(tables["votes"])
    demo_directory = output_directory or Path("demo")
    print_line("Next, try them as files, and open report.html in each result's folder:", "bold")
    if output_directory is None:
        print_line("  troth demo --out demo")
    print_line(f"  troth resolve {demo_directory / 'claims.csv'} --out out/photos")
    print_line(f"  troth rank {demo_directory / 'votes.csv'} --out out/town")
    print_line(f"  troth leaderboard {demo_directory / 'comparisons.csv'} --out out/chatbots")
    print_line("Or serve the town's feeds over HTTP, with the extra troth[serve] installed:", "bold")
    print_line(f"  troth serve --votes {demo_directory / 'votes.csv'}")
    print_line("To hold a consultation of your own, follow docs/tutorials/consultation.md:", "bold")
    print_line("  troth serve")


def _run_resolve_demo(claims: "pl.DataFrame", truth: "pl.DataFrame") -> None:
    """Print each source's trust, and the accuracy of the default method and of majority voting."""
    from troth.cli.terminal import print_line, print_table

    resolution = troth.resolve(claims)
    majority_vote = troth.resolve(claims, method="voting")
    correct_count = len(resolution.answers.join(truth, on=["object", "value"]))
    majority_correct_count = len(majority_vote.answers.join(truth, on=["object", "value"]))
    source_count = len(resolution.sources)
    print_line("1. resolve: what to believe", "bold")
    print_line(
        f"{source_count} made-up labellers name the animal in {len(truth)} photos, and often disagree."
    )
    print_line("Without seeing any right answer, troth works out whom to trust:")
    print_line()
    print_table(resolution.sources.select("source", "trust", "claims"))
    print_line(f"A majority vote gets {majority_correct_count} photos right. troth gets {correct_count}.")
    print_line()


def _run_rank_demo(votes: "pl.DataFrame") -> None:
    """Print the top items of the default method, with each item's rank by mean vote."""
    from troth.cli.terminal import print_line, print_table

    print_line("2. rank: what opposed camps agree on", "bold")
    print_line("A made-up town of four drivers to each cyclist votes on proposals.")
    print_line()
    ranking = troth.rank(votes)
    items_by_mean = troth.rank(votes, method="mean").items.with_row_index("place by mean vote", 1)
    items = ranking.items.with_row_index("place", 1).join(
        items_by_mean.select("item", "place by mean vote"), on="item", maintain_order="left"
    )
    columns = ["place", "place by mean vote", "text", *items.select("^approval_.*$").columns, "status"]
    print_table(items.select(columns), "Best first, when each camp has equal weight", 12)
