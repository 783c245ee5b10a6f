"""Cholesky factorization of covariance matrices that rounding can make slightly indefinite."""

import numpy as np

from rbfkit.errors import RbfkitError
from rbfkit.numerics import lapack
from rbfkit.numerics.arrays import Array


def compute_cholesky(covariance: Array, noise_variances: Array | float) -> Array:
    """Return the Fortran-ordered L with L Lᵀ = covariance + diag(noise_variances).

    Only the lower triangle is read. The relative jitter on the diagonal grows until the factorization
    succeeds.
    """
    diagonal = covariance.diagonal() + noise_variances
    jitter = 30 * np.finfo(covariance.dtype).eps
    while jitter < 100:
        matrix = np.array(covariance, order="F")
        np.fill_diagonal(matrix, np.abs(diagonal) * (1 + jitter))
        if lapack.factorize_in_place(matrix) and np.isfinite(matrix.diagonal()).all():
            return matrix
        jitter *= 10 if jitter > 1e-6 else 100
    raise RbfkitError("The kernel is not positive definite. Use another basis, or scale the features.")


def invert_from_cholesky(cholesky_factor: Array) -> Array:
    """Return both triangles of (L Lᵀ)⁻¹, for the lower Cholesky factor L."""
    lower = cholesky_factor.copy("F")
    lapack.invert_in_place(lower)
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return np.asarray(inverse)
