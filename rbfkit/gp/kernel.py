"""The covariance function of a network's terms, with automatic relevance determination (ARD) in each.

    k(x, y) = Σ aₜ basisₜ(Σ wₜᵢ (xᵢ − yᵢ)²) + Σ uᵢ xᵢ yᵢ + 1

Training rows of one group also share a random effect, so that the layers need not model it. New rows have
no such effect.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from rbfkit.components.contracts import Basis
from rbfkit.numerics.arrays import Array, iter_slices
from rbfkit.numerics.compiled import compile_lazily
from rbfkit.registry.checked_calls import call_component

BLOCK_ELEMENTS = 2**16  # a block of this size stays in the CPU cache between passes
ROUNDING_TOLERANCE = 0.02  # the maximum error of a covariance, as a fraction of the noise variance
FLOAT32_R2_ERROR = 4e-6  # the rounding error of r², as a fraction of the rows' mean squared norm


@dataclass(frozen=True)
class ScaledInputs:
    """Centered rows, multiplied by the square roots of each term's ARD weights."""

    layer_features: tuple[Array, ...]  # per layer: (rows, features with a positive weight)
    squared_norms: tuple[Array, ...]  # per layer: (rows,)
    linear_features: Array  # (rows, 1 + the linear term's features); column 0 is the bias's constant 1
    groups: Array | None

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of the covariances."""
        return self.linear_features.dtype

    def __len__(self) -> int:
        return len(self.linear_features)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(
            tuple(X[rows] for X in self.layer_features),
            tuple(norms[rows] for norms in self.squared_norms),
            self.linear_features[rows],
            None if self.groups is None else self.groups[rows],
        )


@dataclass(frozen=True)
class Kernel:
    bases: tuple[Basis, ...]
    ard_weights: Array  # (layers, features): w
    amplitudes: Array  # (layers,): a
    linear_variances: Array  # (features,): u, all 0 without a linear term
    group_variance: float  # of a group's random effect
    noise_variance: float  # of a row with weight 1; unused unless the likelihood `has_noise_variance`

    def scale_inputs(self, X: Array, dtype: DTypeLike, groups: Array | None = None) -> ScaledInputs:
        """Scale `X` for each term. A layer uses float64 if `dtype` would exceed `ROUNDING_TOLERANCE`."""

        def scale_features(weights: Array, dtype: DTypeLike) -> Array:
            selected = X if weights.all() else X[:, weights > 0]
            return np.asarray(np.multiply(selected, np.sqrt(weights[weights > 0]), dtype=dtype, order="C"))

        layer_features = []
        for basis, weights, amplitude in zip(self.bases, self.ard_weights, self.amplitudes, strict=True):
            # Inner products lose the short distances between rows of large norm, which a narrow layer needs.
            r2_error = FLOAT32_R2_ERROR * float(np.square(X[:: 1 + len(X) // 64]).mean(axis=0) @ weights)
            error = amplitude * np.ptp(call_component(basis, basis, np.array([0, r2_error])))
            needs_float64 = error > ROUNDING_TOLERANCE * self.noise_variance
            layer_features.append(scale_features(weights, np.float64 if needs_float64 else dtype))
        norms = tuple(np.einsum("ij,ij->i", Z, Z, dtype=float) for Z in layer_features)
        linear = np.hstack([np.ones((len(X), 1), dtype), scale_features(self.linear_variances, dtype)])
        return ScaledInputs(tuple(layer_features), norms, linear, groups)

    def compute_radial(self, A: ScaledInputs, B: ScaledInputs) -> Array:
        """Return the covariance of the layers and the group effect, of shape (len(A), len(B))."""
        dtype = A.dtype
        total = np.zeros((len(A), len(B)), dtype)
        for layer, (basis, amplitude) in enumerate(zip(self.bases, self.amplitudes, strict=True)):
            products = A.layer_features[layer] @ B.layer_features[layer].T
            row_norms, column_norms = A.squared_norms[layer], B.squared_norms[layer]
            for rows in iter_slices(len(A), BLOCK_ELEMENTS // len(B)):
                r2 = compute_r2_from_products(products[rows], row_norms[rows], column_norms, dtype)
                add_scaled(total[rows], call_component(basis, basis, r2).astype(dtype, copy=False), amplitude)
        if A.groups is not None and B.groups is not None:
            total += self.group_variance * (A.groups[:, None] == B.groups)
        return total

    def __call__(self, A: ScaledInputs, B: ScaledInputs) -> Array:
        """Return the covariance of all terms, of shape (len(A), len(B))."""
        total = self.compute_radial(A, B)
        total += A.linear_features @ B.linear_features.T
        return total


def compute_r2_from_products(products: Array, left: Array, right: Array, dtype: DTypeLike) -> Array:
    """Return squared distances from inner `products` and the squared norms `left` and `right`.

    A value within rounding error of 0 becomes exactly 0, as a basis with a cusp requires.
    """
    r2 = np.empty(products.shape, dtype)
    shrinkage = 1 - 4 * float(np.finfo(products.dtype).eps)
    left, right = ((shrinkage * norms).astype(products.dtype) for norms in (left, right))
    _fill_r2(products, left, right, r2)
    return r2


@compile_lazily
def _fill_r2(products: Array, left: Array, right: Array, r2: Array) -> None:
    for i in range(len(left)):
        row, r2_row = products[i], r2[i]
        for j in range(len(right)):
            value = left[i] + right[j] - (row[j] + row[j])
            r2_row[j] = value if value > 0 else 0


@compile_lazily
def add_scaled(total: Array, values: Array, factor: float) -> None:
    """Add `factor * values` to the matrix `total` in place, without a temporary array."""
    rounded_factor = total.dtype.type(factor)
    for i in range(len(total)):
        total_row, value_row = total[i], values[i]
        for j in range(len(value_row)):
            total_row[j] += rounded_factor * value_row[j]
