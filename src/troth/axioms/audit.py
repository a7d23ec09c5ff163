"""`troth.audit`: checks which axioms a method violates, by a search, on a replay file, or on real claims."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import polars as pl

from troth.axioms.counterexample import Counterexample, build_counterexample
from troth.axioms.data_checks import AxiomPairCounts, DataAuditConfig, DataChecker, can_check_on_data
from troth.axioms.definitions import AXIOMS
from troth.axioms.definitions.base import Axiom, Conjunction, get_conjuncts, list_distinct_conjuncts
from troth.axioms.inputs import CATEGORICAL_KINDS, parse_axioms, parse_methods
from troth.axioms.network import Network, to_unlabeled_network
from troth.axioms.operators import (
    AuditedOperator,
    Rule,
    apply_rule,
    build_method_operator,
    build_rule_operator,
    extract_rankings,
)
from troth.axioms.parallel import SearchTask, search_in_processes
from troth.axioms.replay_file import build_replay_path, read_replay_file
from troth.axioms.result import Audit
from troth.axioms.search import (
    MIN_NODE_COUNT,
    AxiomVerdict,
    SearchBudget,
    replay_networks,
    search_for_violations,
)
from troth.axioms.summary import AuditSummary, AxiomDescription
from troth.base.execution import (
    MAX_THREADS,
    build_read_options,
    normalize_choice,
    open_executor,
    record_input_files,
    validate_count,
)
from troth.base.method import Method
from troth.core.convergence import StoppingCriteria
from troth.core.errors import InputError, LimitError, mark_option
from troth.core.formatting import format_count
from troth.core.progress import report_progress
from troth.io.writer import StrPath
from troth.truth.fit import Resolver
from troth.truth.inputs import ResolveTask, prepare_task
from troth.truth.kinds.registry import DEFAULT_METHOD, METHOD_KINDS
from troth.truth.methods import operators

# For the operators and for users' rules. UnboundedSums first violates Monotonicity at 11 nodes.
_OPERATOR_BUDGET = SearchBudget(max_node_count=11, sample_count=300)
# For the other built-in methods, which iterate, and so take many times longer on each network.
_ITERATIVE_METHOD_BUDGET = SearchBudget(max_node_count=9, sample_count=150)
# With a smaller `size`, a search takes about as long as starting worker processes.
_MIN_PARALLEL_NODE_COUNT = 8
# The limits on `size` and `samples`, which bound the running time.
MAX_SEARCH_NODES = 14
MAX_SEARCH_SAMPLES = 100_000

_SEARCH_SCHEMA = {
    "method": pl.String,
    "axiom": pl.String,
    "violated": pl.Boolean,
    "sources": pl.Int64,
    "facts": pl.Int64,
    "objects": pl.Int64,
    "networks": pl.Int64,
    "bound": pl.String,
    "explanation": pl.String,
    "file": pl.String,
}
_DATA_SCHEMA = {
    "method": pl.String,
    "axiom": pl.String,
    "violated": pl.Boolean,
    "pairs": pl.Int64,
    "violations": pl.Int64,
    "too_close": pl.Int64,
    "bound": pl.String,
    "explanation": pl.String,
}

AxiomList = Sequence[Axiom | Conjunction]
MethodsByName = Mapping[str, Resolver | Rule]
VerdictsByAxiom = Mapping[str, AxiomVerdict]


@record_input_files
def audit(
    methods: str | Rule | Iterable[str | Rule] | None = None,
    axioms: str | Iterable[str] | None = None,
    *,
    size: int | None = None,
    samples: int | None = None,
    seed: int = 0,
    kind: str = "auto",
    replay: StrPath | None = None,
    data: Any = None,
    exact: bool = False,
    threads: int | None = None,
    processes: int = 1,
    **reading: Any,
) -> Audit:
    """Check methods against the axioms, and find the smallest counterexample to each that they violate.

    Parameters
    ----------
    methods : str, callable or several, optional
        A name that `resolve` takes, or a function from a `Network` to two dicts: each source's trust and
        each fact's belief. "module:function" also names a function. The default is every method that takes
        categorical values, or "auto" with `data`.
    axioms : str or several, optional
        Any of "coherence", "source-coherence", "fact-coherence", "symmetry", "unanimity", "groundedness",
        "monotonicity", "weak-monotonicity", "per-object-independence", "strong-independence", "independence",
        "source-independence", "fact-independence". By default, all.
    size : int, optional
        The search tries every network of up to this many sources, facts and objects in total, from 3 to 14.
        The default depends on the method.
    samples : int, optional
        The number of larger random networks to try, from 0 to 100,000. The default depends on the method.
    seed : int
        The random seed for those networks.
    kind : {"auto", "labels", "open"}
        The kind of value as which a method reads the networks' facts.
    replay : path, optional
        Instead of a search, try the networks in this replay file.
    data : path, table or rows, optional
        Instead of a search, check the method's one result on these claims.
    processes : int
        The number of worker processes among which a search divides the built-in methods. With more than 1,
        a script must call `audit` under `if __name__ == "__main__":`, as `multiprocessing` requires.
    exact, threads, **reading
        As for `resolve`.

    Returns
    -------
    Audit
        A verdict for each method and axiom, and the counterexamples.

    Examples
    --------
    >>> troth.audit("voting", "source-coherence", size=7, samples=0).axioms["violated"].to_list()
    [True]
    """
    kind = normalize_choice("kind", kind, ("auto", *CATEGORICAL_KINDS))
    selected_axioms: AxiomList | None = None if axioms is None else parse_axioms(axioms)
    has_search_options = (size, samples, seed) != (None, None, 0)
    if sum([data is not None, replay is not None, has_search_options]) > 1:
        raise InputError(
            f"Choose one: {mark_option('data')}, {mark_option('replay')}, or a search with "
            f"{mark_option('size')}, {mark_option('samples')} and {mark_option('seed')}."
        )
    if data is None and (reading or exact):
        raise InputError(f"There is no option {next(iter(reading), 'exact')!r} without data.")
    validate_count("processes", processes, MAX_THREADS)
    with open_executor(threads) as executor:
        if data is not None:
            methods_by_name = parse_methods(DEFAULT_METHOD if methods is None else methods)
            selected_axioms = _select_data_axioms(selected_axioms)
            # The kind must suit the built-in methods. A user's rule takes the same kinds as voting.
            built_in_names = [
                method.name for method in methods_by_name.values() if isinstance(method, Method)
            ]
            options = build_read_options(reading)
            task = prepare_task(
                data, built_in_names or ["voting"], kind, None, StoppingCriteria(), exact, executor, options
            )
            return audit_claims(methods_by_name, selected_axioms, task, DataAuditConfig())
        if replay is not None:
            if not isinstance(replay, str | os.PathLike):
                raise InputError(f"replay must be the path of a file, not {type(replay).__name__}.")
            return _audit_replay_file(methods, selected_axioms, kind, Path(replay))
        selected_axioms = selected_axioms or list(AXIOMS.values())
        return _audit_by_search(parse_methods(methods), selected_axioms, kind, size, samples, seed, processes)


def audit_claims(
    methods: MethodsByName, axioms: AxiomList, task: ResolveTask, config: DataAuditConfig
) -> Audit:
    """Run each method once on the claims of `task`, and count the pairs that violate each axiom."""
    claims = task.claims
    checker = DataChecker(claims, config)
    rows = []
    unconverged_names = []
    for name, method in methods.items():
        if isinstance(method, Method):
            fit = task.kind.methods[method.name].fit(claims, task.settings)
            if not fit.convergence.converged:
                unconverged_names.append(name)
            rankings = extract_rankings(fit)
        else:
            rankings = apply_rule(method, name, checker.network)
        report_progress(f"{name}: comparing pairs")
        counts = {
            axiom.name: checker.check_axiom(axiom, rankings) for axiom in list_distinct_conjuncts(axioms)
        }
        for axiom in _list_reported_axioms(axioms):
            conjunct_counts = [counts[conjunct.name] for conjunct in get_conjuncts(axiom)]
            rows.append({"method": name, "axiom": axiom.name, **_combine_pair_counts(conjunct_counts)})
    summary: AuditSummary = {
        **_build_base_summary("data", methods, axioms),
        **claims.read_summary,
        "kind": task.kind.name,
        "kind_reason": task.notes["kind_reason"],
        "exact_values": claims.exact,
        "claims": claims.n_claims,
        "sources": len(claims.sources),
        "facts": claims.n_facts,
        "objects": len(claims.objects),
        "not_converged": unconverged_names,
    }
    return Audit(pl.DataFrame(rows, _DATA_SCHEMA), [], summary)


def _combine_pair_counts(conjunct_counts: Sequence[AxiomPairCounts]) -> dict[str, Any]:
    """Add up the counts of an axiom's conjuncts, as the columns of its row in an audit of data."""
    pair_count = sum(counts.constrained_count for counts in conjunct_counts)
    violation_count = sum(counts.violation_count for counts in conjunct_counts)
    inconclusive_count = sum(counts.inconclusive_count for counts in conjunct_counts)
    bound = f"{format_count(pair_count, 'comparable pair')} in these claims"
    if not all(counts.is_complete for counts in conjunct_counts):
        bound = f"a sample of {bound}"
    if inconclusive_count:
        bound += f", with {inconclusive_count:,} too close to call"
    return {
        "violated": violation_count > 0,
        "pairs": pair_count,
        "violations": violation_count,
        "too_close": inconclusive_count,
        "bound": bound,
        "explanation": next((counts.explanation for counts in conjunct_counts if counts.explanation), None),
    }


