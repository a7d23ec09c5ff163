"""The claim network: sources, objects and facts as integer codes, in shards of whole objects."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csc_array

from troth.core.arrays import (
    Floats,
    Ints,
    Sparse,
    build_csr_matrix,
    compute_group_offsets,
    expand_group_offsets,
    mark_run_starts,
)
from troth.core.duplicates import DuplicateCounts, build_read_summary, select_latest_rows
from troth.core.errors import mark_option
from troth.core.executor import SERIAL_EXECUTOR, Executor, Shards, scatter_values
from troth.core.id_encoding import Columns, EncodedTable, encode_table
from troth.core.normalization import (
    MergedSpellings,
    find_spelling_classes,
    has_variant_spellings,
    merge_equivalent_values,
    parse_finite_numbers,
)
from troth.core.read_summary import VARIANT_SPELLING_REASON, ReadSummary
from troth.core.schema import CLAIM_SCHEMA
from troth.core.sharding import partition_rows
from troth.core.sorting import sort_keys_stably
from troth.core.spelling_distinctions import fill_distinctions, find_distinctions
from troth.core.table import InputTable
from troth.core.value_counts import sort_used_ids
from troth.truth.slices.assignment import Slices

MAX_DENSE_VALUES = 100  # distinct values up to which a method may hold a dense table of sources by values
# Part of the error for an input in which too many rows have the same source and object.
MULTI_VALUE_HINT = f"If each row is one of several tags, give {mark_option('kind', 'tags')}."


@dataclass(frozen=True)
class ClaimShard:
    """All claims on a range of consecutive objects, as two nested CSR structures.

    A fact is one value for one object. Facts are sorted by object and value, and claims by fact and source.
    Objects, facts and claims are numbered from 0 within the shard. Source and value codes are global.
    """

    first_object: int  # the global index of the shard's object 0
    n_sources: int
    object_offsets: Ints  # (n_objects + 1,): object o has the facts from offsets[o] to offsets[o + 1]
    fact_value: Ints  # (n_facts,): value codes
    fact_offsets: Ints  # (n_facts + 1,): fact f has the claims from offsets[f] to offsets[f + 1]
    claim_source: Ints  # (n_claims,): source codes
    fact_coordinates: Floats | None = None  # (n_facts, n_coordinates), for tags, spans and boxes

    @property
    def n_objects(self) -> int:
        return len(self.object_offsets) - 1

    @property
    def n_facts(self) -> int:
        return len(self.fact_value)

    @property
    def object_slice(self) -> slice:
        """The shard's rows in an array over all objects."""
        return slice(self.first_object, self.first_object + self.n_objects)

    @cached_property
    def fact_object(self) -> Ints:
        """The object of each fact.

        It is cached because, on short segments, NumPy indexes four times as fast as it repeats or reduces.
        """
        return expand_group_offsets(self.object_offsets)

    @property
    def claim_fact(self) -> Ints:
        """The fact of each claim."""
        return expand_group_offsets(self.fact_offsets)

    @property
    def fact_claim_counts(self) -> Ints:
        return self.fact_offsets[1:] - self.fact_offsets[:-1]

    @property
    def object_claim_counts(self) -> Ints:
        claim_offsets = self.fact_offsets.take(self.object_offsets)
        return claim_offsets[1:] - claim_offsets[:-1]

    @cached_property
    def claim_matrix(self) -> Sparse:
        """The indicator matrix (n_facts, n_sources), with a 1 for each claim."""
        return build_csr_matrix(self.fact_offsets, self.claim_source, self.n_sources)

    @cached_property
    def transposed_claim_matrix(self) -> "csc_array[Any]":
        """A view (n_sources, n_facts). On a small shard, constructing it costs more than a product."""
        return self.claim_matrix.T


