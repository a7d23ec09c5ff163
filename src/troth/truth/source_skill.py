"""Each source's skill: its agreement with the answers, less what ignoring the objects would achieve.

A source that always gives the most common answer has a high accuracy, and a skill near 0.
"""

import numpy as np

from troth.core.arrays import Floats, Ints
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.auto.config import TrustConfig
from troth.truth.methods.auto.trust import mark_checkable_objects
from troth.truth.segment_ops import (
    broadcast_to_facts,
    divide_or_zero,
    sum_facts_by_object,
    sum_facts_by_source,
)

_PRIOR_CLAIMS = TrustConfig().prior_claims  # so that skill is shrunk toward the mean as far as trust is


def compute_label_skill(claims: Claims, fit: ClaimFit, known: KnownAnswers) -> Floats:
    """Return (n_sources,): Cohen's kappa, (trust - chance) / (1 - chance), where trust is an accuracy.

    `chance` is the mean, over a source's claims, of the claimed label's expected share of its slice. The
    shares follow Laplace's rule of succession, so the skill is defined even if one label is always true.
    """
    slices = claims.get_slices()
    shape = (slices.count, len(claims.values))
    beliefs = claims.split_by_shard(fit.belief)
    label_counts = claims.shards.sum(_sum_beliefs_by_label, beliefs, slices.codes, shape)
    label_shares = (label_counts + 1) / (slices.sizes[:, None] + shape[1])
    chance_sums, claim_counts = claims.shards.sum(_sum_label_shares, label_shares, slices.codes, known)
    chance = _shrink_means(chance_sums, claim_counts)
    return (fit.trust - chance) / (1 - chance)


def compute_rating_skill(
    claims: Claims, value_scores: Floats, answer_scores: Floats, known: KnownAnswers
) -> Floats:
    """Return (n_sources,): Pearson's correlation of each source's claims with the answers.

    `value_scores` (n_values,) and `answer_scores` (n_objects,) are numbers, or NaN to leave claims out. The
    variances and the covariance are shrunk toward their means over all sources.
    """
    unit = np.fmax.reduce(np.abs(np.append(value_scores, answer_scores)), initial=1)  # prevents overflow
    counts, claim_sums, answer_sums, *product_sums = claims.shards.sum(
        _sum_moments, value_scores / unit, answer_scores / unit, known
    )
    centering_terms = divide_or_zero(
        np.array([claim_sums**2, answer_sums**2, claim_sums * answer_sums]), counts
    )
    claim_variance, answer_variance, covariance = (
        # Rounding makes the variance of a constant exactly 0.
        _shrink_means(sums, np.maximum(counts - 1, 0)).round(12)
        for sums in np.array(product_sums) - centering_terms
    )
    return divide_or_zero(covariance, np.sqrt(claim_variance * answer_variance)).clip(-1, 1)


def _shrink_means(sums: Floats, counts: Floats) -> Floats:
    """Return `sums` / `counts`, with _PRIOR_CLAIMS further terms that equal the overall mean."""
    means: Floats = (sums + _PRIOR_CLAIMS * sums.sum() / max(counts.sum(), 1)) / (counts + _PRIOR_CLAIMS)
    return means


def _sum_beliefs_by_label(
    shard: ClaimShard, beliefs: Floats, slice_codes: Ints, shape: tuple[int, int]
) -> Floats:
    """Return the expected number of objects with each label in each slice, in an array of `shape`.

    The probability that an object's claimed labels leave is divided evenly among its other labels.
    """
    slice_count, label_count = shape
    object_slices = slice_codes[shard.object_slice].astype(np.intp)
    unclaimed_counts = label_count - np.bincount(shard.fact_object, minlength=shard.n_objects)
    unclaimed_beliefs = divide_or_zero(1 - sum_facts_by_object(shard, beliefs), unclaimed_counts)
    cells = broadcast_to_facts(shard, object_slices * label_count) + shard.fact_value
    excess_beliefs = beliefs - broadcast_to_facts(shard, unclaimed_beliefs)
    sums = np.bincount(cells, excess_beliefs, slice_count * label_count).reshape(shape)
    return np.add(sums, np.bincount(object_slices, unclaimed_beliefs, slice_count)[:, None], dtype=float)


def _sum_label_shares(
    shard: ClaimShard, label_shares: Floats, slice_codes: Ints, known: KnownAnswers
) -> tuple[Floats, Floats]:
    """Return each source's sum of `label_shares` (n_slices, n_labels) over its claims, and their number."""
    is_checkable = broadcast_to_facts(shard, mark_checkable_objects(shard, known))
    shares = label_shares[broadcast_to_facts(shard, slice_codes[shard.object_slice]), shard.fact_value]
    return sum_facts_by_source(shard, shares * is_checkable), sum_facts_by_source(shard, is_checkable)


def _sum_moments(
    shard: ClaimShard, value_scores: Floats, answer_scores: Floats, known: KnownAnswers
) -> Floats:
    """Return (6, n_sources): the sums of 1, x, y, x * x, y * y and x * y, for claims x and answers y."""
    answers = np.where(mark_checkable_objects(shard, known), answer_scores[shard.object_slice], np.nan)
    scores = np.array([value_scores[shard.fact_value], broadcast_to_facts(shard, answers)])
    is_scored = ~np.isnan(scores).any(axis=0)
    claimed, answered = np.where(is_scored, scores, 0)
    terms = (is_scored, claimed, answered, claimed**2, answered**2, claimed * answered)
    return np.array([sum_facts_by_source(shard, term) for term in terms])
