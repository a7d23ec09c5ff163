"""The HTML report of an audit: a table of verdicts, and a drawing of each counterexample."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from troth.axioms.search import INCONCLUSIVE_SUFFIX
from troth.axioms.summary import AuditSummary
from troth.core.formatting import format_count
from troth.reporting.claim_graph import ClaimGraph, GraphNode, build_graph_plot
from troth.reporting.components import Chart, ChartGroup, Finding, Report, Section, StaticTable, TableCell
from troth.reporting.formatting import choose_word_form, format_claim_totals, format_list, truncate_text
from troth.reporting.tables import Tables, build_tables_section

JsonObject = Mapping[str, Any]  # a counterexample or one of its networks, as in a replay file

# A user's rule can have a long path as its name.
_MAX_TITLE_NAME_LENGTH = 60  # characters
_MAX_HEADER_NAME_LENGTH = 40  # characters
_MAX_LISTED_AXIOMS = 12

_VERDICTS_TEXT = (
    "An axiom is a rule of common sense for a method. A fact is a value that some source could claim. "
    "“None found” is no proof. It holds for what was searched, which is stated under Tables."
)
_COUNTEREXAMPLES_TEXT = (
    "The smallest found for each break. Darker is ranked higher, and the ringed pair is ranked wrongly. "
    "A thick line is a claim that only one of two networks has."
)


def build_audit_report(summary: AuditSummary, tables: Tables) -> Report:
    """Build the report. Its headline and findings count a conjunction once, and omit its conjuncts."""
    verdicts = tables["axioms"]
    conjunct_names = [name for axiom in summary["axioms"] for name in axiom["parts"]]
    top_level_verdicts = verdicts.filter(~pl.col("axiom").is_in(conjunct_names))
    # Chart names are numbered, since a user's rule can have any name.
    counterexamples = {
        f"counterexample_{number}": counterexample
        for number, counterexample in enumerate(summary["counterexamples"], 1)
    }
    chart_groups = [
        _build_chart_group(name, counterexample) for name, counterexample in counterexamples.items()
    ]
    details = verdicts.select("^(method|axiom|violated|pairs|violations|too_close|bound|explanation)$")
    sections = [
        Section(
            "Verdicts",
            _VERDICTS_TEXT,
            [_build_verdict_table(verdicts, summary, counterexamples, conjunct_names)],
        ),
        Section("Counterexamples", _COUNTEREXAMPLES_TEXT, chart_groups),
        build_tables_section({"what was checked": details}),
    ]
    methods_text = format_count(len(summary["methods"]), "method")
    axioms_text = format_count(top_level_verdicts["axiom"].n_unique(), "axiom")
    input_text = format_claim_totals(summary) if summary["mode"] == "data" else "small networks of claims"
    return Report(
        "Audit",
        _format_headline(top_level_verdicts),
        f"{methods_text} checked against {axioms_text}, on {input_text}.",
        [_build_method_finding(rows, summary) for rows in top_level_verdicts.partition_by("method")],
        sections,
        preview_table=top_level_verdicts.select("method", "axiom", "violated", "bound"),
    )


def _format_headline(verdicts: pl.DataFrame) -> str:
    """State how many axioms the only method violates, or how many of the methods violate any."""
    violations = verdicts.filter("violated")
    method_count = verdicts["method"].n_unique()
    violator_count = violations["method"].n_unique()
    if not violator_count:
        return "No break of an axiom was found"
    if method_count == 1:
        method_name = truncate_text(violations["method"][0], _MAX_TITLE_NAME_LENGTH)
        return f"{method_name} breaks {len(violations)} of {format_count(len(verdicts), 'axiom')}"
    if violator_count == method_count:
        return "Every method breaks at least one axiom"
    verb = choose_word_form(violator_count, "breaks", "break")
    return f"{violator_count} of {method_count} methods {verb} at least one axiom"


def _build_method_finding(verdicts: pl.DataFrame, summary: AuditSummary) -> Finding:
    """Summarise the rows of `verdicts`, which are all about one method."""
    method_name = truncate_text(verdicts["method"][0], _MAX_TITLE_NAME_LENGTH)
    violated_names = verdicts.filter("violated")["axiom"]
    if violated_names.is_empty():
        return Finding(f"{method_name}: no break found", "That holds for what was searched, and is no proof.")
    if len(violated_names) == 1:
        axiom_name = violated_names[0]
        statement = next(axiom["statement"] for axiom in summary["axioms"] if axiom["name"] == axiom_name)
        return Finding(f"{method_name} breaks {axiom_name}", f"The rule: {statement}")
    return Finding(
        f"{method_name} breaks {format_count(len(violated_names), 'axiom')}",
        f"{format_list(violated_names, _MAX_LISTED_AXIOMS).capitalize()}.",
    )


def _build_verdict_table(
    verdicts: pl.DataFrame,
    summary: AuditSummary,
    counterexamples: Mapping[str, JsonObject],
    conjunct_names: Sequence[str],
) -> StaticTable:
    """Build a table of axioms by methods, in which a violation links to its counterexample's first chart."""
    verdict_by_key = {(row["method"], row["axiom"]): row for row in verdicts.iter_rows(named=True)}
    chart_by_file = {counterexample["file"]: f"{name}_1" for name, counterexample in counterexamples.items()}

    def build_cell(verdict: Mapping[str, Any]) -> TableCell:
        if verdict["violated"]:
            chart_name = chart_by_file.get(verdict.get("file"), "")
            return TableCell("✗ broken", "bad", verdict["explanation"] or "", chart_name)
        if verdict.get("pairs") == 0:
            return TableCell("nothing to check", "", verdict["bound"])
        if verdict["bound"].endswith(INCONCLUSIVE_SUFFIX):
            return TableCell("? too close to call", "", verdict["bound"])
        return TableCell("none found", "good", verdict["bound"])

    rows = [
        [
            TableCell(axiom["name"], "part" if axiom["name"] in conjunct_names else "", axiom["statement"]),
            *(build_cell(verdict_by_key[method, axiom["name"]]) for method in summary["methods"]),
        ]
        for axiom in summary["axioms"]
    ]
    header = ["Axiom", *(truncate_text(method, _MAX_HEADER_NAME_LENGTH) for method in summary["methods"])]
    return StaticTable(header, rows)


