"""Scoring by a weighted vote, which is how most methods answer new objects."""

from troth.base.model import AlignedModel
from troth.truth.claims import Claims
from troth.truth.fit import ClaimFit, ResolveSettings, get_source_weights
from troth.truth.segment_ops import sum_sources_by_fact


def score_by_weighted_vote(claims: Claims, settings: ResolveSettings, model: AlignedModel) -> ClaimFit:
    """Set each fact's belief to the sum of the fitted weights of the sources that claim it."""
    source_weights = get_source_weights(model)
    return ClaimFit(source_weights, claims.shards.concat(sum_sources_by_fact, source_weights))
