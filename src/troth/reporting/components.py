"""The components of a report. All strings are unescaped: the templates escape them.

The templates in `assets` read these fields by name, and select a block's macro by its class name.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

PlotlySpec = dict[str, Any]  # a trace, an axis or a layout in Plotly's JSON schema


@dataclass(frozen=True)
class Finding:
    """A key result or a warning, shown in the report's header."""

    title: str
    detail: str = ""
    quote: str = ""  # the text of the item that the finding refers to
    is_in_lay_summary: bool = False  # whether a `LaySummary` states this warning in its own words


@dataclass(frozen=True)
class Chart:
    """A Plotly chart.

    Plotly interprets markup in `traces` and `layout`, so escape user text with `plots.format_label`.
    """

    name: str  # the key in `Result.figures`, and the suffix of the HTML id
    title: str
    caption: str
    traces: list[PlotlySpec]
    layout: PlotlySpec


@dataclass(frozen=True)
class ChartGroup:
    """Charts that are shown side by side if the viewport is wide enough."""

    charts: Sequence[Chart]
    title: str = ""
    text: str = ""


@dataclass(frozen=True)
class ShareBar:
    """A labeled horizontal bar that shows a proportion."""

    name: str
    share: float | None  # in [0, 1]; None if unknown
    color: str
    note: str = ""  # describes the denominator


@dataclass(frozen=True)
class TextLine:
    """A line of text followed by a note in a smaller font."""

    text: str
    note: str = ""


@dataclass(frozen=True)
class ScoreGauge:
    """A score and its interval. Positions are normalized to [0, 1] over the range of all scores."""

    score_text: str
    interval_text: str
    score_position: float
    low_position: float
    high_position: float


@dataclass(frozen=True)
class ListEntry:
    """One item of an `EntryList`."""

    rank_label: str  # empty in an unranked list
    text: str
    note: str = ""
    status: str | None = None  # also used as a CSS class
    gauge: ScoreGauge | None = None
    bars: Sequence[ShareBar] = ()
    similar_items: Sequence[TextLine] = ()  # near-duplicates, listed below the entry


@dataclass(frozen=True)
class EntryList:
    """An ordered list of items with their scores."""

    entries: Sequence[ListEntry]


@dataclass(frozen=True)
class ShareRow:
    """One row of a `ShareTable`. A bar has a name only if its column's title does not identify it."""

    text: str
    bars: Sequence[ShareBar]


@dataclass(frozen=True)
class ShareTable:
    """A table with a text and several proportions in each row."""

    header: Sequence[str]  # the first title is that of the texts
    rows: Sequence[ShareRow]


@dataclass(frozen=True)
class Card:
    """A panel that summarizes one group, such as a camp."""

    title: str
    subtitle: str
    color: str
    share: float | None = None  # in [0, 1], drawn as a bar
    note: str = ""  # qualifies the title
    lists: Mapping[str, Sequence[TextLine]] = field(default_factory=dict)  # keyed by heading


@dataclass(frozen=True)
class CardGroup:
    """Cards that are shown side by side if the viewport is wide enough."""

    cards: Sequence[Card]


@dataclass(frozen=True)
class TableCell:
    """One cell of a `StaticTable`."""

    text: str
    css_class: str = ""  # "good" or "bad"; "part" indents a row header
    hint: str = ""  # the tooltip; in a row header, a second line
    chart_name: str = ""  # if set, the cell links to the `ChartGroup` that starts with this chart


@dataclass(frozen=True)
class StaticTable:
    """A small table without search or sorting. The first column holds the row headers."""

    header: Sequence[str]
    rows: Sequence[Sequence[TableCell]]


@dataclass(frozen=True)
class DefinitionList:
    """A mapping from terms to descriptions, rendered as a `<dl>` element."""

    definitions: Mapping[str, str]


@dataclass(frozen=True)
class RowDetails:
    """The content that is shown when a row of a `DataTable` is expanded.

    `get_tables` receives a subset of the ids in the column `id_column`. It returns tables, keyed by title,
    whose first column holds those ids. A table with exactly one other column is rendered as a paragraph.
    """

    id_column: str
    get_tables: Callable[[pl.Series], Mapping[str, pl.DataFrame]]
    rows_per_id: str | int = 1  # estimated detail row count, or the name of the column that holds it
    chart: PlotlySpec | None = None  # the styles with which `assets/row_chart.js` draws the tables


@dataclass(frozen=True)
class DataTable:
    """A table with search, sorting and pagination."""

    title: str
    frame: pl.DataFrame
    text: str = ""
    page_size: int = 10
    details: RowDetails | None = None


@dataclass(frozen=True)
class Snippet:
    """Preformatted text, such as a command. If `file_name` is set, it also has a download link."""

    title: str
    text: str
    file_name: str = ""


Block = ChartGroup | EntryList | ShareTable | CardGroup | StaticTable | DefinitionList | DataTable | Snippet


@dataclass(frozen=True)
class Section:
    """A titled sequence of blocks, with a link in the navigation bar."""

    title: str
    text: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class LaySummary:
    """The opening of a page. If it has sections, the rest of the report becomes an appendix."""

    title: str
    question: str
    facts: Mapping[str, str]  # text by term
    sections: Sequence[Section] = ()  # a section may have no blocks
    notes: Sequence[str] = ()  # sentences on how to read the sections


@dataclass(frozen=True)
class Report:
    """The content of a report, independent of its rendering as a page or in a notebook."""

    report_type: str  # such as "Audit" or "Comparison"
    headline: str
    subtitle: str
    findings: Sequence[Finding]
    sections: Sequence[Section]
    warnings: Sequence[Finding] = ()
    preview_table: pl.DataFrame | None = None  # a notebook shows its first rows below the findings
    provenance: Mapping[str, str] = field(default_factory=dict)  # job-specific entries of that section
    lay_summary: LaySummary | None = None

    @property
    def blocks(self) -> list[Block]:
        """The blocks of all sections, in document order."""
        return [block for section in self.sections for block in section.blocks]

    @property
    def charts(self) -> list[Chart]:
        """The charts of all sections, in document order."""
        return [chart for block in self.blocks if isinstance(block, ChartGroup) for chart in block.charts]
