"""The objects on which two readings differ, the votes on them, and the tables of a contested result."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Bools, Floats, Ints
from troth.core.executor import Shards
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit
from troth.truth.methods.auto.config import AutoConfig
from troth.truth.methods.auto.dependence import (
    SourcePairCounts,
    compute_discounts,
    compute_vote_shares,
    link_by_agreement,
    sort_copying_table,
)
from troth.truth.methods.auto.source_pairs import SourceLinks
from troth.truth.segment_ops import (
    broadcast_to_facts,
    sum_facts_by_object,
    sum_facts_by_source,
)

TO_LABEL_COUNT = 20  # rows of `to_label`; a few suffice, and the others replace any that cannot be checked


class Dispute(NamedTuple):
    """The objects of a shard on which the readings' answers differ. A pair of rows is (first, second)."""

    object_mask: Bools  # (n_objects,)
    support_masks: Bools  # (2, n_facts); the facts of those objects that support each reading's answer
    answers: Ints | Floats  # (2, n_disputed); value codes, or estimated numbers
    margins: Floats  # (2, n_disputed); each reading's probability of its answer, less that of the other's
    # The log likelihood ratio of the first reading against the second, on the disputed known objects. On
    # other objects the ratio shows only which reading is more confident.
    known_log_ratio: float


def sum_disputes(dispute: Dispute) -> tuple[int, float, float]:
    """Return the number of disputed objects, the sum of their mean margins, and `known_log_ratio`.

    That sum is the expected number of correct answers that the wrong reading loses, if either may be true.
    """
    return dispute.margins.shape[1], float(dispute.margins.sum() / 2), dispute.known_log_ratio


def compute_vote_log_odds(
    claims: Claims,
    disputes: Shards[Dispute],
    exact_links: SourceLinks,
    pair_counts: tuple[SourcePairCounts, SourcePairCounts],
    config: AutoConfig,
) -> float:
    """Return the log-odds of the first reading against the second, from the votes on the disputed objects.

    The votes are counted twice: with only the `exact_links` discounted, and with the copies in either
    reading's `pair_counts` discounted by their agreement. With r the geometric mean of the two ratios of
    votes, the odds are even while r is within a factor of `min_vote_ratio` of 1, and beyond that they are
    (r / min_vote_ratio) ** vote_ratio_exponent.
    """
    log_ratios = []
    for links in (exact_links, link_by_agreement(*pair_counts, config.dependence)):
        discounts = compute_discounts(claims, links, config.dependence)
        first_votes, second_votes = claims.shards.sum(_sum_disputed_votes, disputes, discounts) + 1
        log_ratios.append(np.log(first_votes / second_votes))
    log_ratio = np.mean(log_ratios)
    limit = np.log(config.readings.min_vote_ratio)
    return float(config.readings.vote_ratio_exponent * (log_ratio - np.clip(log_ratio, -limit, limit)))


def mark_contested(
    claims: Claims,
    fit: ClaimFit,
    alternative: ClaimFit,
    alternative_probability: float,
    disputes: Shards[Dispute],
) -> ClaimFit:
    """Return `fit` with the notes and tables of a contested result, and the trust under `alternative`.

    The intervals of trust cover those of both readings, and `copying` lists the copies under both.
    """
    notes = fit.notes.copy()
    notes["contested"] = True
    notes["alternative"] = {"probability": alternative_probability, "objects": disputes.sum(sum_disputes)[0]}
    tables = {
        "copying": _merge_copying_tables(fit.tables["copying"], alternative.tables["copying"]),
        "blocs": _build_bloc_table(claims.sources, claims.shards.sum(_count_disputed_claims, disputes)),
        "to_label": _select_objects_to_label(claims, disputes),
    }
    limits = np.array([fit.trust_interval, alternative.trust_interval])
    return replace(
        fit,
        notes=notes,
        tables=fit.tables | tables,
        trust_interval=(limits.min(axis=(0, 1)), limits.max(axis=(0, 1))),
        source_columns=fit.source_columns | {"alternative_trust": alternative.trust},
    )


def add_empty_dispute_tables(claims: Claims, fit: ClaimFit) -> ClaimFit:
    """Return `fit` with the tables of a result that is not contested, which have columns but no rows."""
    no_values = claims.values.clear()
    tables = {
        "blocs": _build_empty_bloc_table(claims.sources.dtype).clone(),
        "to_label": pl.DataFrame(
            {"object": claims.objects.clear(), "value": no_values, "alternative": no_values}
        ),
    }
    return replace(fit, tables=fit.tables | tables)


