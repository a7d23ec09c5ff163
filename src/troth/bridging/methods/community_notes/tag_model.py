"""A logistic matrix factorisation of a tag, which X fits to the tag for abuse and to those for diligence:

    logit P(tag) = global + rater intercept + reputation * note intercept + rater factor * note factor

The loss is the weighted mean cross-entropy plus penalties on the parameters' mean squares. Each sweep takes
one Newton step in every rater's parameters, and then one in every note's.
"""

from typing import NamedTuple

import numpy as np

from troth.bridging.methods.als import solve_ridge_systems, stack_columns
from troth.bridging.methods.community_notes.config import TagModelConfig
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Bools, Floats, Ints, build_csr_matrix, compute_group_offsets
from troth.core.executor import Shards
from troth.core.progress import report_progress

_MAX_STEP = 1.0  # log-odds; further away, the quadratic approximation is poor


class TagModel(NamedTuple):
    """The parameters that are held fixed when notes are scored."""

    raters: Floats  # (n_raters, 3): factor, intercept and reputation
    global_intercept: float
    note_ridge: Floats  # (2,): the penalties on a note's factor and intercept


class TagLabels(NamedTuple):
    """The ratings of one shard that are examples, sorted by note."""

    rater_slice: slice
    note_offsets: Ints  # (n_notes + 1,)
    rater_indices: Ints  # (n_examples,): within the shard
    is_tagged: Bools  # (n_examples,)

    def sum_by_note(self, values: Floats, rater_features: Floats) -> Floats:
        """Return (n_notes, n_features): the sums of each example's value times its rater's features."""
        matrix = build_csr_matrix(self.note_offsets, self.rater_indices, len(rater_features), values)
        return np.asarray(matrix @ rater_features)

    def sum_by_rater(self, values: Floats, note_features: Floats) -> Floats:
        rater_count = self.rater_slice.stop - self.rater_slice.start
        matrix = build_csr_matrix(self.note_offsets, self.rater_indices, rater_count, values)
        return np.asarray(matrix.T @ note_features)


def select_tag_labels(
    votes: VoteNetwork, tag_mask: int, rater_mask: Bools, note_mask: Bools, helpful_only: bool
) -> Shards[TagLabels]:
    """Label the ratings in both masks by whether they have a tag in `tag_mask`.

    With `helpful_only`, a rating without such a tag is an example only if it is Helpful.
    """
    return votes.shards.map(_select_shard_labels, tag_mask, rater_mask, note_mask, helpful_only)


def fit_tag_model(
    labels: Shards[TagLabels], initial_factors: Floats, config: TagModelConfig
) -> tuple[TagModel, Floats]:
    """Return the model and the notes' intercepts. `initial_factors` has one factor for each rater."""
    note_counts, tag_count, rater_count = labels.sum(_count_labels)
    example_count = int(note_counts.sum())
    tag_weight = (example_count - tag_count) / max(tag_count, 1) if config.balances_classes else 1.0
    total_weight = max(example_count + (tag_weight - 1) * tag_count, 1)
    # The loss is a sum of means, so the ridge on one row is twice the penalty times the weight per row.
    note_penalties = np.array([config.factor_penalty, config.note_intercept_penalty])
    rater_penalties = np.array(
        [config.factor_penalty, config.rater_intercept_penalty, config.reputation_penalty]
    )
    rater_ridge = 2 * rater_penalties * total_weight / max(rater_count, 1)
    global_ridge = 2 * config.global_intercept_penalty * total_weight
    model = TagModel(
        raters=np.column_stack(
            [initial_factors, np.zeros_like(initial_factors), np.ones_like(initial_factors)]
        ),
        global_intercept=0.0,
        note_ridge=2 * note_penalties * total_weight / max(np.count_nonzero(note_counts), 1),
    )
    notes: Floats = np.zeros((len(note_counts), 2))
    for sweep_index in range(config.sweep_count):
        report_progress("Fitting tags", sweep_index, config.sweep_count)
        notes = _step_notes(labels, model, notes, tag_weight)
        raters, global_terms = labels.concat(_step_shard_raters, model, notes, tag_weight, rater_ridge)
        gradient, curvature = global_terms.sum(axis=0)
        global_step = (gradient - global_ridge * model.global_intercept) / (curvature + global_ridge)
        model = model._replace(raters=raters, global_intercept=model.global_intercept + float(global_step))
    return model, _step_notes(labels, model, notes, tag_weight)[:, 1]


