"""Acceleration of the power iteration in Sums, which reaches the same limit in fewer iterations."""

from collections import deque

import numpy as np

from troth.core.arrays import Floats
from troth.truth.methods.operators.config import SumsConfig

MIN_DIVISOR = 1e-290  # prevents division by zero; near the smallest normal float64


class FixedPointAccelerator:
    """Proposes the input of each iteration: none at first, then by Anderson's method, then by Nesterov's.

    Anderson acceleration (1965) is about twice as fast on most networks, but can stall. Nesterov momentum
    with adaptive restart (O'Donoghue and Candès, 2015) then takes over, and always converges. Every array
    has the shape (n_sources,).
    """

    def __init__(self, warmup_iterations: int, config: SumsConfig) -> None:
        self._config = config
        self._remaining_warmup = warmup_iterations
        self._uses_anderson = True
        self._momentum_steps = 0  # since the last restart
        self._outputs: deque[Floats] = deque(maxlen=config.anderson_history)
        self._residuals: deque[Floats] = deque(maxlen=config.anderson_history)
        self._residual_norms: deque[float] = deque(maxlen=config.stall_window)

    def extrapolate_input(self) -> Floats | None:
        """Return the input of the next iteration, or None if it should be the last output."""
        has_restarted = not self._uses_anderson and self._momentum_steps == 0
        if self._remaining_warmup > 0 or len(self._outputs) < 2 or has_restarted:
            return None
        last_output = self._outputs[-1]
        if self._uses_anderson:
            # The least-squares combination of the recent residuals, from its normal equations.
            differences = np.diff(np.array(self._residuals), axis=0)
            gram = differences @ differences.T
            coefficients = np.linalg.lstsq(gram, differences @ self._residuals[-1], rcond=1e-14)[0]
            extrapolated = last_output - sum(
                coefficient * (self._outputs[index + 1] - self._outputs[index])
                for index, coefficient in enumerate(coefficients)
            )
        else:
            momentum = self._momentum_steps / (self._momentum_steps + 3)
            extrapolated = last_output + momentum * (last_output - self._outputs[-2])
        # The limit is the only non-negative fixed point, so scores stay positive. Zeros, which belong to
        # discarded components, stay zero.
        next_input: Floats = np.maximum(extrapolated, last_output / 2) * (last_output > 0)
        return next_input

    def record_iteration(self, input_scores: Floats, output_scores: Floats, relative_change: Floats) -> None:
        """Update the history. `relative_change` is output minus input, relative to each score."""
        self._remaining_warmup -= 1
        if self._uses_anderson:
            self._residuals.append(output_scores - input_scores)
            norms = self._residual_norms
            if self._remaining_warmup < 0:
                norms.append(float(np.linalg.norm(self._residuals[-1])))
            self._uses_anderson = (
                len(norms) < self._config.stall_window
                or norms[0] > self._config.min_residual_reduction * norms[-1]
            )
        elif self._momentum_steps > 0 and self._has_overshot(output_scores, relative_change):
            self._momentum_steps = 0
        else:
            self._momentum_steps += 1
        self._outputs.append(output_scores)

    def _has_overshot(self, output_scores: Floats, relative_change: Floats) -> bool:
        """Return whether the last iteration moved against the direction of the momentum."""
        last_output = self._outputs[-1]
        direction = (output_scores - last_output) / np.maximum(output_scores + last_output, MIN_DIVISOR)
        return bool(relative_change @ direction < 0)
