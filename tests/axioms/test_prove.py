"""`prove`: the SAT solver's answers, the readable impossibility proof, and the limits."""

import polars as pl
import pytest
from click.testing import CliRunner

import troth
from tests.support.axiom_cases import load_network
from troth.axioms.cnf import SolverConfig
from troth.axioms.definitions import AXIOMS
from troth.axioms.definitions.base import list_distinct_conjuncts
from troth.axioms.impossibility_proof import PROOF_STEPS, build_impossibility_proof
from troth.axioms.inputs import parse_axioms
from troth.axioms.network import format_network
from troth.axioms.prove import IMPOSSIBILITY_AXIOMS
from troth.axioms.solver import solve_axioms
from troth.axioms.unlabeled_network import NetworkSize
from troth.cli.app import app


@pytest.fixture(scope="module")
def default_proof():
    return troth.prove()


def assert_operator_satisfies_axioms(solver_result, stride=1):
    """Check the solver's operator without the SAT encoding, on every `stride`-th network."""
    operator = solver_result.operator
    for axiom in list_distinct_conjuncts(parse_axioms(solver_result.axiom_names)):
        cases = (case for network in list(operator)[::stride] for case in axiom.generate_cases(network))
        assert next(axiom.iter_violations(operator.__getitem__, cases), None) is None


def test_four_default_axioms_are_unsatisfiable_and_any_three_are_satisfiable(default_proof):
    assert (default_proof.satisfiable, default_proof.summary["networks"]) == (False, 8704)
    assert default_proof.answers["satisfiable"].to_list() == [False, True, True, True, True]
    for solver_result in default_proof._solver_results[1:]:
        assert_operator_satisfies_axioms(solver_result, stride=11)


def test_impossibility_proof_uses_the_published_networks(default_proof):
    lines = default_proof.argument.split("\n")
    assert lines[0].endswith(format_network(load_network("figure6_base")))
    assert lines[1].endswith(format_network(load_network("figure6")))
    assert lines[-1] == "Steps 3 and 5 contradict each other."


def test_impossibility_proof_is_empty_unless_every_step_follows():
    names = [axiom.name for axiom in list_distinct_conjuncts(parse_axioms(IMPOSSIBILITY_AXIOMS))]
    size = NetworkSize(3, 4, 2)
    stronger_names = [name.replace("per-object", "strong") for name in names]
    assert "(strong-independence)" in build_impossibility_proof(stronger_names, size)[4]
    assert build_impossibility_proof(names[1:], size) == []
    first_step, second_step, *later_steps = PROOF_STEPS
    invalid_step = second_step._replace(conclusions=("f < g",))
    assert build_impossibility_proof(names, size, (first_step, invalid_step, *later_steps)) == []
    assert build_impossibility_proof(names, size, PROOF_STEPS[:-1]) == []


@pytest.mark.parametrize(
    ("independence_axiom", "size", "expected"),
    [
        ("per-object-independence", (3, 3, 2), (True, False)),
        ("strong-independence", (3, 3, 2), (True, True)),
        ("strong-independence", (2, 3, 3), (True, True)),
        ("independence", (2, 3, 2), (False, False)),
    ],
)
def test_stronger_independence_forces_more_of_vote_order(independence_axiom, size, expected):
    answers = troth.prove(["symmetry", "monotonicity", independence_axiom], size).answers
    assert answers["forces_vote_order_within_objects", "forces_vote_order"].rows() == [expected]


def test_all_axioms_are_satisfiable_at_a_small_size():
    proof = troth.prove(list(AXIOMS), "2,3,2")
    assert (proof.satisfiable, proof.argument) == (True, "")
    assert_operator_satisfies_axioms(proof._solver_results[0])
    assert len(proof.operators) == proof.summary["networks"]


def test_prove_command_prints_the_answer_and_saves_the_operator(tmp_path):
    arguments = ["symmetry", "monotonicity", "strong-independence", "--size", "3,3,1", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, ["prove", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert "Possible" in result.stdout
    assert "force vote order on all facts" in result.stdout
    assert pl.read_csv(tmp_path / "operators.csv").height == 63


@pytest.mark.parametrize("size", [(4, 4, 2), (3, 4, 3), (8, 8, 8), (10**9, 1, 1)])
def test_large_size_raises_limit_error(size):
    with pytest.raises(troth.LimitError):
        troth.prove(size=size)


@pytest.mark.parametrize("size", ["3,4", "a,b,c", (3, 0, 2), 3, (1.5, 2, 2)])
def test_invalid_size_raises_input_error(size):
    with pytest.raises(troth.InputError, match="such as 3,4,2"):
        troth.prove(size=size)


def test_exhausted_conflict_budget_raises_limit_error():
    axioms = parse_axioms(["symmetry", "monotonicity", "poi"])
    with pytest.raises(troth.LimitError, match="reached its limit of 1 conflict"):
        solve_axioms(axioms, NetworkSize(3, 3, 2), SolverConfig(max_conflicts=1))
