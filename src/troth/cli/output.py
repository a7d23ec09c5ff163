"""The output options, and the saving and printing of a command's result."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Choice, option

from troth.cli import options

if TYPE_CHECKING:
    from troth.base.result import Result


@dataclass(frozen=True)
class CommandOutput:
    """Saves and prints a result as the output options specify."""

    input_paths: Sequence[str]  # `output_directory` must not overwrite these
    output_directory: Path | None
    table_format: str
    as_json: bool
    quiet: bool
    include_report: bool = False
    max_rows: int = 0  # of each printed table

    def __post_init__(self) -> None:
        from troth.io.writer import validate_output_directory

        # Validate the directory before the computation, which may take long.
        if self.output_directory is not None:
            validate_output_directory(self.output_directory, self.input_paths)

    def show_progress(self) -> AbstractContextManager[None]:
        """Return a context that displays a progress bar, unless `quiet` is set."""
        from troth.cli.terminal import show_progress_bar

        return show_progress_bar(self.quiet)

    def emit_result(self, result: "Result", print_result: Callable[[], None], truth: object = None) -> None:
        """Save `result` if there is an output directory. Then print it as JSON, or by calling `print_result`.

        `truth` adds an evaluation to the saved report.
        """
        from troth.cli.terminal import print_json, print_note, print_summary_notes
        from troth.core.progress import report_progress

        if self.output_directory is not None:
            with self.show_progress():
                report_progress("Writing")
                result.save(
                    self.output_directory,
                    self.table_format,
                    self.include_report,
                    truth=truth,
                    inputs=self.input_paths,
                )
        if self.as_json:
            print_json(result.summary, result.tables)
        elif not self.quiet:
            print_result()
        if not self.quiet:
            print_summary_notes(result.summary)
            if self.output_directory is not None:
                print_note(f"Wrote {self.output_directory}")


def _is_column_argument(parameter: str, value: object) -> bool:
    """Return whether `value` names a column, for a `parameter` that takes either a column or a path."""
    if parameter == "by":
        from troth.truth.slices.reader import is_column_name

        return is_column_name(value)
    if parameter == "features":
        from troth.truth.features.claim_text import is_text_column_name

        return is_text_column_name(value)
    return False


def add_output_options(
    input_parameters: Collection[str] = (),
    exclude: Collection[str] = (),
    output_description: str = "the tables, summary and report",
) -> options.OptionDecorator:
    """Return a decorator that adds the output options, and passes them as the `CommandOutput` `output`.

    `input_parameters` names the command's parameters that hold input paths. `exclude` names the fields of
    `CommandOutput` that get no option. `output_description` is used in the help of --out.
    """
    decorators = {
        "output_directory": option(
            "--out",
            "output_directory",
            metavar="DIR",
            type=options.parse_path,
            help=f"Write {output_description} to this folder.",
        ),
        "table_format": option(
            "--format",
            "table_format",
            type=Choice(["csv", "parquet"], case_sensitive=False),
            default="csv",
            help="The tables' file format.",
        ),
        "include_report": option(
            "--report/--no-report", "include_report", default=True, help="Include report.html in --out."
        ),
        "max_rows": options.build_top_option(10),
        "as_json": options.json_option,
        "quiet": option("--quiet", "-q", is_flag=True, help="Print no table, progress or notes."),
    }

    def build_output(option_values: dict[str, Any], other_arguments: dict[str, Any]) -> CommandOutput:
        input_paths: list[str] = []
        for name in input_parameters:
            value = other_arguments[name]
            paths = value if isinstance(value, tuple) else [value]
            input_paths += [str(path) for path in paths if path and not _is_column_argument(name, path)]
        return CommandOutput(input_paths, **option_values)

    included = {name: decorator for name, decorator in decorators.items() if name not in exclude}
    return options.group_options("output", included, build_output)