def _merge_copying_tables(leading: pl.DataFrame, alternative: pl.DataFrame) -> pl.DataFrame:
    """Return each pair once, by descending dependence, with the `reading` under which it is listed.

    A pair that both readings list has the counts of the `leading` one.
    """
    pairs = pl.concat(
        [
            leading.with_columns(reading=pl.lit("leading")),
            alternative.with_columns(reading=pl.lit("alternative")),
        ]
    )
    is_in_both = pl.len().over("source", "other") > 1
    return sort_copying_table(
        pairs.with_columns(reading=pl.when(is_in_both).then(pl.lit("both")).otherwise("reading"))
    )


def _sum_disputed_votes(shard: ClaimShard, dispute: Dispute, discounts: Floats | None) -> Floats:
    """Return (2,): the total share of the discounted vote that each reading's disputed answers have."""
    votes: Floats = dispute.support_masks @ compute_vote_shares(shard, np.ones(shard.n_sources), discounts)
    return votes


def _count_disputed_claims(shard: ClaimShard, dispute: Dispute) -> Floats:
    """Return (3, n_sources): the claims on disputed objects, and those of each reading's answer."""
    is_disputed = broadcast_to_facts(shard, dispute.object_mask)
    return np.array([sum_facts_by_source(shard, mask) for mask in (is_disputed, *dispute.support_masks)])


def _build_bloc_table(sources: pl.Series, claim_counts: Floats) -> pl.DataFrame:
    """Return a row for each source with a claim on a disputed object, from `_count_disputed_claims`.

    A source is in a reading's bloc if most of those claims are that reading's answers.
    """
    counts = dict(zip(("claims", "leading", "alternative"), claim_counts.astype(np.int64), strict=True))
    table = pl.DataFrame({"source": sources, **counts}).filter(pl.col("claims") > 0)
    bloc = pl.coalesce(
        pl.when(2 * pl.col(name) > pl.col("claims")).then(pl.lit(name)) for name in ("leading", "alternative")
    )
    return table.select("source", bloc.alias("bloc"), *counts).sort(
        "bloc", -pl.max_horizontal("leading", "alternative"), nulls_last=True, maintain_order=True
    )


@lru_cache(maxsize=8)
def _build_empty_bloc_table(source_dtype: pl.DataType) -> pl.DataFrame:
    """Cached, because its queries take a tenth of the time of a tiny fit."""
    return _build_bloc_table(pl.Series(dtype=source_dtype), np.zeros((3, 0)))


def _select_objects_to_label(claims: Claims, disputes: Shards[Dispute]) -> pl.DataFrame:
    """Return the disputed objects whose true values best distinguish the readings, with both answers.

    The order is by the sum of both margins, and then by the claims other than those of the more claimed
    answer. Counting only the other answer's claims would select the objects on which a third bloc agrees with
    it, and their true values could not distinguish those two blocs.
    """
    objects, answers, dissent_counts, margins = claims.shards.concat(_list_disputed_objects, disputes)
    rows = np.lexsort((-dissent_counts, -margins.round(1)))[:TO_LABEL_COUNT]
    values, alternative_values = (
        claims.values.gather(column) if column.dtype.kind == "i" else column for column in answers[rows].T
    )
    return pl.DataFrame(
        {"object": claims.objects.gather(objects[rows]), "value": values, "alternative": alternative_values}
    )


def _list_disputed_objects(shard: ClaimShard, dispute: Dispute) -> tuple[Ints, Ints | Floats, Floats, Floats]:
    """Return the global object indices, both answers (n_disputed, 2), the dissent, and the summed margins.

    The dissent counts the claims that do not support the more claimed answer.
    """
    objects = np.flatnonzero(dispute.object_mask)
    claim_counts = np.column_stack(
        [
            sum_facts_by_object(shard, shard.fact_claim_counts * mask)[objects]
            for mask in dispute.support_masks
        ]
    )
    dissent_counts = shard.object_claim_counts[objects] - claim_counts.max(axis=1)
    return shard.first_object + objects, dispute.answers.T, dissent_counts, dispute.margins.sum(axis=0)
