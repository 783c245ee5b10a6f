"""Linear extrapolation of features that are constant beyond the training range, such as ranks and ramps.

Within the range, a column's value, rank and ramps are nearly collinear, so a fit divides a trend among them.
If only the value continued past the range, only its share of the trend would.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rbfkit.numerics.arrays import Array, Matrix, to_dense
from rbfkit.numerics.steps import (
    EXTRAPOLATION_LIMIT,
    KNOT_TOLERANCE,
    Step,
    apply_steps,
    backpropagate_steps,
    trace_source_indices,
)

SECANT_FRACTION = 0.25  # of the range, at each end; one ramp's slope would be too noisy
# A column without tails, such as a time, continues far. In one with tails, a distant value is an outlier.
MAX_TAILLESS_RANGE_STDS = 4.2  # a uniform column's range is 3.5 standard deviations
MAX_DISTANCE_RANGES, MAX_TAIL_DISTANCE_STDS = 7.0, 7.0


@dataclass(frozen=True)
class Extrapolate(Step):
    """Applies `steps`, and adds to each output a linear function of its input's distance beyond the range."""

    part_type = "extrapolate"

    steps: tuple[Step, ...]  # each output depends on one input
    ends: Array  # (2, inputs): the training range
    max_distances: Array  # (inputs,): a greater distance adds no more
    slopes: Array  # (2, outputs): below and above the range

    def __call__(self, X: Matrix) -> Matrix:
        X = to_dense(X)
        outputs = np.array(apply_steps(self.steps, X))
        rows = np.flatnonzero(((self.ends[0] > X) | (self.ends[1] < X)).any(axis=1))
        outputs[rows] += self._compute_increments(X[rows])
        return outputs

    def exported(self, X: Any) -> Any:
        outputs = X
        for step in self.steps:
            outputs = step.exported(outputs)
        return outputs + self._compute_increments(X)

    def _compute_increments(self, X: Any) -> Any:
        sources = self.get_source_indices(len(self.max_distances))
        distances = X - X.clip(*self.ends)
        is_inlier = np.abs(distances) <= EXTRAPOLATION_LIMIT * np.ptp(self.ends, axis=0)
        below = (distances.clip(-self.max_distances, 0) * is_inlier)[:, sources]
        above = (distances.clip(0, self.max_distances) * is_inlier)[:, sources]
        return below * self.slopes[0] + above * self.slopes[1]

    def backward(self, X: Array, gradient: Array) -> Array:
        distances, sources = X - X.clip(*self.ends), self.get_source_indices(X.shape[1])
        tolerances = KNOT_TOLERANCE * np.ptp(self.ends, axis=0)
        is_extrapolated = (tolerances < np.abs(distances)) & (np.abs(distances) < self.max_distances)
        slopes = is_extrapolated[:, sources] * np.where(distances[:, sources] < 0, *self.slopes)
        input_gradient = backpropagate_steps(self.steps, X, gradient)
        np.add.at(input_gradient.T, sources, (gradient * slopes).T)
        return input_gradient

    def get_source_indices(self, input_count: int) -> Array:
        sources = trace_source_indices(self.steps, input_count)
        assert sources is not None
        return sources


def fit_extrapolation(steps: tuple[Step, ...], X: Array) -> Extrapolate:
    """Return a step that equals `steps` in the range of `X`, and continues their secants at its ends."""
    ends = np.array([X.min(axis=0), X.max(axis=0)])
    ranges, stds = np.ptp(ends, axis=0), X.std(axis=0)
    has_tails = ranges > MAX_TAILLESS_RANGE_STDS * stds
    max_distances = np.where(has_tails, MAX_TAIL_DISTANCE_STDS * stds, MAX_DISTANCE_RANGES * ranges)
    offsets = np.outer([-SECANT_FRACTION, SECANT_FRACTION], ranges)
    inside, at_ends, outside = (apply_steps(steps, ends + sign * offsets) for sign in (-1, 0, 1))
    offsets = offsets[:, trace_source_indices(steps, X.shape[1])]
    missing_rises = (at_ends - inside) - (outside - at_ends)
    slopes = np.divide(missing_rises, offsets, np.zeros(offsets.shape), where=np.abs(offsets) > 1e-100)
    return Extrapolate(steps, ends, max_distances, slopes)
