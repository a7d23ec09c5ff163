"""Click options and arguments that several commands share."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click
from click import argument, option

CommandCallback = Callable[..., Any]
OptionDecorator = Callable[[CommandCallback], CommandCallback]


def parse_path(value: str) -> Path:
    """Reject an empty path. An unset shell variable expands to one, and `Path("")` equals `Path(".")`."""
    if not value:
        raise click.BadParameter("the path must not be empty.")
    return Path(value)


def _disable_dask_logging(
    context: click.Context, parameter: click.Parameter, address: str | None
) -> str | None:
    """Disable logging if --cluster is given. Dask logs a traceback for each error that troth reports."""
    if address is not None:
        import logging

        logging.disable()
    return address


def _split_at_commas(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> list[str]:
    return [name for value in values for name in value.split(",")]


data_argument = argument(
    "data", nargs=-1, required=True, help="Files, a folder, a database URL, or - for standard input."
)
result_directory_argument = argument(
    "result_directory",
    metavar="DIR",
    type=parse_path,
    help="The folder that rank, resolve or leaderboard wrote.",
)
by_option = option(
    "--by",
    metavar="COLUMN|FILE",
    help="The column of slices, such as the systems under test, or a table of object and slice.",
)
kind_option = option(
    "--kind",
    default="auto",
    show_default=False,
    metavar="KIND",
    help="labels, ratings, open, numbers, tags, spans, boxes or text. Default: detected.",
)
exact_option = option("--exact", is_flag=True, help="Keep apart values that differ only in spelling.")
max_iter_option = option("--max-iter", type=int, help="Stop after this many rounds.")
tol_option = option("--tol", type=float, help="Stop when a round changes less than this.")
threads_option = option("--threads", type=int, help="Threads to use. Default: one for each core.")
cluster_option = option(
    "--cluster",
    metavar="ADDRESS",
    callback=_disable_dask_logging,
    help="Run on the Dask scheduler at this address.",
)
namer_url_option = option(
    "--namer-url",
    metavar="URL",
    help="Send items' texts to this OpenAI-compatible API, to name the axes and camps. "
    "An API key is read from TROTH_NAMER_KEY.",
)
namer_model_option = option("--namer-model", metavar="NAME", help="The language model at --namer-url.")
json_option = option("--json", "as_json", is_flag=True, help="Print the result as JSON instead of a table.")


def build_methods_option(help_text: str) -> OptionDecorator:
    """Return a repeatable, comma-separated --method option, which is passed as the list `methods`."""
    return option(
        "--method", "methods", multiple=True, callback=_split_at_commas, metavar="A,B...", help=help_text
    )


def build_top_option(default: int) -> OptionDecorator:
    """Return the --top option, which is passed as `max_rows`."""
    return option("--top", "max_rows", type=click.IntRange(min=1), default=default, help="Rows to print.")


def group_options(
    parameter_name: str,
    decorators: Mapping[str, OptionDecorator],
    build_value: Callable[[dict[str, Any], dict[str, Any]], Any],
) -> OptionDecorator:
    """Return a decorator that adds several options to a command, and passes them as one argument.

    `decorators` is keyed by Click parameter name. The command's parameter `parameter_name` receives
    `build_value(values of these options, the command's other arguments)`.
    """

    def add_options(callback: CommandCallback) -> CommandCallback:
        @functools.wraps(callback)
        def invoke_callback(**arguments: Any) -> Any:
            grouped_values = {name: arguments.pop(name) for name in decorators}
            return callback(**arguments, **{parameter_name: build_value(grouped_values, arguments)})

        decorated: CommandCallback = invoke_callback
        for decorator in reversed(list(decorators.values())):  # the help lists the last-applied option first
            decorated = decorator(decorated)
        return decorated

    return add_options
