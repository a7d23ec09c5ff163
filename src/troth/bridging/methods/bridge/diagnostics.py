"""Builds the summary fields and tables that tell the user what was detected and what was discounted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from troth.bridging.camps import MIN_CAMP_SIZE
from troth.bridging.methods.bridge.brigades import BrigadeDetection
from troth.bridging.methods.bridge.config import DiagnosticsConfig
from troth.bridging.methods.bridge.parameters import ItemScoringParams
from troth.bridging.summary import RankMethodSummary
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Floats, Ints
from troth.core.formatting import format_count


class MessageSentence(NamedTuple):
    """One sentence of `summary["message"]`, and the wording that the report uses for it."""

    text: str
    report_text: str | None  # None if the report's warning or another finding states the same

    @classmethod
    def from_text(cls, text: str) -> "MessageSentence":
        """Build a sentence that the report shows unchanged."""
        return cls(text, text)


def build_bridge_diagnostics(
    votes: VoteNetwork,
    params: ItemScoringParams,
    mean_votes: Floats,
    honest_probabilities: Floats,
    brigades: BrigadeDetection | None,
    voter_camps: Ints,
    has_given_groups: bool,
    config: DiagnosticsConfig,
) -> tuple[RankMethodSummary, dict[str, pl.DataFrame]]:
    """Return the summary fields, and the tables `discounted_voters`, `brigades` and `to_label`.

    `honest_probabilities` is each voter's probability of not belonging to an adversarial class.
    """
    items_to_label = votes.item_ids.gather(
        _select_items_to_label(params, mean_votes, config.label_request_count)
    )
    brigade_table = _build_brigade_table(votes, brigades)
    tables = {
        "discounted_voters": _build_discounted_voter_table(votes, honest_probabilities, brigades),
        "brigades": brigade_table,
        "to_label": items_to_label.to_frame("item"),
    }

    adversary_count = int((honest_probabilities < 0.5).sum())
    summary_fields: RankMethodSummary = {
        "opposed_voters": adversary_count,
        "brigades": brigade_table["brigade"].n_unique(),
    }
    summary_fields["down_rate"] = round(params.down_rate, 3)
    if params.down_rate < 1 and votes.item_totals.vote_sums.sum() == votes.vote_count:
        summary_fields["likes_only"] = True

    ungrouped_count = None
    if has_given_groups:
        ungrouped_count = int(((voter_camps == 0) & (votes.voter_totals.vote_counts > 0)).sum())
    sentences = build_message_sentences(
        params, adversary_count, brigade_table["item"].n_unique(), items_to_label, ungrouped_count, config
    )
    if sentences:
        summary_fields["message"] = format_message(sentences)
    return summary_fields, tables


def build_message_sentences(
    params: ItemScoringParams,
    adversary_count: int,
    target_count: int,
    items_to_label: pl.Series,
    ungrouped_count: int | None,
    config: DiagnosticsConfig,
) -> list[MessageSentence]:
    """Return the sentences on whatever needs the user's attention.

    `target_count` is the number of items that brigades voted on. `ungrouped_count` is the number of voters
    in none of the user's groups, or None if the camps were inferred.
    """
    sentences = list(_describe_discounts(params, adversary_count, target_count, items_to_label))
    if ungrouped_count is None:
        sentences += _describe_inferred_camps(params, config)
    else:
        sentences += map(MessageSentence.from_text, _describe_given_groups(params, ungrouped_count))
    return sentences


def format_message(sentences: list[MessageSentence]) -> str:
    """Join `sentences` into the value of `summary["message"]`."""
    return " ".join(sentence.text for sentence in sentences)


def describe_overweighted_camp(camp_number: int, share: float, weight: float) -> MessageSentence:
    """Return the sentence on a camp whose `weight` in the score far exceeds its `share` of the voters."""
    return MessageSentence(
        f"Camp {camp_number} has {share:.0%} of the voters and {weight:.0%} of the weight: is it genuine?",
        # `share` excludes the voters in no camp, so it would contradict the report's finding on camps.
        f"Camp {camp_number} has far more weight than its size would give it: is it genuine?",
    )


def _describe_discounts(
    params: ItemScoringParams, adversary_count: int, target_count: int, items_to_label: pl.Series
) -> Iterator[MessageSentence]:
    """Yield sentences on adversaries, brigades, and ignored dislikes."""
    if params.is_contested:
        yield MessageSentence(
            "The votes can be read in more than one way, so the ranking is contested.", report_text=None
        )
        item_list = ", ".join(map(str, items_to_label))
        yield MessageSentence(
            f"To settle it, mark these items good or bad and pass them as anchors: {item_list}.",
            report_text=None,
        )
        for camp_number in np.flatnonzero(params.camp_weights == 0) + 1:
            yield MessageSentence.from_text(
                f"Camp {camp_number} votes against what the others agree on, as an opposition or fakes would."
            )
            yield MessageSentence.from_text(
                "It has no weight in the score, but every status needs its votes."
            )
        if params.camp_weights.all():
            yield MessageSentence.from_text("No common ground was found, and no camp lost its weight.")
    elif adversary_count:
        yield MessageSentence(
            f"{adversary_count:,} of the voters oppose what the others agree on, and were discounted.",
            report_text=None,
        )
    if target_count:
        yield MessageSentence.from_text(
            f"Coordinated votes on {target_count:,} of the items were discounted."
        )
    if round(params.down_rate, 2) < 1:
        yield MessageSentence.from_text(
            f"About {params.down_rate:.0%} of dislikes are taken to be recorded as down votes, "
            "and the rest are estimated from who did not vote."
        )


def _describe_inferred_camps(
    params: ItemScoringParams, config: DiagnosticsConfig
) -> Iterator[MessageSentence]:
    """Yield sentences on the absence of camps, and on camps whose weight far exceeds their share."""
    if params.camp_parts.any():
        yield MessageSentence.from_text(
            f"The forum has {params.camp_parts.max() + 1} parts that share few or no voters, "
            "so each item is judged by the camps of its own part."
        )
    if len(params.camp_weights) == 1:
        yield MessageSentence.from_text("The votes show no camps, so the community is treated as one.")
    for index in np.flatnonzero(params.camp_weights > config.max_weight_to_share_ratio * params.camp_shares):
        yield describe_overweighted_camp(
            int(index) + 1, params.camp_shares[index], params.camp_weights[index]
        )


def _describe_given_groups(params: ItemScoringParams, ungrouped_count: int) -> Iterator[str]:
    """Yield sentences on voters in no group, and on groups that are too small to be required."""
    if ungrouped_count:
        yield f"{ungrouped_count:,} of the voters are in no group, so their votes are not counted."
    small_group_count = int((~params.quorum.is_required).sum())
    if small_group_count:
        small_groups = format_count(small_group_count, "group")
        yield f"A status does not wait for {small_groups} of under {MIN_CAMP_SIZE} voters."


def _select_items_to_label(params: ItemScoringParams, mean_votes: Floats, max_count: int) -> Ints:
    """Return the items whose labels best distinguish the camps, or no items if the ranking is uncontested.

    Each camp has two lists: the items on which it is furthest above the mean of all camps, and furthest
    below. Items are taken from the lists in round-robin order, starting with the camps that have no weight.
    """
    if not params.is_contested:
        return np.zeros(0, int)
    camp_order = np.argsort(params.camp_weights > 0, kind="stable")
    deviations = (mean_votes - mean_votes.mean(axis=1, keepdims=True))[:, camp_order]
    item_lists = [
        np.argsort(sign * camp_deviations.round(9), kind="stable")[:max_count]
        for camp_deviations in deviations.T
        for sign in (-1, 1)
    ]
    interleaved_items = np.array(item_lists).T.ravel().tolist()
    return np.array(list(dict.fromkeys(interleaved_items))[:max_count])


def _build_discounted_voter_table(
    votes: VoteNetwork, honest_probabilities: Floats, brigades: BrigadeDetection | None
) -> pl.DataFrame:
    """Return a row for each voter who is probably an adversary or is in a brigade, lowest weight first."""
    is_adversary = honest_probabilities < 0.5
    voter_brigades: Ints = np.zeros(len(is_adversary), int)
    voter_weights = honest_probabilities
    if brigades is not None:
        voter_brigades = brigades.voter_brigades
        voter_weights = honest_probabilities * brigades.voter_weights
    voters = np.flatnonzero(is_adversary | (voter_brigades > 0))
    causes = pl.Series(["votes in a brigade", "opposes the common ground"])
    columns = {
        "voter": votes.voter_ids.gather(voters),
        "cause": causes.gather(is_adversary[voters].astype(int)),
        "brigade": pl.Series(voter_brigades[voters], dtype=pl.Int64).replace(0, None),
        "weight": voter_weights[voters].round(10),
    }
    return pl.DataFrame(columns).sort("weight", maintain_order=True)


def _build_brigade_table(votes: VoteNetwork, brigades: BrigadeDetection | None) -> pl.DataFrame:
    """Return a row for each target item, with its brigade and that brigade's number of accounts."""
    target_items: Ints = np.zeros(0, int)
    target_brigades: Ints = np.zeros(0, int)
    brigade_sizes = np.zeros(0, int)
    if brigades is not None:
        target_items = brigades.target_items
        target_brigades = brigades.target_brigades
        brigade_sizes = np.bincount(brigades.voter_brigades, minlength=target_brigades.max() + 1)
    columns = {
        "brigade": pl.Series(target_brigades, dtype=pl.Int64),
        "item": votes.item_ids.gather(target_items),
        "accounts": brigade_sizes[target_brigades],
    }
    return pl.DataFrame(columns).sort("brigade", maintain_order=True)