def _audit_by_search(
    methods: MethodsByName,
    axioms: AxiomList,
    kind: str,
    size: int | None,
    samples: int | None,
    seed: int,
    process_count: int,
) -> Audit:
    """Search for violations. Where `size` or `samples` is None, each method has its own default."""
    if size is not None:
        _validate_integer("size", size, MIN_NODE_COUNT, MAX_SEARCH_NODES)
    if samples is not None:
        _validate_integer("samples", samples, 0, MAX_SEARCH_SAMPLES)
    _validate_integer("seed", seed, 0, 2**63 - 1)

    def build_budget(method: Resolver | Rule) -> SearchBudget:
        is_iterative = isinstance(method, Method) and method not in operators.METHODS
        default_budget = _ITERATIVE_METHOD_BUDGET if is_iterative else _OPERATOR_BUDGET
        return SearchBudget(
            max_node_count=default_budget.max_node_count if size is None else size,
            sample_count=default_budget.sample_count if samples is None else samples,
            seed=int(seed),
        )

    axiom_names = [axiom.name for axiom in axioms]
    tasks = {
        name: SearchTask(method.name, _select_kind(method, kind), axiom_names, build_budget(method))
        for name, method in methods.items()
        if isinstance(method, Method)
    }
    # The iterative methods take longest, so they start first, and the workers finish at about the same time.
    tasks = dict(sorted(tasks.items(), key=lambda item: methods[item[0]] in operators.METHODS))
    worker_count = min(process_count or 1, len(tasks))
    is_parallel = worker_count > 1 and (size is None or size >= _MIN_PARALLEL_NODE_COUNT)
    worker_verdicts = search_in_processes(tasks, worker_count) if is_parallel else {}

    def check_operator(operator: AuditedOperator) -> VerdictsByAxiom:
        if operator.name in worker_verdicts:
            return worker_verdicts[operator.name]
        budget = build_budget(methods[operator.name])
        return search_for_violations(operator, list_distinct_conjuncts(axioms), budget)

    return _audit_networks(methods, axioms, kind, check_operator, name_template=None)


