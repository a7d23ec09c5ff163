"""The headline, warnings and findings at the top of a ranking's report."""

from collections.abc import Callable
from functools import partial

import polars as pl

from troth.bridging.report.community_notes import describe_x_overlap
from troth.bridging.report.items import (
    MAX_CAMPS_IN_SENTENCE,
    CampNames,
    ItemRow,
    format_approvals,
    format_inline_name,
    get_camp_noun,
    get_item_text,
    select_divisive_items,
    select_top_items,
    sum_camp_votes,
)
from troth.bridging.summary import RankSummary
from troth.core.formatting import format_count
from troth.reporting.components import Finding
from troth.reporting.formatting import choose_word_form, format_list, format_percent, truncate_text
from troth.reporting.tables import Tables, has_values

_MIN_POPULAR_SHARE = 0.6  # fraction of all votes on an item that are for it


def format_headline(summary: RankSummary, tables: Tables, required_camps: str) -> str:
    """Say that the ranking is contested or, if the method gives statuses, how many items are supported.

    `required_camps` is the phrase from `describe_required_camps`.
    """
    if summary["contested"]:
        return "This ranking is contested"
    items = tables["items"]
    item_count_text = format_count(len(items), "item")
    if not has_values(items, "low", "status"):
        verb = choose_word_form(summary["voters"], "ranks", "rank")
        return f"How {format_count(summary['voters'], 'voter')} {verb} {item_count_text}"
    camp_count = len(tables["camps"])
    noun = get_camp_noun(summary)
    supporters = required_camps
    if required_camps == f"every {noun}":
        supporters = f"both {noun}s" if camp_count == 2 else f"all {camp_count} {noun}s"
    support = f"the support of {supporters}" if camp_count > 1 else "clear support"
    supported_count = int((items["status"] == "supported").sum())
    if not supported_count:
        return f"No item has {support} yet"
    verb = choose_word_form(supported_count, "has", "have")
    return f"{supported_count:,} of {item_count_text} {verb} {support}"


def build_warnings(summary: RankSummary) -> list[Finding]:
    """Return a warning if the ranking is contested, or if it has anchors and removes accounts."""
    if not summary["contested"]:
        return _build_anchor_warnings(summary)
    detail = (
        "A group votes against what the others agree on. From votes alone, nobody can tell whether "
        "it is a real camp or a set of fake accounts, and the order below depends on which it is. "
        "The statuses do not, since they need every side. If every account is a real person, rank again with "
        "--verified. Otherwise judge the items under “What to do”."
    )
    return [Finding("The votes can be read in more than one way, so do not publish this order yet.", detail)]


def _build_anchor_warnings(summary: RankSummary) -> list[Finding]:
    """Return a warning with the share of accounts that a ranking with anchors removed, if it removed any."""
    removed_count = summary.get("opposed_voters")
    anchor_count = summary.get("anchors_used")
    if not (removed_count and anchor_count):
        return []
    title = (
        f"With {format_count(anchor_count, 'anchor')}, {removed_count:,} of "
        f"{format_count(summary['voters'], 'account')} ({format_percent(removed_count / summary['voters'])}) "
        f"{choose_word_form(removed_count, 'was', 'were')} removed from the count."
    )
    detail = (
        "An anchor is an item that someone judged good or bad. Where two sides vote against each other, "
        "anchors decide which is taken to be genuine, so other judgements could remove other accounts. "
        "Say who made them when you publish this ranking."
    )
    return [Finding(title, detail, is_in_lay_summary=True)]


def build_findings(
    summary: RankSummary,
    tables: Tables,
    camp_names: CampNames,
    required_camps: str,
    method_message: str,
    suggest_options: bool,
) -> list[Finding]:
    """Return the findings that apply to this ranking, in display order. `method_message` may be empty.

    Unless `suggest_options` is true, no finding names an option of `troth rank`.
    """
    items = tables["items"]
    camps = tables["camps"]
    likes_only = summary.get("likes_only", False)
    describe_support = (
        partial(_describe_likes, camp_names, camps["voters"])
        if likes_only
        else partial(_describe_approval, camp_names)
    )
    findings = [
        _describe_top_item(items, describe_support),
        *(
            _build_item_finding(item, "The deepest divide", describe_support(item))
            for item in select_divisive_items(items, 1, likes_only).to_dicts()
        ),
        _describe_camps(summary, camps, camp_names, method_message),
        # If dislikes go unrecorded, a majority of the recorded votes does not make an item popular.
        None
        if likes_only or summary.get("down_rate", 1) < 1
        else _describe_popular_divisive_item(items, camp_names),
        _describe_discounts(summary, tables),
        _describe_statuses(items, summary, required_camps),
        _describe_stability(summary, suggest_options),
        describe_x_overlap(items),
        Finding("Also worth knowing", method_message) if method_message and len(camps) != 1 else None,
    ]
    return [finding for finding in findings if finding]