@dataclass(frozen=True)
class Claims:
    """The shards with their ids. Ids are in sort order, and a code is an index into them.

    An array over all facts is the concatenation of the shards' arrays.
    """

    shards: Shards[ClaimShard]
    sources: pl.Series
    objects: pl.Series
    values: pl.Series
    read_summary: ReadSummary = field(default_factory=ReadSummary)
    exact: bool = False  # whether values that differ only in spelling are distinct
    coordinates: dict[str, pl.DataType] = field(default_factory=dict)  # the columns of `fact_coordinates`
    merges_by_object: bool = False  # whether spellings were merged within each object, and not across them
    slices: Slices | None = None  # from `by`
    has_variants: bool = False  # whether merging across objects met two spellings with the same key

    def get_slices(self) -> Slices:
        """Return the slices, or one unnamed slice of all objects if `by` was not given."""
        return self.slices or Slices.from_column(self.objects, None)

    @cached_property
    def source_claim_counts(self) -> Ints:
        return self.shards.sum(_count_claims_by_source)

    @cached_property
    def _cumulative_fact_counts(self) -> Ints:
        return np.cumsum(list(self.shards.iter_results(_count_facts)))

    @property
    def n_facts(self) -> int:
        return int(self._cumulative_fact_counts[-1])

    @property
    def n_claims(self) -> int:
        return int(self.source_claim_counts.sum())

    @cached_property
    def numeric_values(self) -> Floats:
        """Each distinct value as a number, or NaN if it is not one."""
        numbers = parse_finite_numbers(self.values)
        # A broadcast view saves the memory of millions of open values, none of which is a number.
        return np.broadcast_to(np.nan, len(numbers)) if np.isnan(numbers).all() else numbers

    def split_by_shard(self, fact_array: NDArray[Any]) -> Shards[NDArray[Any]]:
        """Split an array over all facts into one array for each shard, and send them to the workers."""
        return scatter_values(self.shards.executor, np.split(fact_array, self._cumulative_fact_counts[:-1]))


def build_claims(
    table: InputTable, executor: Executor, exact: bool = False, merge_by_object: bool = False
) -> Claims:
    """Encode and shard single-valued claims, keeping each source's latest value for each object.

    Unless `exact`, equivalent spellings are merged: in the whole table or, with `merge_by_object`, only among
    the claims on one object.
    """
    encoded = encode_table(table, CLAIM_SCHEMA.required_roles, executor)
    value_counts = encoded.value_counts.pop("value")
    keeps_spellings = exact or merge_by_object
    values, value_codes, merged = merge_equivalent_values(value_counts, keeps_spellings)
    spelling_classes = None
    if merge_by_object and not exact and has_variant_spellings(value_counts):
        spelling_classes = pl.DataFrame(
            {"class": find_spelling_classes(values), "distinction": find_distinctions(values, values)}
        )
    del value_counts
    sources, objects, lookups = sort_claim_ids(encoded, value_codes)
    cell_count = len(sources) * (len(values) if len(values) <= MAX_DENSE_VALUES else 1)
    counted_shards, duplicates = partition_rows(
        encoded, "object", cell_count, lookups, _build_shard, len(sources), len(values), spelling_classes
    )
    read_summary = build_read_summary(table, encoded, duplicates, MULTI_VALUE_HINT)
    del encoded, lookups, value_codes
    shards = counted_shards.map(itemgetter(0))
    if spelling_classes is not None:
        replacements = pl.concat(counted_shards.iter_results(itemgetter(1)))
        example_codes = replacements.sort("value", "replacement").head(1).to_numpy().ravel()
        merged = MergedSpellings(len(replacements), tuple(values.gather(example_codes)))
    del counted_shards
    if duplicates.conflicting or spelling_classes is not None:
        shards, values = _drop_unclaimed_values(shards, values)
    record_merged_spellings(read_summary, merged)
    return Claims(
        shards,
        sources,
        objects,
        values.alias("value"),
        read_summary,
        exact,
        merges_by_object=merge_by_object and not exact,
        has_variants=merged.has_variants,
    )


def sort_claim_ids(encoded: EncodedTable, value_codes: Ints) -> tuple[pl.Series, pl.Series, Columns]:
    """Return the sorted sources and objects, and each id column's lookup from provisional to final codes."""
    sources, source_codes = sort_used_ids(encoded.value_counts.pop("source"))
    objects, object_codes = sort_used_ids(encoded.value_counts["object"])
    lookups: Columns = {"source": source_codes, "object": object_codes, "value": value_codes}
    return sources.alias("source"), objects.alias("object"), lookups


