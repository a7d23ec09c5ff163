"""SC-Voting (Singleton and Booth, 2022): Voting, with the sources ranked so that Source-Coherence holds."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np

from troth.core.arrays import Ints, mark_run_starts
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit, ResolveSettings
from troth.truth.methods.operators.config import DominationConfig
from troth.truth.methods.operators.domination import count_dominated_sets
from troth.truth.methods.operators.voting import fit_voting

# A sparse histogram of the claims, as sorted keys and their counts. A key has the position of the claim's
# source in its high bits, and the number of votes for the claim's fact in its low bits.
_VoteHistogram = tuple[Ints, Ints]
_VOTE_BITS = 32

_DEFAULT_CONFIG = DominationConfig()


def fit_sc_voting(
    claims: Claims, settings: ResolveSettings, config: DominationConfig = _DEFAULT_CONFIG
) -> ClaimFit:
    """Score a fact by its votes, and a source by the number of sources whose facts its own facts dominate."""
    equal_levels = np.zeros(len(claims.sources), np.int32)
    executor = claims.shards.executor.local_executor
    counts = count_dominated_sets(_iter_source_groups(claims), equal_levels, executor, config)
    return replace(fit_voting(claims, settings), trust=counts.total.astype(float))


def _iter_source_groups(claims: Claims) -> Iterator[tuple[Ints, Ints]]:
    """Yield each group of sources with equal numbers of claims, with rows that compare as their facts do."""
    source_order = claims.source_claim_counts.argsort()
    shard_histograms = claims.shards.iter_results(_build_vote_histogram, source_order.argsort())
    keys, counts = reduce(_merge_histograms, shard_histograms)
    source_positions, votes = np.divmod(keys, 1 << _VOTE_BITS)
    degrees = claims.source_claim_counts[source_order]
    for start, stop in pairwise([*mark_run_starts(degrees).nonzero()[0].tolist(), len(source_order)]):
        if stop - start == 1:
            continue
        bins = slice(*source_positions.searchsorted([start, stop]))
        distinct_votes = np.unique(votes[bins])
        if degrees[start] <= len(distinct_votes):
            # A row lists the votes of the source's facts in ascending order.
            rows = votes[bins].repeat(counts[bins]).reshape(stop - start, -1)
        else:
            # A shorter, equivalent row counts the facts with at least each number of votes but the lowest.
            histograms = np.zeros((stop - start, len(distinct_votes)), np.int32)
            histograms[source_positions[bins] - start, distinct_votes.searchsorted(votes[bins])] = counts[
                bins
            ]
            rows = histograms[:, :0:-1].cumsum(axis=1)
        yield source_order[start:stop], rows


def _build_vote_histogram(shard: ClaimShard, source_positions: Ints) -> _VoteHistogram:
    """Count the shard's claims by (position of the source, votes for the fact)."""
    votes = shard.fact_claim_counts
    keys = source_positions[shard.claim_source] << _VOTE_BITS | votes.repeat(votes)
    return np.unique(keys, return_counts=True)


def _merge_histograms(left: _VoteHistogram, right: _VoteHistogram) -> _VoteHistogram:
    keys, counts = map(np.concatenate, zip(left, right, strict=True))
    order = keys.argsort(kind="stable")
    run_starts = mark_run_starts(keys[order]).nonzero()[0]
    return keys[order[run_starts]], np.add.reduceat(counts[order], run_starts)