def _describe_top_item(items: pl.DataFrame, describe_support: Callable[[ItemRow], str]) -> Finding:
    """Describe the supported item with the highest score or, if there is none, the first item."""
    supported_rows = (items["status"] == "supported").arg_true()
    if len(supported_rows):
        item = items.row(supported_rows[0], named=True)
        title = "The strongest common ground"
    else:
        item = items.row(0, named=True)
        title = f"In first place, but {item['status']}" if item["status"] else "In first place"
    tie_count = int((items["place"] == 1).sum())
    if item["place"] == 1 and tie_count > 1:
        title = f"{tie_count:,} items share first place, among them"
    return _build_item_finding(item, title, describe_support(item))


def _describe_likes(camp_names: CampNames, camp_sizes: pl.Series, item: ItemRow) -> str:
    """Return a sentence on how many members of each camp liked `item`."""
    rates_and_phrases = []
    for (camp, name), camp_size in zip(camp_names.items(), camp_sizes, strict=True):
        like_count = item[f"for_{camp}"]
        if not like_count and item[f"approval_{camp}"] is None:  # the camp is in another part of the forum
            continue
        phrase = f"{like_count:,} of the {camp_size:,} in {format_inline_name(name)}"
        rates_and_phrases.append((like_count / max(camp_size, 1), phrase))
    if len(camp_names) < 2 or not rates_and_phrases:
        return f"It has {format_count(item['votes'], 'like')}."
    if len(rates_and_phrases) > MAX_CAMPS_IN_SENTENCE:
        return f"Its likes run from {min(rates_and_phrases)[1]} to {max(rates_and_phrases)[1]}."
    return f"It is liked by {format_list(phrase for _, phrase in rates_and_phrases)}."


def _describe_approval(camp_names: CampNames, item: ItemRow) -> str:
    """Return a sentence on each camp's approval of `item`, or "" if no camp voted on it."""
    approvals = format_approvals(item, camp_names)
    return f"Approval is {approvals}." if approvals else ""


def _build_item_finding(item: ItemRow, title: str, detail: str) -> Finding:
    return Finding(title, detail, truncate_text(get_item_text(item), 200))


def _describe_camps(
    summary: RankSummary, camps: pl.DataFrame, camp_names: CampNames, method_message: str
) -> Finding | None:
    """Describe the camps' sizes and their weights in the score. A single camp gets `method_message`."""
    if camps.is_empty():
        return None
    if len(camps) == 1:
        detail = method_message or "No camps could be told apart."
        return Finding("Voters are treated as one group", detail)
    sentences = []
    if len(camps) > MAX_CAMPS_IN_SENTENCE:
        sizes = camps["voters"].sort()
        subject = "Each has" if sizes[0] == sizes[-1] else f"They have from {sizes[0]:,} to"
        sentences.append(f"{subject} {format_count(sizes[-1], 'voter')}.")
    else:
        camp_weights = summary.get("say")
        for camp_index, (camp, size, share) in enumerate(camps.select("camp", "voters", "share").rows()):
            sentence = f"{camp_names[camp]} has {format_count(size, 'voter')} ({format_percent(share)})"
            if camp_weights:
                sentence += f" and {format_percent(camp_weights[camp_index])} of the weight in the score"
            sentences.append(f"{sentence}.")
    noun = get_camp_noun(summary)
    unassigned_count = summary["voters"] - int(camps["voters"].sum())
    if unassigned_count:
        sentences.append(
            f"{unassigned_count:,} {choose_word_form(unassigned_count, 'is', 'are')} in no {noun}."
        )
    return Finding(f"Voters fall into {len(camps)} {noun}s", " ".join(sentences))


