"""The search for violations: exhaustive over small networks, and then random over larger ones.

The budget is counted in networks and not in seconds, so that a search is reproducible.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random

from troth.axioms.definitions import SYMMETRY
from troth.axioms.definitions.base import Axiom, AxiomCase, Violation
from troth.axioms.enumeration import list_nonisomorphic_networks
from troth.axioms.operators import AuditedOperator
from troth.axioms.sampling import list_shrink_candidates, sample_network
from troth.axioms.unlabeled_network import Operator, OperatorOutput, UnlabeledNetwork, compute_normal_form
from troth.core.formatting import format_count
from troth.core.progress import report_progress

MIN_NODE_COUNT = 3  # one source, one fact and one object
# Ends the `bound` of a verdict if the only violations were ties that rounding may have caused.
INCONCLUSIVE_SUFFIX = "; some pairs were too close to call"

_cache_outputs = lru_cache(maxsize=1 << 18)


@dataclass(frozen=True)
class SearchBudget:
    """How many networks and cases to check for each axiom."""

    max_node_count: int  # every network with at most this many sources, facts and objects in total
    sample_count: int  # random networks with more nodes than that
    seed: int = 0
    cases_per_sample: int = 3  # a few cases of many networks find more violations than all cases of a few


@dataclass(frozen=True)
class AxiomVerdict:
    """The result of checking one operator against one axiom."""

    violation: Violation | None
    network_count: int  # networks checked
    bound: str  # describes what was checked, for the user


def search_for_violations(
    operator: AuditedOperator, axioms: Sequence[Axiom], budget: SearchBudget
) -> dict[str, AxiomVerdict]:
    """Return the verdict on each axiom, by name.

    Symmetry is always checked first. If it holds, one run of the operator serves all isomorphic networks.
    """
    cached_operator = _cache_outputs(operator)
    stage_count = len(axioms) + 1
    report_progress(f"{operator.name}: {SYMMETRY.name}", 0, stage_count)
    symmetry_checker = _CaseChecker(SYMMETRY, operator, cached_operator)
    symmetry_verdict = _search_axiom(symmetry_checker, budget, is_symmetric=True)
    is_symmetric = symmetry_verdict.violation is None
    screening_operator = _evaluate_on_normal_forms(cached_operator) if is_symmetric else cached_operator
    verdicts = {}
    for stage, axiom in enumerate(axioms, 1):
        report_progress(f"{operator.name}: {axiom.name}", stage, stage_count)
        if axiom is SYMMETRY:
            verdicts[axiom.name] = symmetry_verdict
        else:
            checker = _CaseChecker(axiom, operator, screening_operator)
            verdicts[axiom.name] = _search_axiom(checker, budget, is_symmetric)
    return verdicts


def replay_networks(
    operator: AuditedOperator, axiom: Axiom, networks: Sequence[UnlabeledNetwork]
) -> AxiomVerdict:
    """Check every case of `networks`, starting with the cases that consist of exactly those networks."""
    cases = [case for network in networks for case in axiom.generate_extended_cases(network)]
    cases.sort(key=lambda case: case.networks != tuple(networks))
    checker = _CaseChecker(axiom, operator, _cache_outputs(operator))
    violation = checker.find_first_violation(cases)
    bound_suffix = "" if violation else checker.bound_suffix
    return AxiomVerdict(violation, len(networks), "the given networks" + bound_suffix)


@dataclass
class _CaseChecker:
    """Checks cases of one axiom, and records whether any violation was dismissed as a rounding tie."""

    axiom: Axiom
    operator: AuditedOperator
    screening_operator: Operator  # a cached equivalent of `operator`, which may assume Symmetry
    bound_suffix: str = ""

    def find_first_violation(self, cases: Iterable[AxiomCase]) -> Violation | None:
        """Screen `cases`, and confirm each violation with the real operator on the networks themselves."""
        screened_violations = self.axiom.iter_violations(self.screening_operator, cases)
        failing_cases = (violation.case for violation in screened_violations)
        for violation in self.axiom.iter_violations(self.operator, failing_cases):
            if not self.operator.is_rounding_tie(violation):
                return violation
            self.bound_suffix = INCONCLUSIVE_SUFFIX
        return None

    def shrink_violation(self, network: UnlabeledNetwork, violation: Violation) -> Violation:
        """Reduce `network` greedily for as long as it has a violation, and return the last one."""
        for candidate in list_shrink_candidates(network):
            smaller_violation = self.find_first_violation(self.axiom.generate_extended_cases(candidate))
            if smaller_violation:
                return self.shrink_violation(candidate, smaller_violation)
        return violation


def _search_axiom(checker: _CaseChecker, budget: SearchBudget, is_symmetric: bool) -> AxiomVerdict:
    """Check the enumerated networks in order of size and then the random ones, until one has a violation."""
    axiom = checker.axiom
    enumerated_count = 0
    for node_count in range(MIN_NODE_COUNT, budget.max_node_count + 1):
        for network in list_nonisomorphic_networks(node_count):
            enumerated_count += 1
            violation = checker.find_first_violation(axiom.generate_cases(network))
            if violation:
                bound = f"found among networks of {node_count} nodes"
                if node_count > MIN_NODE_COUNT:
                    bound += f"; none among networks of up to {node_count - 1}"
                return AxiomVerdict(violation, enumerated_count, bound)

    determiner = "all" if enumerated_count > 1 else "the"
    bound = f"{determiner} {format_count(enumerated_count, 'network')} of up to {budget.max_node_count} nodes"
    if not is_symmetric:
        bound += " (one naming of each)"
    for sampled_count, (network, cases) in enumerate(_iter_sampled_cases(axiom, budget), 1):
        violation = checker.find_first_violation(cases)
        if violation:
            return AxiomVerdict(
                checker.shrink_violation(network, violation),
                enumerated_count + sampled_count,
                f"found at random; none among {bound}",
            )

    if budget.sample_count:
        bound += f" and {format_count(budget.sample_count, 'random larger one')} (seed {budget.seed})"
    if axiom is SYMMETRY:
        bound += ", each against some of its renamings"
    return AxiomVerdict(None, enumerated_count + budget.sample_count, bound + checker.bound_suffix)


def _iter_sampled_cases(
    axiom: Axiom, budget: SearchBudget
) -> Iterator[tuple[UnlabeledNetwork, list[AxiomCase]]]:
    """Yield random networks in normal form, each with a random subset of its cases."""
    case_rng = Random(budget.seed)
    for network in _sample_networks(budget):
        cases = list(axiom.generate_cases(network))
        yield network, case_rng.sample(cases, min(len(cases), budget.cases_per_sample))


@lru_cache(maxsize=2)
def _sample_networks(budget: SearchBudget) -> list[UnlabeledNetwork]:
    """Return the random networks in normal form. Every axiom gets the same ones, whose outputs are cached."""
    rng = Random(budget.seed)
    networks = (sample_network(rng, budget.max_node_count + 1) for _ in range(budget.sample_count))
    return [compute_normal_form(network)[0] for network in networks]


def _evaluate_on_normal_forms(operator: Operator) -> Operator:
    """Wrap a symmetric operator so that it runs on a network's normal form, and permutes the output back."""

    @_cache_outputs
    def evaluate_network(network: UnlabeledNetwork) -> OperatorOutput:
        normal_form, permutation = compute_normal_form(network)
        source_levels, fact_levels = operator(normal_form)
        return OperatorOutput(
            tuple([source_levels[index] for index in permutation.sources]),
            tuple([fact_levels[index] for index in permutation.facts]),
        )

    return evaluate_network
