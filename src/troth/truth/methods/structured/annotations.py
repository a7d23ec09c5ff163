"""Annotations: an annotation is one tag, span or box as one source gave it.

A source is exposed to an object if it has any row for it, even a row that says that there are no parts.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Bools, Floats, Ints, Sparse, build_csr_matrix, compute_group_offsets
from troth.core.executor import Shards
from troth.core.sorting import factorize_keys
from troth.truth.claims import Claims, ClaimShard
from troth.truth.known_answers import KnownAnswers


@dataclass(frozen=True, kw_only=True)
class KnownParts(KnownAnswers):
    """The true parts of the known objects, sorted by object. A known object may have no parts."""

    part_object: Ints = field(default_factory=lambda: np.zeros(0, int))  # (n_parts,)
    part_label: Ints = field(default_factory=lambda: np.zeros(0, int))  # (n_parts,)
    part_coordinates: Floats = field(default_factory=lambda: np.zeros(0))  # (n_parts, n_coordinates)
    new_labels: pl.Series = field(default_factory=pl.Series)  # unclaimed; their codes follow the claimed ones


class ShardAnnotations(NamedTuple):
    """One shard's annotations: first those of the sources, and then the known parts.

    A known part is an annotation by a virtual source whose index is `source_count`.
    """

    first_object: int  # the global index of the shard's object 0
    exposure_matrix: Sparse  # (n_objects, n_sources); 1 if the source is exposed to the object
    is_known_object: Bools  # (n_objects,)
    fact_object: Ints  # (n_facts,)
    object: Ints  # (n_annotations,)
    source: Ints  # (n_annotations,)
    label: Ints  # (n_annotations,)
    coordinates: Floats  # (n_annotations, n_coordinates); 0 columns for tags, 2 for spans and 4 for boxes
    fact: Ints  # the fact of each annotation by a real source

    @property
    def object_count(self) -> int:
        return len(self.is_known_object)

    @property
    def source_count(self) -> int:
        return int(self.exposure_matrix.shape[1])

    @property
    def exposure_counts(self) -> Ints:
        """The number of sources that are exposed to each object."""
        return np.diff(self.exposure_matrix.indptr)

    @property
    def is_known_part(self) -> Bools:
        """Whether each annotation is by the virtual source."""
        is_known_part: Bools = self.source == self.source_count
        return is_known_part


def extract_annotations(claims: Claims, known: KnownAnswers) -> tuple[Shards[ShardAnnotations], pl.Series]:
    """Return each shard's annotations, and the labels that their label codes index."""
    known_parts = known if isinstance(known, KnownParts) else KnownParts()
    labels = claims.values
    if len(known_parts.new_labels):
        labels = pl.concat([labels, known_parts.new_labels])
    null_label = len(claims.values) - 1
    return claims.shards.map(_extract_shard_annotations, known_parts, null_label), labels


def _extract_shard_annotations(shard: ClaimShard, known: KnownParts, null_label: int) -> ShardAnnotations:
    """Convert the shard's claims. One with NaN coordinates, or the tag `null_label`, only shows exposure."""
    fact_coordinates = shard.fact_coordinates
    assert fact_coordinates is not None
    coordinate_count = fact_coordinates.shape[1]
    source_count = shard.n_sources
    claim_fact = shard.claim_fact
    claim_object = shard.fact_object[claim_fact].astype(np.int64)

    exposure_keys, _ = factorize_keys(claim_object * source_count + shard.claim_source)
    exposed_objects, exposed_sources = np.divmod(exposure_keys, source_count)
    exposure_matrix = build_csr_matrix(
        compute_group_offsets(exposed_objects, shard.n_objects),
        exposed_sources.astype(np.int32),
        source_count,
    )

    is_part = ~np.isnan(fact_coordinates[:, 0]) if coordinate_count else shard.fact_value != null_label
    part_claims = np.flatnonzero(is_part[claim_fact])
    part_facts = claim_fact[part_claims]

    object_range = shard.object_slice
    known_rows = slice(*np.searchsorted(known.part_object, [object_range.start, object_range.stop]))
    known_count = known_rows.stop - known_rows.start
    known_coordinates = known.part_coordinates[known_rows].reshape(known_count, coordinate_count)
    return ShardAnnotations(
        first_object=shard.first_object,
        exposure_matrix=exposure_matrix,
        is_known_object=np.isin(np.arange(object_range.start, object_range.stop), known.objects),
        fact_object=shard.fact_object,
        object=np.append(claim_object[part_claims], known.part_object[known_rows] - shard.first_object),
        source=np.append(shard.claim_source[part_claims], np.full(known_count, source_count)),
        label=np.append(shard.fact_value[part_facts], known.part_label[known_rows]).astype(np.int64),
        coordinates=np.vstack([fact_coordinates[part_facts], known_coordinates]),
        fact=part_facts,
    )
