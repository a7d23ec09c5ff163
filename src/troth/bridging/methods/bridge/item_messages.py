"""The items' half of one iteration of belief propagation, for a block of items. `mixture.py` has the model.

Arrays over votes have shape (n_classes, n_votes), because NumPy broadcasts slowly along short rows.
"""

from typing import NamedTuple

import numpy as np

from troth.bridging.methods.bridge.gaussian import Gaussian, compute_item_posteriors
from troth.bridging.methods.bridge.sample import Dispersion, VoteSample
from troth.core.arrays import Floats, build_csr_matrix, compute_group_offsets


class MessageSums(NamedTuple):
    """The terms of a block that are added over all blocks."""

    voter_log_likelihoods: Floats  # (n_voters, n_classes): of the recorded votes
    item_log_likelihood: float  # less the part that the voters' log-likelihood also counts
    squared_error: float
    total_weight: float


class _VoteDesign:
    """The items' regressions of votes on classes, as products with sparse matrices."""

    def __init__(self, sample: VoteSample, class_count: int) -> None:
        vote_count = len(sample.vote_values)
        self._item_count = len(sample.network_items)
        item_offsets = compute_group_offsets(sample.item_indices, self._item_count)
        row_starts = (np.arange(class_count)[:, None] * vote_count + item_offsets[:-1]).ravel()
        # Row k * n_items + j has class k's coefficients of the votes on item j.
        self._matrix = build_csr_matrix(
            np.append(row_starts, class_count * vote_count).astype(np.int32),
            np.tile(np.arange(vote_count, dtype=np.int32), class_count),
            vote_count,
            np.empty(class_count * vote_count, np.float32),
        )
        self._transposed_matrix = self._matrix.T
        # The transpose of a matrix with those rows, whose column k * n_voters + i is class k of voter i.
        voter_count = len(sample.network_voters)
        voter_columns = (np.arange(class_count)[:, None] * voter_count + sample.voter_indices).astype(
            np.int32
        )
        self._voter_matrix = build_csr_matrix(
            self._matrix.indptr, voter_columns.ravel(), class_count * voter_count, self._matrix.data
        ).T

    def sum_by_voter(self, values: Floats) -> Floats:
        """Return each voter's sum of `values`, of shape (n_voters, n_classes)."""
        self._voter_matrix.data = values.ravel()
        sums: Floats = self._voter_matrix @ np.ones(self._voter_matrix.shape[1], values.dtype)
        return sums.reshape(len(values), -1).T

    def sum_by_item(self, coefficients: Floats, values: Floats) -> Floats:
        """Return each item's sum of `coefficients` times `values`, which is (n_votes,) or (n_votes, k).

        The shape is (n_items, n_classes) or (n_items, n_classes, k).
        """
        self._matrix.data = coefficients.ravel()
        sums: Floats = self._matrix @ values
        return sums.reshape(len(coefficients), self._item_count, *values.shape[1:]).swapaxes(0, 1)

    def multiply_by_item(self, coefficients: Floats, matrices: Floats) -> Floats:
        """Multiply each vote's `coefficients` by its item's (n_classes, k) matrix, to shape (k, n_votes)."""
        self._transposed_matrix.data = coefficients.ravel()
        products = self._transposed_matrix @ matrices.swapaxes(0, 1).reshape(-1, matrices.shape[2])
        return np.ascontiguousarray(products.T)


