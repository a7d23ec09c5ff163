"""The `troth rank` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import command, option

import troth
from troth.cli import options
from troth.cli.output import CommandOutput, add_output_options
from troth.cli.read_options import add_read_options
from troth.core.formatting import quote_value
from troth.reporting.formatting import format_vote_totals

if TYPE_CHECKING:
    import polars as pl

    from troth.bridging.camp_labels import Namer
    from troth.bridging.model_namer import ModelNamer
    from troth.bridging.result import Ranking

_NAMER_TIMEOUT_SECONDS = 120  # per request; a local model may have to be loaded first


@command("rank")
@options.data_argument
@option("--method", default="bridge", help="bridge, community-notes, entropy, intercept or mean.")
@option("--dims", type=int, help="Dimensions of opinion.")
@option("--anchors", metavar="FILE", help="A table of item and sign: 1 known good, -1 known bad.")
@option("--previous", metavar="DIR", type=options.parse_path, help="Carry on from this saved ranking.")
@option("--groups", metavar="FILE", help="A table of voter and group, such as party. They are the camps.")
@option("--verified", is_flag=True, help="Every account is a real person, so discount nobody.")
@option("--seen", metavar="FILE", help="A table of voter and item: who was shown what.")
@option("--down-rate", type=float, help="The share of dislikes that are down votes. Default: estimated.")
@option("--until", metavar="TIME", help="Use only the votes cast by this time.")
@option("--resamples", type=int, default=0, help="Measure stability by this many new fits.")
@option("--title", metavar="TEXT", help="The report's title. Default: the topic of a Polis export.")
@option("--question", metavar="TEXT", help="The question that was asked, for the report.")
@option(
    "--namer",
    "namer_location",
    metavar="FILE.py:FUNCTION",
    help="Label the axes and camps with this function.",
)
@options.namer_url_option
@options.namer_model_option
@options.max_iter_option
@options.tol_option
@options.threads_option
@options.cluster_option
@add_output_options(input_parameters=["data", "anchors", "groups", "seen"])
@add_read_options("votes")
def run_rank(
    data: tuple[str, ...],
    read_options: dict[str, Any],
    output: CommandOutput,
    namer_location: str | None,
    namer_url: str | None,
    namer_model: str | None,
    **job_options: Any,
) -> None:
    """Rank items by what opposed camps agree on."""
    model_namer = None
    if namer_url is not None or namer_model is not None:
        from troth.bridging.model_namer import build_model_namer

        if namer_location is not None:
            raise troth.InputError("--namer cannot be combined with --namer-url or --namer-model.")
        model_namer = build_model_namer(namer_url, namer_model, _NAMER_TIMEOUT_SECONDS)
    namer = None if namer_location is None else _load_namer(namer_location)
    with output.show_progress():
        ranking = troth.rank(list(data), namer=namer, **job_options, **read_options)
    if model_namer is not None:
        ranking = _label_with_model(ranking, model_namer, output.quiet)
    output.emit_result(ranking, lambda: _print_ranking(ranking, output.max_rows))


def _label_with_model(ranking: "Ranking", namer: "ModelNamer", quiet: bool) -> "Ranking":
    """Return `ranking` with model-made labels. On failure or Ctrl-C, print a note and return it unchanged."""
    from troth.cli.terminal import print_note

    cause = "The items have no text. Set --text to its column."
    if "text" in ranking.items.columns:
        if not quiet and len(ranking.axes):
            print_note(
                f"Asking {quote_value(namer.model)} to name the camps. Each request may take "
                f"{namer.timeout_seconds:g} seconds. Press Ctrl-C to continue without names."
            )
        try:
            return ranking._generate_labels(namer, ranking.items, namer.model)
        except troth.TrothError as error:
            cause = str(error)
        except KeyboardInterrupt:
            cause = "The request was interrupted."
    print_note(f"--namer-url gave no names, and the ranking is complete without them. {cause}")
    return ranking


def print_ranked_items(items: "pl.DataFrame", max_rows: int) -> None:
    """Print the main columns of the first `max_rows` rows of a table like `Ranking.items`."""
    from troth.cli.terminal import print_table

    columns = ("item", "score", "low", "high", "status", "core_status", "votes", "text")
    print_table(items.select(name for name in columns if name in items), "Items, best first", max_rows)


def _print_ranking(ranking: "Ranking", max_rows: int) -> None:
    """Print the top items, the camps, the summary, and notes on inputs that were not used."""
    from troth.cli.terminal import print_line, print_note, print_table

    summary = ranking.summary
    print_ranked_items(ranking.items, max_rows)
    if len(ranking.camps) > 1:
        print_table(_describe_camps(ranking), "Camps", len(ranking.camps))
    print_line(f"{summary['method']}: {format_vote_totals(summary)}.")
    if message := summary.get("message"):
        print_line(message, "bold" if ranking.contested else "")
    if "counted_raters" in summary:
        print_line(f"X's filter on helpfulness counts {summary['counted_raters']:,} of the raters.")
    for sentence in summary.get("rules_not_applied", ()):
        print_note(sentence)
    if stability := summary.get("stability"):
        shares = f"{stability['top_ten']:.0%} of the top ten and {stability['statuses']:.0%} of the statuses"
        print_line(f"Without a random fifth of the voters, about {shares} would stand.")
    if summary.get("anchors_used") and summary.get("opposed_voters") and not ranking.contested:
        from troth.bridging.report.findings import build_warnings

        print_line(build_warnings(summary)[0].title, "bold")
    if missing_count := summary.get("anchors_not_found"):
        print_note(f"Left out {missing_count:,} of the anchors: their items are not in the votes.")
    if summary.get("shared_with_previous") == {"voters": 0, "items": 0}:
        print_note("--previous was ignored: that ranking shares no voter or item with these votes.")


def _describe_camps(ranking: "Ranking") -> "pl.DataFrame":
    """Return the table of camps, with the text of the item that each most prefers relative to the others."""
    import polars as pl

    camps = ranking.camps.with_columns(item=pl.col("items").list.first())
    texts = ranking.items.select("^(item|text)$").rename(
        {"text": "prefers more than the others"}, strict=False
    )
    return camps.join(texts, "item", "left", maintain_order="left").drop("keywords", "items", "item")


def _load_namer(location: str) -> "Namer":
    """Load the function at `location` (FILE.py:FUNCTION), and convert its exceptions to InputError."""
    import runpy

    path, _, function_name = location.rpartition(":")
    if not Path(path).is_file():
        missing_path = quote_value(path or function_name, 200)
        raise troth.InputError(f"--namer must be FILE.py:FUNCTION, but there is no file {missing_path}.")
    try:
        function = runpy.run_path(path).get(function_name)
    except Exception as error:
        raise troth.InputError(f"--namer: executing {path} raised {error!r}") from error
    if not callable(function):
        raise troth.InputError(f"--namer: {path} has no function {quote_value(function_name)}.")

    def call_namer(negative_texts: list[str], positive_texts: list[str]) -> Any:
        try:
            return function(negative_texts, positive_texts)
        except Exception as error:
            raise troth.InputError(f"--namer: {function_name} raised {error!r}") from error

    return call_namer
