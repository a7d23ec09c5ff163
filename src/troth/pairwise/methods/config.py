"""The tuning parameters of the `leaderboard` methods. Scores, biases and margins are in log-odds."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ScoreSolverConfig:
    """Newton's method on the scores, and the computation of their covariance."""

    # Newton steps with the judges held fixed, unless the user gives `max_iter`. Far fewer are typical.
    max_iter: int = 100
    # Largest step in a score at which those steps stop, unless the user gives `tol`.
    tol: float = 1e-4
    # Largest change in a score in one step. Further away, the quadratic approximation is poor.
    max_step: float = 2.0
    # Prior variance of what a covariate adds to a typical gap. It only keeps an unidentified effect finite.
    effect_variance: float = 2.0**2
    # Comparisons. It makes the least-squares problem of the potentials regular, and is otherwise negligible.
    potential_ridge: float = 1e-3
    # Items. With more, conjugate gradients are faster than a Cholesky factorisation.
    max_cholesky_items: int = 300
    # Relative residual at which conjugate gradients stop. The next Newton step corrects the remainder.
    conjugate_gradient_rtol: float = 1e-5
    # Items. With more, the dense covariance is too costly, and part of it is estimated from posterior draws.
    max_exact_covariance_items: int = 1000
    # Draws from which the required number of draws is estimated.
    min_draw_count: int = 12
    # Draws. Each costs one linear solve, and adds a column to the stored covariance.
    max_draw_count: int = 100
    # Relative standard error of a score's variance at which there are enough draws.
    variance_rtol: float = 0.05


@dataclass(frozen=True)
class JudgeShrinkageConfig:
    """The empirical Bayes prior on each judge parameter: a normal with a wider outlier component."""

    # Variance from which Fisher scoring starts.
    initial_variance: float = 0.25
    # Lower bound on the variance, so that judges are never forced to be identical.
    min_variance: float = 0.1**2
    # Steps of Fisher scoring in each iteration of the fit.
    step_count: int = 5
    # Prior probability that a judge is an outlier. A few may differ, however similar the others are.
    outlier_probability: float = 0.02
    # Additional variance of an outlier. It spans the difference between a careful and a careless judge.
    outlier_variance: float = 1.0


@dataclass(frozen=True)
class JudgeUpdateConfig:
    """The update of the judges' parameters, given the scores."""

    # Comparisons at which a judge has half of the maximum influence on the scale and sign of the scores.
    half_influence_comparisons: float = 10
    # Fraction of the way from a judge's trust to the mean trust at which its weight lies. A dissenting judge
    # may have other preferences and not be careless, and ignoring such judges predicts verdicts worse.
    weight_shrinkage: float = 0.4
    # Upper bound on a tie margin, which would otherwise diverge for a judge who always declares a tie.
    max_tie_margin: float = 6.0
    # Largest change in a trust, side bias or log margin in one iteration, for stability.
    max_step: float = 1
    shrinkage: JudgeShrinkageConfig = field(default_factory=JudgeShrinkageConfig)


@dataclass(frozen=True)
class JudgeModelConfig:
    """The tuning parameters of `auto`. Pass an instance to `build_judge_model_method`."""

    # Prior variance of a score before it is learned.
    initial_prior_variance: float = 2.0
    # Items that this initial variance is worth, which stabilises the estimate if there are few items.
    prior_pseudo_count: float = 3
    # Prior variance of the side bias that all judges share. It holds the bias near 0 if items seldom
    # change sides.
    common_bias_variance: float = 0.5**2
    # Judges who oppose the order for each judge who supports it. Above it, the reverse order is plausible.
    contested_ratio: float = 0.75
    # Iterations, unless the user gives `max_iter`. It only bounds a fit that does not converge.
    max_iter: int = 300
    # Change in the parameters at which the fit stops, unless the user gives `tol`.
    tol: float = 3e-3
    # Factor on the step size after a step that reverses the last one, which damps oscillation.
    step_size_decay: float = 0.6
    # Factor on the step size after any other step, until it is 1 again.
    step_size_growth: float = 1.1
    judges: JudgeUpdateConfig = field(default_factory=JudgeUpdateConfig)
    solver: ScoreSolverConfig = field(default_factory=ScoreSolverConfig)


@dataclass(frozen=True)
class BradleyTerryConfig:
    """The tuning parameters of `bradley-terry`. Pass an instance to `build_bradley_terry_method`."""

    # Prior variance of a score. It is weak, and only keeps the scores of unbeaten items finite.
    prior_variance: float = 4.0**2
    solver: ScoreSolverConfig = field(default_factory=ScoreSolverConfig)
