"""The update rule of Adam (Kingma and Ba, 2015, algorithm 1)."""

from typing import Any

import numpy as np

from rbfkit.numerics.arrays import Array
from rbfkit.numerics.compiled import compile_lazily

type Pair = tuple[Any, Any]  # for the gradient's first and second moment


def compute_adam_step(
    gradient: Any, moments: Pair, moment_rates: Pair, corrections: Pair, step_size: Any, epsilon: Any
) -> tuple[Any, Pair]:
    """Return the step to subtract from the parameters, and the new moments, for arrays or scalars.

    `moment_rates` are 1 − β, and the bias `corrections` are 1 − βᵗ.
    """
    mean = moments[0] + moment_rates[0] * (gradient - moments[0])
    square = moments[1] + moment_rates[1] * (gradient * gradient - moments[1])
    return step_size * mean / corrections[0] / (np.sqrt(square / corrections[1]) + epsilon), (mean, square)


_compute_scalar_step = compile_lazily(compute_adam_step)


@compile_lazily
def apply_float32_step(state: Array, gradient: Array, rates: Array, rate_factor: float, step: int) -> None:
    """Update the rows of `state` in place: the parameters, and their gradients' first and second moments."""
    value, mean, square = state[0], state[1], state[2]
    moment_rates, epsilon = (np.float32(0.1), np.float32(0.01)), np.float32(1e-8)
    # The step size includes the bias corrections (section 2), which saves two divisions per parameter.
    step_size = np.float32(rate_factor * np.sqrt(1 - 0.99**step) / (1 - 0.9**step))
    corrections = np.float32(1), np.float32(1)
    for i in range(len(gradient)):
        g = gradient[i] + np.float32(1e-15)  # keeps the moments from becoming subnormal
        moments, size = (mean[i], square[i]), step_size * rates[i]
        change, moments = _compute_scalar_step(g, moments, moment_rates, corrections, size, epsilon)
        value[i] -= change
        mean[i], square[i] = moments
