"""Decides with a SAT solver whether any operator on the networks of one size satisfies a set of axioms."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from math import perm

from troth.axioms.cnf import OperatorFormula, SolverConfig, create_solver
from troth.axioms.definitions import SYMMETRY
from troth.axioms.definitions.base import Axiom, AxiomCase, Conjunction, list_distinct_conjuncts
from troth.axioms.definitions.symmetry import iter_adjacent_transpositions, iter_permutation_cases
from troth.axioms.enumeration import count_all_networks, iter_all_networks
from troth.axioms.unlabeled_network import NetworkSize, OperatorOutput, UnlabeledNetwork
from troth.core.errors import LimitError
from troth.core.progress import report_progress


@dataclass(frozen=True)
class AxiomSetResult:
    """The solver's result for one set of axioms.

    The axioms force vote order if every operator that satisfies them ranks facts by their numbers of
    sources. The last three fields are None if no operator satisfies them.
    """

    axiom_names: tuple[str, ...]
    operator: dict[UnlabeledNetwork, OperatorOutput] | None = None
    forces_vote_order_within_objects: bool | None = None
    forces_vote_order: bool | None = None

    @property
    def is_satisfiable(self) -> bool:
        return self.operator is not None


@dataclass(frozen=True)
class SolverRun:
    """The results of `solve_axioms`, and the size of its formula."""

    results: list[AxiomSetResult]  # for all the axioms; then, if those are unsatisfiable, without each one
    network_count: int
    variable_count: int
    clause_count: int


def solve_axioms(axioms: Sequence[Axiom | Conjunction], size: NetworkSize, config: SolverConfig) -> SolverRun:
    """Encode `axioms` on every network of `size`, and solve. If they are unsatisfiable, omit each in turn."""
    _validate_problem_size(size, config)
    networks = list(iter_all_networks(size))
    conjuncts = list_distinct_conjuncts(axioms)
    stage_count = len(conjuncts) + 1
    with create_solver() as solver:
        formula = OperatorFormula(size, solver, config)
        # Every network needs variables, even if no axiom constrains it.
        for network in networks:
            formula.get_order_variables(network, "facts")
        selectors = {}
        for index, conjunct in enumerate(conjuncts):
            report_progress(f"Encoding {conjunct.name}", index, stage_count)
            selectors[conjunct] = formula.add_axiom(conjunct, _iter_all_cases(conjunct, networks))

        def add_vote_order_deviation(across_objects: bool) -> int:
            clause = list(_iter_vote_order_deviations(formula, networks, across_objects))
            return formula.add_guarded_clauses([clause])

        deviates_within_object = add_vote_order_deviation(across_objects=False)
        deviates_anywhere = add_vote_order_deviation(across_objects=True)

        def solve_subset(subset: Sequence[Axiom | Conjunction]) -> AxiomSetResult:
            enabled = list_distinct_conjuncts(subset)
            assumptions = [
                selector if axiom in enabled else -selector for axiom, selector in selectors.items()
            ]
            axiom_names = tuple(axiom.name for axiom in subset)
            if not formula.is_satisfiable(assumptions):
                return AxiomSetResult(axiom_names)
            return AxiomSetResult(
                axiom_names,
                formula.decode_operator(),
                not formula.is_satisfiable([*assumptions, deviates_within_object]),
                not formula.is_satisfiable([*assumptions, deviates_anywhere]),
            )

        report_progress("Solving", len(conjuncts), stage_count)
        results = [solve_subset(axioms)]
        if not results[0].is_satisfiable:
            for omitted in axioms:
                results.append(solve_subset([axiom for axiom in axioms if axiom is not omitted]))
        return SolverRun(results, len(networks), formula.variable_count, formula.clause_count)


def _validate_problem_size(size: NetworkSize, config: SolverConfig) -> None:
    """Raise LimitError if `size` has too many nodes of one type, or needs too many variables."""
    size_text = ",".join(map(str, size))
    if max(size) > config.max_nodes_per_type:
        raise LimitError(
            f"size may have at most {config.max_nodes_per_type} each of sources, facts and objects, "
            f"not {size_text}."
        )
    network_count = count_all_networks(size)
    variable_count = network_count * (perm(size.sources, 2) + perm(size.facts, 2))
    if variable_count > config.max_variables:
        raise LimitError(
            f"size {size_text} has {network_count:,} networks, which need {variable_count:,} variables. "
            f"The limit is {config.max_variables:,}. Try 3,4,2 or 3,3,3."
        )


def _iter_all_cases(axiom: Axiom, networks: Iterable[UnlabeledNetwork]) -> Iterator[AxiomCase]:
    """Yield cases that together are equivalent to `axiom`, given every network of one size."""
    for network in networks:
        if axiom is SYMMETRY:
            # A transposition is its own inverse, so each pair of networks is needed in only one direction.
            cases = iter_permutation_cases(network, iter_adjacent_transpositions(network.size))
            yield from (case for case in cases if case.networks[1] >= network)
        else:
            yield from axiom.generate_cases(network)


def _iter_vote_order_deviations(
    formula: OperatorFormula, networks: Iterable[UnlabeledNetwork], across_objects: bool
) -> Iterator[int]:
    """Yield, for each ordered pair of facts, the literal that says that it is not in the order of its votes.

    Only facts of the same object are paired, unless `across_objects` is true.
    """
    for network in networks:
        order = formula.get_order_variables(network, "facts")
        vote_counts = list(map(len, network.list_neighbors("facts")))
        for f, g in permutations(range(len(vote_counts)), 2):
            if across_objects or network.fact_objects[f] == network.fact_objects[g]:
                yield -order[f][g] if vote_counts[f] <= vote_counts[g] else order[f][g]
