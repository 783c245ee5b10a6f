"""Fitted preprocessing steps. Each maps a (rows, inputs) matrix to a (rows, outputs) matrix."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy

from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array, Matrix, issparse, to_dense

KNOT_TOLERANCE = 1e-8  # of a feature's range; fitting rounds knots by less than this
EXTRAPOLATION_LIMIT = 30  # in training ranges; a more distant value is a data error, and not extrapolated


class Step(ABC):
    """A fitted transform. A dataclass that derives directly from it is stored under its `part_type`."""

    part_type: ClassVar[str]

    @abstractmethod
    def __call__(self, X: Matrix) -> Matrix: ...

    @abstractmethod
    def backward(self, X: Array, gradient: Array) -> Array:
        """Return the gradient with respect to the inputs `X`, given `gradient` for the outputs."""

    def get_source_indices(self, input_count: int) -> Array | None:
        """Return the index of the input that each output depends on, or None if outputs mix inputs."""
        return None

    def exported(self, X: Any) -> Any:
        """Apply the step to the traced array `X`, with the operations that docs/export.md lists."""
        raise RbfkitError(f"The step {type(self).__name__} has no exported form. Use a built-in step.")


def apply_steps(steps: Iterable[Step], X: Matrix) -> Matrix:
    for step in steps:
        X = step(X)
    return X


def backpropagate_steps(steps: Sequence[Step], X: Array, gradient: Array) -> Array:
    """Return the gradient with respect to `X`, given `gradient` for the outputs of the last of `steps`."""
    if len(steps) > 1:
        gradient = backpropagate_steps(steps[1:], to_dense(steps[0](X)), gradient)
    return steps[0].backward(X, gradient)


def trace_source_indices(steps: Iterable[Step], input_count: int) -> Array | None:
    """Return the index of the input that each output of `steps` depends on, or None if a step mixes them."""
    indices = np.arange(input_count)
    for step in steps:
        if (sources := step.get_source_indices(len(indices))) is None:
            return None
        indices = indices[sources]
    return indices


def shift_inward(x: Array, low: Array | float, high: Array | float) -> Array:
    """Move `x` off any knot, to the side whose slope a gradient reports.

    That is the right side, except at `high`, where the left side is the one inside the range.
    """
    tolerance = KNOT_TOLERANCE * np.subtract(high, low)
    inside = np.minimum(high - tolerance, np.nextafter(high, -np.inf))
    return np.where(np.abs(x - high) <= tolerance, inside, x + tolerance)


@dataclass(frozen=True)
class Scale(Step):
    """The affine map (X − offset) · factor. Sparse input stays sparse if most offsets are 0."""

    part_type = "scale"

    offset: Array
    factor: Array

    def __call__(self, X: Matrix) -> Matrix:
        if issparse(X) and 2 * np.count_nonzero(self.offset) < len(self.offset):
            if self.offset.any():
                X = X - scipy.sparse.csr_array(self.offset[None])[np.zeros(X.shape[0], int)]
            return scipy.sparse.csr_array((X.data * self.factor[X.indices], X.indices, X.indptr), X.shape)
        X = to_dense(X) - self.offset
        X *= self.factor
        return X

    def backward(self, X: Array, gradient: Array) -> Array:
        return np.asarray(gradient * self.factor)

    def exported(self, X: Any) -> Any:
        return (X - self.offset) * self.factor

    def get_source_indices(self, input_count: int) -> Array:
        return np.arange(input_count)


@dataclass(frozen=True)
class Interpolate(Step):
    """Piecewise linear functions of the leading features, constant beyond their outer knots."""

    part_type = "interpolate"

    knots: Array  # (curves, 2, knots): the inputs and their outputs

    def __call__(self, X: Matrix) -> Matrix:
        X = np.array(to_dense(X), order="F")
        for column, (values, outputs) in zip(X.T, self.knots, strict=False):
            column[:] = np.interp(column, values, outputs)
        return np.ascontiguousarray(X)

    def backward(self, X: Array, gradient: Array) -> Array:
        gradient = gradient.copy()
        for index, (values, outputs) in enumerate(self.knots):
            slopes = np.diff(outputs) / np.maximum(np.diff(values), 1e-300)
            x = shift_inward(X[:, index], values[0], values[-1])
            # A last segment longer than all inner ones together extrapolates, so the range ends before it.
            if len(values) > 3 and values[-1] - values[-2] > values[-2] - values[1] > 0:
                x = np.minimum(x, shift_inward(X[:, index], values[1], values[-2]))
            gradient[:, index] *= np.pad(slopes, 1)[np.searchsorted(values, x, "right")]
        return gradient

    def get_source_indices(self, input_count: int) -> Array:
        return np.arange(input_count)

    def exported(self, X: Any) -> Any:
        if not (count := len(self.knots)):
            return X
        curves = [_drop_redundant_knots(curve) for curve in self.knots.astype(float)]
        starts = np.cumsum([0, *(curve.shape[1] for curve in curves)])
        return np.hstack([X[:, :count].apply_op("curves", count, *np.hstack(curves), starts), X[:, count:]])


def _drop_redundant_knots(curve: Array) -> Array:
    """Return (2, knots) without repeated or collinear knots, but with at least two."""
    curve = curve[:, np.r_[True, np.diff(curve).any(axis=0)]]
    if curve.shape[1] == 1:
        return np.repeat(curve, 2, axis=1)
    runs, rises = np.diff(curve)
    is_collinear = np.isclose(rises[:-1] * runs[1:], rises[1:] * runs[:-1], rtol=1e-11, atol=0)
    return curve[:, np.r_[True, ~is_collinear, True]]


@dataclass(frozen=True)
class Ramps(Step):
    """Appends ramps to the features. Each rises linearly from 0 to 1 over an interval of one feature."""

    part_type = "ramps"

    features: Array  # (ramps,)
    ends: Array  # (2, ramps)

    def __call__(self, X: Matrix) -> Matrix:
        X = to_dense(X)
        heights = (X[:, self.features] - self.ends[0]) / (self.ends[1] - self.ends[0])
        return np.hstack([X, heights.clip(0, 1)])

    def backward(self, X: Array, gradient: Array) -> Array:
        low, high = np.full(X.shape[1], np.inf), np.full(X.shape[1], -np.inf)
        np.minimum.at(low, self.features, self.ends[0])
        np.maximum.at(high, self.features, self.ends[1])
        x = shift_inward(X[:, self.features], low[self.features], high[self.features])
        slopes = ((self.ends[0] <= x) & (x < self.ends[1])) / (self.ends[1] - self.ends[0])
        input_gradient = gradient[:, : X.shape[1]].copy()
        np.add.at(input_gradient.T, self.features, (gradient[:, X.shape[1] :] * slopes).T)
        return input_gradient

    def get_source_indices(self, input_count: int) -> Array:
        return np.concatenate([np.arange(input_count), self.features])

    def exported(self, X: Any) -> Any:
        low, high = self.ends
        return np.hstack([X, ((X[:, self.features] - low) * (1 / (high - low))).clip(0, 1)])


@dataclass(frozen=True)
class Gather(Step):
    """Selects the features at `indices`."""

    part_type = "gather"

    indices: Array

    def __call__(self, X: Matrix) -> Matrix:
        return X[:, self.indices]

    exported = __call__

    def backward(self, X: Array, gradient: Array) -> Array:
        input_gradient = np.zeros(X.shape)
        np.add.at(input_gradient.T, self.indices, gradient.T)
        return input_gradient

    def get_source_indices(self, input_count: int) -> Array:
        return self.indices


@dataclass(frozen=True)
class Project(Step):
    """The linear map X @ directions."""

    part_type = "project"

    directions: Array  # (inputs, outputs)

    def __post_init__(self) -> None:
        # The memory layout determines the order of summation, and a loaded array is C-contiguous.
        object.__setattr__(self, "directions", np.ascontiguousarray(self.directions))

    def __call__(self, X: Matrix) -> Matrix:
        return X @ self.directions

    exported = __call__

    def backward(self, X: Array, gradient: Array) -> Array:
        return np.asarray(gradient @ self.directions.T)
