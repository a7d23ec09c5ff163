"""The encoding of axioms in conjunctive normal form. A satisfying assignment is an operator."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, permutations
from typing import Any

from troth.axioms.definitions.base import Axiom, AxiomCase, InvarianceAxiom
from troth.axioms.definitions.coherence import Coherence
from troth.axioms.definitions.monotonicity import Monotonicity
from troth.axioms.unlabeled_network import Levels, NetworkSize, OperatorOutput, Side, UnlabeledNetwork
from troth.core.errors import LimitError
from troth.core.formatting import format_count

Clause = list[int]  # a disjunction of literals, in the DIMACS convention: -v is the negation of variable v
OrderVariables = list[list[int]]  # entry [x][y] is the variable for "x <= y"; the diagonal is 0 and unused


@dataclass(frozen=True)
class SolverConfig:
    """The limits on the size of a SAT problem and on the work spent solving it."""

    max_nodes_per_type: int = 8  # sources, facts or objects; checked before the networks are counted
    max_variables: int = 250_000  # one for each network and ordered pair; bounds memory at about 1 GB
    max_conflicts: int = 1_000_000  # per query; unlike a timeout, it gives the same result on every machine


class OperatorFormula:
    """An incremental CNF formula over the rankings of all networks of one size.

    Each group of clauses is guarded by a selector variable, so one solver can answer queries about any
    subset of the axioms.
    """

    def __init__(self, size: NetworkSize, solver: Any, config: SolverConfig) -> None:
        self._size = size
        self._solver = solver
        self._config = config
        self._order_variables: dict[UnlabeledNetwork, dict[Side, OrderVariables]] = {}
        self.variable_count = 0
        self.clause_count = 0

    def get_order_variables(self, network: UnlabeledNetwork, side: Side) -> OrderVariables:
        """Return the variables of one ranking. The first call for a network creates those of both sides."""
        if network not in self._order_variables:
            self._order_variables[network] = {
                "sources": self._add_total_preorder(self._size.sources),
                "facts": self._add_total_preorder(self._size.facts),
            }
        return self._order_variables[network][side]

    def add_guarded_clauses(self, clauses: Iterable[Clause]) -> int:
        """Add clauses that apply only when a new selector variable is assumed, and return that variable."""
        selector = self._create_variable()
        self._add_clauses([-selector, *clause] for clause in clauses)
        return selector

    def add_axiom(self, axiom: Axiom, cases: Iterable[AxiomCase]) -> int:
        """Add the constraints of `axiom` on `cases`, and return their selector variable."""
        return self.add_guarded_clauses(clause for case in cases for clause in self._encode_case(axiom, case))

    def is_satisfiable(self, assumptions: Sequence[int]) -> bool:
        """Solve with the literals in `assumptions` true. Raise LimitError if the conflict budget runs out."""
        max_conflicts = self._config.max_conflicts
        self._solver.conf_budget(max_conflicts)
        satisfiable: bool | None = self._solver.solve_limited(assumptions=list(assumptions))
        if satisfiable is None:
            raise LimitError(
                f"The SAT solver reached its limit of {format_count(max_conflicts, 'conflict')} at size "
                f"{','.join(map(str, self._size))}. Try a smaller size."
            )
        return satisfiable

    def decode_operator(self) -> dict[UnlabeledNetwork, OperatorOutput]:
        """Return the rankings of every network under the most recent satisfying assignment.

        The level of node y is the number of other nodes x with x <= y.
        """
        true_literals = set(self._solver.get_model())

        def decode_levels(variables: OrderVariables) -> Levels:
            columns = zip(*variables, strict=True)
            return tuple([len(true_literals.intersection(column) - {0}) for column in columns])

        return {
            network: OperatorOutput(decode_levels(variables["sources"]), decode_levels(variables["facts"]))
            for network, variables in self._order_variables.items()
        }

    def _encode_case(self, axiom: Axiom, case: AxiomCase) -> Iterator[Clause]:
        """Yield the clauses that hold if and only if `case` has no violation of `axiom`."""
        first_order = self.get_order_variables(case.networks[0], case.side)
        last_order = self.get_order_variables(case.networks[-1], case.side)
        if isinstance(axiom, InvarianceAxiom):
            for x, y in case.pairs:
                new_x, new_y = case.map_pair((x, y))
                equivalences = (
                    (first_order[x][y], last_order[new_x][new_y]),
                    (first_order[y][x], last_order[new_y][new_x]),
                )
                for before, after in equivalences:
                    if before != after:
                        yield [-before, after]
                        yield [before, -after]
        elif isinstance(axiom, Monotonicity):
            for g, f in case.pairs:
                yield [-first_order[g][f], -last_order[f][g] if axiom.is_strict else last_order[g][f]]
        elif isinstance(axiom, Coherence):
            yield from self._encode_coherence(axiom, case)
        else:  # Unanimity or Groundedness
            yield from ([first_order[lower][upper]] for lower, upper in case.pairs if lower != upper)

    def _encode_coherence(self, axiom: Coherence, case: AxiomCase) -> Iterator[Clause]:
        """Yield a clause for each matching of two nodes' neighbors, and each matched pair in it.

        The clause says: if every neighbor of x is <= its partner, and this one is strictly lower, then x < y.
        """
        network = case.networks[0]
        node_order = self.get_order_variables(network, axiom.side)
        neighbor_order = self.get_order_variables(network, axiom.neighbor_side)
        neighbors = list(map(set, network.list_neighbors(axiom.side)))
        for x, y in case.pairs:
            # A common neighbor can always be matched with itself, so only the others need partners.
            for partners in permutations(sorted(neighbors[y] - neighbors[x])):
                matching = list(zip(sorted(neighbors[x] - neighbors[y]), partners, strict=True))
                negated_premises = [-neighbor_order[lower][upper] for lower, upper in matching]
                for lower, upper in matching:
                    yield [*negated_premises, neighbor_order[upper][lower], -node_order[y][x]]

    def _add_total_preorder(self, node_count: int) -> OrderVariables:
        """Create the variables of a ranking, with clauses for totality and transitivity."""
        nodes = range(node_count)
        order = [[0 if x == y else self._create_variable() for y in nodes] for x in nodes]
        self._add_clauses([order[x][y], order[y][x]] for x, y in combinations(nodes, 2))
        self._add_clauses(
            [-order[x][y], -order[y][z], order[x][z]] for x, y, z in _list_ordered_triples(node_count)
        )
        return order

    def _create_variable(self) -> int:
        self.variable_count += 1
        return self.variable_count

    def _add_clauses(self, clauses: Iterable[Clause]) -> None:
        add_clause = self._solver.add_clause
        for clause in clauses:
            add_clause(clause)
            self.clause_count += 1


@cache
def _list_ordered_triples(node_count: int) -> list[tuple[int, ...]]:
    return list(permutations(range(node_count), 3))


def create_solver() -> Any:
    """Return a new CaDiCaL solver, which is a context manager."""
    from pysat.solvers import Solver

    return Solver(name="cadical195")