def score_tagged_notes(
    labels: Shards[TagLabels], model: TagModel, note_count: int, step_count: int
) -> Floats:
    """Return the notes' intercepts, with the raters of an unweighted `model` held fixed."""
    notes: Floats = np.zeros((note_count, 2))
    for _ in range(step_count):
        notes = _step_notes(labels, model, notes, 1.0)
    return notes[:, 1]


def _step_notes(labels: Shards[TagLabels], model: TagModel, notes: Floats, tag_weight: float) -> Floats:
    """Return `notes` (n_notes, 2), which are factors and intercepts, after one Newton step."""
    gradient, packed_curvature = labels.sum(_sum_note_derivatives, model, notes, tag_weight)
    step = solve_ridge_systems(packed_curvature, gradient - model.note_ridge * notes, model.note_ridge)
    return np.asarray(notes + step.clip(-_MAX_STEP, _MAX_STEP))


def _compute_derivatives(
    labels: TagLabels, model: TagModel, notes: Floats, tag_weight: float
) -> tuple[Floats, Floats]:
    """Return each example's gradient and curvature of the log-likelihood, with respect to its log-odds."""
    example_counts = np.diff(labels.note_offsets)
    raters = model.raters[labels.rater_slice] + [0, model.global_intercept, 0]
    factors, intercepts, reputations = raters.astype(np.float32).take(labels.rater_indices, axis=0).T
    note_factors, note_intercepts = notes.T.astype(np.float32)
    log_odds = factors * np.repeat(note_factors, example_counts)
    log_odds += reputations * np.repeat(note_intercepts, example_counts)
    log_odds += intercepts
    probabilities = (1 + np.tanh(log_odds / 2)) / 2  # the logistic function, several times as fast as expit
    gradients = labels.is_tagged - probabilities
    curvatures = probabilities * (1 - probabilities)
    if tag_weight != 1:
        weights = 1 + np.float32(tag_weight - 1) * labels.is_tagged
        gradients *= weights
        curvatures *= weights
    return gradients, curvatures


def _sum_note_derivatives(
    labels: TagLabels, model: TagModel, notes: Floats, tag_weight: float
) -> tuple[Floats, Floats]:
    gradients, curvatures = _compute_derivatives(labels, model, notes, tag_weight)
    factors, _, reputations = model.raters[labels.rater_slice].T
    return (
        labels.sum_by_note(gradients, stack_columns(factors, reputations)),
        labels.sum_by_note(curvatures, stack_columns(factors**2, factors * reputations, reputations**2)),
    )


def _step_shard_raters(
    labels: TagLabels, model: TagModel, notes: Floats, tag_weight: float, ridge: Floats
) -> tuple[Floats, Floats]:
    """Return the shard's raters after one diagonal Newton step, and (1, 2): the global derivatives there."""
    gradients, curvatures = _compute_derivatives(labels, model, notes, tag_weight)
    note_features = np.column_stack([notes[:, 0], np.ones(len(notes)), notes[:, 1]])
    gradient = labels.sum_by_rater(gradients, note_features)
    curvature = labels.sum_by_rater(curvatures, note_features**2)
    raters = model.raters[labels.rater_slice]
    step = ((gradient - ridge * (raters - [0, 0, 1])) / (curvature + ridge)).clip(-_MAX_STEP, _MAX_STEP)
    global_gradient = gradient[:, 1].sum() - curvature[:, 1] @ step[:, 1]
    return raters + step, np.array([[global_gradient, curvature[:, 1].sum()]])


def _select_shard_labels(
    shard: VoteShard, tag_mask: int, rater_mask: Bools, note_mask: Bools, helpful_only: bool
) -> TagLabels:
    assert shard.details is not None
    note_indices = shard.item_indices
    is_tagged = shard.details.tags & tag_mask != 0
    is_example = rater_mask[shard.voter_slice].take(shard.voter_indices) & note_mask.take(note_indices)
    if helpful_only:
        is_example &= is_tagged | (shard.vote_values == 1)
    return TagLabels(
        shard.voter_slice,
        compute_group_offsets(note_indices[is_example], shard.item_count),
        shard.voter_indices[is_example],
        is_tagged[is_example],
    )


def _count_labels(labels: TagLabels) -> tuple[Ints, int, int]:
    """Return the examples of each note, the tagged examples, and the raters who have an example."""
    rater_count = np.count_nonzero(np.bincount(labels.rater_indices))
    return np.diff(labels.note_offsets), int(labels.is_tagged.sum()), int(rater_count)