def record_merged_spellings(read_summary: ReadSummary, merged: MergedSpellings) -> None:
    """Add the number of rows whose spelling changed, and an example, to `read_summary`."""
    if merged.row_count:
        read_summary["merged"][VARIANT_SPELLING_REASON] = merged.row_count
        read_summary["spelling_example"] = list(merged.example)


def build_single_shard_claims(
    shard: ClaimShard, sources: pl.Series, objects: pl.Series, values: pl.Series
) -> Claims:
    """Wrap one shard, which may have sources and facts without claims, and objects without facts."""
    return Claims(scatter_values(SERIAL_EXECUTOR, [shard]), sources, objects, values)


def _build_shard(
    rows: Columns,
    first_object: int,
    object_count: int,
    source_count: int,
    value_count: int,
    spelling_classes: pl.DataFrame | None,
) -> tuple[tuple[ClaimShard, pl.DataFrame], DuplicateCounts]:
    """Keep the latest row of each (object, source), and group those rows by fact.

    With `spelling_classes`, each object's spellings are merged first. The shard is paired with the codes
    `value` and `replacement` of each row whose spelling changed.
    """
    row_object = rows["object"].astype(np.int64)
    replacements = pl.DataFrame()
    if spelling_classes is not None:
        merged_values = _merge_spellings_by_object(row_object, rows["value"], spelling_classes)
        replacements = pl.DataFrame({"value": rows["value"], "replacement": merged_values})
        replacements = replacements.filter(merged_values != rows["value"])
        rows = {**rows, "value": merged_values}
    latest_rows, duplicates = select_latest_rows(
        row_object * source_count + rows["source"], rows, "value", "object"
    )
    fact_keys, order = sort_keys_stably((row_object * value_count + rows["value"]).take(latest_rows))
    fact_offsets = np.append(np.flatnonzero(mark_run_starts(fact_keys)), len(fact_keys)).astype(np.int32)
    fact_object, fact_value = np.divmod(fact_keys[fact_offsets[:-1]], value_count)
    claim_source = rows["source"].take(latest_rows.take(order))
    object_offsets = compute_group_offsets(fact_object, object_count)
    shard = ClaimShard(
        first_object, source_count, object_offsets, fact_value.astype(np.int32), fact_offsets, claim_source
    )
    return (shard, replacements), duplicates


def _merge_spellings_by_object(row_object: Ints, row_value: Ints, spelling_classes: pl.DataFrame) -> Ints:
    """Return, for each row, its object's most frequent equivalent value. A tie goes to the lowest code.

    `spelling_classes` has the columns `class` and `distinction`, and a row for each value code.
    """
    rows = pl.DataFrame({"object": row_object, "value": row_value}).hstack(spelling_classes[row_value])
    group = ("object", "class", "distinction")
    rows = rows.with_columns(fill_distinctions("object", "class"), count=pl.len().over("object", "value"))
    is_most_frequent = pl.col("count") == pl.col("count").max().over(group)
    rows = rows.with_columns(candidate=pl.when(is_most_frequent).then("value"))
    return rows.select(pl.col("candidate").min().over(group)).to_series().to_numpy()


def _drop_unclaimed_values(
    shards: Shards[ClaimShard], values: pl.Series
) -> tuple[Shards[ClaimShard], pl.Series]:
    """Remove the values that occur only in replaced rows, so that they do not count as labels."""
    is_claimed = np.zeros(len(values), bool)
    for value_codes in shards.iter_results(_find_claimed_values):
        is_claimed[value_codes] = True
    if is_claimed.all():
        return shards, values
    new_codes = np.cumsum(is_claimed, dtype=np.int32) - 1
    return shards.map(_renumber_values, new_codes), values.filter(is_claimed)


def _find_claimed_values(shard: ClaimShard) -> Ints:
    value_codes = np.sort(shard.fact_value)
    return value_codes[mark_run_starts(value_codes)]


def _renumber_values(shard: ClaimShard, new_codes: Ints) -> ClaimShard:
    return replace(shard, fact_value=new_codes[shard.fact_value])


def _count_claims_by_source(shard: ClaimShard) -> Ints:
    return np.bincount(shard.claim_source, minlength=shard.n_sources)


def _count_facts(shard: ClaimShard) -> int:
    return shard.n_facts
