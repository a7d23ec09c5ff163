"""Clusters the voters by k-means on principal components, as the start of the first mixture fit."""

import numpy as np

from troth.bridging.camps import MIN_CAMP_SIZE
from troth.bridging.methods.bridge.config import MixtureConfig
from troth.bridging.methods.bridge.sample import VoteSample
from troth.bridging.methods.bridge.subspace import build_cosine_basis, find_leading_subspace
from troth.core.arrays import Floats

_SPLIT_OFFSET = 1e-6  # the distance of two new centres from the old one; only its direction matters


def initialize_membership(sample: VoteSample, config: MixtureConfig) -> Floats:
    """Return a one-hot membership of shape (n_voters, n_classes).

    There are `config.max_class_count` classes, or fewer if their mean size would be below MIN_CAMP_SIZE.
    """
    # The centres of k classes span k - 1 dimensions.
    embedding = _compute_voter_embedding(sample, config.max_class_count - 1, config.coarse_max_iter)
    class_count = min(config.max_class_count, len(embedding) // MIN_CAMP_SIZE)
    return _run_bisecting_k_means(embedding, class_count, config.coarse_max_iter)


def _compute_voter_embedding(sample: VoteSample, component_count: int, iteration_count: int) -> Floats:
    """Project the voters on the leading principal subspace of the item-centred votes, by subspace iteration.

    The result has shape (n_voters, n_components). A voter with few votes is shrunk toward the origin.
    """
    item_vote_counts = np.bincount(sample.item_indices)
    voter_vote_counts = np.bincount(sample.voter_indices)
    exposure = sample.exposure
    item_exposure = 0 if exposure is None else exposure.sum_over_voters(np.ones(len(voter_vote_counts)))
    vote_sums = sample.weighted_votes + sample.like_weights
    item_means = (np.bincount(sample.item_indices, vote_sums) - item_exposure) / (
        np.bincount(sample.item_indices, sample.vote_weights) + item_exposure + 1e-9
    )
    centered_votes = sample.build_matrix(vote_sums - sample.vote_weights * item_means[sample.item_indices])
    imputed_residuals = -1 - item_means[:, None]  # of a down vote

    # Regularised degree normalisation. Without it, the most active voters and items would each take a
    # component for themselves.
    item_scale = (1 / (item_vote_counts + item_vote_counts.mean())[:, None]) ** 0.5
    voter_scale = 1 / (voter_vote_counts + voter_vote_counts.mean())[:, None]

    def project_voters(item_basis: Floats) -> Floats:
        embedding: Floats = centered_votes.T @ (item_scale * item_basis)
        if exposure is not None:
            embedding += exposure.sum_over_items(imputed_residuals * item_scale * item_basis)
        embedding *= voter_scale
        return embedding

    def project_items(embedding: Floats) -> Floats:
        item_basis: Floats = centered_votes @ embedding
        if exposure is not None:
            item_basis += imputed_residuals * exposure.sum_over_voters(embedding)
        item_basis *= item_scale
        return item_basis

    item_basis = find_leading_subspace(
        lambda basis: project_items(project_voters(basis)),
        build_cosine_basis((item_means + 1) / 2, component_count),
        iteration_count,
    )
    return project_voters(item_basis)


def _run_bisecting_k_means(points: Floats, cluster_count: int, max_iter: int) -> Floats:
    """Cluster the rows of `points`, and return one-hot assignments of shape (n_points, cluster_count).

    Each step splits the cluster with the largest scatter along its first principal axis, and then runs
    Lloyd's algorithm on all clusters. That takes one iteration, or `max_iter` after the last split.
    """
    centers = points.mean(axis=0, keepdims=True)
    assignments = np.zeros(len(points), np.intp)
    while len(centers) < cluster_count:
        residuals = points - centers[assignments]
        cluster_residuals = (residuals[assignments == cluster] for cluster in range(len(centers)))
        spectra = [np.linalg.eigh(rows.T @ rows) for rows in cluster_residuals]
        split_cluster = int(np.argmax([spectrum.eigenvalues[-1] for spectrum in spectra]))
        offset = _SPLIT_OFFSET * spectra[split_cluster].eigenvectors[:, -1]
        centers = np.vstack([centers, centers[split_cluster] + offset])
        centers[split_cluster] -= offset
        for _ in range(max_iter if len(centers) == cluster_count else 1):
            assignments = (points @ centers.T - (centers**2).sum(axis=1) / 2).argmax(axis=1)
            one_hot = np.eye(len(centers))[assignments]
            centers = one_hot.T @ points / np.maximum(one_hot.sum(axis=0), 1)[:, None]
    return np.eye(len(centers))[assignments]