def _describe_popular_divisive_item(items: pl.DataFrame, camp_names: CampNames) -> Finding | None:
    """Describe the divisive item with the clearest overall majority, even if all other votes are against."""
    if len(camp_names) < 2 or not has_values(items, "status"):
        return None
    up_votes = pl.sum_horizontal("^for_[0-9]+$")
    is_candidate = (up_votes >= _MIN_POPULAR_SHARE * pl.col("votes")) & (pl.col("status") == "divisive")
    top_items = select_top_items(items, pl.when(is_candidate).then(up_votes / (pl.col("votes") + 2)), 1)
    if top_items.is_empty():
        return None
    item = top_items.row(0, named=True)
    up_count, vote_count = top_items.select(up_count=up_votes, vote_count=sum_camp_votes()).row(0)
    opposed_camp = min(camp_names, key=lambda camp: (item[f"for_{camp}"] + 1) / (item[f"against_{camp}"] + 1))
    camp_up_count = item[f"for_{opposed_camp}"]
    camp_vote_count = camp_up_count + item[f"against_{opposed_camp}"]
    detail = (
        f"{up_count:,} of {format_count(vote_count, 'vote')} ({format_percent(up_count / vote_count)}) "
        f"are for it, but {camp_up_count:,} of {camp_vote_count:,} in "
        f"{format_inline_name(camp_names[opposed_camp])}. It is in place {item['place']:,}."
    )
    excluded_count = item["votes"] - vote_count
    if excluded_count:
        detail += (
            f" That leaves out {format_count(excluded_count, 'vote')}, neutral or from outside the camps."
        )
    return _build_item_finding(item, "Popular, but one-sided", detail)


def _describe_statuses(items: pl.DataFrame, summary: RankSummary, required_camps: str) -> Finding | None:
    """Count and define the statuses other than "supported", which the headline covers."""
    if not has_values(items, "status"):
        return None
    noun = get_camp_noun(summary)
    definitions = {
        "divisive": f"Divisive means that one {noun} is clearly for and another clearly against.",
        "rejected": f"Rejected means that {required_camps} is clearly against.",
        "undecided": "Undecided means that the votes are too few or too mixed to tell.",
    }
    if summary["camps"] < 2:
        definitions["rejected"] = "Rejected means that the votes are clearly against."
    if summary.get("likes_only"):
        definitions["divisive"] = (
            f"Divisive means that one {noun} likes it often and another mostly passes over it."
        )
        definitions["undecided"] = (
            "Undecided includes what few people like, since likes cannot reject an item."
        )
    counts = {status: int((items["status"] == status).sum()) for status in definitions}
    statuses = [status for status in definitions if counts[status]]
    if not statuses:
        return None
    first_count = counts[statuses[0]]
    phrases = [
        f"{format_count(first_count, 'item')} {choose_word_form(first_count, 'is', 'are')} {statuses[0]}"
    ]
    phrases += [f"{counts[status]:,} {status}" for status in statuses[1:]]
    return Finding(format_list(phrases), " ".join(definitions[status] for status in statuses))


def _describe_stability(summary: RankSummary, suggest_options: bool) -> Finding | None:
    """Describe how much of the result is unchanged without a random fifth of the voters."""
    stability = summary.get("stability")
    if not stability:
        return None
    stable_statuses = f"{format_percent(stability['statuses'])} of the statuses"
    if summary["items"] <= 10:
        stable_part = stable_statuses
        detail = "There are too few items for a top ten to change."
    else:
        stable_part = f"{format_percent(stability['top_ten'])} of the top ten"
        detail = f"So would {stable_statuses}."
    if stability["resamples"]:
        refits = format_count(stability["resamples"], "new fit")
        detail += f" Over {refits}, {format_percent(stability['camps'])} of voters kept their camp."
    elif "groups" in summary:
        detail += " These are estimates."
    elif suggest_options:
        detail += " These estimates hold the camps fixed; --resamples 20 tests them too."
    else:
        detail += " These estimates hold the camps fixed."
    return Finding(f"Without a random fifth of the voters, {stable_part} would stay", detail)


def _describe_discounts(summary: RankSummary, tables: Tables) -> Finding | None:
    """Describe how many accounts were discounted and why, or return None if the defences did not run."""
    if "discounted_voters" not in tables or summary.keys() & {"groups", "verified", "likes_only"}:
        return None
    discounted_voters = tables["discounted_voters"]
    account_count = len(discounted_voters)
    if not account_count:
        if summary["contested"] or (tables["items"]["discounted"] >= 0.5).any():
            return None
        return Finding(
            "Nobody was discounted",
            "No accounts stood out as fake or coordinated, though a careful few can pass unseen.",
        )
    verb = choose_word_form(account_count, "was", "were")
    title = f"{account_count:,} of {format_count(summary['voters'], 'account')} {verb} discounted"
    if summary["contested"]:
        return Finding(title, "That holds only on the reading shown. On another, they are genuine voters.")
    causes = discounted_voters.group_by("cause").len().sort("len", "cause", descending=True)
    if len(causes) == 1:
        detail = f"{choose_word_form(account_count, 'It', 'Each')} {causes['cause'][0]}"
    else:
        detail = "Each " + " or ".join(f"{cause} ({count:,})" for cause, count in causes.rows())
    return Finding(title, f"{detail}, or seems to, so some or all of its votes count for less.")
