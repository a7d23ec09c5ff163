"""Renders a report as a self-contained HTML page, or as an HTML fragment for a notebook."""

import re
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from troth.reporting.components import DataTable, Report
from troth.reporting.data_table import SerializedTable, format_for_display, serialize_table, to_script_json
from troth.reporting.formatting import format_number, format_percent, truncate_text

_ASSETS_DIRECTORY = Path(__file__).parent / "assets"
# Plotly's script is 5 MB. These limits keep a page with one large table under 10 MB, and any under 20 MB.
_MAX_BYTES_PER_TABLE = 2_000_000
_MAX_TOTAL_TABLE_BYTES = 8_000_000
_DETAILS_SIZE_FACTOR = 11  # estimated size of a row with details, relative to a row without
_NOTEBOOK_PREVIEW_ROWS = 10
# A command-line option such as --max-iter. The capturing group makes `split` return the matches too.
_CLI_OPTION_PATTERN = re.compile(r"(?<= )(--[a-z][a-z-]{0,20})")


def render_page(report: Report) -> str:
    """Return the content of `report.html`, with all scripts, styles and data inlined."""
    serialized_tables = _serialize_tables([block for block in report.blocks if isinstance(block, DataTable)])
    template = _get_template_environment().get_template("page.html")
    return template.render(
        report=report,
        get_serialized_table=lambda table: serialized_tables[id(table)],
        plotly_script=_read_plotly_script() if report.charts else "",
    )


def _serialize_tables(tables: list[DataTable]) -> dict[int, SerializedTable]:
    """Serialize `tables` within the total size limit, and return them keyed by `id(table)`.

    Each JSON payload may use an equal share of the remaining bytes. Small tables are serialized first, so
    that larger ones can use the bytes that they leave.
    """
    serialized_tables = {}
    remaining_bytes = _MAX_TOTAL_TABLE_BYTES
    remaining_payloads = sum(map(_count_payloads, tables))
    for table in sorted(tables, key=_estimate_relative_size):
        serialized = serialize_table(table, min(_MAX_BYTES_PER_TABLE, remaining_bytes // remaining_payloads))
        serialized_tables[id(table)] = serialized
        remaining_bytes -= len(serialized.columns_json.encode()) + len(serialized.details_json.encode())
        remaining_payloads -= _count_payloads(table)
    return serialized_tables


def _count_payloads(table: DataTable) -> int:
    """Count the JSON payloads of `table`: one for its columns, and one for its row details if it has any."""
    return 2 if table.details else 1


def _estimate_relative_size(table: DataTable) -> int:
    return len(table.frame) * (_DETAILS_SIZE_FACTOR if table.details else 1)


def render_notebook(report: Report) -> str:
    """Return a script-free HTML fragment with the findings and the first rows of the preview table."""
    preview = None
    if report.preview_table is not None:
        preview = format_for_display(report.preview_table.head(_NOTEBOOK_PREVIEW_ROWS))
    return _get_template_environment().get_template("notebook.html").render(report=report, preview=preview)


@cache
def _get_template_environment() -> Environment:
    """Return the Jinja environment, with the functions and filters that the templates use."""
    environment = Environment(
        loader=FileSystemLoader(_ASSETS_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # each template is rendered once, so constant folding costs more than it saves
    )
    environment.globals |= {
        "read_asset": lambda name: (_ASSETS_DIRECTORY / name).read_text(encoding="utf-8"),
        "get_class_name": lambda block: type(block).__name__,
        "to_script_json": to_script_json,
    }
    environment.filters |= {
        "format_cell": _format_preview_cell,
        "format_compact_percent": partial(format_percent, compact=True),
        "split_at_options": _CLI_OPTION_PATTERN.split,
        "to_css_percent": lambda share: f"{100 * share:.1f}%",
    }
    return environment


def _format_preview_cell(value: object) -> str:
    """Format one cell of the notebook's table. None and False become empty strings."""
    if value is None or isinstance(value, bool):
        return "yes" if value else ""
    return format_number(value) if isinstance(value, float) else truncate_text(value)


def _read_plotly_script() -> str:
    """Read `plotly.min.js` from the installed package, without the cost of importing the package."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'plotly'")
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
