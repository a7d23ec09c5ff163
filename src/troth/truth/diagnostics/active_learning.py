"""Selects the objects to label next, the sources to ask, and the true values to obtain."""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from troth.base.execution import validate_count
from troth.core.arrays import Floats, Ints, compute_group_offsets, iter_slices
from troth.truth.diagnostics.encoding import (
    find_indices,
    get_claims,
    get_known_objects,
    has_part_table,
    has_value_probabilities,
    sum_by_group,
)
from troth.truth.diagnostics.expected_gain import (
    DEFAULT_GAIN_CONFIG,
    ExpectedGainConfig,
    compute_object_gains,
    compute_part_gains,
)
from troth.truth.stored_tables import has_stored_claims
from troth.truth.tables import has_skill

if TYPE_CHECKING:
    from troth.truth.result import Resolution


@dataclass(frozen=True)
class ActiveLearningConfig:
    """The shortlist sizes and the prior with which objects and sources are selected."""

    min_shortlist_size: int = 50_000  # least probable answers; no other is likely to have the highest gain
    shortlist_factor: int = 5  # shortlisted answers per requested object, if that gives a longer shortlist
    extra_source_count: int = 50  # candidate sources beyond those that may have claimed an object already
    greedy_candidate_factor: int = 50  # objects per requested true value that enter the greedy selection
    prior_check_count: int = 4  # pseudo-claims in the Beta(2, 2) prior on a source's accuracy
    gain: ExpectedGainConfig = DEFAULT_GAIN_CONFIG  # the model that scores the shortlist


_DEFAULT_CONFIG = ActiveLearningConfig()

SUGGESTED_SOURCE_COUNT = 3  # for each object, as the columns ask_1 to ask_3
MAX_REQUESTED_OBJECTS = 10**12  # exceeds any result, so it also stands for all objects
_BLOCK_CELLS = 1 << 20  # objects times sources in one dense block; 8 MiB of float64


def select_objects_to_label(
    result: Resolution, n: int, config: ActiveLearningConfig = _DEFAULT_CONFIG
) -> pl.DataFrame:
    """Return the table of `Resolution.doubtful`: the `n` objects with the highest `gain`, and whom to ask.

    If the method gives neither probabilities nor intervals, `gain` is null and disagreement sets the order.
    """
    validate_count("n", n, MAX_REQUESTED_OBJECTS)
    answers = result.answers
    gains: Floats | None
    if has_value_probabilities(result):
        shortlist_size = max(config.min_shortlist_size, config.shortlist_factor * n)
        shortlist = np.sort(_find_top_indices(_compute_uncertainty(result), shortlist_size))
        answers = answers[shortlist]
        gains = compute_object_gains(result, shortlist, config.gain)
    elif has_part_table(result) and result.extras["parts"]["probability"].count():
        gains = _sum_parts_by_answer_row(result, compute_part_gains(result.extras["parts"], config.gain))
    elif answers["low"].count():
        # The width of an interval is proportional to 1 / sqrt(claims), so one more claim narrows it by this.
        width = (answers["high"] - answers["low"]).to_numpy()
        claim_counts = answers["claims"].to_numpy()
        gains = width * (1 - np.sqrt(claim_counts / (claim_counts + 1)))
    else:
        gains = None
    answers = answers.with_columns(
        gain=pl.Series(np.full(len(answers), np.nan) if gains is None else gains, nan_to_null=True)
    )
    priority = _compute_uncertainty(result) if gains is None else gains
    return _add_suggested_sources(result, _select_top_objects(result, answers, priority, n), config)


def select_least_certain(result: Resolution, n: int) -> pl.DataFrame:
    """Return the `n` answers with the highest current uncertainty, which needs no model of further claims."""
    return _select_top_objects(result, result.answers, _compute_uncertainty(result), n)