def _audit_replay_file(methods: Any, axioms: AxiomList | None, kind: str, path: Path) -> Audit:
    """Check the networks of a replay file, which supplies defaults for `methods`, `axioms` and `kind`."""
    document, networks = read_replay_file(path)
    if methods is None:
        methods = document.get("method")
        # A file may select only a built-in method, so that replaying it never imports code.
        if str(methods) not in METHOD_KINDS:
            raise InputError(f"{path} names no built-in method. Name the method or rule to replay it with.")
    selected_axioms = axioms or parse_axioms(document.get("axiom", list(AXIOMS)))
    if kind == "auto" and document.get("method") == methods and document.get("kind") in CATEGORICAL_KINDS:
        kind = document["kind"]
    unlabeled_networks = list(map(to_unlabeled_network, networks))

    def check_operator(operator: AuditedOperator) -> VerdictsByAxiom:
        return {
            axiom.name: replay_networks(operator, axiom, unlabeled_networks)
            for axiom in list_distinct_conjuncts(selected_axioms)
        }

    return _audit_networks(parse_methods(methods), selected_axioms, kind, check_operator, networks[0])


def _audit_networks(
    methods: MethodsByName,
    axioms: AxiomList,
    kind: str,
    check_operator: Callable[[AuditedOperator], VerdictsByAxiom],
    name_template: Network | None,
) -> Audit:
    """Run `check_operator` on each method, and build the result of a search or a replay.

    Counterexamples take their node names from `name_template`, or else use letters.
    """
    kinds = {
        name: _select_kind(method, kind) for name, method in methods.items() if isinstance(method, Method)
    }
    rows = []
    counterexamples = []
    for name, method in methods.items():
        if isinstance(method, Method):
            operator = replace(build_method_operator(method, kinds[name]), name=name)
        else:
            operator = build_rule_operator(method, name)
        verdicts = check_operator(operator)
        columns_by_conjunct = {}
        for conjunct in list_distinct_conjuncts(axioms):
            verdict = verdicts[conjunct.name]
            counterexample = None
            if verdict.violation:
                operator.validate_determinism(verdict.violation)
                counterexample = build_counterexample(name, conjunct, verdict.violation, name_template)
                counterexamples.append(counterexample)
            columns_by_conjunct[conjunct.name] = _build_verdict_columns(verdict, counterexample)
        for axiom in _list_reported_axioms(axioms):
            # A conjunction shows its earliest violation, or else the longest bound, which has any caveat.
            columns = min(
                (columns_by_conjunct[conjunct.name] for conjunct in get_conjuncts(axiom)),
                key=lambda row: (not row["violated"], row["networks"], -len(row["bound"])),
            )
            rows.append({"method": name, "axiom": axiom.name, **columns})
    replay_documents = [
        {
            **counterexample.to_dict(),
            "kind": kinds.get(counterexample.method),
            "file": build_replay_path(counterexample.method, counterexample.axiom),
        }
        for counterexample in counterexamples
    ]
    summary: AuditSummary = {
        **_build_base_summary("search", methods, axioms),
        "kinds": kinds,
        "counterexamples": replay_documents,
    }
    return Audit(pl.DataFrame(rows, _SEARCH_SCHEMA), counterexamples, summary)


