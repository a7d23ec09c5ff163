"""Infers from single-valued claims whether they are labels, ratings, open values or numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from troth.core.arrays import Bools, Floats
from troth.core.errors import InputError, format_retry_commands, mark_option
from troth.core.formatting import format_count, quote_value
from troth.truth import ordinal_scale
from troth.truth.claims import Claims, ClaimShard
from troth.truth.kinds.base import Kind
from troth.truth.kinds.registry import KINDS, METHOD_KINDS
from troth.truth.segment_ops import (
    broadcast_to_facts,
    count_claims_by_value,
    count_objects_by_value,
    sum_facts_by_object,
)


@dataclass(frozen=True)
class KindInferenceConfig:
    """Thresholds for inferring the kind. A distance ratio is relative to values drawn at random."""

    max_label_count: int = 1000  # distinct values; more are open values
    max_level_count: int = 11  # distinct numbers; a rating scale from 0 to 10 has this many
    min_objects_per_label: int = 5  # on average; numbers that recur this often are a fixed set
    max_singleton_share: float = 0.05  # of the facts; a shared label rarely occurs on only one object
    max_distance_ratio: float = 0.75  # measurements of one object are this close, and identifiers are not
    max_round_distance_ratio: float = 0.95  # suffices if most numbers are multiples of 5, as guesses are
    min_identifier_share: float = 0.05  # of the values; fewer that look like identifiers are typing errors
    min_numeric_share: float = 0.9  # of the values; above this, `kind_reason` names a non-numeric value


_DEFAULT_CONFIG = KindInferenceConfig()

_IDENTIFIER_PATTERN = r"^[+-]?0[0-9]|^[0-9]{16,}$"  # a leading zero, as in postcodes, or a long id
# YYYYMM or YYYYMMDD, the latter optionally followed by hhmm or hhmmss.
_DATE_PATTERN = r"^(1[89]|2[01])\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?)?$"
_VERSION_PATTERN = r"^\d+(\.(0|[1-9]\d*))?$"


def choose_kind(
    claims: Claims,
    methods: Sequence[str],
    required_kind: Kind | None,
    config: KindInferenceConfig = _DEFAULT_CONFIG,
) -> tuple[Kind, str]:
    """Return a kind that accepts all `methods`, and the text of `kind_reason`. None means infer the kind."""
    candidates = list(KINDS.values()) if required_kind is None else [required_kind]
    names = [kind.name for kind in candidates if kind.accepts_methods(methods)]
    if not names:
        accepted = "; ".join(f"{method} is for {' or '.join(METHOD_KINDS[method])}" for method in methods)
        if required_kind is None:
            raise InputError(f"No one kind is accepted by all the methods: {accepted}.")
        raise InputError(
            f"The claims were read with {mark_option('kind', required_kind.name)}, but {accepted}."
        )
    if len(names) == 1:
        return KINDS[names[0]], "the method takes nothing else" if required_kind is None else "as asked"
    name, reason = _infer_kind_name(claims, "numbers" in names, config)
    if name == "labels" and "ratings" in names and _is_rating_scale(claims, config):
        return KINDS["ratings"], "sources who differ mostly give neighbouring levels"
    return KINDS[name], reason


def _infer_kind_name(claims: Claims, allow_numbers: bool, config: KindInferenceConfig) -> tuple[str, str]:
    """Return "labels", "numbers" or "open", and the reason."""
    value_count = len(claims.values)
    numbers = claims.numeric_values
    is_numeric = ~np.isnan(numbers)
    remark = ""
    if allow_numbers and is_numeric.all() and not _are_identifiers(claims, config):
        are_integers = bool((numbers == np.rint(numbers)).all())
        are_recurring = claims.n_facts >= config.min_objects_per_label * value_count
        has_small_range = are_integers and numbers[-1] < numbers[0] + config.max_level_count
        if _count_inlier_values(claims, config) <= config.max_level_count and (
            are_recurring or has_small_range
        ):
            return "labels", f"the objects share {value_count} numbers"
        has_few_facts = claims.n_facts < config.min_objects_per_label * config.max_level_count
        if not are_integers or has_few_facts or _are_competing_values_close(claims, config):
            return "numbers", "every value is a number"
        remark = "; competing numbers are no nearer than any others, so they are codes"
    elif (
        allow_numbers
        and value_count > config.max_level_count
        and config.min_numeric_share < is_numeric.mean() < 1
    ):
        _reject_text_among_measurements(claims, is_numeric)
        remark = f"; {quote_value(claims.values.filter(~is_numeric)[0])} is not a number"
    if value_count <= config.max_label_count and _are_values_shared(claims, config):
        return "labels", f"the objects share {format_count(value_count, 'value')}{remark}"
    return "open", f"the objects have their own values{remark}"


def _reject_text_among_measurements(claims: Claims, is_numeric: Bools) -> None:
    """Raise InputError if a few values are text, and the numbers are mostly fractional or unrepeated.

    As open values, such numbers would be chosen by a vote and not averaged.
    """
    are_fractional = np.mean(claims.numeric_values[is_numeric] % 1 != 0) > 0.5
    has_several_claims = claims.n_claims >= 2 * len(claims.objects)
    if not has_several_claims or not (are_fractional or claims.n_facts > claims.n_claims / 2):
        return
    texts = claims.values.filter(~is_numeric).cast(pl.String)
    can_abstain = len(texts) == 1 and "abstain" not in claims.read_summary
    raise InputError(
        "Nearly all values are numbers, but the claims also include "
        f"{', '.join(map(quote_value, texts.head(5)))}. To average the numbers, empty those cells or name "
        f"one marker with {mark_option('abstain')}. As open values, they are compared only for equality."
        + format_retry_commands([*([{"abstain": texts[0]}] if can_abstain else []), {"kind": "open"}])
    )


def _are_values_shared(claims: Claims, config: KindInferenceConfig) -> bool:
    """Return whether some value occurs on several objects, and few values occur on only one."""
    object_counts = claims.shards.sum(count_objects_by_value, len(claims.values))
    max_singleton_count = 2 + config.max_singleton_share * object_counts.sum()
    return bool(object_counts.max() > 1 and np.count_nonzero(object_counts == 1) <= max_singleton_count)


def _count_inlier_values(claims: Claims, config: KindInferenceConfig) -> int:
    """Return the number of distinct numbers, without outliers if they could then fit a rating scale."""
    value_count = len(claims.values)
    if not config.max_level_count < value_count <= 2 * config.max_level_count:
        return value_count
    claim_counts = claims.shards.sum(count_claims_by_value, value_count)
    inliers = ordinal_scale.mask_outlier_levels(claims.numeric_values, claim_counts)
    return int(np.count_nonzero(~np.isnan(inliers)))


def _is_rating_scale(claims: Claims, config: KindInferenceConfig) -> bool:
    """Return whether the labels parse as at least three ordered levels, and the claims behave as ordinal."""
    if not 3 <= len(claims.values) <= 2 * config.max_level_count or _are_identifiers(claims, config):
        return False
    scores = ordinal_scale.parse_level_scores(claims.values)
    if np.count_nonzero(~np.isnan(scores)) < 3:
        return False
    claim_counts = claims.shards.sum(count_claims_by_value, len(scores))
    if not ordinal_scale.is_parsable_scale(scores, claim_counts):
        return False
    return ordinal_scale.has_ordinal_structure(
        claims, ordinal_scale.mask_outlier_levels(scores, claim_counts)
    )


def _are_identifiers(claims: Claims, config: KindInferenceConfig) -> bool:
    """Return whether the values look like postcodes, long ids, dates or versions, which have no mean."""
    if claims.values.dtype != pl.String and not claims.values.dtype.is_integer():
        return False
    text = claims.values.cast(pl.String)
    if text.str.contains(_IDENTIFIER_PATTERN).sum() > config.min_identifier_share * len(text):
        return True
    if text.str.contains(_DATE_PATTERN).sum() >= (1 - config.min_identifier_share) * len(text):
        return True
    # 3.10 is a version if 3.9 also occurs, or if `exact` separates it from 3.1. Prices have fixed decimals.
    may_be_versions = text.str.contains(_VERSION_PATTERN).all() and text.str.contains(r"\.\d+0$").any()
    return may_be_versions and (claims.exact or text.str.contains(r"\.\d$").any())


def _are_competing_values_close(claims: Claims, config: KindInferenceConfig) -> bool:
    """Return whether the numbers claimed for one object are closer than two distinct random numbers.

    Distances are between mid-quantiles, so that outliers and units have no effect.
    """
    object_counts = claims.shards.sum(count_objects_by_value, len(claims.values))
    frequency = object_counts / object_counts.sum()
    quantile = np.cumsum(frequency) - frequency / 2
    distance_sum, disputed_count = claims.shards.sum(_sum_within_object_distances, quantile)
    distinct_probability = 1 - (frequency**2).sum() + 1e-12
    random_distance = 2 * (frequency * quantile * (2 * quantile - 1)).sum() / distinct_probability
    are_mostly_round = frequency @ (claims.numeric_values % 5 == 0) > 0.5
    max_ratio = config.max_round_distance_ratio if are_mostly_round else config.max_distance_ratio
    return bool(distance_sum <= max_ratio * random_distance * disputed_count)


def _sum_within_object_distances(shard: ClaimShard, value_quantile: Floats) -> tuple[float, float]:
    """Return the sum of Gini's mean difference over the objects with several values, and their number."""
    fact_counts = np.diff(shard.object_offsets).astype(float)
    # An object's facts are sorted, so the i-th of n is added i times and subtracted n - 1 - i times.
    index_in_object = np.arange(shard.n_facts) - broadcast_to_facts(shard, shard.object_offsets[:-1])
    coefficient = 2 * index_in_object + 1 - broadcast_to_facts(shard, fact_counts)
    distance_sums = sum_facts_by_object(shard, value_quantile[shard.fact_value] * coefficient)
    is_disputed = fact_counts > 1
    mean_distances = 2 * distance_sums[is_disputed] / (fact_counts * (fact_counts - 1))[is_disputed]
    return float(mean_distances.sum()), float(is_disputed.sum())
