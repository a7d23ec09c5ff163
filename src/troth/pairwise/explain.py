"""Explains an item's rank or a judge's trust."""

from typing import TYPE_CHECKING, Any

import polars as pl

from troth.base.explanation import Explanation
from troth.core.errors import InputError, mark_option
from troth.core.formatting import format_count, quote_value
from troth.pairwise.findings import MIN_REPORTED_WIDENING, format_outcome_counts, format_rank_range
from troth.pairwise.fit import IS_UNBEATEN, IS_WINLESS
from troth.pairwise.parameters import LeaderboardParams
from troth.reporting.formatting import format_list, format_number, format_percent, truncate_text

if TYPE_CHECKING:
    from troth.pairwise.result import Leaderboard


def explain_leaderboard_entry(board: "Leaderboard", entry_id: Any, role: str | None) -> Explanation:
    """Explain the item or judge with `entry_id`. If `role` is None, an item takes precedence over a judge."""
    if role not in (None, "item", "judge"):
        raise InputError(
            f"For a leaderboard, {mark_option('of')} must be item or judge, not {quote_value(role)}."
        )
    has_id = pl.first().cast(pl.String) == str(entry_id).strip()
    if role in (None, "item"):
        matches = board.items.filter(has_id)
        if len(matches):
            return _explain_item_rank(board, matches)
    if role in (None, "judge"):
        matches = board.sources.filter(has_id)
        if len(matches):
            return _explain_judge_trust(board, matches)
    raise InputError(f"There is no {role or 'item or judge'} {quote_value(entry_id)} in this leaderboard.")


def _explain_item_rank(board: "Leaderboard", item_table: pl.DataFrame) -> Explanation:
    """Explain the item in the one-row `item_table`."""
    item = item_table.row(0, named=True)
    item_count = len(board.items)
    reasons = [
        f"Its score is {format_number(item['score'])}, with a 95% interval from {format_number(item['low'])} "
        f"to {format_number(item['high'])}. It {format_outcome_counts(item)}.",
        f"It is clearly below {format_count(item['best_rank'] - 1, 'item')} and clearly above "
        f"{item_count - item['worst_rank']:,}, which leaves {format_rank_range(item)}.",
    ]
    if len(board.covariates):
        names = format_list(map(truncate_text, board.covariates["covariate"]))
        reasons.append(f"The score is for answers that equal their opponents' in {names}.")
    params = LeaderboardParams.from_model(board.model)
    widening = params.widening[params.get_item_indices(item_table["item"])[0]]
    if widening >= MIN_REPORTED_WIDENING:
        reasons.append(
            f"Its results on one prompt are alike, so the interval is {widening:.1f} times as wide."
        )
    if len(item_table.filter(IS_UNBEATEN | IS_WINLESS)):
        outcome = "won" if item["wins"] else "lost"
        reasons.append(f"It {outcome} every time, so only the prior limits its score.")
    unconnected_count = int((board.items["group"] != item["group"]).sum())
    if unconnected_count:
        reasons.append(f"No chain of comparisons joins it to {unconnected_count:,} of the other items.")
    opponents = board.head_to_head(item["item"]).filter(
        pl.sum_horizontal("wins", "ties", "losses", "both_bad") > 0
    )
    title = f"{item['item']}: rank {item['rank']:,} of {item_count:,}"
    return Explanation(title, tuple(reasons), {"opponents": opponents}, item)


def _explain_judge_trust(board: "Leaderboard", judge_table: pl.DataFrame) -> Explanation:
    """Explain the judge in the one-row `judge_table`."""
    judge = judge_table.row(0, named=True)
    reasons = [
        f"In {format_count(judge['comparisons'], 'comparison')} this judge chose the left item "
        f"{judge['left']:,} times, the right {judge['right']:,} and a tie {judge['ties']:,}."
    ]
    if judge["both_bad"]:
        reasons.append(f"It rejected both items in {format_count(judge['both_bad'], 'comparison')}.")
    if judge["agreement"] is not None:
        agreement = format_percent(judge["agreement"])
        reasons.append(f"Ties aside, {agreement} of the verdicts went to the higher item.")
    if board.summary["method"] == "auto":
        side_bias = format_number(judge["side_bias"])
        reasons += [
            "A careful judge has a trust of 1, one who ignores the items 0, and one who reverses them −1.",
            f"Its slope in the model, before the side bias applies, is {format_number(judge['weight'])}.",
            f"The side bias is {side_bias} in log-odds, where above 0 favours the left. The stronger the "
            "bias, the less a verdict for that side counts, and the lower the trust.",
        ]
    title = f"Judge {judge['source']}: trust {format_number(judge['trust'])}"
    return Explanation(title, tuple(reasons), {}, judge)
