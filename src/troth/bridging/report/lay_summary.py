"""The summary that opens a ranking's report. It is for readers who know no statistics, and fits two pages.

Its text says "statement" for an item and "group" for a camp, and gives only counts of votes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING

import polars as pl

from troth.bridging.camps import MIN_CAMP_SIZE
from troth.bridging.report.camps import FEED_LIST_TITLE
from troth.bridging.report.deduplication import cluster_similar_items
from troth.bridging.report.items import (
    CampNames,
    ItemRow,
    get_item_text,
    has_graded_votes,
    select_divisive_items,
    select_top_items,
)
from troth.bridging.status_scope import describe_required_camps, get_camp_parts, mark_required_camps
from troth.bridging.summary import RankSummary
from troth.core.formatting import format_count
from troth.reporting.components import (
    Card,
    CardGroup,
    LaySummary,
    Section,
    ShareBar,
    ShareRow,
    ShareTable,
    TextLine,
)
from troth.reporting.formatting import choose_word_form, format_percent, truncate_text
from troth.reporting.plots import GREY, get_marker_style

if TYPE_CHECKING:
    from troth.bridging.result import Ranking

_MAX_TITLE_CHARACTERS = 150
_MAX_QUESTION_CHARACTERS = 500
_MAX_ROWS_PER_STATEMENT = 3  # a longer statement is truncated
_MAX_GROUP_COLUMNS = 4  # with more groups, a table shows the lowest and the highest
_MAX_GROUP_CARDS = 4
_CANDIDATE_COUNT = 24  # items per list, before near-duplicates are merged
# The height of a list is limited in rows. A longer text counts as several rows.
_MAX_ROWS_BY_STATUS = {"supported": 7, "rejected": 3, "divisive": 4}
# UTF-8 length approximates printed width, also in scripts with wide characters.
_BYTES_PER_ROW = 135
_BYTES_PER_NARROW_ROW = 80  # beside the columns of more than two groups
_MAX_CARD_BYTES = 1700  # of the lines on all cards together

# By key of the summary's `excluded_items`. Each clause follows a count of statements.
_EXCLUSION_CLAUSES = {
    "rejected": "removed by moderators",
    "pending": "awaiting moderation",
    "meta": "about the participants and not the subject",
    "unshown": "never shown to anyone",
    "few_votes": "with too few votes to show",
}


@dataclass(frozen=True)
class _Group:
    """A camp whose agreement a status needs."""

    number: int
    name: str
    size: int  # voters


def build_title_block(summary: RankSummary) -> LaySummary | None:
    """Return the title, question and dates without any sections, or None if there is no subject."""
    if not (summary.get("title") or summary.get("question") or summary.get("description")):
        return None
    return _build_heading(summary)


def build_lay_summary(
    ranking: "Ranking", items: pl.DataFrame, camp_names: CampNames, camp_cards: Sequence[Card]
) -> LaySummary:
    """Return the summary of a ranking by `bridge`. `camp_cards` are those of the section on camps, if any."""
    summary = ranking.summary
    is_required = mark_required_camps(ranking)
    groups = [
        _Group(camp, camp_names[camp] if "groups" in summary else f"Group {camp}", size)
        for camp, size in ranking.camps.filter(is_required).select("camp", "voters").rows()
    ]
    heading = _build_heading(summary)
    facts = {
        **heading.facts,
        "Took part": _describe_participation(summary),
        "Statements": _describe_statements(summary, len(items)),
        "Groups": _describe_groups(ranking),
    }
    if discounted_text := _describe_discounts(ranking):
        facts["Caution" if ranking.contested else "Set aside"] = discounted_text
    required_groups = describe_required_camps(ranking, "group") if len(camp_names) > 1 else ""
    sections = [
        *_build_status_sections(summary, items, groups, required_groups),
        *_build_group_sections(ranking, groups, camp_cards),
    ]
    return replace(heading, facts=facts, sections=sections, notes=_list_notes(ranking, items))


def _build_heading(summary: RankSummary) -> LaySummary:
    facts = {}
    # A description may be a question, instructions or a closing notice, so it is quoted and is no heading.
    if summary.get("description") and not summary.get("question"):
        facts["Organiser's note"] = f"“{truncate_text(summary['description'], _MAX_QUESTION_CHARACTERS)}”"
    facts["Report date"] = _format_date(date.today())
    if "vote_dates" in summary:
        facts["Period"] = f"Votes were cast {_format_period(summary['vote_dates'])}."
    elif "statement_dates" in summary:
        facts["Period"] = f"Statements were written {_format_period(summary['statement_dates'])}."
    return LaySummary(
        title=truncate_text(summary.get("title") or "Results of the vote", _MAX_TITLE_CHARACTERS),
        question=truncate_text(summary.get("question", ""), _MAX_QUESTION_CHARACTERS),
        facts=facts,
    )


def _format_subject(count: int, noun: str) -> str:
    """Return a phrase such as "1 statement is" or "2 statements are"."""
    return f"{format_count(count, noun)} {choose_word_form(count, 'is', 'are')}"


def _format_date(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def _format_period(iso_dates: Sequence[str]) -> str:
    first, last = (_format_date(date.fromisoformat(iso_date)) for iso_date in iso_dates)
    return f"on {first}" if first == last else f"from {first} to {last}"


def _describe_participation(summary: RankSummary) -> str:
    votes = format_count(summary["votes"], "like" if summary.get("likes_only") else "vote")
    text = f"{format_count(summary['voters'], 'participant')}, who gave {votes}"
    if summary["passes"] and not summary.get("likes_only"):
        text += f" and passed {format_count(summary['passes'], 'time')}"
    return f"{text}."


def _describe_statements(summary: RankSummary, item_count: int) -> str:
    """Count the statements in the report, and those that it omits for each cause."""
    text = f"{item_count:,} {choose_word_form(item_count, 'is', 'are')} covered here."
    excluded_counts = summary.get("excluded_items", {})
    phrases = [
        f"{excluded_counts[cause]:,} {clause}"
        for cause, clause in _EXCLUSION_CLAUSES.items()
        if excluded_counts.get(cause)
    ]
    return f"{text} Left out: {'; '.join(phrases)}." if phrases else text


def _describe_groups(ranking: "Ranking") -> str:
    """Say where the groups come from, and how many participants are in none."""
    summary = ranking.summary
    group_count = len(ranking.camps)
    if "groups" in summary:
        text = f"Participants belong to {format_count(group_count, 'group')}, supplied with the votes."
    elif group_count > 1:
        text = f"People who voted alike were sorted into {group_count} groups, by their votes alone."
    else:
        text = "The votes show no opposed groups, so the participants are treated as one."
    if ungrouped_count := summary["voters"] - int(ranking.camps["voters"].sum()):
        text += (
            f" {_format_subject(ungrouped_count, 'participant')} in no group, so not in the figures below."
        )
        text += _describe_ungrouped_cause(ranking)
    return text


def _describe_ungrouped_cause(ranking: "Ranking") -> str:
    """Return a sentence, with a leading space, for each known cause of participants being in no group."""
    if "groups" in ranking.summary:
        return " No group was supplied for them."
    ungrouped_voters = ranking.voters.filter(pl.col("camp").is_null())
    discounted_voters = ranking.extras.get("discounted_voters", ungrouped_voters.clear())
    other_voters = ungrouped_voters.join(discounted_voters, "voter", "anti")
    verb = "liked" if ranking.summary.get("likes_only") else "agreed or disagreed with"
    count_by_predicate = {
        "had votes set aside": len(ungrouped_voters) - len(other_voters),
        f"{verb} at most one statement, which is too few to tell their group": int(
            (other_voters["votes"] <= 1).sum()
        ),
    }
    return "".join(
        f" They {predicate}." if count == len(ungrouped_voters) else f" Of them, {count:,} {predicate}."
        for predicate, count in count_by_predicate.items()
        if count
    )


def _describe_discounts(ranking: "Ranking") -> str:
    """Say how many accounts count for less or nothing and why, or return "" if none does."""
    summary = ranking.summary
    if ranking.contested:
        return (
            "This result is not final. Some participants vote against what the others agree on, and the "
            "votes cannot show whether they are real people. The appendix says how to settle that."
        )
    account_count = len(ranking.extras.get("discounted_voters", ()))
    if not account_count:
        return ""
    text = (
        f"Some or all votes of {format_count(account_count, 'account')} "
        f"({format_percent(account_count / summary['voters'])}), which voted as fake or organised "
        "accounts do. That is no proof that they are."
    )
    if summary.get("anchors_used") and summary.get("opposed_voters"):
        statements = format_count(summary["anchors_used"], "statement")
        text += f" The decision used someone's own judgement of {statements}, listed in the appendix."
    return text


def _build_status_sections(
    summary: RankSummary, items: pl.DataFrame, groups: Sequence[_Group], required_groups: str
) -> list[Section]:
    """Return the lists of supported, rejected and divisive items. `required_groups` is "" for one camp."""
    likes_only = summary.get("likes_only", False)
    status = pl.col("status")
    majority = f"a clear majority in {required_groups}" if required_groups else "a clear majority"
    # The wording reports votes and no attitude, since a statement may be about the voter, as in "I drive".
    lists = {
        "supported": (
            "Where people agree",
            f"{(required_groups or 'the participants')} clearly liked {{}}"
            if likes_only
            else f"{majority} agreed with {{}}",
            select_top_items(items, pl.when(status == "supported").then("score"), _CANDIDATE_COUNT),
        ),
        "rejected": (
            "Statements that most people disagreed with",
            f"{majority} disagreed with {{}}",
            select_top_items(items, pl.when(status == "rejected").then(-pl.col("score")), _CANDIDATE_COUNT),
        ),
        "divisive": (
            "Where people are divided",
            "one group liked {} that another mostly passed over"
            if likes_only
            else "groups were clearly on opposite sides of {}",
            select_divisive_items(items, _CANDIDATE_COUNT, likes_only),
        ),
    }
    if likes_only:
        del lists["rejected"]
    # Likes without a record of views cannot show that an item is divisive, so an empty list would mislead.
    if len(groups) < 2 or (likes_only and "divisive" not in items["status"]):
        del lists["divisive"]
    sections = []
    for status_name, (title, template, candidates) in lists.items():
        item_count = int((items["status"] == status_name).sum())
        if not item_count:
            sections.append(Section(title, f"There is no statement that {template.format('').strip()}.", []))
            continue
        sentence = template.format(format_count(item_count, "statement"))
        text = f"{sentence[0].upper()}{sentence[1:]}."
        listed_items = _select_listed_items(candidates, items, _MAX_ROWS_BY_STATUS[status_name], len(groups))
        if len(listed_items) < item_count:
            text += (
                " This is the clearest."
                if len(listed_items) == 1
                else f" Here are {len(listed_items)} of the clearest."
            )
            if listed_items[-1]["item"] != candidates["item"][len(listed_items) - 1]:
                text += " Of similar statements, only the first is shown."
        sections.append(Section(title, text, [_build_share_table(listed_items, groups, likes_only)]))
    return sections


def _select_listed_items(
    candidates: pl.DataFrame, items: pl.DataFrame, max_rows: int, group_count: int
) -> list[ItemRow]:
    """Return the first distinct `candidates` whose texts fit in `max_rows`, and at least one."""
    listed_items: list[ItemRow] = []
    row_count = 0.0
    for cluster in cluster_similar_items(candidates, items, max_rows):
        item = candidates.row(cluster[0], named=True)
        row_count += max(1, len(_format_statement(item, group_count).encode()) / _get_row_bytes(group_count))
        if listed_items and row_count > max_rows + 0.5:
            break
        listed_items.append(item)
    return listed_items


def _get_row_bytes(group_count: int) -> int:
    return _BYTES_PER_ROW if group_count <= 2 else _BYTES_PER_NARROW_ROW


def _format_statement(item: ItemRow, group_count: int) -> str:
    return truncate_text(get_item_text(item), _MAX_ROWS_PER_STATEMENT * _get_row_bytes(group_count))


def _build_share_table(
    listed_items: Sequence[ItemRow], groups: Sequence[_Group], likes_only: bool
) -> ShareTable:
    """Return each item's share of up votes: in all `groups` together, and in each or in the two extremes."""
    has_group_columns = 1 < len(groups) <= _MAX_GROUP_COLUMNS
    header = [f"Statement, and the share who {'liked it' if likes_only else 'agreed'}", "Overall"]
    if has_group_columns:
        header += [group.name for group in groups]
    elif len(groups) > 1:
        header += ["Lowest group", "Highest group"]
    rows = []
    for item in listed_items:
        bars = [_build_share_bar(item, [group], likes_only) for group in groups] if len(groups) > 1 else []
        if not has_group_columns:
            bars = sorted((bar for bar in bars if bar.share is not None), key=lambda bar: bar.share or 0)
            bars = bars[:1] + bars[-1:]
        else:
            bars = [replace(bar, name="") for bar in bars]
        overall_bar = replace(_build_share_bar(item, groups, likes_only), name="", color=GREY)
        rows.append(ShareRow(_format_statement(item, len(groups)), [overall_bar, *bars]))
    return ShareTable(header, rows)


