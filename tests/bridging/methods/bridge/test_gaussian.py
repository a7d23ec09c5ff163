"""The conjugate update of the normal prior."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from troth.bridging.methods.bridge.gaussian import Gaussian, compute_item_posteriors


@given(camp_count=st.integers(1, 6), seed=st.integers(0, 1000))
def test_posterior_matches_the_closed_form(camp_count, seed):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(3, camp_count, camp_count))
    positive_definite = factors @ factors.transpose(0, 2, 1) + 0.1 * np.eye(camp_count)
    precisions = positive_definite[1:]
    linear_terms = rng.normal(size=(2, camp_count))
    prior = Gaussian(rng.normal(size=camp_count), positive_definite[0])
    posteriors = compute_item_posteriors(prior, precisions, linear_terms)

    prior_precision = np.linalg.inv(prior.covariance)
    expected_covariance = np.linalg.inv(precisions[1] + prior_precision)
    expected_mean = expected_covariance @ (linear_terms[1] + prior_precision @ prior.mean)
    assert posteriors.covariance[1] == pytest.approx(expected_covariance, abs=1e-9)
    assert posteriors.mean[1] == pytest.approx(expected_mean, abs=1e-9)
