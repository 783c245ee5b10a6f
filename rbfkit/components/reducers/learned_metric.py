"""Metric learning by the recursive feature machine (Radhakrishnan, Beaglehole, Pandit and Belkin, 2024).

Fit kernel ridge regression with a Laplacian kernel, take M = the mean over rows of J Jᵀ, where J is the
Jacobian of the outputs in the inputs, rescale the inputs by √M, and repeat.
"""

from collections.abc import Iterator
from typing import Annotated, Self

import numpy as np
import scipy
from numpy.random import Generator
from pydantic import Field

from rbfkit.components.contracts import Arrays, StepReducer
from rbfkit.components.reducers.pca import compute_principal_axes, normalize_signs
from rbfkit.numerics.arrays import Array, Matrix, iter_slices, sample_rows
from rbfkit.numerics.distances import squared_distances
from rbfkit.numerics.steps import Gather, Project, Scale, Step
from rbfkit.settings import Search

MAX_METRIC_ROWS = 1500
MAX_OUTPUTS = 16
KERNEL_DIAGONAL = 1.03  # k(x, x) = 1, plus the ridge penalty


class GradientMetric(StepReducer):
    rounds: Annotated[int, Field(ge=1, le=20), Search(1, 4)] = 2
    """The iterations of fitting and rescaling. More concentrate the metric on fewer directions."""
    strength: Annotated[float, Field(ge=0, le=2), Search(0.3, 1.2)] = 1.0
    """The power to which the learned scales are raised; 0 leaves distances unchanged."""

    def shared(self) -> Self:
        return self.replace(n_features=None, strength=1)


class Relevance(GradientMetric):
    """Scales each feature by its importance. Choose it when some features are mostly noise.

    This is the recursive feature machine (Radhakrishnan et al., 2024) with a diagonal metric. `fit` returns
    `scales`, of shape (features,), whose maximum is 1.

    Parameters
    ----------
    n_features : int or None, default=None
        The number of features to keep, by decreasing scale. If None, all.
    rounds : int, default=2
        The number of iterations of fitting and rescaling.
    strength : float, default=1.0
        The exponent of the learned scales.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Relevance
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 4))
    >>> Y = np.column_stack([X[:, 2] < 0, X[:, 2] >= 0])
    >>> int(Relevance().fit(X, 2.0 * Y - 1, rng)["scales"].argmax())
    2
    """

    name = "relevance"
    takes_numbers = True

    def fit(self, X: Matrix, Y: Array, rng: Generator) -> Arrays:
        X, targets = _sample_and_center(X, Y, rng)
        scales = np.ones(X.shape[1])
        for _ in range(self.rounds):
            squares = sum(np.square(J).sum(axis=0) for J in _iter_output_gradients(X * scales, targets))
            scales = _normalize_scales(scales * np.sqrt(squares))
        return {"scales": scales}

    def plain_steps(self, fitted: Arrays) -> tuple[Step, ...]:
        selected = np.sort(np.argsort(-fitted["scales"], kind="stable")[: self.n_features])
        return Gather(selected), Scale(np.zeros(len(selected)), fitted["scales"][selected] ** self.strength)


class LearnedMetric(GradientMetric):
    """Scales the important directions. Choose it when the class depends on combinations of features.

    This is the recursive feature machine (Radhakrishnan et al., 2024) with a full metric. `fit` returns its
    eigenvectors `axes`, of shape (features, directions), and their `scales`, of shape (directions,).

    Parameters
    ----------
    n_features : int or None, default=None
        The number of directions to keep, by decreasing scale. If None, all.
    rounds : int, default=2
        The number of iterations of fitting and rescaling.
    strength : float, default=1.0
        The exponent of the learned scales.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import LearnedMetric
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 4))
    >>> Y = np.column_stack([X[:, 2] < 0, X[:, 2] >= 0])
    >>> reducer = LearnedMetric(n_features=2)
    >>> reducer.transform(X, reducer.fit(X, 2.0 * Y - 1, rng)).shape
    (200, 2)
    """

    name = "learned_metric"
    takes_numbers = True

    def fit(self, X: Matrix, Y: Array, rng: Generator) -> Arrays:
        X, targets = _sample_and_center(X, Y, rng)
        # Gradients are in the row space, whose dimension is lower if there are fewer rows than features.
        span = compute_principal_axes(X)[1]
        Z, axes, scales = X @ span, np.eye(span.shape[1]), np.ones(span.shape[1])
        for _ in range(self.rounds):
            projection = axes * scales
            outer_product = sum(J.T @ J for J in _iter_output_gradients(Z @ projection, targets))
            values, axes = np.linalg.eigh(projection @ outer_product @ projection.T)
            selected = np.flatnonzero(values >= min(1e-10 * values[-1], values[-1]))[::-1]
            axes, scales = axes[:, selected], _normalize_scales(np.sqrt(np.abs(values[selected])))
        return {"axes": normalize_signs(span @ axes, X), "scales": scales}

    def plain_steps(self, fitted: Arrays) -> tuple[Step, ...]:
        return (Project((fitted["axes"] * fitted["scales"] ** self.strength)[:, : self.n_features]),)


def _sample_and_center(X: Array, Y: Array, rng: Generator) -> tuple[Array, Array]:
    """Return centered rows, and the leading principal components of their targets, which preserve Σ J Jᵀ."""
    rows = sample_rows(len(X), MAX_METRIC_ROWS, rng)
    targets = Y[rows] - Y[rows].mean(axis=0)
    return X[rows] - X[rows].mean(axis=0), targets @ compute_principal_axes(targets)[1][:, :MAX_OUTPUTS]


def _normalize_scales(scales: Array) -> Array:
    return np.asarray(scales / scales.max()) if scales.max() > 0 else np.ones_like(scales)


def _iter_output_gradients(X: Array, targets: Array) -> Iterator[Array]:
    """Fit kernel ridge regression, and yield the gradient of each output, (rows, features), up to scale."""
    distances = np.sqrt(squared_distances(X, X))
    distances /= 2 * np.sqrt(np.mean(distances**2)) or 1.0
    kernel = np.exp(-distances)
    # ∇f(x_i) ∝ Σ_j α_j (x_j − x_i) k_ij / d_ij, excluding coincident rows, where the kernel has a cusp
    coefficients = np.divide(kernel, distances, np.zeros_like(kernel), where=distances > 1e-5)
    kernel.flat[:: len(X) + 1] = KERNEL_DIAGONAL
    factor = scipy.linalg.cho_factor(kernel.T, overwrite_a=True, check_finite=False)
    alphas = scipy.linalg.cho_solve(factor, targets)
    # Process the outputs in blocks, to amortize each pass over the kernel matrix.
    X = np.column_stack([X, np.ones(len(X))])
    for outputs in iter_slices(alphas.shape[1], 512 // X.shape[1]):
        weighted = alphas[:, outputs, None] * X[:, None]
        for sums in (coefficients @ weighted.reshape(len(X), -1)).reshape(weighted.shape).transpose(1, 0, 2):
            yield sums[:, :-1] - sums[:, -1:] * X[:, :-1]
