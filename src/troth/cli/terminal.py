"""Terminal output: results go to stdout, and progress and notes to stderr.

Control characters in user text are escaped, and Rich markup in it is not interpreted.
"""

import json
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from troth.core.formatting import escape_control_characters, format_count, quote_value
from troth.core.progress import use_progress_listener
from troth.core.read_summary import VARIANT_SPELLING_REASON
from troth.io.inference.summary import describe_inferred_settings

_PROGRESS_DELAY_SECONDS = 0.5  # a command that finishes sooner shows no progress bar
_MAX_TERMINAL_CELL_CHARACTERS = 200
_REDIRECTED_OUTPUT_WIDTH = 140  # columns, when stdout is not a terminal


def print_line(line: str = "", style: str = "") -> None:
    """Print `line` to stdout without wrapping, in the Rich `style`."""
    Console().print(Text(escape_control_characters(line), style), soft_wrap=True)


def print_note(line: str) -> None:
    """Print `line` to stderr."""
    print(escape_control_characters(line), file=sys.stderr)


def print_table(
    frame: pl.DataFrame, title: str = "", max_rows: int = 10, precise_columns: Sequence[str] = ("value",)
) -> None:
    """Print the first `max_rows` rows of `frame`, without the columns that are all null in those rows.

    A float has 3 decimals, or up to 10 significant digits in `precise_columns`.
    """
    head = frame.head(max_rows)
    head = head.select(column for column in head if column.null_count() < len(column))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name, dtype in head.schema.items():
        is_numeric = dtype.is_numeric()
        table.add_column(
            Text(escape_control_characters(name)),
            justify="right" if is_numeric else "left",
            no_wrap=is_numeric,
            overflow="fold",
        )
    for row in head.iter_rows(named=True):
        cells = (_format_terminal_cell(value, name in precise_columns) for name, value in row.items())
        table.add_row(*map(Text, cells))
    if title:
        truncation_note = f" ({len(head):,} of {len(frame):,})" if len(head) < len(frame) else ""
        print_line(title + truncation_note, "bold")
    Console(width=None if sys.stdout.isatty() else _REDIRECTED_OUTPUT_WIDTH).print(table)
    print_line()


def _format_terminal_cell(value: Any, high_precision: bool) -> str:
    """Format one cell. A float has 3 decimals, or 10 significant digits if `high_precision` is true."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, float):
        return f"{value:.10g}" if high_precision else f"{value:z.3f}"
    text = str(value)
    ellipsis = "…" if len(text) > _MAX_TERMINAL_CELL_CHARACTERS else ""
    return escape_control_characters(" ".join(text[:_MAX_TERMINAL_CELL_CHARACTERS].split())) + ellipsis


def print_json(summary: Mapping[str, Any], tables: Mapping[str, pl.DataFrame]) -> None:
    """Write one UTF-8 JSON object to stdout, with the key `summary` and a list of rows for each table."""
    members = [f'"summary":{json.dumps(summary, default=str)}']
    members += [f"{json.dumps(name)}:{frame.write_json()}" for name, frame in tables.items()]
    sys.stdout.buffer.write(("{" + ",".join(members) + "}\n").encode())
    sys.stdout.buffer.flush()


def print_summary_notes(summary: Mapping[str, Any]) -> None:
    """Print to stderr the columns used, inferred options, dropped and merged rows, and any warnings."""
    if summary.get("format") == "wide":
        print_note(_describe_wide_layout(summary["columns"], summary.get("first_answer_columns", [])))
    elif columns := summary.get("columns"):
        assignments = ", ".join(f"{quote_value(name, 80)} as {role}" for role, name in columns.items())
        print_note(f"Columns used: {assignments}.")
    for line in describe_read_summary(summary):
        print_note(line)
    if summary.get("converged") is False:
        print_note(f"Not converged after {format_count(summary['rounds'], 'round')}. Increase --max-iter.")


def describe_read_summary(summary: Mapping[str, Any]) -> Iterator[str]:
    """Yield sentences on the inferred options, the dropped and merged rows, and the input warnings."""
    inferred_options = describe_inferred_settings(summary)
    if inferred_options:
        yield f"Read with {'; '.join(f'{name}: {value}' for name, value in inferred_options.items())}."
    for action, summary_key in (("Left out", "dropped"), ("Merged", "merged")):
        for reason, row_count in summary.get(summary_key, {}).items():
            example = summary.get("spelling_example") if reason == VARIANT_SPELLING_REASON else None
            suffix = "."
            if example:
                suffix = (
                    f", such as {' read as '.join(map(quote_value, example))}. Fit with --exact to keep both."
                )
            yield f"{action} {format_count(row_count, 'row')}: {reason}{suffix}"
    for warning, count in summary.get("doubts", {}).items():
        yield f"Kept, but possibly invalid: {warning}: {count:,}."


def _describe_wide_layout(columns: Mapping[str, str], first_names: Sequence[str]) -> str:
    """Describe how a wide matrix was read, and name the option that changes where its row ids come from.

    The first entry of `columns` maps the role of the rows to the id column. The second maps the role of the
    columns to a count such as "(3 columns)".
    """
    row_entry, column_entry = list(columns.items())[:2]
    row_role, id_column = row_entry
    column_role, column_count_text = column_entry
    shape = f"Read a matrix with {column_count_text.strip('()')} of {column_role}s"
    shape += f", starting with {', '.join(map(quote_value, first_names))}." if first_names else "."
    if id_column == "(row number)":
        return f"{shape} Its {row_role}s are numbered by row; --{row_role} names a column of ids."
    id_source = "its first column" if id_column == "(row label)" else f"the column {quote_value(id_column)}"
    return f"{shape} Its {row_role}s are named by {id_source}; --no-ids reads that as answers."


@contextmanager
def show_progress_bar(quiet: bool = False) -> Iterator[None]:
    """Display a progress bar while the context is open, if stderr is a terminal and `quiet` is false."""
    with ExitStack() as stack:
        if not quiet and sys.stderr.isatty():
            stack.enter_context(use_progress_listener(_ProgressBar(stack)))
        yield


class _ProgressBar:
    """A progress listener that appears after `_PROGRESS_DELAY_SECONDS`, and stops when `stack` closes."""

    def __init__(self, stack: ExitStack) -> None:
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
        )
        self._task_id = self._progress.add_task("Reading", total=None)
        timer = threading.Timer(_PROGRESS_DELAY_SECONDS, self._progress.start)
        timer.start()
        for cleanup in (self._progress.stop, timer.join, timer.cancel):  # `stack` calls these in reverse
            stack.callback(cleanup)

    def __call__(self, stage: str, completed: int, total: int | None) -> None:
        # A total of None makes the bar indeterminate, and `update` cannot set it.
        self._progress.tasks[0].total = total if total and total > 1 else None
        description = f"{stage}, round {completed}" if completed and not total else stage
        self._progress.update(self._task_id, description=description, completed=completed)
