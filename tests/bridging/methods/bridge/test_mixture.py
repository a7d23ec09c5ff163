"""Belief propagation on likes alone, where the missing votes enter through the exposure."""

import numpy as np
import pytest

import troth
from tests.support.planted_camps import generate_up_probabilities, sample_camp_votes


@pytest.mark.parametrize("camp_sizes", [(120, 80), (400, 150)])
def test_sparse_likes_converge_to_the_planted_camps(camp_sizes):
    likes = sample_camp_votes(generate_up_probabilities(2, 30), camp_sizes, 0.3).filter(vote=1)
    ranking = troth.rank(likes)
    assert ranking.summary["converged"]
    assert ranking.camps["voters"].to_list() == pytest.approx(camp_sizes, rel=0.25)


@pytest.mark.parametrize(("shape", "density"), [((300, 40), 0.15), ((40, 12), 0.5), ((60, 300), 0.3)])
def test_random_likes_give_one_camp(shape, density):
    for seed in range(2):
        voters, items = np.nonzero(np.random.default_rng(seed).random(shape) < density)
        assert len(troth.rank({"voter": voters, "item": items}).camps) == 1