def _build_share_bar(item: ItemRow, groups: Sequence[_Group], likes_only: bool) -> ShareBar:
    """Return the up votes of `groups`, as a share of their votes or, with `likes_only`, of their members."""
    up_count = sum(item[f"for_{group.number}"] for group in groups)
    total_count = up_count + sum(item[f"against_{group.number}"] for group in groups)
    if likes_only:
        total_count = sum(group.size for group in groups)
    return ShareBar(
        groups[0].name,
        up_count / total_count if total_count else None,
        get_marker_style(groups[0].number - 1).color,
        f"{up_count:,} of {total_count:,}" if total_count else "too few votes",
    )


def _build_group_sections(
    ranking: "Ranking", groups: Sequence[_Group], camp_cards: Sequence[Card]
) -> list[Section]:
    """Return a section that describes the largest groups by statements, or none if there is one camp."""
    if not camp_cards:
        return []
    summary = ranking.summary
    text = "Each group is described by the statements on which it differs most from the others."
    largest_groups = sorted(groups, key=lambda group: -group.size)[:_MAX_GROUP_CARDS]
    if len(largest_groups) < len(camp_cards):
        text += f" The appendix describes all {len(camp_cards)}."
    cards = []
    for group in sorted(largest_groups, key=lambda group: group.number):
        card = camp_cards[group.number - 1]
        label = None if "groups" in summary else ranking.camps["label"][group.number - 1]
        cards.append(
            replace(
                card,
                title=f"{group.name}: {truncate_text(label, 60)}" if label else group.name,
                subtitle=f"{format_count(group.size, 'participant')}, {format_percent(card.share or 0)}",
                lists=_shorten_lists(
                    card, _MAX_CARD_BYTES // (len(largest_groups) + len(largest_groups) % 2)
                ),
            )
        )
    return [Section("The groups", text, [CardGroup(cards)])]