def _build_verdict_columns(verdict: AxiomVerdict, counterexample: Counterexample | None) -> dict[str, Any]:
    """Return the columns of one verdict in the table of a search. Those that do not apply are omitted."""
    columns = {
        "violated": counterexample is not None,
        "networks": verdict.network_count,
        "bound": verdict.bound,
    }
    if counterexample is None:
        return columns
    size = counterexample.size
    return columns | {
        "sources": size.sources,
        "facts": size.facts,
        "objects": size.objects,
        "explanation": counterexample.explanation,
        "file": build_replay_path(counterexample.method, counterexample.axiom),
    }


def _build_base_summary(mode: str, methods: MethodsByName, axioms: AxiomList) -> AuditSummary:
    """Return the keys that the summary has in every mode."""
    descriptions: list[AxiomDescription] = [
        {
            "name": axiom.name,
            "statement": axiom.statement,
            "parts": [conjunct.name for conjunct in get_conjuncts(axiom) if conjunct is not axiom],
        }
        for axiom in _list_reported_axioms(axioms)
    ]
    return {
        "job": "audit",
        "mode": mode,
        "methods": list(methods),
        "axioms": descriptions,
        "counterexamples": [],
    }


def _list_reported_axioms(axioms: AxiomList) -> AxiomList:
    """Return the axioms that get a row in the table: each conjunction is followed by its conjuncts."""
    return list(dict.fromkeys(reported for axiom in axioms for reported in (axiom, *get_conjuncts(axiom))))


def _select_data_axioms(requested_axioms: AxiomList | None) -> AxiomList:
    """Validate that one result can violate each requested axiom. None selects all such axioms."""
    supported = [axiom for axiom in AXIOMS.values() if all(map(can_check_on_data, get_conjuncts(axiom)))]
    for axiom in requested_axioms or ():
        if axiom not in supported:
            raise InputError(
                f"The axiom {axiom.name} compares two networks, so it cannot be checked with "
                f"{mark_option('data')}. Choose from: {', '.join(choice.name for choice in supported)}."
            )
    return requested_axioms or supported


def _select_kind(method: Resolver, requested_kind: str) -> str:
    """Validate that `method` takes `requested_kind`. For "auto", return its preferred categorical kind."""
    supported = [kind for kind in CATEGORICAL_KINDS if kind in METHOD_KINDS[method.name]]
    if requested_kind not in ("auto", *supported):
        raise InputError(
            f"kind must be {' or '.join(supported)} for the method {method.name}, not {requested_kind!r}."
        )
    return supported[0] if requested_kind == "auto" else requested_kind


def _validate_integer(name: str, value: Any, min_value: int, max_value: int) -> None:
    """Raise LimitError for an integer above `max_value`, and InputError for any other invalid `value`."""
    if not (isinstance(value, Integral) and min_value <= int(value) <= max_value):
        error_class = LimitError if isinstance(value, Integral) and int(value) > max_value else InputError
        raise error_class(f"{name} must be an integer from {min_value} to {max_value:,}, not {value!r}.")
