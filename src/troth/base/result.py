"""The base class of all results: saving and reports. Renderers are imported lazily, for a fast start."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import format_count
from troth.io.writer import (
    StrPath,
    restrict_voter_table,
    to_input_list,
    write_directory,
    write_file,
    write_table,
)
from troth.reporting.formatting import format_heading

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from troth.reporting.components import Report


class Result:
    """What every result has.

    Attributes
    ----------
    summary : dict
        What was read, guessed and fitted.
    """

    summary: Mapping[str, Any]

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """Every table, under the name of its file."""
        raise NotImplementedError

    def save(
        self,
        folder: StrPath,
        format: str = "csv",
        report: bool = False,
        *,
        truth: Any = None,
        inputs: Iterable[object] = (),
    ) -> Path:
        """Write the tables and the summary to a directory, atomically.

        Parameters
        ----------
        folder : path
            The directory, which is created if needed. An earlier result is replaced, and other files remain.
        format : {"csv", "parquet"}
            The tables' file format.
        report : bool
            Whether to add `report.html`.
        truth : mapping, table or path, optional
            As for `report`.
        inputs : iterable of paths
            Further files that must not be replaced. Those that the result was read from never are.

        Returns
        -------
        Path
            The directory, from which `troth.load` reads a fitted result.

        Examples
        --------
        >>> troth.resolve("demo/claims.csv").save("photos", report=True).name
        'photos'
        """

        def write_contents(staging_directory: Path) -> None:
            for name, frame in self.tables.items():
                restrict_voter_table(frame, write_table(frame, staging_directory / name, format))
            summary = json.dumps(self.summary, indent=2, default=str)
            (staging_directory / "summary.json").write_text(summary, encoding="utf-8")
            if report:
                (staging_directory / "report.html").write_text(self.page(truth), encoding="utf-8")
            self._write_extra_files(staging_directory)

        return write_directory(
            to_directory_path(folder), write_contents, [truth, *to_input_list(inputs)], self._own_files_read
        )

    def report(self, path: StrPath, truth: Any = None) -> Path:
        """Write the report, one HTML file that works offline.

        Parameters
        ----------
        path : path
            The file to write.
        truth : mapping, table or path, optional
            For a resolution, true values in any form that `known` takes. They add grades and calibration.

        Returns
        -------
        Path
            The file.

        Examples
        --------
        >>> troth.rank("demo/votes.csv").report("town.html").name
        'town.html'
        """
        page = self.page(truth)
        return write_file(
            path,
            lambda staging_directory: staging_directory.write_text(page, encoding="utf-8"),
            [truth],
            self._own_files_read,
        )

    def page(self, truth: Any = None) -> str:
        """Return the report's HTML without writing a file.

        Parameters
        ----------
        truth : mapping, table or path, optional
            As for `report`.

        Returns
        -------
        str
            The HTML that `report` writes.

        Examples
        --------
        >>> "</html>" in troth.resolve([("ann", "photo", "cat")]).page()
        True
        """
        from troth.reporting.render import render_page

        return render_page(self._compose_report(truth))

    def figures(self, truth: Any = None) -> "dict[str, Figure]":
        """Return all of the report's charts.

        Parameters
        ----------
        truth : mapping, table or path, optional
            As for `report`.

        Returns
        -------
        dict
            Plotly figures by name. A result has only those that its method and data allow.

        Examples
        --------
        >>> "sources" in troth.resolve("demo/claims.csv").figures()
        True
        """
        from troth.reporting.figures import build_all_figures

        return build_all_figures(self._compose_report(truth))

    def figure(self, name: str, truth: Any = None) -> "Figure":
        """Return one of the report's charts.

        Parameters
        ----------
        name : str
            One of the keys of `figures()`.
        truth : mapping, table or path, optional
            As for `report`.

        Returns
        -------
        Figure
            A Plotly figure, to restyle, show or export.

        Examples
        --------
        >>> troth.resolve("demo/claims.csv").figure("sources").write_html("sources.html")
        """
        from troth.reporting.figures import build_named_figure

        return build_named_figure(self._compose_report(truth), name)

    @property
    def _own_files_read(self) -> list[str]:
        return list(self.summary.get("own_files_read", ()))

    def _repr_html_(self) -> str:
        from troth.reporting.render import render_notebook

        return render_notebook(self._compose_report())

    def _compose_report(self, truth: Any = None) -> "Report":
        """Return the job's report with the section on how it was made."""
        from troth.reporting.provenance import add_provenance

        return add_provenance(
            self._build_report() if truth is None else self._build_graded_report(truth), self.summary
        )

    def _build_report(self) -> "Report":
        """Return the job's report. The default lists the result's tables."""
        from troth.reporting.components import Report
        from troth.reporting.tables import build_tables_section

        job = self.summary["job"]
        name, first_table = next(iter(self.tables.items()))
        headline = f"{format_heading(name)} from troth {job}"
        byline = f"{format_count(len(first_table), 'row')}."
        return Report(
            format_heading(job),
            headline,
            byline,
            [],
            [build_tables_section(self.tables)],
            preview_table=first_table,
        )

    def _build_graded_report(self, truth: Any) -> "Report":
        raise InputError(f"{mark_option('truth')} applies only to the result of resolve.")

    def _write_extra_files(self, staging_directory: Path) -> None:
        """Write any files besides the tables, the summary and the report."""


@dataclass(frozen=True, eq=False, repr=False)
class Scored(Result):
    """New rows, as a fitted model scored them.

    Attributes
    ----------
    table : DataFrame
        Rows like the fitted result's `answers` or `items`.
    name : str
        The name of that table.
    summary : dict
        How the rows were read, and how many of their sources or voters were not in the fit.
    """

    name: str
    table: pl.DataFrame
    summary: Mapping[str, Any]

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        return {self.name: self.table}


def to_directory_path(folder: object) -> Path:
    """Return the public parameter `folder` as a path. Raise InputError if it is empty or of another type."""
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
        raise InputError(f"folder must be the path of a directory, not {str(folder)[:40]!r}.")
    return Path(folder)
