"""True values that the user supplies, encoded with the codes of the claims."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from troth.core.arrays import Bools, Floats, Ints
from troth.core.errors import InputError
from troth.core.formatting import quote_value
from troth.core.id_index import get_indexer
from troth.core.normalization import find_spelling_classes, normalize_values, parse_finite_numbers
from troth.truth.claims import Claims, ClaimShard
from troth.truth.segment_ops import broadcast_to_facts

UNKNOWN = -2  # the value code of an object without a known answer
UNCLAIMED = -1  # the value code of a known answer that occurs in no claim
_BOOLEAN_WORDS = ["false", "true"]
_BOOLEAN_DIGITS = ["0", "1"]


@dataclass(frozen=True)
class KnownAnswers:
    """Parallel arrays with one element for each object whose true value is known."""

    objects: Ints = field(default_factory=lambda: np.zeros(0, int))  # object codes, ascending
    values: Ints = field(default_factory=lambda: np.zeros(0, int))  # value codes, or UNCLAIMED
    numbers: Floats = field(default_factory=lambda: np.zeros(0))  # the values as numbers, or NaN
    raw_values: pl.Series = field(default_factory=pl.Series)  # the values as the user wrote them

    def __len__(self) -> int:
        return len(self.objects)

    def get_shard_slice(self, shard: ClaimShard) -> slice:
        """Return the range of known answers whose objects are in `shard`."""
        return slice(*np.searchsorted(self.objects, [shard.object_slice.start, shard.object_slice.stop]))

    def get_shard_values(self, shard: ClaimShard) -> Ints:
        """Return the code of the true value, or UNKNOWN, for each object of `shard`."""
        value_codes = np.full(shard.n_objects, UNKNOWN, np.int32)
        if len(self):
            rows = self.get_shard_slice(shard)
            value_codes[self.objects[rows] - shard.first_object] = self.values[rows]
        return value_codes

    def get_shard_numbers(self, shard: ClaimShard) -> Floats:
        """Return the true number, or NaN, for each object of `shard`."""
        rows = self.get_shard_slice(shard)
        numbers = np.full(shard.n_objects, np.nan)
        numbers[self.objects[rows] - shard.first_object] = self.numbers[rows]
        return numbers

    def get_fact_masks(self, shard: ClaimShard) -> tuple[Bools, Bools]:
        """Return two masks over the facts: the object's answer is known, and the fact is that answer."""
        true_value = broadcast_to_facts(shard, self.get_shard_values(shard))
        return true_value != UNKNOWN, true_value == shard.fact_value

    def override_probabilities(self, shard: ClaimShard, probability: Floats) -> Floats:
        """Return the facts' `probability`, set to 0 or 1 where the object's answer is known."""
        if not len(self):
            return probability
        is_known, is_true = self.get_fact_masks(shard)
        return np.where(is_known, is_true, probability)

    def cast_like(self, claimed_values: pl.Series) -> pl.Series:
        """Return the answers spelled as in `claimed_values`. Unclaimed answers are cast to its dtype."""
        answers = claimed_values.gather(np.maximum(self.values, 0))
        unclaimed_rows = np.flatnonzero(self.values < 0)
        if not len(unclaimed_rows):
            return answers
        unclaimed = _match_boolean_spelling(self.raw_values, claimed_values).gather(unclaimed_rows)
        return answers.scatter(unclaimed_rows, _cast_known_values(unclaimed, claimed_values.dtype))

    def extend_labels(self, claims: Claims) -> pl.Series:
        """Return the claimed values, followed by the distinct known answers that occur in no claim."""
        if (self.values >= 0).all():
            return claims.values
        unclaimed = self.cast_like(claims.values).filter(self.values < 0).sort()
        is_first_spelling = _to_comparison_keys(unclaimed, claims.exact).is_first_distinct()
        return pl.concat([claims.values, unclaimed.filter(is_first_spelling)])

    def recode_to_labels(self, labels: pl.Series, claims: Claims) -> "KnownAnswers":
        """Return a copy whose `values` index `labels` instead of `claims.values`."""
        if not len(self):
            return self
        return replace(self, values=find_value_codes(labels, self.cast_like(claims.values), claims.exact))

    def subsample_evenly(self, max_count: int, slice_codes: Ints) -> "KnownAnswers":
        """Return at most `max_count` answers, evenly spaced within each slice, where more gain little.

        `slice_codes` has the slice of every object.
        """
        step = -(-len(self) // max_count) or 1
        return self.select_rows(np.sort(np.argsort(slice_codes[self.objects], kind="stable")[::step]))

    def select_slices(self, slice_mask: Bools, slice_codes: Ints) -> "KnownAnswers":
        """Return the answers in the slices that `slice_mask` marks. `slice_codes` covers every object."""
        return self.select_rows(np.flatnonzero(slice_mask[slice_codes[self.objects]]))

    def select_rows(self, rows: Ints) -> "KnownAnswers":
        """Return the answers at the ascending indices `rows`."""
        return KnownAnswers(self.objects[rows], self.values[rows], self.numbers[rows], self.raw_values[rows])


def encode_known_answers(truth: pl.DataFrame, claims: Claims) -> KnownAnswers:
    """Encode the rows of `truth`, with columns `object` and `value`, whose objects occur in `claims`."""
    object_codes = get_indexer(claims.objects, truth["object"])
    matched_rows = np.argsort(object_codes)[np.count_nonzero(object_codes < 0) :]
    if len(truth) and not len(matched_rows):
        raise build_unmatched_objects_error(truth)
    raw_values = truth["value"].gather(matched_rows)
    value_codes = find_value_codes(claims.values, raw_values, claims.exact)
    known = KnownAnswers(
        object_codes[matched_rows], value_codes, parse_finite_numbers(raw_values), raw_values
    )
    if not claims.merges_by_object or not len(known):
        return known
    spelling_classes = find_spelling_classes(claims.values)
    classified = replace(known, values=np.where(value_codes >= 0, spelling_classes[value_codes], UNCLAIMED))
    claimed_codes = claims.shards.concat(_find_claimed_spellings, classified, spelling_classes)
    # An answer that is not claimed for its object keeps its own spelling.
    own_codes = find_value_codes(claims.values, raw_values, exact=True)
    # An object may have several facts in one class, such as `5 mW` and `5 MW`.
    own_claimed_codes = claims.shards.concat(
        _find_claimed_spellings, replace(known, values=own_codes), np.arange(len(claims.values))
    )
    keeps_spelling = (claimed_codes < 0) | (own_claimed_codes >= 0)
    return replace(known, values=np.where(keeps_spelling, own_codes, claimed_codes))


def _find_claimed_spellings(shard: ClaimShard, known: KnownAnswers, spelling_classes: Ints) -> Ints:
    """Return, for each known answer in `shard`, the code of its object's equivalent fact, or UNCLAIMED.

    `known.values` holds the class of each answer, which is the lowest code among its spellings.
    """
    is_true = broadcast_to_facts(shard, known.get_shard_values(shard)) == spelling_classes[shard.fact_value]
    value_codes = np.full(shard.n_objects, UNCLAIMED)
    value_codes[shard.fact_object[is_true]] = shard.fact_value[is_true]
    return value_codes[known.objects[known.get_shard_slice(shard)] - shard.first_object]


def build_unmatched_objects_error(truth: pl.DataFrame) -> InputError:
    """Return the error for known answers that share no object with the claims."""
    example = quote_value(truth["object"][0])
    return InputError(f"None of the known objects, such as {example}, occurs in the claims. Check the ids.")


def build_known_type_error(value: object, dtype: pl.DataType) -> InputError:
    """Return the error for a known value that cannot be cast to the claims' `dtype`."""
    return InputError(f"The known value {quote_value(value)} is not of the claims' type, {dtype}.")


def find_value_codes(values: pl.Series, requested_values: pl.Series, exact: bool = False) -> Ints:
    """Return the index in `values` of each requested value, or UNCLAIMED.

    An identical spelling is preferred. Unless `exact`, an equivalent one also matches.
    """
    keys, requested_keys = build_comparison_keys(values, requested_values, exact)
    first_indices = keys.arg_unique()
    codes = requested_keys.replace_strict(
        keys.gather(first_indices), first_indices, default=UNCLAIMED, return_dtype=pl.Int64
    ).to_numpy()
    if exact or len(first_indices) == len(keys):
        return codes
    exact_codes = find_value_codes(values, requested_values, exact=True)
    return np.where(exact_codes >= 0, exact_codes, codes)


def build_comparison_keys(
    values: pl.Series, other_values: pl.Series, exact: bool
) -> tuple[pl.Series, pl.Series]:
    """Return both series as strings that are equal where the values are equivalent."""
    other_values = _match_boolean_spelling(other_values, values)
    return _to_comparison_keys(values, exact), _to_comparison_keys(other_values, exact)


def _to_comparison_keys(values: pl.Series, exact: bool) -> pl.Series:
    return values.cast(pl.String) if exact else normalize_values(values)


def _cast_known_values(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Cast `values` to `dtype` through text, and raise InputError for the first that does not convert."""
    if values.dtype == dtype:
        return values
    text = normalize_values(values) if dtype.is_numeric() else values.cast(pl.String)
    if dtype == pl.Boolean:
        converted = text.replace_strict({"true": True, "false": False}, default=None)
    elif dtype == pl.String or dtype.is_numeric():
        converted = text.cast(dtype, strict=False)
    else:
        converted = values.clear(len(values))
    invalid_values = values.filter(converted.is_null())
    if len(invalid_values):
        raise build_known_type_error(invalid_values[0], dtype)
    return converted


def _match_boolean_spelling(values: pl.Series, reference: pl.Series) -> pl.Series:
    """Rewrite 0 and 1 as false and true if `reference` holds only those words, and vice versa."""
    for reference_keys, keys in (_BOOLEAN_WORDS, _BOOLEAN_DIGITS), (_BOOLEAN_DIGITS, _BOOLEAN_WORDS):
        if _contains_only(values, keys) and _contains_only(reference, reference_keys):
            spelling_by_key = {
                key: spelling
                for spelling in reference.cast(pl.String).unique()
                for key in normalize_values(pl.Series([spelling]))
            }
            spellings = [spelling_by_key.get(key, key) for key in reference_keys]
            return normalize_values(values).replace_strict(keys, spellings)
    return values


def _contains_only(values: pl.Series, keys: list[str]) -> bool:
    # Testing the first value alone rejects most series without normalizing all of them.
    return len(values) > 0 and all(
        normalize_values(subset).is_in(keys).all() for subset in (values.head(1), values)
    )
