"""The `troth next` command."""

from pathlib import Path

from click import IntRange, command, option

import troth
from troth.cli import options
from troth.cli.loading import load_resolution


@command("next")
@options.result_directory_argument
@option("-n", "max_objects", type=IntRange(min=1), default=100, help="Objects to list.")
@option(
    "--known",
    "for_known_answers",
    is_flag=True,
    help="List the objects whose true values are most worth finding out.",
)
@option(
    "--random", "is_random", is_flag=True, help="List a random sample, whose true values correct the shares."
)
@option(
    "--out",
    "output_path",
    metavar="FILE",
    type=options.parse_path,
    help="A .csv or .parquet file. Default: next.csv, next-known.csv or next-random.csv in DIR.",
)
@options.build_top_option(10)
@options.json_option
def run_next(
    result_directory: Path,
    max_objects: int,
    for_known_answers: bool,
    is_random: bool,
    output_path: Path | None,
    max_rows: int,
    as_json: bool,
) -> None:
    """List the objects to label next and whom to ask, and forecast the rise in accuracy."""
    from troth.cli.terminal import print_json, print_line, print_note, print_table

    result = load_resolution(result_directory, "next")
    if is_random:
        file_name = "next-random.csv"
        title = "A random sample"
    elif for_known_answers:
        file_name = "next-known.csv"
        title = "Most worth knowing"
    else:
        file_name = "next.csv"
        title = "Most worth another claim"
    output_path = output_path or result_directory / file_name
    tables = {"next": result.write_next(output_path, max_objects, for_known_answers, random=is_random)}
    selected_count = len(tables["next"])
    object_count = result.summary["objects"]
    if for_known_answers or is_random:
        footer = "Fill in the column of values, and give the file to troth resolve as --known."
    else:
        claim_budgets = sorted({0, selected_count, object_count, 2 * object_count, 3 * object_count})
        try:
            tables["forecast"] = result.forecast(claim_budgets)
            footer = "The forecast cannot see errors that all sources share, unless known answers show them."
        except troth.InputError as error:  # this result has no forecast, and the message gives the reason
            footer = str(error)
    if as_json:
        print_json({"job": "next", "objects": selected_count, "file": output_path}, tables)
    else:
        print_table(tables["next"], title, max_rows)
        if "forecast" in tables:
            print_table(tables["forecast"], "Rise in accuracy to expect from further claims")
        print_line(footer)
    print_note(f"Wrote {output_path}")