class ItemBlock:
    """A block of items, with the last message that each of its votes sent to its voter."""

    def __init__(self, sample: VoteSample, class_count: int, dispersion: Dispersion, min_mean: float) -> None:
        """`sample` has the block's votes, `dispersion` is that of all blocks, and `min_mean` is a floor."""
        self._sample = sample
        self._design = _VoteDesign(sample, class_count)
        self._item_vote_counts = np.bincount(sample.item_indices)
        self._min_mean = min_mean
        self._likelihood: Floats | float = 1.0
        if sample.exposure is not None:
            self._like_matrix = sample.build_matrix(sample.like_weights)
            self._down_exposure = sample.vote_exposure * (sample.vote_values < 0)
            self._down_matrix = sample.build_matrix(self._down_exposure)
            self._vote_exponents = 1 / dispersion.by_voter[sample.voter_indices]

    def pass_messages(
        self, membership: Floats, prior: Gaussian, noise_variance: float
    ) -> tuple[Gaussian, MessageSums]:
        """Return the items' posteriors and what they tell of the voters, and store the votes' messages.

        `membership` has shape (n_classes, n_voters), in single precision.
        """
        sample = self._sample
        design = self._design
        vote_weights = sample.vote_weights
        exposure = sample.exposure
        vote_membership = membership.take(sample.voter_indices, axis=1, mode="clip")
        cavity = vote_membership / self._likelihood  # the voter's membership without this vote
        cavity /= cavity.sum(axis=0)

        # Bayesian linear regression of each item's votes on its voters' cavity memberships.
        augmented = np.vstack([cavity * vote_weights, sample.weighted_votes])
        moments = np.ascontiguousarray(design.sum_by_item(cavity, augmented.T))
        gram = moments[:, :, :-1]
        cross_products = moments[:, :, -1]
        if exposure is not None:
            voter_rows = np.ascontiguousarray(membership.T)
            class_exposure = exposure.sum_over_voters(voter_rows)
            # A recorded down vote has a cavity. Without it, the voters who cast one could become a class.
            class_exposure += design.sum_by_item(cavity, self._down_exposure) - self._down_matrix @ voter_rows
            # The exposure factors are linear, so their sum can be near 0 where there are likes. The floor,
            # half of the exposure that those likes prove, keeps the mean votes from diverging.
            like_sums = self._like_matrix @ voter_rows
            class_exposure = np.maximum(class_exposure, like_sums / 4)
            gram[:, range(len(cavity)), range(len(cavity))] += class_exposure
            cross_products += like_sums - class_exposure
        posteriors = compute_item_posteriors(prior, gram / noise_variance, cross_products / noise_variance)
        mean_votes = posteriors.mean.astype(np.float32)

        # Leave each vote out of its item's regression, by the Sherman-Morrison formula. `influence` becomes
        # the change in the item's mean votes that is due to the vote.
        scaled_covariance = (posteriors.covariance / noise_variance).astype(np.float32)
        products = design.multiply_by_item(cavity, np.dstack([scaled_covariance, mean_votes]))
        influence = products[:-1]
        predictions = np.repeat(mean_votes.T, self._item_vote_counts, axis=1)
        leverage = np.einsum("kv,kv->v", influence, cavity)
        residuals = sample.weighted_votes - vote_weights * products[-1]
        left_out_residuals = residuals / (1 - vote_weights * leverage)
        influence *= left_out_residuals
        vote_terms = residuals * left_out_residuals * leverage / noise_variance
        vote_terms -= np.log(1 - vote_weights * leverage)
        item_terms = float(vote_terms.sum(dtype=float))
        total_weight = float(vote_weights.sum(dtype=float))
        if exposure is not None:
            # The same for the voter's like and exposure, to first order.
            like_weights = sample.like_weights
            gradients = vote_membership * (like_weights - sample.vote_exposure * (1 + predictions))
            like_influence = design.multiply_by_item(gradients, scaled_covariance)
            influence += like_influence
            like_terms = like_weights @ np.einsum("kv,kv->v", vote_membership, like_influence)
            item_terms += float(like_terms) / noise_variance
            item_terms += float(np.einsum("jk,jkk->", class_exposure, scaled_covariance))
            total_weight += float(class_exposure.sum(dtype=float))
            left_out_residuals += like_weights
            residuals += like_weights

        # Each vote's likelihood, up to a factor of 1/2, under the mean votes that leave it out.
        likelihood = np.subtract(predictions, influence, out=predictions)
        likelihood *= sample.vote_values
        likelihood.clip(self._min_mean, out=likelihood)
        likelihood += 1
        vote_log_likelihoods = np.log(likelihood)
        log_likelihoods = design.sum_by_voter(vote_log_likelihoods)
        if exposure is not None:
            np.exp(vote_log_likelihoods * self._vote_exponents, out=likelihood)
        self._likelihood = likelihood
        squared_error = float(residuals @ left_out_residuals)
        return posteriors, MessageSums(log_likelihoods, item_terms / 2, squared_error, total_weight)
