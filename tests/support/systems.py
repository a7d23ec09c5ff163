"""Simulated evaluations, in which judges grade the replies of several systems to the same prompts."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtri

JUDGE_COUNT = 5


class Evaluation(NamedTuple):
    claims: pl.DataFrame  # judge, prompt, system, verdict
    truth: pl.DataFrame  # prompt, system, verdict

    def sample_truth(self, count, seed=0, is_paired=False):
        """Return `count` random rows of the truth. If `is_paired`, they cover whole prompts."""
        if not is_paired:
            return self.truth.sample(count, seed=seed)
        prompts = (
            self.truth["prompt"].unique().sort().sample(count // self.truth["system"].n_unique(), seed=seed)
        )
        return self.truth.filter(pl.col("prompt").is_in(prompts.implode()))


def get_system_name(index):
    return chr(ord("A") + index) if index < 26 else f"Z{index}"


def simulate_verdicts(pass_rates, false_accept_rates, prompt_count=500, correlation=0.0, seed=0):
    """Simulate pass or fail verdicts. Each judge has 8% noise, and all accept the same failures of a system.

    `correlation` is that of two systems' latent quality on one prompt.
    """
    rng = np.random.default_rng(seed)
    quality = _draw_quality(rng, prompt_count, len(pass_rates), correlation)
    passes = quality < ndtri(pass_rates)
    is_accepted = passes | (rng.random(passes.shape) < false_accept_rates)
    verdicts = is_accepted ^ (rng.random((JUDGE_COUNT, *passes.shape)) < 0.08)
    return _build_evaluation(np.where(verdicts, "pass", "fail"), np.where(passes, "pass", "fail"))


def simulate_scores(means, shared_biases, prompt_count=500, correlation=0.0, seed=0, is_rating=False):
    """Simulate numbers, or ratings from 1 to 5. All judges add a system's element of `shared_biases`."""
    rng = np.random.default_rng(seed)
    true_scores = np.add(means, _draw_quality(rng, prompt_count, len(means), correlation))
    apparent_scores = true_scores + shared_biases + rng.normal(0, 0.4, true_scores.shape)
    scores = apparent_scores + rng.normal(0, 0.5, (JUDGE_COUNT, *true_scores.shape))
    if is_rating:
        return _build_evaluation(*(array.round().clip(1, 5).astype(int) for array in (scores, true_scores)))
    return _build_evaluation(scores, true_scores)


def _draw_quality(rng, prompt_count, system_count, correlation):
    prompt_effects = np.sqrt(correlation) * rng.normal(size=(prompt_count, 1))
    return prompt_effects + np.sqrt(1 - correlation) * rng.normal(size=(prompt_count, system_count))


def _build_evaluation(verdicts, true_values):
    """`verdicts` has shape (n_judges, n_prompts, n_systems), and `true_values` lacks the first axis."""
    judges, prompts, systems = np.indices(verdicts.shape).reshape(3, -1)
    system_names = pl.Series([get_system_name(index) for index in range(verdicts.shape[2])])
    claims = pl.DataFrame(
        {
            "judge": judges,
            "prompt": prompts,
            "system": system_names.gather(systems),
            "verdict": verdicts.ravel(),
        }
    )
    truth = claims.head(true_values.size).select("prompt", "system", verdict=true_values.ravel())
    return Evaluation(claims, truth)
