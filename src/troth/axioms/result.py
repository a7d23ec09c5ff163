"""`Audit`, the result of `troth.audit`."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from troth.axioms.counterexample import Counterexample
from troth.axioms.definitions.base import get_conjuncts
from troth.axioms.inputs import parse_axioms
from troth.axioms.summary import AuditSummary
from troth.base.result import Result
from troth.core.errors import InputError
from troth.reporting.components import Report

_COUNTEREXAMPLE_SCHEMA = {
    "method": pl.String,
    "axiom": pl.String,
    "network": pl.Int64,
    "source": pl.String,
    "object": pl.String,
    "value": pl.String,
    "source_rank": pl.Int64,
    "fact_rank": pl.Int64,
}


@dataclass(frozen=True, eq=False)
class Audit(Result):
    """The axioms that each method violates, and the smallest counterexample found to each.

    Attributes
    ----------
    axioms : DataFrame
        A row for each method and axiom, with whether it is `violated` and how far the search went.
    counterexamples : list
        The counterexamples that were found.
    summary : dict
        What was checked, and how.
    """

    axioms: pl.DataFrame
    counterexamples: list[Counterexample] = field(repr=False)
    summary: AuditSummary = field(repr=False)

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """Every table, under the name of its file."""
        if self.summary["mode"] == "data":
            return {"axioms": self.axioms}
        rows = [row for counterexample in self.counterexamples for row in counterexample.iter_rows()]
        return {
            "axioms": self.axioms,
            "counterexamples": pl.DataFrame(rows, _COUNTEREXAMPLE_SCHEMA, orient="row"),
        }

    def counterexample(self, axiom: str, method: str | None = None) -> Counterexample | None:
        """Return the smallest counterexample found to one axiom.

        Parameters
        ----------
        axiom : str
            One of the audited axioms.
        method : str, optional
            Needed only if several methods were audited.

        Returns
        -------
        Counterexample or None
            Print it to see its claims and the rankings that the method gave. None if there was no violation.

        Examples
        --------
        >>> result = troth.audit("voting", "source-coherence", size=7, samples=0)
        >>> result.counterexample("source-coherence").method
        'voting'
        """
        method_names = self.summary["methods"]
        [selected_axiom] = parse_axioms(axiom)
        if method not in method_names and (method is not None or len(method_names) > 1):
            raise InputError(
                f"method must be one of the audited methods ({', '.join(method_names)}), not {method!r}."
            )
        if selected_axiom.name not in self.axioms["axiom"]:
            raise InputError(f"This audit did not check the axiom {selected_axiom.name}.")
        conjunct_names = [conjunct.name for conjunct in get_conjuncts(selected_axiom)]
        matches = [
            counterexample
            for counterexample in self.counterexamples
            if counterexample.axiom in conjunct_names and method in (None, counterexample.method)
        ]
        return min(matches, key=lambda counterexample: sum(counterexample.size), default=None)

    def _write_extra_files(self, staging_directory: Path) -> None:
        """Write a replay file for each counterexample."""
        for document in self.summary["counterexamples"]:
            path = staging_directory / document["file"]
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(document) + "\n", encoding="utf-8")

    def _build_report(self) -> Report:
        from troth.axioms.report import build_audit_report

        return build_audit_report(self.summary, self.tables)