def select_objects_to_verify(
    result: Resolution, n: int, config: ActiveLearningConfig = _DEFAULT_CONFIG
) -> pl.DataFrame:
    """Return the table of `Resolution.worth_knowing`: the `n` objects whose true values would help most.

    A true value removes its object's uncertainty, and checks the sources that claimed the object. A check is
    worth more if more uncertain answers depend on the source, and less if it has been checked often. So the
    selection is greedy, which spreads the objects over the sources.
    """
    validate_count("n", n, MAX_REQUESTED_OBJECTS)
    row_uncertainty = _compute_uncertainty(result)
    if not has_value_probabilities(result):  # map a score of any scale to (0, 0.5], by rank
        row_uncertainty = pl.Series(row_uncertainty).rank().to_numpy() / (2 * len(row_uncertainty))
    answers = result.answers.with_columns(uncertainty=row_uncertainty)
    candidates = _select_top_objects(result, answers, row_uncertainty, MAX_REQUESTED_OBJECTS).sort("object")
    uncertainty = candidates["uncertainty"].to_numpy()

    source_ids = result.sources["source"]
    claims = _get_object_source_pairs(result, candidates["object"]).sort("object", "source")
    claim_object = find_indices(candidates["object"], claims["object"])
    claim_source = find_indices(source_ids, claims["source"])
    object_offsets = compute_group_offsets(claim_object, len(candidates))
    # Each object's uncertainty is divided equally among its sources.
    uncertainty_per_claim = uncertainty / np.maximum(np.diff(object_offsets), 1)
    source_uncertainty = sum_by_group(claim_source, uncertainty_per_claim[claim_object], len(source_ids))
    checked_sources = _get_object_source_pairs(result, get_known_objects(result))["source"]
    check_counts = np.bincount(find_indices(source_ids, checked_sources), minlength=len(source_ids))

    def compute_check_values(sources: list[int] | slice) -> Floats:
        """Return each source's uncertainty times the weight that one more check takes from its prior."""
        counts = check_counts[sources] + config.prior_check_count
        check_values: Floats = (
            source_uncertainty[sources] * config.prior_check_count / (counts * (counts + 1))
        )
        return check_values

    initial_check_values = compute_check_values(slice(None))
    initial_values = uncertainty * (
        1 + sum_by_group(claim_object, initial_check_values[claim_source], len(candidates))
    )
    # Lazy greedy selection: values only decrease, so only the top of the heap needs to be recomputed. With
    # few sources a selection lowers every value, so the loop avoids NumPy's overhead for each call.
    current_check_values = initial_check_values.tolist()
    heap = [
        (
            -float(initial_values[index]),
            index,
            float(uncertainty[index]),
            claim_source[object_offsets[index] : object_offsets[index + 1]].tolist(),
        )
        for index in _find_top_indices(initial_values, config.greedy_candidate_factor * n).tolist()
    ]
    selected: list[int] = []
    while heap and len(selected) < n:
        _, index, object_uncertainty, sources = heapq.heappop(heap)
        value = object_uncertainty * (1 + sum(map(current_check_values.__getitem__, sources)))
        if heap and value < -heap[0][0] * (1 - 1e-9):
            heapq.heappush(heap, (-value, index, object_uncertainty, sources))
        else:
            selected.append(index)
            check_counts[sources] += 1
            for source, check_value in zip(sources, compute_check_values(sources).tolist(), strict=True):
                current_check_values[source] = check_value
    if result.contested:  # the objects that decide between the readings come first
        requested = find_indices(candidates["object"], result.extras["to_label"]["object"]).tolist()
        selected = list(dict.fromkeys(requested + selected))[:n]
    return candidates[selected].drop("uncertainty")


