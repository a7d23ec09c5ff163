"""The `troth explain` command."""

from pathlib import Path
from typing import Any

from click import argument, command, option

import troth
from troth.cli import options
from troth.cli.read_options import add_read_options, validate_votes_option


@command("explain", context_settings={"ignore_unknown_options": True})  # so that an id may be -1
@options.result_directory_argument
@argument("entity_id", metavar="ID", help="An object, an item, a voter or a judge.")
@option(
    "--of", "entity_type", metavar="item|voter|judge", help="For an id that is both an item and a person."
)
@option("--votes", metavar="FILE", help="Explain an item of these new votes, as troth score judges it.")
@options.build_top_option(40)
@options.json_option
@add_read_options("votes")
def run_explain(
    result_directory: Path,
    entity_id: str,
    entity_type: str | None,
    votes: str | None,
    max_rows: int,
    as_json: bool,
    read_options: dict[str, Any],
) -> None:
    """Show why one object or item came out as it did."""
    from troth.cli.terminal import print_json, print_line, print_table

    validate_votes_option(votes, read_options)
    result = troth.load(result_directory)
    if isinstance(result, troth.Ranking):
        explanation = result.explain(entity_id, entity_type, votes=votes, **read_options)
    elif isinstance(result, troth.Leaderboard) and votes is None:
        explanation = result.explain(entity_id, entity_type)
    elif entity_type is None and votes is None:
        explanation = result.explain(entity_id)
    else:
        option_name = "--votes" if votes else "--of"
        raise troth.InputError(f"{option_name} does not apply to a result of troth {result.summary['job']}.")
    if as_json:
        print_json(explanation.summary | {"reasons": explanation.reasons}, explanation.tables)
        return
    print_line(explanation.title, "bold")
    for reason in explanation.reasons:
        print_line(reason)
    print_line()
    for name, table in explanation.tables.items():
        print_table(table, name.replace("_", " ").capitalize(), max_rows)
