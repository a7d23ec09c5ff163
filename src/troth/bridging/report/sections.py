"""Assembles the report of a ranking from its sections."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from troth.bridging.methods.registry import METHODS
from troth.bridging.report.basis import build_basis_charts
from troth.bridging.report.camps import build_camps_section
from troth.bridging.report.community_notes import build_bridge_disagreement_section, build_x_status_section
from troth.bridging.report.contested import build_contested_section, build_used_anchors_section
from troth.bridging.report.deduplication import cluster_similar_items
from troth.bridging.report.findings import build_findings, build_warnings, format_headline
from troth.bridging.report.items import (
    LIKES_APPROVAL_NOTE,
    MAX_APPROVAL_BARS,
    CampNames,
    build_entry_list,
    build_report_items,
    filter_items_by_id,
    format_label_origin,
    get_camp_names,
    get_camp_noun,
    get_item_text,
    has_graded_votes,
    select_divisive_items,
    select_top_items,
)
from troth.bridging.report.lay_summary import build_lay_summary, build_title_block
from troth.bridging.report.method_message import format_method_message
from troth.bridging.report.scatter_plots import build_item_chart, build_voter_chart
from troth.bridging.report.table import build_item_table_section
from troth.bridging.status_scope import describe_required_camps, get_camp_parts
from troth.bridging.summary import RankSummary
from troth.core.formatting import format_count
from troth.reporting.components import (
    Block,
    CardGroup,
    ChartGroup,
    DataTable,
    DefinitionList,
    Report,
    Section,
)
from troth.reporting.formatting import format_vote_totals, truncate_text
from troth.reporting.tables import Tables, has_values

if TYPE_CHECKING:
    from troth.bridging.result import Ranking

_MAIN_LIST_LENGTH = 10  # entries
_SHORT_LIST_LENGTH = 5  # entries
_CANDIDATES_PER_ENTRY = 4  # items; some candidates are merged as near-duplicates
_MAX_DISCOUNTED_ITEMS = 1000  # rows in the table of items with discounted votes

# By the value of `cause` in the table `discounted_voters`.
_DISCOUNT_CAUSE_DESCRIPTIONS = {
    "opposes the common ground": "The account votes against what the camps agree on, as sockpuppets do, "
    "and as an opposition may.",
    "votes in a brigade": "It turns up on the same few items as other accounts, far more often than chance "
    "allows, and votes there unlike everyone else.",
}


def build_rank_report(ranking: "Ranking", suggest_options: bool = True) -> Report:
    """Return the report of `ranking`. A section that does not apply has no blocks.

    For `suggest_options`, see `build_findings`.
    """
    summary = ranking.summary
    method_name = summary["method"]
    items = build_report_items(ranking)
    camp_names = get_camp_names(ranking)
    tables = {**ranking.tables, "items": items}
    required_camps = describe_required_camps(ranking, get_camp_noun(summary))
    camps_section = build_camps_section(ranking, items, camp_names, get_camp_parts(ranking))
    sections = [
        build_contested_section(ranking),
        *_build_list_sections(summary, items, camp_names, required_camps),
        camps_section,
        _build_discount_section(tables),
        build_used_anchors_section(ranking),
        _build_map_section(summary, tables, camp_names),
        build_x_status_section(summary, items),
        build_bridge_disagreement_section(items),
        build_item_table_section(ranking, items, camp_names),
    ]
    lay_summary = build_title_block(summary)
    if method_name == "bridge":  # the statuses of other methods are not counted from each camp's votes
        cards = [
            card for block in camps_section.blocks if isinstance(block, CardGroup) for card in block.cards
        ]
        lay_summary = build_lay_summary(ranking, items, camp_names, cards)
    return Report(
        report_type="Ranking",
        headline=format_headline(summary, tables, required_camps),
        subtitle=f"{format_vote_totals(summary)}, ranked by the {method_name} method.",
        findings=build_findings(
            summary, tables, camp_names, required_camps, format_method_message(ranking), suggest_options
        ),
        sections=sections,
        warnings=build_warnings(summary),
        preview_table=items.select("^(item|text|score|low|high|status|votes|approval_.*)$"),
        provenance={
            "Method": f"{method_name}. {METHODS[method_name].description}",
            "Dimensions": str(summary.get("dims") or ""),
        },
        lay_summary=lay_summary,
    )


def _build_list_sections(
    summary: RankSummary, items: pl.DataFrame, camp_names: CampNames, required_camps: str
) -> list[Section]:
    """Return the lists of top, divisive and rejected items. Only supported ones are common ground."""
    sections: list[Section] = []
    status = pl.col("status")
    supporters = required_camps if len(camp_names) > 1 else "the community"
    likes_only = summary.get("likes_only", False)

    def add_list(title: str, text: str, candidates: pl.DataFrame, max_entries: int) -> int:
        """Append a section unless `candidates` is empty, and return its number of entries."""
        clusters = cluster_similar_items(candidates, items, max_entries)
        if not clusters:
            return 0
        if max(map(len, clusters)) > 1:
            text += " Statements with similar words and votes are set under the first of them."
        if not sections:  # the first list carries the legend for all of them
            text += _format_list_legend(summary, items, camp_names)
        sections.append(
            Section(title, text, [build_entry_list(candidates, clusters, items, camp_names, likes_only)])
        )
        return len(clusters)

    def select_candidates(condition: pl.Expr, entry_count: int) -> pl.DataFrame:
        return items[items.select(condition.arg_true()).to_series().head(_CANDIDATES_PER_ENTRY * entry_count)]

    if has_values(items, "status"):
        predicate = "clearly likes" if likes_only else "clearly supports"
        text = f"What {supporters} {predicate}, highest score first."
        candidates = select_candidates(status == "supported", _MAIN_LIST_LENGTH)
        remaining_count = _MAIN_LIST_LENGTH - add_list("Common ground", text, candidates, _MAIN_LIST_LENGTH)
        if remaining_count and summary["contested"]:
            text = "The highest scores among the items that some side does not support."
            candidates = select_candidates(status != "supported", _MAIN_LIST_LENGTH)
            add_list("The top on one reading", text, candidates, remaining_count)
        elif remaining_count:
            text = (
                "The undecided items with the highest scores. "
                f"The votes do not show the support of {supporters}."
            )
            entry_count = min(remaining_count, _SHORT_LIST_LENGTH)
            candidates = select_candidates((status == "undecided") & (pl.col("score") > 0), entry_count)
            add_list("Not yet common ground", text, candidates, entry_count)
    else:
        text = (
            "The items with the highest scores. This method does not test whether every camp supports them."
        )
        candidates = items.head(_CANDIDATES_PER_ENTRY * _MAIN_LIST_LENGTH)
        add_list("The top of the ranking", text, candidates, _MAIN_LIST_LENGTH)
    text = "The items on which the sides are most clearly apart, each with its place in the ranking."
    candidates = select_divisive_items(items, _CANDIDATES_PER_ENTRY * _SHORT_LIST_LENGTH, likes_only)
    add_list("What divides", text, candidates, _SHORT_LIST_LENGTH)
    if summary["method"] == "bridge":
        text = f"What {supporters} clearly voted against, lowest score first."
        sort_key = pl.when(status == "rejected").then(-pl.col("score"))
        candidates = select_top_items(items, sort_key, _CANDIDATES_PER_ENTRY * _SHORT_LIST_LENGTH)
        add_list("Widely voted against", text, candidates, _SHORT_LIST_LENGTH)
    return sections


def _format_list_legend(summary: RankSummary, items: pl.DataFrame, camp_names: CampNames) -> str:
    """Explain the gauges and bars of a list entry. Each sentence starts with a space."""
    text = ""
    if summary["contested"]:
        text += " The scores rest on one reading of the votes."
    elif summary["method"] == "bridge" and not summary.get("likes_only"):
        text += " A score runs from \N{MINUS SIGN}1, when everyone is against, to 1, when everyone is for."
    if has_values(items, "low"):
        text += " The black line is the score, and the grey band its likely range (a 95% interval)."
    if summary.get("likes_only"):
        text += f" A bar is a camp's approval. {LIKES_APPROVAL_NOTE}"
    elif has_graded_votes(items):
        text += " Votes are graded, so a bar is their mean, from 0% for the lowest to 100% for the highest."
    elif camp_names:
        text += " A bar is the share of votes that were for it, leaving out those who skipped it."
    if len(camp_names) > MAX_APPROVAL_BARS:
        text += f" Bars are for {MAX_APPROVAL_BARS} of the {len(camp_names)} groups."
        text += " A row of the table opens to all."
    return text


def _build_discount_section(tables: Tables) -> Section:
    """Return the number of discounted accounts for each cause, and the items that lost most votes."""
    discounted_voters = tables.get("discounted_voters", pl.DataFrame())
    blocks: list[Block] = []
    if len(discounted_voters):
        count_by_cause = dict(discounted_voters["cause"].value_counts().rows())
        definitions = {
            f"{cause.capitalize()} ({count:,})": _DISCOUNT_CAUSE_DESCRIPTIONS[cause]
            for cause, count in sorted(count_by_cause.items())
        }
        blocks.append(DefinitionList(definitions))
    discounted_votes = pl.col("discounted")
    affected_items = select_top_items(
        tables["items"], pl.when(discounted_votes >= 0.5).then(discounted_votes), _MAX_DISCOUNTED_ITEMS
    )
    if len(affected_items):
        table = affected_items.select(
            "^(place|item|text|score|votes)$", votes_discounted=discounted_votes.round()
        )
        caption = f"The {format_count(len(affected_items), 'item')} with the most votes discounted."
        blocks.append(DataTable("Items affected", table, caption, _SHORT_LIST_LENGTH))
    text = (
        "Some accounts count for less in the score because of a pattern in their votes. That is no proof "
        "of bad faith, so the accounts are not named."
    )
    return Section("What was discounted", text, blocks)


def _build_map_section(summary: RankSummary, tables: Tables, camp_names: CampNames) -> Section:
    """Return the scatter plots of items and voters, the meaning of each axis, and the basis charts."""
    items = tables["items"]
    voters = tables["voters"]
    charts = [
        chart
        for chart in (build_item_chart(items, voters, camp_names), build_voter_chart(voters, camp_names))
        if chart
    ]
    blocks: list[Block] = []
    if charts:
        blocks += [ChartGroup(charts), *build_basis_charts(summary, voters, items, camp_names)]
    axis_ends = tables["axes"].filter(pl.col("items").list.len() > 0)
    if len(axis_ends) and has_values(items, "text"):
        axis_count = axis_ends["axis"].n_unique()
        definitions = {
            _format_axis_end(axis_end, axis_count): _describe_axis_end(axis_end, items)
            for axis_end in axis_ends.iter_rows(named=True)
        }
        blocks.insert(1, DefinitionList(definitions))
    text = (
        "Polarity is which side something leans to. Common ground is what is left when sides are set aside."
    )
    return Section("Map", text if has_values(items, "polarity_1") else "", blocks)


def _describe_axis_end(axis_end: Mapping[str, Any], items: pl.DataFrame) -> str:
    """Return the label of a row of `Ranking.axes`, if it has one, and the text of its most extreme item."""
    extreme_items = filter_items_by_id(items, pl.Series(axis_end["items"][:1], dtype=items["item"].dtype))
    sentences = [
        f"{truncate_text(axis_end['label'])}." if axis_end["label"] else "",
        format_label_origin(axis_end),
    ]
    sentences += [
        f"Furthest out: “{truncate_text(get_item_text(item), 200)}”" for item in extreme_items.to_dicts()
    ]
    return " ".join(filter(None, sentences))


def _format_axis_end(axis_end: Mapping[str, Any], axis_count: int) -> str:
    """Name a row of `Ranking.axes`. If only the plotted axis is listed, its ends are left and right."""
    if axis_count == 1 and axis_end["axis"] == 1:
        return f"On the {'left' if axis_end['end'] == 'negative' else 'right'}"
    return f"Polarity {axis_end['axis']}, {axis_end['end']} end"
