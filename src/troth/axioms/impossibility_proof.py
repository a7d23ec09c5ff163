"""A readable proof that no operator has Coherence, Symmetry, Monotonicity and Per-object Independence.

It follows Singleton and Booth (2022), and uses two networks. The SAT solver verifies that each step follows
from that step's axiom and the conclusions of the earlier steps.
"""

from collections.abc import Collection
from typing import NamedTuple

from troth.axioms.cnf import OperatorFormula, SolverConfig, create_solver
from troth.axioms.definitions import AXIOMS, SYMMETRY
from troth.axioms.definitions.base import get_conjuncts
from troth.axioms.definitions.symmetry import iter_permutation_cases
from troth.axioms.network import format_network, get_node_names, to_named_network
from troth.axioms.unlabeled_network import NetworkSize, NodePermutation, Side, UnlabeledNetwork

# s claims f and h, t is idle, and u claims g and i. In the second network, t also claims f.
_FIRST_NETWORK = UnlabeledNetwork(source_masks=(0b0101, 0, 0b1010), fact_objects=(0, 0, 1, 1), object_count=2)
_SECOND_NETWORK = _FIRST_NETWORK.add_claim(source=1, fact=0)
_NAMED_FIRST_NETWORK = to_named_network(_FIRST_NETWORK)
# Swaps s with u, f with g and h with i, which maps the first network to itself.
_AUTOMORPHISM = NodePermutation((2, 1, 0), (1, 0, 3, 2), (0, 1))


class ProofStep(NamedTuple):
    """One deduction about the rankings of `network`."""

    axiom_names: tuple[str, ...]  # any one of these justifies the step
    network: UnlabeledNetwork
    conclusions: tuple[str, ...]  # each has the form "x = y" or "x < y"
    template: str  # a sentence with one format field, for the conclusions


PROOF_STEPS = (
    ProofStep(
        ("symmetry",),
        _FIRST_NETWORK,
        ("f = g", "h = i"),
        "Swapping s with u, f with g and h with i leaves the first network as it is, so there {}.",
    ),
    ProofStep(("monotonicity",), _SECOND_NETWORK, ("g < f",), "In the second network t claims f too, so {}."),
    ProofStep(
        ("per-object-independence", "strong-independence"),
        _SECOND_NETWORK,
        ("h = i",),
        "Nothing about p has changed, so still {}.",
    ),
    ProofStep(
        ("source-coherence",),
        _SECOND_NETWORK,
        ("u < s",),
        "Now u claims {{g, i}} and s the better {{f, h}}, so {}.",
    ),
    ProofStep(
        ("fact-coherence",), _SECOND_NETWORK, ("i < h",), "Only u claims i and only s claims h, so {}."
    ),
)


def build_impossibility_proof(
    axiom_names: Collection[str], size: NetworkSize, steps: tuple[ProofStep, ...] = PROOF_STEPS
) -> list[str]:
    """Verify `steps` and return the lines of the proof.

    Return an empty list if the proof does not apply: `size` is not that of its networks, a step's axiom is
    not in `axiom_names`, a step does not follow, or the conclusions are consistent.
    """
    if size != _FIRST_NETWORK.size:
        return []
    lines = [
        f"First network:   {format_network(_NAMED_FIRST_NETWORK)}",
        f"Second network:  {format_network(to_named_network(_SECOND_NETWORK))}",
    ]
    with create_solver() as solver:
        formula = OperatorFormula(size, solver, SolverConfig())
        proven_literals: list[int] = []
        for step_number, step in enumerate(steps, 1):
            axiom_name = next((name for name in step.axiom_names if name in axiom_names), None)
            if axiom_name is None:
                return []
            [axiom] = get_conjuncts(AXIOMS[axiom_name])
            if axiom is SYMMETRY:
                cases = list(iter_permutation_cases(_FIRST_NETWORK, [_AUTOMORPHISM]))
            else:
                cases = [*axiom.generate_cases(_FIRST_NETWORK), *axiom.generate_cases(_SECOND_NETWORK)]
            selector = formula.add_axiom(axiom, cases)
            literals = [
                literal
                for conclusion in step.conclusions
                for literal in _encode_conclusion(formula, step.network, conclusion)
            ]
            # A literal follows from the premises if its negation is inconsistent with them.
            if any(formula.is_satisfiable([selector, *proven_literals, -literal]) for literal in literals):
                return []
            proven_literals += literals
            sentence = step.template.format(" and ".join(step.conclusions))
            lines.append(f"{step_number}. {sentence} ({axiom_name})")
        if formula.is_satisfiable(proven_literals):
            return []
        return [*lines, "Steps 3 and 5 contradict each other."]


def _encode_conclusion(formula: OperatorFormula, network: UnlabeledNetwork, conclusion: str) -> list[int]:
    """Return the two literals whose conjunction is `conclusion`, such as "f = g" or "u < s"."""
    x_name, relation, y_name = conclusion.split()
    side: Side = "sources" if x_name in _NAMED_FIRST_NETWORK.sources else "facts"
    names = get_node_names(_NAMED_FIRST_NETWORK, side)
    x = names.index(x_name)
    y = names.index(y_name)
    order = formula.get_order_variables(network, side)
    return [order[x][y], order[y][x] if relation == "=" else -order[y][x]]
