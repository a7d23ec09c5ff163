"""The `troth feed` command."""

from pathlib import Path
from typing import Any

from click import command, option

import troth
from troth.cli import options
from troth.cli.read_options import add_read_options, validate_votes_option


@command("feed")
@options.result_directory_argument
@option("--camp", metavar="NUMBER|LABEL", help="This camp's feed. Default: the common one.")
@option("--thread", metavar="ID", help="Only the items of this post, thread or question.")
@option("--votes", metavar="FILE", help="Add the items of these new votes, as troth score judges them.")
@options.build_top_option(20)
@options.json_option
@add_read_options("votes", excluded_names=["thread"])
def run_feed(
    result_directory: Path,
    camp: str | None,
    thread: str | None,
    votes: str | None,
    max_rows: int,
    as_json: bool,
    read_options: dict[str, Any],
) -> None:
    """List a saved ranking's items for everyone, or as one camp would rank them."""
    from troth.cli.terminal import print_json, print_line, print_summary_notes, print_table

    validate_votes_option(votes, read_options)
    ranking = troth.load(result_directory)
    if not isinstance(ranking, troth.Ranking):
        raise troth.InputError(
            f"{result_directory} contains a result of troth {ranking.summary['job']}, "
            "but troth feed requires a result of troth rank."
        )
    new_scores = None if votes is None else ranking.apply(votes, **read_options)
    items = ranking.feed(camp, new=new_scores.table if new_scores else None, thread=thread)
    if as_json:
        print_json(
            {"job": "feed", "camp": camp, "thread": thread, "contested": ranking.contested}, {"items": items}
        )
    else:
        title = "The common feed" if camp is None else f"The feed of camp {camp}"
        print_table(items, title if thread is None else f"{title}, in thread {thread}", max_rows)
        if ranking.contested:
            print_line("The saved ranking is contested, so this feed is too.", "bold")
    if new_scores:
        print_summary_notes(new_scores.summary)
