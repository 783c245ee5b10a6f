"""Track the scale of a variance through batches of errors, of any size.

A history, (2, outputs), has the number of errors on which the scale rests, and an exponentially decaying sum
of their excess over it. A significant sum means that the scale has changed, and discards the earlier errors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from rbfkit.network.distribution import PredictiveDistribution
from rbfkit.numerics.arrays import Array

MAX_SQUARE = 2.5**2  # of an error over its std, which bounds the influence of a gross error
MIN_MEAN_SQUARE, MIN_EXCESS_STD = 0.05, 1.3  # the latter is that of normal errors
GRID_SCORES = special.ndtri((np.arange(200) + 0.5) / 200)
MAX_PRIOR_ROWS = 250  # so that the scale also follows a change that is too slow to detect
DECAY_ROWS, MIN_CHANGE_Z_SCORE = 30, 4.5
MIN_RESTART_ROWS = 6  # after a change, the old scale makes up what a batch lacks of this many errors
MAX_RELATIVE_WEIGHT = 10.0  # of an independent error, over that of an average training row
MAX_LOG_FACTOR, BISECTION_STEPS = 64.0, 20

type VarianceFunction = Callable[[Array], Array]  # from a log factor, (outputs,), to (rows, outputs)


def make_history(row_count: float, output_count: int) -> Array:
    return np.outer([min(row_count, MAX_PRIOR_ROWS), 0.0], np.ones(output_count))


def sample_clipped_squares(distribution: PredictiveDistribution) -> Array:
    """Return (outputs, points): the clipped squares of evenly spaced quantiles of an error over its std."""
    knots, quantiles = distribution.normal_scores, distribution.error_quantiles
    return np.minimum(
        np.square([np.interp(GRID_SCORES, knots, column) for column in quantiles.T]), MAX_SQUARE
    )


class ScaleEstimate(NamedTuple):
    log_factors: Array  # (outputs,)
    has_changed: Array  # (outputs,)
    history: Array


@dataclass(frozen=True)
class ErrorSample:
    errors: Array  # (rows, outputs)
    weights: Array  # 1 for an average training row
    group_codes: Array
    distribution: PredictiveDistribution  # whose quantiles the errors over their stds should have

    def take(self, rows: Array) -> Self:
        return type(self)(self.errors[rows], self.weights[rows], self.group_codes[rows], self.distribution)

    @property
    def effective_count(self) -> float:
        """The number of independent errors, given the weights and the correlation of signs within groups."""
        sums = [np.bincount(self.group_codes, self.weights * signs) for signs in np.sign(self.errors).T]
        variance = max(np.square(sums).sum(axis=1).max(), np.square(self.weights).sum())
        return float(self.weights.sum() ** 2 / variance)

    @cached_property
    def _expected_moments(self) -> tuple[Array, Array]:
        """The mean of a calibrated error's clipped square, and its std over that mean, each (outputs,)."""
        squares = sample_clipped_squares(self.distribution)
        means = np.maximum(squares.mean(axis=1), MIN_MEAN_SQUARE)
        return means, np.maximum(squares.std(axis=1) / means, MIN_EXCESS_STD)

    def compute_excess(self, variances: Array) -> Array:
        """Return (outputs,): the fraction by which the clipped squared errors exceed their expectation."""
        squares = np.minimum(np.square(self.errors) / variances, MAX_SQUARE)
        return np.asarray(self.weights @ squares / self.weights.sum() / self._expected_moments[0] - 1)

    def estimate_scale(self, compute_variances: VarianceFunction, history: Array) -> ScaleEstimate:
        """Return the M-estimate of the log factor, shrunk toward 0 by the errors in `history`."""
        (prior_rows, excess_sums), count = history, self.effective_count
        log_factors = np.zeros(len(prior_rows))
        excess_sums = excess_sums * np.exp(-count / DECAY_ROWS)
        excess_sums += count * self.compute_excess(compute_variances(log_factors))
        std = self._expected_moments[1] * np.sqrt(count / -np.expm1(-2 * count / DECAY_ROWS))
        has_changed = np.abs(excess_sums) > MIN_CHANGE_Z_SCORE * std
        prior_rows = np.where(has_changed, max(MIN_RESTART_ROWS - count, 1), prior_rows)
        count *= min(np.square(self.weights).sum() / self.weights.sum(), MAX_RELATIVE_WEIGHT)
        for step in MAX_LOG_FACTOR / 2 ** np.arange(1, BISECTION_STEPS + 1):
            slopes = count * self.compute_excess(compute_variances(log_factors)) - prior_rows * log_factors
            log_factors = log_factors + step * np.sign(slopes)
        history = np.array([np.minimum(prior_rows + count, MAX_PRIOR_ROWS), excess_sums * ~has_changed])
        return ScaleEstimate(log_factors, has_changed, history)

    def compute_loss(self, variances: Array) -> Array:
        """Return (outputs,): the negative log likelihood under a Student's t with 4 degrees of freedom."""
        return np.asarray(self.weights @ (np.log(variances) + 5 * np.log1p(self.errors**2 / (2 * variances))))
