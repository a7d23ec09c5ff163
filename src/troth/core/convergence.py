"""The stopping rule that every iterative method shares."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TypeVar

from troth.core.errors import InputError
from troth.core.progress import report_progress

State = TypeVar("State")


@dataclass(frozen=True)
class StoppingCriteria:
    """The user's overrides. None selects the method's default, and `tol=0` runs all `max_iter` iterations."""

    max_iter: int | None = None
    tol: float | None = None

    def __post_init__(self) -> None:
        if self.max_iter is not None and not (isinstance(self.max_iter, Integral) and self.max_iter >= 1):
            raise InputError(f"max_iter must be a whole number of at least 1, not {self.max_iter!r}.")
        if self.tol is not None and not (isinstance(self.tol, Real) and self.tol >= 0):
            raise InputError(f"tol must be a number of at least 0, not {self.tol!r}.")


@dataclass(frozen=True)
class Convergence:
    iteration_count: int = 0
    converged: bool = True


def iterate_until_converged(
    step: Callable[[State], tuple[State, float]],
    state: State,
    stopping: StoppingCriteria,
    *,
    max_iter: int,
    tol: float,
    stage: str = "Fitting",
) -> tuple[State, Convergence]:
    """Repeat `step`, which returns the next state and the size of its change, until change < tolerance.

    `max_iter` and `tol` are the method's defaults, which `stopping` overrides. `stage` labels the progress.
    """
    iteration_limit = max_iter if stopping.max_iter is None else stopping.max_iter
    tolerance = tol if stopping.tol is None else stopping.tol
    change = float("inf")
    for iteration in range(1, iteration_limit + 1):
        state, change = step(state)
        report_progress(stage, iteration, stopping.max_iter)
        if change < tolerance:
            return state, Convergence(iteration, True)
    return state, Convergence(iteration_limit, bool(change <= tolerance))
