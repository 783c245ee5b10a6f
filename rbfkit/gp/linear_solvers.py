"""Solvers of (K + diag(noise_variances)) α = targets: direct for few rows, iterative for many."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy.linalg import cho_solve, lapack, solve_triangular

from rbfkit.errors import RbfkitError
from rbfkit.gp.kernel import Kernel, ScaledInputs
from rbfkit.gp.kernel_operator import TiledKernelOperator
from rbfkit.numerics.arrays import Array, iter_slices
from rbfkit.numerics.cholesky import compute_cholesky, invert_from_cholesky
from rbfkit.numerics.distances import order_by_pca_tree
from rbfkit.numerics.threads import map_row_blocks

BLOCK_ROWS = 256
RESIDUAL_TOLERANCE = 0.025  # of the RMS residual, in standard deviations of the noise
MAX_FINAL_RESIDUAL = 0.5  # the same, after `MAX_ITERATIONS`
COARSE_NOISE_VARIANCE = 0.16  # makes the tolerance 1% of standardized targets
MAX_ITERATIONS = 80
MAX_ATTEMPTS = 8  # each with four times the minimum noise variance of the previous one
TILE_CACHE_MAX_ROWS = 30_000  # above it, each iteration recomputes tiles, so a higher rank is faster


class LinearSolver(ABC):
    @abstractmethod
    def solve(self, targets: Array, noise_variances: Array, start: Array | None = None) -> Array:
        """Return α, of shape (rows, outputs). An iterative solver begins at `start`."""

    @abstractmethod
    def estimate_with_diagonal(self, targets: Array, noise_variances: Array) -> tuple[Array, Array]:
        """Return cheap estimates of α and of the diagonal of (K + diag(noise_variances))⁻¹."""


class CholeskySolver(LinearSolver):
    def __init__(self, kernel: Kernel, inputs: ScaledInputs) -> None:
        self._covariance = np.zeros((len(inputs), len(inputs)), inputs.dtype)
        for rows in iter_slices(len(inputs), BLOCK_ROWS):
            self._covariance[rows, : rows.stop] = kernel(inputs[rows], inputs[: rows.stop])

    def solve(self, targets: Array, noise_variances: Array, start: Array | None = None) -> Array:
        return self._solve_factorized(compute_cholesky(self._covariance, noise_variances), targets)

    def estimate_with_diagonal(self, targets: Array, noise_variances: Array) -> tuple[Array, Array]:
        L = compute_cholesky(self._covariance, noise_variances)
        inverse = lapack.get_lapack_funcs("trtri", (L,))(L, lower=True)[0]
        return self._solve_factorized(L, targets), np.einsum("ij,ij->j", inverse, inverse).astype(float)

    @staticmethod
    def _solve_factorized(L: Array, targets: Array) -> Array:
        return np.asarray(cho_solve((L, True), targets.astype(L.dtype), check_finite=False), float)


class ConjugateGradientSolver(LinearSolver):
    """Block conjugate gradients (O'Leary, 1980), in which all outputs share their search directions.

    The preconditioner is U Uᵀ + B, inverted by the Woodbury identity. U Uᵀ is the Nyström approximation from
    a sample of rows (Williams and Seeger, 2001), which captures the broad layer. B is K − U Uᵀ within small
    blocks of neighboring rows, which captures the local layer.

    `is_coarse` is for class targets, which need no close fit even if the noise variance is small. The rank of
    U grows with `output_count`, because each iteration then costs more.
    """

    def __init__(
        self,
        kernel: Kernel,
        inputs: ScaledInputs,
        rng: Generator,
        thread_count: int,
        is_coarse: bool = False,
        output_count: int = 1,
    ) -> None:
        row_count = len(inputs)
        self._min_residual_variance = COARSE_NOISE_VARIANCE if is_coarse else 0.0
        # The layer that varies most between neighbors. It is the last one unless learning has shrunk that.
        local_layer = np.argmax(kernel.amplitudes * [norms.mean() for norms in inputs.squared_norms])
        self._order = order_by_pca_tree(inputs.layer_features[local_layer], BLOCK_ROWS)
        self._kernel, self._inputs, self._thread_count = kernel, inputs[self._order], thread_count
        rank = int(2.5 * row_count**0.5 * min(output_count, 32) ** 0.25)
        rank += max(row_count - TILE_CACHE_MAX_ROWS, 0) // 12
        landmarks = inputs[rng.choice(row_count, min(rank, row_count), replace=False)]
        landmark_covariance = kernel(landmarks, landmarks).astype(float)
        L = compute_cholesky(landmark_covariance, 1e-4 * landmark_covariance.diagonal())
        self._low_rank = np.empty((row_count, len(landmarks)), np.float32)

        def factorize_block(rows: slice) -> Array:
            """Fill these rows of U, and return their block of B."""
            block = self._inputs[rows]
            self._low_rank[rows] = _solve_lower(L, kernel(block, landmarks).T).T
            U = self._low_rank[rows].astype(float)
            return np.asarray(kernel(block, block) - U @ U.T, np.float32)

        self._residual_blocks = list(map_row_blocks(factorize_block, row_count, BLOCK_ROWS, thread_count))

    @cached_property
    def _kernel_operator(self) -> TiledKernelOperator:
        return TiledKernelOperator(self._kernel, self._inputs, self._thread_count, self._low_rank.nbytes)

    def estimate_with_diagonal(self, targets: Array, noise_variances: Array) -> tuple[Array, Array]:
        inverse = self._build_preconditioner(noise_variances[self._order])
        inverse_order = np.argsort(self._order)
        return inverse.matmul(targets[self._order])[inverse_order], inverse.compute_diagonal()[inverse_order]

    def solve(self, targets: Array, noise_variances: Array, start: Array | None = None) -> Array:
        targets, noise_variances = targets[self._order], noise_variances[self._order]
        min_variance = self._kernel_operator.min_noise_variance
        for _ in range(MAX_ATTEMPTS):
            ordered_start = None if start is None else start[self._order]
            alphas = self._run_iterations(targets, np.maximum(noise_variances, min_variance), ordered_start)
            if alphas is not None:
                return np.asarray(alphas[np.argsort(self._order)])
            min_variance = 4 * max(min_variance, float(noise_variances.min()))
        raise RbfkitError(
            f"Conjugate gradients did not converge on {len(targets):,} rows. "
            "Use fewer `hidden_nodes`, or a larger `ridge`."
        )

    def _run_iterations(self, targets: Array, noise_variances: Array, start: Array | None) -> Array | None:
        """Return α, or None if rounding errors exceed the noise variances and make the system unstable."""
        preconditioner = self._build_preconditioner(noise_variances)
        residuals = targets.astype(float)
        alphas = np.zeros_like(residuals) if start is None else start
        if start is not None:
            residuals -= self._kernel_operator.matmul(alphas) + noise_variances[:, None] * alphas
        residual_variances = np.maximum(noise_variances, self._min_residual_variance)[:, None]
        # The search directions P, and A P for the system's matrix A, normalized so that Pᵀ A P = I.
        P = AP = np.empty((len(targets), 0))
        for _ in range(MAX_ITERATIONS):
            if np.mean(residuals**2 / residual_variances) < RESIDUAL_TOLERANCE**2:
                return alphas
            preconditioned = preconditioner.matmul(residuals)
            P = _orthonormalize_columns(preconditioned - P @ (AP.T @ preconditioned))
            AP = self._kernel_operator.matmul(P) + noise_variances[:, None] * P
            eigenvalues, eigenvectors = np.linalg.eigh(P.T @ AP)
            if not (eigenvalues >= noise_variances @ (P @ eigenvectors) ** 2 / 4).all():
                return None
            normalizer = eigenvectors / np.sqrt(eigenvalues)
            P, AP = P @ normalizer, AP @ normalizer
            step_sizes = P.T @ residuals
            alphas += P @ step_sizes
            residuals -= AP @ step_sizes
        return alphas if np.mean(residuals**2 / residual_variances) < MAX_FINAL_RESIDUAL**2 else None

    def _build_preconditioner(self, noise_variances: Array) -> _WoodburyInverse:
        U = self._low_rank
        blocks = list(zip(iter_slices(len(U), BLOCK_ROWS), self._residual_blocks, strict=True))

        def invert_blocks(span: slice) -> tuple[list[Array], Array]:
            """Return the blocks of B⁻¹ within `span`, and their contribution to UᵀB⁻¹U."""
            inverses, whitened_blocks = [], []
            for rows, block in blocks[span.start // BLOCK_ROWS : span.stop // BLOCK_ROWS]:
                L = compute_cholesky(block.astype(float), noise_variances[rows])
                whitened_blocks.append(_solve_lower(L, U[rows]))
                inverses.append(invert_from_cholesky(L))
            whitened = np.vstack(whitened_blocks)
            return inverses, whitened.T @ whitened

        block_inverses = []
        capacitance = np.eye(U.shape[1])
        for inverses, product in map_row_blocks(invert_blocks, len(U), 8 * BLOCK_ROWS, self._thread_count):
            block_inverses += inverses
            capacitance += product
        return _WoodburyInverse(block_inverses, U, compute_cholesky(capacitance, 0.0))


def _solve_lower(L: Array, right_side: Array) -> Array:
    return np.asarray(solve_triangular(L, right_side, lower=True, check_finite=False))


def _orthonormalize_columns(vectors: Array) -> Array:
    """Return an orthonormal basis of the column span. It has fewer columns if outputs sum to a constant."""
    vectors = vectors / (np.linalg.norm(vectors, axis=0) + 1e-300)
    eigenvalues, eigenvectors = np.linalg.eigh(vectors.T @ vectors)
    is_nonzero = eigenvalues > 1e-9
    return np.asarray(vectors @ (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])))


@dataclass(frozen=True)
class _WoodburyInverse:
    """(U Uᵀ + B)⁻¹ = B⁻¹ − B⁻¹U (L Lᵀ)⁻¹ UᵀB⁻¹. U is stored in float32 and used in float64."""

    block_inverses: list[Array]  # the blocks of B⁻¹
    low_rank: Array  # U
    cholesky_factor: Array  # L, with L Lᵀ = I + UᵀB⁻¹U

    def matmul(self, vectors: Array) -> Array:
        projected = sum(U.T @ (inverse @ vectors[rows]) for rows, inverse, U in self._iter_blocks())
        solved = cho_solve((self.cholesky_factor, True), projected, check_finite=False)
        return np.vstack([inverse @ (vectors[rows] - U @ solved) for rows, inverse, U in self._iter_blocks()])

    def compute_diagonal(self) -> Array:
        diagonals = []
        for _, inverse, U in self._iter_blocks():
            correction = _solve_lower(self.cholesky_factor, (inverse @ U).T)
            diagonals.append(inverse.diagonal() - np.einsum("ij,ij->j", correction, correction))
        return np.concatenate(diagonals)

    def _iter_blocks(self) -> Iterator[tuple[slice, Array, Array]]:
        for index, rows in enumerate(iter_slices(len(self.low_rank), BLOCK_ROWS)):
            yield rows, self.block_inverses[index], self.low_rank[rows].astype(float)