def _add_suggested_sources(
    result: Resolution, answers: pl.DataFrame, config: ActiveLearningConfig
) -> pl.DataFrame:
    """Add the best sources that have not claimed each object, as `ask_1` to `ask_3`.

    A source's skill or trust is discounted by its dependence on the sources that have claimed the object.
    """
    max_claim_count = int(answers["claims"].to_numpy().max(initial=0))
    candidates = result.sources.head(max_claim_count + config.extra_source_count)
    suggestions = np.full((len(answers), SUGGESTED_SOURCE_COUNT), -1)
    if has_stored_claims(result.model):
        source_ids = result.sources["source"]
        claims = _get_object_source_pairs(result, answers["object"])
        claim_object = find_indices(answers["object"], claims["object"])
        claim_source = find_indices(source_ids, claims["source"])
        claim_matrix = csr_array(
            (np.ones(len(claims)), (claim_object, claim_source)), shape=(len(answers), len(source_ids))
        )
        dependence = _build_dependence_matrix(result)[:, : len(candidates)]
        source_scores = candidates["skill" if has_skill(candidates) else "trust"].to_numpy()
        nonnegative_scores = source_scores - min(source_scores.min(), 0)
        for block in iter_slices(len(answers), _BLOCK_CELLS // len(candidates) + 1):
            has_claimed = claim_matrix[block][:, : len(candidates)].toarray() > 0
            independence = np.maximum(1 - (claim_matrix[block] @ dependence).toarray(), 0)
            scores = np.where(has_claimed, -1, nonnegative_scores * independence)
            top_sources = np.argsort(-scores, 1, kind="stable")[:, :SUGGESTED_SOURCE_COUNT]
            is_unavailable = np.take_along_axis(has_claimed, top_sources, 1)
            suggestions[block, : top_sources.shape[1]] = np.where(is_unavailable, -1, top_sources)
    names = candidates["source"].extend_constant(None, 1)  # so that the index -1 gives null
    return answers.with_columns(
        names.gather(suggestions[:, column]).alias(f"ask_{column + 1}")
        for column in range(SUGGESTED_SOURCE_COUNT)
    )


def _get_object_source_pairs(result: Resolution, objects: pl.Series) -> pl.DataFrame:
    """Return the distinct rows of `object` and `source` among the claims on `objects`."""
    pairs = get_claims(result, objects).select("object", "source")
    return pairs.unique() if has_part_table(result) else pairs  # only parts give a source several claims


def _compute_uncertainty(result: Resolution) -> Floats:
    """Return an uncertainty score for each row of the answers, from the first of these that the result has.

    They are the summed Bernoulli variance of the object's parts, the probability of error, the width of the
    interval, and the kind's measure of disagreement.
    """
    answers = result.answers
    if has_part_table(result):
        probability = pl.col("probability").fill_null((pl.col("support") + 0.5) / (pl.col("claims") + 1))
        variances = result.extras["parts"].select(probability * (1 - probability)).to_series().to_numpy()
        return _sum_parts_by_answer_row(result, variances)
    if answers["probability"].count():
        return (1 - answers["probability"].fill_null(1)).to_numpy()
    if answers["low"].count():
        return (answers["high"] - answers["low"]).to_numpy()
    return result.kind.compute_disagreement(answers, result.facts).to_numpy()


def _sum_parts_by_answer_row(result: Resolution, part_array: Floats) -> Floats:
    """Return, for each row of the answers, the sum of `part_array` over all parts of that row's object."""
    objects = result.answers["object"].unique(maintain_order=True)
    totals = sum_by_group(find_indices(objects, result.extras["parts"]["object"]), part_array, len(objects))
    return totals[find_indices(objects, result.answers["object"])]


def _select_top_objects(
    result: Resolution, answers: pl.DataFrame, scores: Floats, count: int
) -> pl.DataFrame:
    """Return the `count` rows with the highest `scores`, one per object, omitting known objects."""
    known_objects = get_known_objects(result)
    row_count = len(answers) if has_part_table(result) else count + len(known_objects)
    top_rows = answers[_find_top_indices(scores, row_count)].unique(
        "object", keep="first", maintain_order=True
    )
    return top_rows.filter(~pl.col("object").is_in(known_objects.implode())).head(count)


def _find_top_indices(scores: Floats, count: int) -> Ints:
    """Return the first `count` indices of a stable descending sort of `scores`, without a full sort."""
    last_position = min(count, len(scores)) - 1
    if last_position < 0:
        return np.zeros(0, int)
    threshold = np.partition(-scores, last_position)[last_position]
    indices = np.flatnonzero(~(-scores > threshold))  # unlike <=, this form keeps NaN
    return indices[np.argsort(-scores[indices], kind="stable")[:count]]


def _build_dependence_matrix(result: Resolution) -> csr_array[np.float64]:
    """Return the symmetric matrix (n_sources, n_sources) of dependence, in the order of `result.sources`."""
    source_ids = result.sources["source"]
    shape = (len(source_ids), len(source_ids))
    pairs = result.extras.get("copying", pl.DataFrame())
    if pairs.is_empty():
        return csr_array(shape)
    rows = find_indices(source_ids, pairs["source"])
    columns = find_indices(source_ids, pairs["other"])
    dependence = csr_array((pairs["dependence"].to_numpy(), (rows, columns)), shape=shape)
    return csr_array(dependence + dependence.T)
