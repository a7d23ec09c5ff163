"""Dense tables over labels, for the methods that keep parameters for each source and label.

A *label table* has shape (n_labels, n_objects). Objects come last because NumPy is fastest along a long last
axis.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from troth.core.arrays import Floats, Ints, Sparse, build_csr_matrix
from troth.core.errors import LimitError
from troth.truth.claims import Claims, ClaimShard
from troth.truth.known_answers import find_value_codes
from troth.truth.segment_ops import (
    broadcast_to_claims,
    broadcast_to_facts,
    find_first_marked_facts,
    get_object_claim_offsets,
    mark_top_facts,
)

MAX_TABLE_CELLS = 30_000_000  # elements in one array of parameters: 240 MB of float64


def validate_cell_count(model_name: str, cell_count: int, claims: Claims) -> None:
    """Raise LimitError if `cell_count` exceeds MAX_TABLE_CELLS. `model_name` starts the message."""
    if cell_count > MAX_TABLE_CELLS:
        raise LimitError(
            f"{model_name} needs {cell_count:,} parameters for {len(claims.sources):,} sources and "
            f"{len(claims.values):,} values, and the limit is {MAX_TABLE_CELLS:,}. Use the method auto."
        )


def compute_claim_columns(shard: ClaimShard, label_count: int) -> Ints:
    """Return (n_claims,): source * label_count + label, the index of each claim's (source, label) pair."""
    return shard.claim_source * np.int32(label_count) + broadcast_to_claims(shard, shard.fact_value)


def build_claim_matrix(shard: ClaimShard, label_count: int) -> Sparse:
    """Return a matrix (n_objects, n_sources * label_count) with a 1 for each claim."""
    return build_csr_matrix(
        get_object_claim_offsets(shard),
        compute_claim_columns(shard, label_count),
        shard.n_sources * label_count,
    )


def scatter_to_label_table(shard: ClaimShard, fact_entries: Floats, label_count: int) -> Floats:
    """Return the label table that has `fact_entries` (n_facts,) in the facts' cells, and 0 elsewhere."""
    table = np.zeros((label_count, shard.n_objects))
    table[shard.fact_value, shard.fact_object] = fact_entries
    return table


def gather_from_label_table(shard: ClaimShard, table: Floats) -> Floats:
    """Return (n_facts,): each fact's cell of a label table."""
    return table[shard.fact_value, shard.fact_object]


def impose_known_labels(posterior: Floats, true_labels: Ints) -> None:
    """Make the known objects' columns of `posterior` one-hot, in place. A negative label means unknown."""
    known_objects = np.flatnonzero(true_labels >= 0)
    posterior[:, known_objects] = 0
    posterior[true_labels[known_objects], known_objects] = 1


def apply_softmax(log_scores: Floats) -> Floats:
    """Convert each column of `log_scores` to probabilities, in place, and return the array."""
    log_scores -= log_scores.max(axis=0)
    probabilities: Floats = np.exp(log_scores, out=log_scores)
    probabilities *= 1 / probabilities.sum(axis=0)
    return probabilities


def compute_claim_log_odds(shard: ClaimShard, log_confusion: Floats, log_scores: Floats) -> Floats:
    """Return (n_claims,): each claim's log likelihood ratio for its own label against the best alternative.

    The alternative is the object's best claimed label. For the claims of that label, it is the best other
    label. `log_confusion` has log P(claim v | truth k, source s) at [s * n_labels + v, k].
    `log_scores` is a label table.
    """
    label_count = len(log_scores)
    winners = find_first_marked_facts(
        shard, mark_top_facts(shard, gather_from_label_table(shard, log_scores))
    )
    winner_labels = shard.fact_value[winners]
    loser_scores = log_scores.copy()
    loser_scores[winner_labels, np.arange(shard.n_objects)] = -np.inf
    alternative_labels = broadcast_to_facts(shard, winner_labels)
    alternative_labels[winners] = loser_scores.argmax(axis=0)
    row_starts = compute_claim_columns(shard, label_count)
    row_starts *= label_count  # indices into the flattened `log_confusion`
    claimed_terms = log_confusion.take(row_starts + broadcast_to_claims(shard, shard.fact_value))
    alternative_terms = log_confusion.take(row_starts + broadcast_to_claims(shard, alternative_labels))
    return claimed_terms - alternative_terms


def recode_claims(claims: Claims, labels: pl.Series) -> Claims:
    """Return the claims with value codes that index `labels`, followed by any other values that they have.

    Raises LimitError if confusion matrices over all those values would be too large.
    """
    codes = np.arange(len(labels), dtype=np.int32)
    if not labels.equals(claims.values):
        codes = find_value_codes(labels, claims.values, claims.exact).astype(np.int32)
    is_new = codes < 0
    new_values = claims.values.filter(is_new)
    validate_cell_count(
        "The saved result", len(claims.sources) * (len(labels) + len(new_values)) ** 2, claims
    )
    values = pl.concat([labels.to_frame("value"), new_values.to_frame("value")], how="vertical_relaxed")[
        "value"
    ]
    codes[is_new] = len(labels) + np.arange(len(new_values))
    is_identity = (codes == np.arange(len(codes))).all()
    shards = claims.shards if is_identity else claims.shards.map(_recode_shard, codes)
    return replace(claims, shards=shards, values=values)


def _recode_shard(shard: ClaimShard, codes: Ints) -> ClaimShard:
    return replace(shard, fact_value=codes[shard.fact_value])
