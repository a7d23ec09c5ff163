"""The keys of the summaries of an audit and of a proof."""

from typing import Any, TypedDict

from troth.base.summary import Summary


class AxiomDescription(TypedDict):
    name: str
    statement: str
    parts: list[str]  # the names of its conjuncts; empty unless the axiom is a conjunction


class _DataAuditKeys(TypedDict, total=False):
    """Present if `mode` is "data"."""

    kind: str
    kind_reason: str
    exact_values: bool
    claims: int
    sources: int
    facts: int
    objects: int
    not_converged: list[str]  # names of methods


class _SearchAuditKeys(TypedDict, total=False):
    """Present if `mode` is "search"."""

    kinds: dict[str, str]  # for each built-in method, the kind that it was run with


class AuditSummary(Summary, _DataAuditKeys, _SearchAuditKeys):
    """The summary of `troth.audit`."""

    mode: str  # "search", which includes a replay, or "data"
    methods: list[str]
    axioms: list[AxiomDescription]
    counterexamples: list[dict[str, Any]]  # the content of each replay file


class ProofSummary(Summary):
    """The summary of `troth.prove`."""

    axioms: list[str]
    sources: int
    facts: int
    objects: int
    satisfiable: bool
    networks: int
    variables: int
    clauses: int
    argument: list[str]  # the lines of the readable impossibility proof, if it applies
