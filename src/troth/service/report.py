"""The report that GET /report serves: that of `troth rank`, redacted and addressed to a server's operator."""

import shlex
from dataclasses import replace
from datetime import date
from urllib.parse import quote
from weakref import WeakKeyDictionary

from troth.bridging.report.contested import build_contested_section
from troth.bridging.report.findings import build_warnings
from troth.bridging.report.lay_summary import build_title_block
from troth.bridging.report.sections import build_rank_report
from troth.core.formatting import format_count
from troth.reporting.components import Block, DataTable, EntryList, Finding, Report, Section, Snippet
from troth.reporting.provenance import add_provenance
from troth.reporting.render import render_page
from troth.service.privacy import MIN_VOTES_FOR_CAMP_STATISTICS, REDACTION_NOTE, PublicFit
from troth.service.report_heading import ReportHeading
from troth.service.snapshot import ForumSnapshot

NO_REPORT_HTML = "<!doctype html><html lang=en><title>troth</title><p>There is no fit to report on yet."

_CONTESTED_DETAIL = (
    "A group votes against what the others agree on. From votes alone, nobody can tell whether it is a real "
    "camp or a set of fake accounts, and the order below depends on which it is. The statuses do not, since "
    "they need every side. “What to do” says how to settle it."
)
_CURL_COMMAND = "curl -X PUT -H \"Authorization: Bearer $TROTH_TOKEN\" -H 'Content-Type: application/json'"

# The latest page of each fit, with the heading and the date that it shows.
_page_cache: WeakKeyDictionary[PublicFit, tuple[tuple[ReportHeading, date], str]] = WeakKeyDictionary()
_EMPTY_HEADING = ReportHeading()


def render_report(snapshot: ForumSnapshot, heading: ReportHeading = _EMPTY_HEADING) -> str:
    """Return the HTML report of the latest fit. It is cached until the fit, an item or `heading` changes."""
    if not snapshot.is_fitted:
        return NO_REPORT_HTML
    public_fit = snapshot.public_fit
    cache_key = (heading, date.today())
    cached_key, page = _page_cache.get(public_fit, (None, ""))
    if cached_key != cache_key:
        report = _build_report(public_fit, snapshot.state.name, heading)
        page = render_page(add_provenance(report, public_fit.ranking.summary, suggest_options=False))
        _page_cache[public_fit] = (cache_key, page)
    return page


def _build_report(public_fit: PublicFit, forum_name: str, heading: ReportHeading) -> Report:
    summary = public_fit.ranking.summary.copy()
    summary["title"] = heading.title
    summary["question"] = heading.question
    summary["excluded_items"] = {
        "rejected": heading.removed_count,
        "pending": heading.pending_count,
        "few_votes": len(public_fit.low_vote_items),
    }
    ranking = replace(public_fit.ranking, summary=summary)
    if ranking.items.is_empty():
        camp_clause = " from each camp" if public_fit.is_consultation and len(ranking.camps) > 1 else ""
        headline = f"No item has {MIN_VOTES_FOR_CAMP_STATISTICS} votes{camp_clause} yet"
        report = Report(
            "Ranking", headline, "", [], [], build_warnings(summary), lay_summary=build_title_block(summary)
        )
    else:
        report = build_rank_report(ranking, suggest_options=False)
    if ranking.contested:
        command_line_section = build_contested_section(ranking)
        sections = [section for section in report.sections if section.title != command_line_section.title]
        anchor_section = _build_anchor_section(command_line_section, public_fit, forum_name)
        [command_line_warning] = build_warnings(ranking.summary)
        warnings = [
            Finding(warning.title, _CONTESTED_DETAIL) if warning == command_line_warning else warning
            for warning in report.warnings
        ]
        report = replace(report, sections=[anchor_section, *sections], warnings=warnings)
    sentences = [report.subtitle, *_explain_totals(public_fit), heading.erasure_notice]
    report = replace(report, subtitle=" ".join(sentences).strip())
    if heading.erasure_notice and report.lay_summary:  # it can be printed without the rest of the report
        facts = {**report.lay_summary.facts, "Erased": heading.erasure_notice}
        report = replace(report, lay_summary=replace(report.lay_summary, facts=facts))
    items = public_fit.low_vote_items
    if items.is_empty():
        return report
    item_count_text = format_count(len(items), "item")
    text = f"{REDACTION_NOTE} The other sections therefore leave out {item_count_text}."
    table = DataTable("Items with few votes", items if items["text"].count() else items.drop("text"), "")
    return replace(report, sections=[*report.sections, Section("Few votes", text, [table])])


def _explain_totals(public_fit: PublicFit) -> list[str]:
    """Return sentences on why the report's other counts differ from the totals in its subtitle."""
    ranking = public_fit.ranking
    summary = ranking.summary
    if ranking.items.is_empty():
        return []
    sentences = []
    if summary["passes"]:
        sentences.append(f"That leaves out {format_count(summary['passes'], 'pass', 'passes')}.")
    low_vote_count = len(public_fit.low_vote_items)
    omitted_counts = {
        "with too few votes": low_vote_count,
        "hidden or deleted": summary["items"] - len(ranking.items) - low_vote_count,
    }
    if phrases := [f"{count:,} {cause}" for cause, count in omitted_counts.items() if count]:
        item_count_text = format_count(len(ranking.items), "item")
        sentences.append(f"The report covers {item_count_text}, and omits {' and '.join(phrases)}.")
    if public_fit.has_masked_camps:
        sentences.append(f"{REDACTION_NOTE} Where a camp cast fewer, they appear as 0.")
    return sentences


def _build_anchor_section(command_line_section: Section, public_fit: PublicFit, forum_name: str) -> Section:
    """Return the items that `command_line_section` lists, with the requests that settle the ranking."""
    forum_path = f"/forums/{quote(forum_name, safe='')}"

    def format_request(path: str, body: str) -> str:
        return f'{_CURL_COMMAND} "$TROTH_URL{path}" -d {shlex.quote(body)}\n'

    anchor_requests = "".join(
        format_request(f"{forum_path}/items/{quote(item_id, safe='')}", '{"anchor": "VERDICT"}')
        for item_id in public_fit.items_to_label
    )
    blocks: list[Block] = [
        *(block for block in command_line_section.blocks if isinstance(block, EntryList)),
        *([Snippet("Set an anchor for each item", anchor_requests)] if anchor_requests else []),
        Snippet("Or, if every account is a real person", format_request(forum_path, '{"verified": true}')),
    ]
    text = (
        "Have someone you trust judge these items. Set TROTH_URL to this server's address, replace VERDICT "
        "with good or bad, and skip any item that is neither. The next refit uses the anchors."
    )
    return Section(command_line_section.title, text, blocks)
