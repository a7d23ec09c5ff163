"""`troth.prove`: decides whether any operator on the networks of one small size satisfies a set of axioms."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any

import polars as pl

from troth.axioms.cnf import SolverConfig
from troth.axioms.definitions.base import list_distinct_conjuncts
from troth.axioms.impossibility_proof import build_impossibility_proof
from troth.axioms.inputs import parse_axioms
from troth.axioms.network import build_ranking, format_network, to_named_network
from troth.axioms.solver import AxiomSetResult, solve_axioms
from troth.axioms.summary import ProofSummary
from troth.axioms.unlabeled_network import SIDES, NetworkSize
from troth.base.result import Result
from troth.core.errors import InputError

# The axioms of Singleton and Booth's impossibility theorem.
IMPOSSIBILITY_AXIOMS = ("coherence", "symmetry", "monotonicity", "per-object-independence")

_ANSWERS_SCHEMA = {
    "axioms": pl.String,
    "satisfiable": pl.Boolean,
    "forces_vote_order_within_objects": pl.Boolean,
    "forces_vote_order": pl.Boolean,
}
_OPERATORS_SCHEMA = dict.fromkeys(("axioms", "network", "sources", "facts"), pl.String)


@dataclass(frozen=True, eq=False)
class Proof(Result):
    """The SAT solver's answers for one size of network.

    Attributes
    ----------
    answers : DataFrame
        A row for each set of axioms that was tried.
    summary : dict
        The axioms, the size, whether they are satisfiable, and the size of the formula.
    """

    answers: pl.DataFrame
    summary: ProofSummary
    _solver_results: list[AxiomSetResult] = field(repr=False)

    @property
    def satisfiable(self) -> bool:
        """Whether some operator has all the axioms."""
        return bool(self.summary["satisfiable"])

    @property
    def argument(self) -> str:
        """A readable proof that no operator has the axioms, if two networks suffice. Otherwise empty."""
        return "\n".join(self.summary["argument"])

    @cached_property
    def operators(self) -> pl.DataFrame:
        """Each operator that was found, as its rankings of every network."""
        rows = []
        for result in self._solver_results:
            for unlabeled_network, output in (result.operator or {}).items():
                network = to_named_network(unlabeled_network)
                rankings = [str(build_ranking(network, output, side)) for side in SIDES]
                rows.append((" ".join(result.axiom_names), format_network(network), *rankings))
        return pl.DataFrame(rows, _OPERATORS_SCHEMA, orient="row")

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """Every table, under the name of its file."""
        return {"answers": self.answers, "operators": self.operators}


def prove(axioms: str | Iterable[str] = IMPOSSIBILITY_AXIOMS, size: Iterable[int] | str = (3, 4, 2)) -> Proof:
    """Ask a SAT solver whether any operator has these axioms, given `size` sources, facts and objects.

    If none has, each axiom is left out in turn. For each set that some operator has, the solver also says
    whether it forces facts into the order of their votes.

    Parameters
    ----------
    axioms : str or several
        Names that `audit` takes. By default, the four of Singleton and Booth's impossibility theorem.
    size : three counts
        The numbers of sources, facts and objects, each from 1 to 8. The result holds for this size only.
        A size that needs over 250,000 SAT variables is refused.

    Returns
    -------
    Proof
        The solver's answers, and any operators that it found.

    Examples
    --------
    >>> troth.prove("symmetry", size=(2, 2, 1)).satisfiable
    True
    """
    selected_axioms = parse_axioms(axioms)
    network_size = _parse_size(size)
    run = solve_axioms(selected_axioms, network_size, SolverConfig())
    is_satisfiable = run.results[0].is_satisfiable
    rows = [
        (
            " ".join(result.axiom_names),
            result.is_satisfiable,
            result.forces_vote_order_within_objects,
            result.forces_vote_order,
        )
        for result in run.results
    ]
    conjunct_names = [conjunct.name for conjunct in list_distinct_conjuncts(selected_axioms)]
    summary: ProofSummary = {
        "job": "prove",
        "axioms": [axiom.name for axiom in selected_axioms],
        "sources": network_size.sources,
        "facts": network_size.facts,
        "objects": network_size.objects,
        "satisfiable": is_satisfiable,
        "networks": run.network_count,
        "variables": run.variable_count,
        "clauses": run.clause_count,
        "argument": [] if is_satisfiable else build_impossibility_proof(conjunct_names, network_size),
    }
    return Proof(pl.DataFrame(rows, _ANSWERS_SCHEMA, orient="row"), summary, run.results)


def _parse_size(size: Any) -> NetworkSize:
    """Convert three positive integers, or a string such as "3,4,2" or "(3, 4, 2)", to a size."""
    try:
        counts = [int(text) for text in size.strip("() ").split(",")] if isinstance(size, str) else list(size)
    except (TypeError, ValueError):
        counts = []
    if len(counts) != 3 or not all(isinstance(count, Integral) and int(count) >= 1 for count in counts):
        raise InputError(
            "size must be three positive integers for the sources, facts and objects, "
            f"such as 3,4,2, not {size!r}."
        )
    return NetworkSize(*map(int, counts))