def _shorten_lists(card: Card, max_bytes: int) -> dict[str, Sequence[TextLine]]:
    """Keep as much of the lists of `card` as fits in `max_bytes`: two lines each, one each, or one in all."""
    lists = {title: lines for title, lines in card.lists.items() if lines and title != FEED_LIST_TITLE}
    for line_count in (2, 1):
        shortened = {title: lines[:line_count] for title, lines in lists.items()}
        texts = (line.text + line.note for lines in shortened.values() for line in lines)
        if len("".join(texts).encode()) <= max_bytes:
            return shortened
    return dict(list(shortened.items())[:1])


def _list_notes(ranking: "Ranking", items: pl.DataFrame) -> list[str]:
    """Return the sentences on how to read the figures, and on what they do not show."""
    summary = ranking.summary
    notes = []
    if summary.get("likes_only"):
        notes.append(
            "A figure is the share of a group's members who liked a statement. Not all of them saw it."
        )
    else:
        notes.append(
            "A figure counts those who agreed or disagreed with a statement, and not those who passed."
        )
        notes.append("A majority is clear when it is too large to be put down to chance.")
        if has_graded_votes(items):
            notes.append("Any vote above the middle of the scale counts as agreeing.")
        if summary.get("down_rate", 1) < 1:
            notes.append(
                "Many people here skip what they dislike. The lists allow for that, so a statement can "
                "divide people although most of its votes agree."
            )
    if not mark_required_camps(ranking).all():
        notes.append(f"Groups of under {MIN_CAMP_SIZE} are not in the figures, and may have voted otherwise.")
    if get_camp_parts(ranking).any():
        notes.append("The forum has parts with few participants in common, and each has its own groups.")
    if undecided_count := int((items["status"] == "undecided").sum()):
        notes.append(
            f"For {format_count(undecided_count, 'statement')}, the votes are too few or too mixed to tell."
        )
    notes.append("The results describe those who took part, who may differ from those who did not.")
    notes.append(
        "The appendix has the method and the full results. It calls statements “items”"
        + ("." if "groups" in summary else " and groups “camps”.")
    )
    return notes
