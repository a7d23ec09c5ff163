"""Detects true values that spell a claimed label differently.

A known label that no source claims is otherwise learned as a bias that all sources share, and replaces the
claimed label in every answer. As ground truth, it makes every correct answer count as wrong.
"""

import re
from difflib import SequenceMatcher
from operator import ne

import numpy as np
import polars as pl

from troth.core.arrays import Ints
from troth.core.errors import InputError, mark_option
from troth.core.formatting import format_count, quote_value
from troth.core.normalization import parse_finite_numbers
from troth.truth.claims import Claims, ClaimShard
from troth.truth.known_answers import UNKNOWN, KnownAnswers, find_value_codes
from troth.truth.segment_ops import find_first_marked_facts, mark_top_facts

_MIN_SIMILARITY = 0.75  # difflib's ratio; one wrong letter in four
_MIN_REPLACED_COUNT = 5  # objects from which a claimed label's absence among the true values is not chance
_MAX_COMPARED_CHARACTERS = 200  # bounds the quadratic cost of a comparison
_MIN_TYPO_LENGTH = 3  # characters; shorter codes are often one edit apart
_SPELLING_HINT = "Spell each label the same way in the claims and in the true values."
_EXACT_HINT = f" If they differ, give {mark_option('exact', True)}."


def validate_known_labels(claims: Claims, known: KnownAnswers, is_ordinal: bool) -> None:
    """Run `validate_true_labels` on the known answers."""
    if (known.values < 0).any():
        votes = claims.values.gather(claims.shards.concat(_find_known_object_votes, known))
        validate_true_labels(known.raw_values, votes, claims.values, is_ordinal, claims.exact)


def validate_true_labels(
    true_values: pl.Series, votes: pl.Series, labels: pl.Series, is_ordinal: bool, exact: bool
) -> None:
    """Raise InputError if a true value is not in `labels`, and stands for one that is.

    `votes` has the most claimed label of each true value's object. A value stands for the label that most of
    its objects are voted, if the two are spelled alike or if that label is never a true value. Whatever
    the votes, it stands for a label with two adjacent letters transposed. A numeric rating is exempt, since
    it has its own position on the scale.
    """
    true_codes = find_value_codes(labels, true_values, exact)
    is_unclaimed = true_codes < 0
    if is_ordinal:
        is_unclaimed &= np.isnan(parse_finite_numbers(true_values))
    pairs = pl.DataFrame({"value": true_values, "vote": votes}).filter(is_unclaimed).drop_nulls()
    pair_counts = pairs.group_by("value", "vote").len().sort("value", "vote")
    majorities = pair_counts.filter(2 * pl.col("len") > pl.sum("len").over("value"))
    is_vote_absent = ~np.isin(find_value_codes(labels, majorities["vote"], exact), true_codes)
    for (value, label, count), is_absent in zip(majorities.rows(), is_vote_absent, strict=True):
        is_replacement = is_absent and count >= _MIN_REPLACED_COUNT
        if is_replacement or (not exact and _are_spelled_alike(str(value), str(label))):
            raise InputError(
                f"No source claims the true value {quote_value(value)}, and the sources say "
                f"{quote_value(label)} on {format_count(count, 'object')} with that value. "
                + _SPELLING_HINT
                + ("" if is_replacement else _EXACT_HINT)
            )
    if not exact:
        _reject_transposed_labels(true_values.filter(is_unclaimed), labels)


def _reject_transposed_labels(unclaimed_values: pl.Series, labels: pl.Series) -> None:
    """Raise InputError if transposing two adjacent letters turns one of `unclaimed_values` into a label."""
    if unclaimed_values.is_empty() or labels.dtype != pl.String:
        return
    labels_by_key = {label.casefold(): label for label in labels.drop_nulls()}
    for value in unclaimed_values.drop_nulls().cast(pl.String).unique().sort():
        if not _MIN_TYPO_LENGTH <= len(value) <= _MAX_COMPARED_CHARACTERS:
            continue
        for key in _list_transpositions(value.casefold()):
            if key in labels_by_key:
                raise InputError(
                    f"No source claims the true value {quote_value(value)}, which resembles the label "
                    f"{quote_value(labels_by_key[key])}. {_SPELLING_HINT}{_EXACT_HINT}"
                )


def _list_transpositions(text: str) -> list[str]:
    """Return each string that results from swapping two adjacent letters of `text`."""
    return [
        text[:index] + text[index + 1] + text[index] + text[index + 2 :]
        for index in range(len(text) - 1)
        if text[index : index + 2].isalpha()
    ]


def _are_spelled_alike(first: str, second: str) -> bool:
    """Return whether the texts are similar and have the same numbers, unlike "class 1" and "class 2"."""
    first, second = (text[:_MAX_COMPARED_CHARACTERS].casefold() for text in (first, second))
    has_same_numbers = re.findall(r"\d+", first) == re.findall(r"\d+", second)
    # The ratio is too strict for short labels, where one edit changes a third of the letters or more.
    is_substitution = len(first) == len(second) >= _MIN_TYPO_LENGTH and sum(map(ne, first, second)) == 1
    return has_same_numbers and (
        is_substitution
        or second in _list_transpositions(first)
        or SequenceMatcher(None, first, second).ratio() >= _MIN_SIMILARITY
    )


def _find_known_object_votes(shard: ClaimShard, known: KnownAnswers) -> Ints:
    """Return the code of the most claimed value of each known object in `shard`."""
    top_facts = find_first_marked_facts(shard, mark_top_facts(shard, shard.fact_claim_counts.astype(float)))
    return shard.fact_value[top_facts].compress(known.get_shard_values(shard) != UNKNOWN)
