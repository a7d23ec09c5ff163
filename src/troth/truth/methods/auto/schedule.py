"""Divides the iteration budget of an EM fit between its warm-up stages and its final stage."""

from collections.abc import Callable
from typing import TypeVar

from troth.core.convergence import Convergence, StoppingCriteria, iterate_until_converged
from troth.truth.methods.auto.config import EMScheduleConfig

State = TypeVar("State")
Step = Callable[[State], tuple[State, float]]  # returns the next state and the size of the change


class EMSchedule:
    """Runs the stages of one fit, which together use at most the user's `max_iter` iterations.

    `convergence` holds the iteration count of all stages so far, and whether the latest stage converged.
    """

    def __init__(self, stopping: StoppingCriteria, config: EMScheduleConfig) -> None:
        self.stopping = stopping
        self.config = config
        self.convergence = Convergence(0, False)

    def run_warmup(self, step: Step[State], state: State) -> State:
        """Run the few iterations that precede the measurement of dependence between sources."""
        max_iterations = self.config.warmup_iterations
        if self.stopping.max_iter is not None:
            max_iterations = min(max_iterations, self.stopping.max_iter // self.config.warmup_budget_divisor)
        return self._run_stage(step, state, max_iterations)

    def run_final_stage(self, step: Step[State], state: State) -> State:
        """Iterate until convergence, or until the remaining budget is spent."""
        if self.stopping.max_iter is None:
            return self._run_stage(step, state, self.config.max_iterations)
        return self._run_stage(step, state, self.stopping.max_iter - self.convergence.iteration_count)

    def _run_stage(self, step: Step[State], state: State, max_iterations: int) -> State:
        if not max_iterations:
            return state
        state, stage_convergence = iterate_until_converged(
            step,
            state,
            StoppingCriteria(tol=self.stopping.tol),
            max_iter=max_iterations,
            tol=self.config.tolerance,
        )
        iteration_count = self.convergence.iteration_count + stage_convergence.iteration_count
        self.convergence = Convergence(iteration_count, stage_convergence.converged)
        return state
