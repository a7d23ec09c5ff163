"""Refits the notes with the raters held fixed, and collects the statistics that the rules read."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from troth.bridging.methods.als import solve_ridge_systems
from troth.bridging.methods.community_notes.config import CommunityNotesConfig, TagConfig
from troth.bridging.methods.community_notes.filters import get_note_column
from troth.bridging.methods.community_notes.parameters import CommunityNotesParams, TagParams
from troth.bridging.methods.community_notes.rules import HELPFUL
from troth.bridging.methods.community_notes.side_counts import compute_basic_statistics
from troth.bridging.methods.community_notes.tag_model import score_tagged_notes, select_tag_labels
from troth.bridging.methods.community_notes.tag_statistics import (
    DILIGENCE_MASK,
    Positions,
    TagWeights,
    compute_half_weight_distance,
    compute_incorrect_statistics,
    compute_tag_weights,
    select_outlier_tags,
)
from troth.bridging.methods.intercept.parameters import InterceptParams
from troth.bridging.methods.intercept.regression import (
    SideParams,
    build_normal_equations,
    build_regression_features,
    sum_weighted_features,
)
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Bools, Floats
from troth.core.missing_values import MISSING_TIME


class NoteRegression(NamedTuple):
    """Each note's ridge regression on fixed raters. The unknowns are its factors and its intercept."""

    packed_gram: Floats  # (n_notes, n_packed_entries)
    cross_products: Floats  # (n_notes, dims + 1)
    ridge: Floats  # (dims + 1,)
    notes: Floats  # (n_notes, dims + 1): the solution

    @classmethod
    def from_raters(cls, votes: VoteNetwork, params: InterceptParams, rater_mask: Bools) -> "NoteRegression":
        raters = SideParams(params.voter_factors, params.voter_intercepts, params.global_intercept)
        sums = sum_weighted_features(votes, raters, rater_mask.astype(float))
        system = (*build_normal_equations(*sums), params.item_ridge)
        return cls(*system, solve_ridge_systems(*system))

    def compute_upper_bounds(self, pseudo_raters: Floats, global_intercept: float) -> Floats:
        """Return each note's highest intercept after one more rating, either way, by any pseudo-rater."""
        features = build_regression_features(
            SideParams(pseudo_raters[:, :-1], pseudo_raters[:, -1], global_intercept)
        )
        upper_bounds = self.notes[:, -1]
        for vote in (-1, 1):
            vote_values = np.full(len(pseudo_raters), float(vote))
            signed_features = features._replace(vote_weighted=vote * features.vote_weighted)
            for gram, products in zip(
                *build_normal_equations(signed_features, np.abs(vote_values), vote_values), strict=True
            ):
                notes = solve_ridge_systems(
                    self.packed_gram + gram, self.cross_products + products, self.ridge
                )
                upper_bounds = np.maximum(upper_bounds, notes[:, -1])
        return upper_bounds


class TagEvidence(NamedTuple):
    """The final factors, and the complaints weighted by the distances between them."""

    positions: Positions
    half_weight_distance: float
    weights: TagWeights

    @classmethod
    def from_factors(
        cls,
        votes: VoteNetwork,
        notes: Floats,
        raters: InterceptParams,
        is_counted: Bools,
        config: TagConfig,
        half_weight_distance: float | None = None,
    ) -> Self:
        """Weight the complaints on `notes` (n_notes, dims + 1). `half_weight_distance` is fitted if None."""
        positions = Positions(notes[:, 0], raters.voter_factors[:, 0], is_counted)
        if half_weight_distance is None:
            half_weight_distance = compute_half_weight_distance(votes, positions, config)
        return cls(
            positions,
            half_weight_distance,
            compute_tag_weights(votes, positions, half_weight_distance, config),
        )


def compute_note_statistics(
    votes: VoteNetwork,
    regression: NoteRegression,
    params: CommunityNotesParams,
    tag_evidence: TagEvidence | None,
    last_time: int,
    config: CommunityNotesConfig,
) -> pl.DataFrame:
    """Return a row for each note. A statistic is omitted if the input lacks what it needs.

    `last_time` is the time of the latest rating, or MISSING_TIME.
    """
    factorization = params.factorization
    notes = regression.notes
    statistics = compute_basic_statistics(
        votes, notes[:, -1], notes[:, :-1], factorization.voter_factors, params.is_counted
    )
    columns: dict[str, Floats | pl.Series] = {
        "upper_bound": regression.compute_upper_bounds(params.pseudo_raters, factorization.global_intercept)
    }
    if last_time != MISSING_TIME:
        control = NoteRegression.from_raters(votes, factorization, params.is_counted & ~params.is_heavy)
        columns["control_intercept"] = control.notes[:, -1]
    if params.tags is not None and tag_evidence is not None:
        columns |= _compute_tag_columns(votes, tag_evidence, params.tags, config)
    statuses = get_note_column(votes, "x_status", pl.String)
    if statuses.count():
        # A status from after the last rating, as with `until`, was not yet known.
        is_later = (get_note_column(votes, "x_decided", pl.Int64) > last_time).fill_null(False)
        columns["was_helpful"] = ((statuses == HELPFUL) & ~is_later).fill_null(False).cast(pl.Int8)
    core_shares = get_note_column(votes, "x_core_share", pl.Float64)
    if core_shares.count():
        columns["core_share"] = core_shares
    return statistics.with_columns(**columns).with_columns(pl.col(pl.Float64).round(9))


def _compute_tag_columns(
    votes: VoteNetwork, evidence: TagEvidence, params: TagParams, config: CommunityNotesConfig
) -> dict[str, Floats]:
    note_count = len(votes.item_ids)
    positions, _, weights = evidence
    labels = select_tag_labels(votes, DILIGENCE_MASK, positions.is_counted, np.ones(note_count, bool), False)
    return {
        **select_outlier_tags(weights, params.share_limits, config.rules.min_tag_weight),
        **compute_incorrect_statistics(votes, positions, params.incorrect_rates, config.tags),
        "diligence": score_tagged_notes(labels, params.diligence, note_count, config.tags.note_step_count),
    }