def _build_chart_group(name: str, counterexample: JsonObject) -> ChartGroup:
    """Draw each network of a counterexample, highlighting the claims that the other network does not have."""
    networks = counterexample["networks"]
    shared_claims = set.intersection(*(set(map(tuple, network["claims"])) for network in networks))
    charts = []
    for number, network in enumerate(networks, 1):
        if counterexample["axiom"] == "symmetry":
            # A permutation can change every claim, so the difference is not informative.
            highlighted_claims = []
        else:
            highlighted_claims = [claim for claim in network["claims"] if tuple(claim) not in shared_claims]
        caption = f"Sources: {network['source_ranking']}. Facts: {network['fact_ranking']}."
        traces, layout = build_graph_plot(
            _to_claim_graph(network, counterexample["side"], highlighted_claims)
        )
        charts.append(Chart(f"{name}_{number}", network["caption"], caption, traces, layout))
    method_name = truncate_text(counterexample["method"], _MAX_TITLE_NAME_LENGTH)
    return ChartGroup(
        charts, f"{method_name} breaks {counterexample['axiom']}", counterexample["explanation"]
    )


def _to_claim_graph(
    network: JsonObject, side: str, highlighted_claims: Sequence[Sequence[str]]
) -> ClaimGraph:
    """Convert a serialized network for drawing, with its misordered pair highlighted on `side`."""
    claimed_pairs = {(object_name, fact) for _, object_name, fact in network["claims"]}
    object_fact_pairs = sorted(claimed_pairs | set(map(tuple, network["unclaimed_facts"])))
    sources = network["sources"]
    facts = [fact for _, fact in object_fact_pairs]

    def to_edges(claims: Sequence[Sequence[str]]) -> list[tuple[int, int]]:
        return [
            (sources.index(source), object_fact_pairs.index((object_name, fact)))
            for source, object_name, fact in claims
        ]

    return ClaimGraph(
        sources=_build_graph_nodes(
            sources, network["source_ranking"], network["pair"] if side == "sources" else []
        ),
        facts=_build_graph_nodes(facts, network["fact_ranking"], network["pair"] if side == "facts" else []),
        fact_objects=[object_name for object_name, _ in object_fact_pairs],
        claims=to_edges(network["claims"]),
        highlighted_claims=to_edges(highlighted_claims),
    )


def _build_graph_nodes(
    names: Sequence[str], ranking: str, highlighted_names: Sequence[str]
) -> list[GraphNode]:
    """Colour each node by its level in `ranking`, which has the replay file's form `s < u = v < t`."""
    tiers = ranking.split(" < ")
    level_by_name = {name: level for level, tier in enumerate(tiers) for name in tier.split(" = ")}
    max_level = len(tiers) - 1
    nodes = []
    for name in names:
        level = level_by_name.get(name, 0)
        color_value = level / max_level if max_level else 0.5
        nodes.append(GraphNode(name, color_value, f"Rank {len(tiers) - level}", name in highlighted_names))
    return nodes
