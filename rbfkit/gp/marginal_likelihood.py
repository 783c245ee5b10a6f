"""The marginal likelihood of a batch of rows, and its gradient in the logs of the kernel's hyperparameters.

With P = (K + diag(noise variances))⁻¹ and α = P T, the gradient of the negative log marginal likelihood in K
is G = (P − ααᵀ) / 2 for each output (Rasmussen and Williams, 2006, equations 5.8 and 5.9). A layer's gradient
in an ARD weight is then Σᵢⱼ Gᵢⱼ slopeᵢⱼ (xᵢ − xⱼ)², which is one matrix product. The matrices are symmetric,
so only the row strips that cover the lower triangle are computed.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve

from rbfkit.gp.kernel import Kernel, ScaledInputs, add_scaled, compute_r2_from_products
from rbfkit.numerics import lapack
from rbfkit.numerics.arrays import Array, iter_slices
from rbfkit.numerics.cholesky import compute_cholesky
from rbfkit.numerics.compiled import compile_lazily
from rbfkit.registry.checked_calls import call_component

STRIP_ROWS = 96


@dataclass(frozen=True)
class BatchPosterior:
    loss: float  # the negative log marginal likelihood, up to a constant
    inverse_covariance: Array  # P; only the lower triangle is valid
    alphas: Array  # (rows, outputs)


class CovarianceBatch:
    """The covariance matrix of a batch, with the intermediate values that its gradient needs."""

    def __init__(self, kernel: Kernel, inputs: ScaledInputs) -> None:
        row_count, linear, dtype = len(inputs), inputs.linear_features, inputs.dtype
        self._kernel, self._inputs = kernel, inputs
        self._strips = [(rows, slice(rows.stop)) for rows in iter_slices(row_count, STRIP_ROWS)]
        self._covariance = np.zeros((row_count, row_count), dtype)
        self._layers: list[list[tuple[Array, Array]]] = []  # r² and the basis values, by strip and layer
        for rows, columns in self._strips:
            strip = linear[rows] @ linear[columns].T
            layers = []
            for layer, basis in enumerate(kernel.bases):
                Z, norms = inputs.layer_features[layer], inputs.squared_norms[layer]
                r2 = compute_r2_from_products(Z[rows] @ Z[columns].T, norms[rows], norms[columns], dtype)
                np.fill_diagonal(r2[:, rows], 0)
                values = call_component(basis, basis, r2).astype(dtype, copy=False)
                add_scaled(strip, values, kernel.amplitudes[layer])
                layers.append((r2, values))
            if inputs.groups is not None:
                strip += kernel.group_variance * (inputs.groups[rows, None] == inputs.groups[columns])
            self._covariance[rows, columns] = strip
            self._layers.append(layers)

    def compute_posterior(self, targets: Array, noise_variances: Array) -> BatchPosterior:
        """Condition on `targets`, of shape (rows, outputs) (Rasmussen and Williams, 2006, algorithm 2.1)."""
        factor = compute_cholesky(self._covariance, noise_variances)
        alphas = cho_solve((factor, True), targets.astype(factor.dtype), check_finite=False)
        loss = np.vdot(alphas, targets) / 2 + targets.shape[1] * np.log(factor.diagonal()).sum()
        lapack.invert_in_place(factor)
        return BatchPosterior(float(loss), np.ascontiguousarray(factor), alphas)

    def compute_gradient(self, posterior: BatchPosterior, noise_slopes: Array) -> Kernel:
        """Return the gradient of the loss in the log of each hyperparameter, in the fields of a `Kernel`.

        `noise_slopes` is the derivative of each row's noise variance in log(kernel.noise_variance).
        """
        kernel, inputs, linear = self._kernel, self._inputs, self._inputs.linear_features
        alphas, P = posterior.alphas, posterior.inverse_covariance
        ard_gradients = [np.zeros(Z.shape[1]) for Z in inputs.layer_features]
        amplitude_gradient = np.zeros(len(kernel.bases))
        linear_gradient = np.zeros(linear.shape[1])
        group_gradient = 0.0
        row_sums = np.zeros((len(kernel.bases), len(inputs)), alphas.dtype)
        for (rows, columns), layers in zip(self._strips, self._layers, strict=True):
            # Each pair of rows occurs once, and accounts for both of its entries in G.
            G = alphas[rows] @ alphas[columns].T
            _fill_lower_gradient(G, P[rows], rows.start, G.dtype.type(alphas.shape[1]))
            linear_gradient += np.einsum("ij,ij->j", G @ linear[columns], linear[rows])
            if inputs.groups is not None:
                group_gradient += G.sum(where=inputs.groups[rows, None] == inputs.groups[columns])
            for layer, (r2, values) in enumerate(layers):
                basis, Z = kernel.bases[layer], inputs.layer_features[layer]
                amplitude_gradient[layer] += np.vdot(G, values)
                slopes = call_component(basis, basis.slope, r2, values).astype(G.dtype)
                _accumulate_distance_gradient(slopes, G, r2, row_sums[layer], rows.start)
                ard_gradients[layer] -= 2 * np.einsum("ij,ij->j", slopes @ Z[columns], Z[rows])
        for layer, Z in enumerate(inputs.layer_features):
            ard_gradients[layer] += row_sums[layer] @ (Z * Z)
        diagonal = alphas.shape[1] * P.diagonal() - np.square(alphas).sum(axis=1)
        return Kernel(
            kernel.bases,
            np.array(ard_gradients) * kernel.amplitudes[:, None],
            amplitude_gradient * kernel.amplitudes,
            linear_gradient[1:] if kernel.linear_variances.any() else kernel.linear_variances,
            group_gradient * kernel.group_variance,
            float(diagonal @ noise_slopes) / 2,
        )


@compile_lazily
def _fill_lower_gradient(outer: Array, inverse: Array, start: int, output_count: float) -> None:
    """Overwrite `outer`, the rows of ααᵀ from `start`, with 2 G below the diagonal, G on it and 0 above."""
    for i in range(len(outer)):
        row, inverse_row = outer[i], inverse[i]
        for j in range(start + i + 1):
            row[j] = output_count * inverse_row[j] - row[j]
        row[start + i] /= 2
        row[start + i + 1 :] = 0


@compile_lazily
def _accumulate_distance_gradient(slopes: Array, G: Array, r2: Array, row_sums: Array, start: int) -> None:
    """Multiply `slopes` by `G` in place, and add each product to the `row_sums` of both of its rows.

    A pair of equal rows contributes 0.
    """
    for i in range(len(G)):
        row, G_row, r2_row = slopes[i], G[i], r2[i]
        for j in range(len(row)):
            row[j] = row[j] * G_row[j] if r2_row[j] > 0 else 0
            row_sums[j] += row[j]
        row_sums[start + i] += row.sum()
