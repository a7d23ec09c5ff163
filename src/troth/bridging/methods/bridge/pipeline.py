"""Runs the stages of `bridge` in order. Start reading at `fit_bridge`."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from troth.bridging.camps import compute_camp_totals
from troth.bridging.fit import RankingMethod, RankSettings, VoteFit
from troth.bridging.hashing import compute_item_hashes
from troth.bridging.methods.bridge.approval import (
    compute_camp_weights,
    estimate_items,
)
from troth.bridging.methods.bridge.brigades import detect_brigades
from troth.bridging.methods.bridge.camp_search import search_camps
from troth.bridging.methods.bridge.config import BridgeConfig
from troth.bridging.methods.bridge.diagnostics import build_bridge_diagnostics
from troth.bridging.methods.bridge.down_rate import resolve_given_down_rate
from troth.bridging.methods.bridge.gaussian import Gaussian
from troth.bridging.methods.bridge.history import build_anchor_history
from troth.bridging.methods.bridge.implicit_feedback import DislikeEstimator
from troth.bridging.methods.bridge.objections import ClassVotes
from troth.bridging.methods.bridge.parameters import BridgeParams, ItemScoringParams
from troth.bridging.methods.bridge.parts import mark_item_camps, restrict_camp_weights
from troth.bridging.methods.bridge.projection import fit_polarity_projection
from troth.bridging.methods.bridge.scoring import (
    StatusTotals,
    compute_shortfall_weights,
    score_by_bridge,
    score_items,
)
from troth.bridging.methods.bridge.stability import approximate_stability, resample_stability
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Bools, Floats, Ints


def build_bridge_method(config: BridgeConfig) -> RankingMethod:
    """Return the `bridge` method, with `config` bound to its fit and score functions."""
    return RankingMethod(
        "bridge",
        partial(fit_bridge, config=config),
        partial(score_by_bridge, config=config),
        "Balances the camps' weights in the score, and counts each camp's own votes for a status.",
        supports_anchors=True,
        supports_groups=True,
    )


def fit_bridge(votes: VoteNetwork, settings: RankSettings, config: BridgeConfig) -> VoteFit:
    """Find the camps, discount manipulation, and score each item by a balanced mean of the camps' votes.

    `settings` holds the user's arguments, and `config` the tuning parameters.
    """
    item_hashes = compute_item_hashes(votes)
    previous_model = settings.previous_model
    has_given_groups = settings.voter_groups is not None

    # 1. Remove the votes of brigades, which could otherwise become classes.
    all_votes = votes
    brigades = None
    if not (has_given_groups or settings.verified):
        brigades = detect_brigades(all_votes, item_hashes, config.brigades)
    if brigades is not None:
        votes = brigades.retained_votes

    # 2. Find the camps, and discount those that are adversarial.
    settings = replace(
        settings, down_rate=resolve_given_down_rate(votes, settings.down_rate, config.implicit_feedback)
    )
    estimator = DislikeEstimator(votes, settings.down_rate, config.implicit_feedback)
    search = search_camps(estimator, item_hashes, settings, config)
    camps = search.camps
    camp_shares = camps.camp_shares
    honest_probabilities = search.honest_probabilities
    is_item_camp = mark_item_camps(camps.totals.vote_counts, search.camp_parts)

    # 3. Impute the ignored dislikes, weight the camps, and estimate their mean votes.
    down_rates = estimator.estimate_down_rates(camps.totals)
    camp_baselines, ignored = estimator.fit_baselines(
        camps.voter_camps, camps.totals, down_rates.by_group, is_item_camp
    )
    camps = camps.add_ignored_dislikes(ignored, item_hashes, config)
    prior, camp_weights = _balance_camps(
        camps.prior, camps.camp_sizes, search.is_contested_camp, search.camp_parts, config
    )
    item_camp_weights = restrict_camp_weights(camp_weights, search.camp_parts, is_item_camp)
    estimates = estimate_items(camps.statistics, prior, item_camp_weights)

    # 4. Count the votes that were discounted. A status must hold both with and without a brigade's votes.
    class_sizes = np.bincount(search.voter_classes)[1:].astype(float)
    classes = ClassVotes.from_votes(votes, search.voter_classes, class_sizes)
    totals = StatusTotals(camps.totals, ignored, classes, is_item_camp)
    discounted_votes = votes.count_votes_per_item(1 - honest_probabilities)
    brigade_weights: Floats = np.ones(len(honest_probabilities))
    if brigades is not None:
        brigade_weights = brigades.voter_weights
        totals = totals._replace(
            unweighted=compute_camp_totals(all_votes, camps.voter_camps, camps.camp_count),
            weighted=camps.totals,
        )
        discounted_votes += all_votes.item_totals.vote_counts - votes.item_totals.vote_counts
    voter_weights = honest_probabilities * brigade_weights

    # 5. Compute the scores, statuses and polarities.
    projection = fit_polarity_projection(
        votes,
        camps.membership,
        estimates.mean_votes,
        camp_weights,
        settings.dims,
        previous_model,
        config,
    )
    scoring = ItemScoringParams(
        prior=prior,
        camp_weights=camp_weights,
        camp_shares=camp_shares,
        quorum=camps.build_quorum(votes, has_given_groups, config.statuses),
        polarity_map=projection.polarity_map,
        is_contested=search.is_ambiguous,
        camp_parts=search.camp_parts,
        camp_baselines=camp_baselines,
        max_down_rate=down_rates.upper_bound,
        shortfall_weights=compute_shortfall_weights(
            camp_weights, search.camp_parts, float(down_rates.by_group @ camp_shares), config.scoring
        ),
    )
    fit = replace(
        score_items(votes.item_ids, scoring, estimates, totals, discounted_votes, config),
        voter_camps=camps.voter_camps,
        voter_weights=voter_weights,
        helpfulness=projection.helpfulness,
        voter_polarity=projection.voter_polarity,
        convergence=search.convergence,
    )

    # 6. Add the diagnostics and the stability.
    summary_fields, tables = build_bridge_diagnostics(
        votes,
        scoring,
        estimates.mean_votes,
        honest_probabilities,
        brigades,
        camps.voter_camps,
        has_given_groups,
        config.diagnostics,
    )
    if settings.resample_count:
        summary_fields["stability"], status_stability = resample_stability(
            fit, partial(fit_bridge, config=config), all_votes, settings, item_hashes, config.stability
        )
    else:
        summary_fields["stability"], status_stability = approximate_stability(
            fit, camps, scoring.quorum.is_required & is_item_camp, estimates, item_hashes, config
        )
    tables["stability"] = pl.DataFrame({"item": votes.item_ids, "stability": status_stability.round(3)})

    # 7. Store the parameters that new items and the next fit need.
    params = BridgeParams(
        scoring=scoring,
        history=build_anchor_history(fit, all_votes, search.is_confirmed, previous_model, config.adversaries),
        membership=camps.membership,
        voter_weights=voter_weights,
        brigade_weights=brigade_weights,
        item_polarity=np.asarray(fit.item_polarity, np.float32),
        voter_classes=search.voter_classes,
        class_sizes=class_sizes,
        activity=None if camp_baselines is None else estimator.profile,
    )
    dims = projection.voter_polarity.shape[1] + 1
    return replace(
        fit,
        model=params.to_model(),
        summary_fields={"dims": dims, "say": camp_weights.tolist(), **summary_fields},
        tables=tables | fit.tables,
    )


def _balance_camps(
    prior: Gaussian, camp_sizes: Floats, is_contested: Bools, camp_parts: Ints, config: BridgeConfig
) -> tuple[Gaussian, Floats]:
    """Return the prior for scoring, and each camp's weight in the score.

    A contested camp gets no weight, and is made independent of the uncontested camps in the prior. With its
    negative covariance, it could raise their estimated mean votes on an item by voting the item down.
    A camp of the least size has half of the full weight, so that a few accounts cannot get an equal one.
    The weight of n voters also has the factor n / (n + 2) of Laplace's rule of succession.
    Each part of the forum is independent of the others, and its camps' weights sum to its share of voters.
    """
    covariance = (
        prior.covariance * (is_contested[:, None] == is_contested) * (camp_parts[:, None] == camp_parts)
    )
    camp_shares = camp_sizes / camp_sizes.sum()
    camp_weights = np.zeros(len(camp_shares))
    for part in np.unique(camp_parts):
        is_in_part = camp_parts == part
        part_share = camp_shares[is_in_part].sum()
        full_weight_share = part_share * min(2 * config.merging.min_camp_share, 1 / is_in_part.sum())
        multipliers = (is_in_part & ~is_contested) * np.minimum(camp_shares / full_weight_share, 1)
        multipliers *= camp_sizes / (camp_sizes + 2)
        camp_weights += part_share * compute_camp_weights(covariance, multipliers, config.camp_weights)
    return Gaussian(prior.mean, covariance), camp_weights
