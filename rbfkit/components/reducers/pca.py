"""Principal component analysis."""

import numpy as np
from numpy.random import Generator

from rbfkit.components.contracts import Arrays, Projection
from rbfkit.numerics.arrays import Array, Matrix


class PCA(Projection):
    """Projects on the directions of most variance, ignoring the class. Choose it for correlated features.

    This is principal component analysis (Hotelling, 1933), without whitening.

    Parameters
    ----------
    n_features : int or None, default=None
        The number of components to keep. If None, all with nonzero variance.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import PCA
    >>> X = np.array([[3.0, 4.0], [0.0, 0.0], [-3.0, -4.0]])
    >>> PCA().fit(X, np.ones((3, 1), bool), np.random.default_rng(0))["directions"]
    array([[0.6],
           [0.8]])
    """

    name = "pca"

    def fit(self, X: Matrix, Y: Array, rng: Generator) -> Arrays:
        X = X - X.mean(axis=0)
        return {"directions": normalize_signs(compute_principal_axes(X)[1], X)}


def compute_principal_axes(X: Array) -> tuple[Array, Array]:
    """Return the nonzero eigenvalues of XᵀX / rows, largest first, and their eigenvectors; at least one."""
    is_tall = X.shape[0] >= X.shape[1]
    values, vectors = np.linalg.eigh(X.T @ X if is_tall else X @ X.T)
    if values[-1] <= 0:
        return np.ones(1), np.eye(X.shape[1], 1)
    nonzero = np.flatnonzero(values > 1e-11 * values[-1])[::-1]
    axes = vectors[:, nonzero] if is_tall else X.T @ vectors[:, nonzero] / np.sqrt(values[nonzero])
    return values[nonzero] / len(X), axes


def normalize_signs(directions: Array, X: Array) -> Array:
    """Fix the arbitrary signs of `directions`, so that the first row of the centered `X` projects to ≥ 0."""
    return np.asarray(directions * np.where(X[0] @ directions < 0, -1, 1))
