"""The errors that an updated model would make on the rows of its batch, had it not learned their group."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from rbfkit.dataset.dataset import Dataset
from rbfkit.gp.likelihoods.student_t import compute_relative_precisions
from rbfkit.network.network import Network
from rbfkit.numerics.arrays import Array, iter_slices
from rbfkit.training.posterior import regularize_factor
from rbfkit.training.sufficient_statistics import TiedDesign

BLOCK_ROWS = 2048
MIN_EIGENVALUE = 1e-10  # of the identity less the hat matrix
MIN_REWEIGHTED_EIGENVALUE = 0.02  # a Student-t's weights are only close to those in the factor


class HeldOutErrors(NamedTuple):
    errors: Array  # (rows, outputs)
    lost_variances: Array  # (rows, 1): what holding out adds to the posterior variance, over the noise's


def compute_held_out_errors(
    before: Network, after: Network, batch: Dataset, targets: Array, rows: Array, group_codes: Array
) -> HeldOutErrors:
    """Return the leave-one-group-out errors of `after` on the `rows` of `batch`, which have `group_codes`.

    With the hat matrix S and the residuals r, a group's errors are (I − S)⁻¹ r. Not every update is the
    least-squares optimum, so only the optimum's increase over its residuals is added to the actual ones.
    """
    statistics, weights, min_eigenvalue = after.sufficient_statistics, batch.row_weights, MIN_EIGENVALUE
    assert statistics
    blocks = list(iter_slices(len(batch), BLOCK_ROWS))

    def compute_errors(network: Network) -> Array:
        return np.concatenate([targets[b] - network.compute_outputs(batch.features.take(b)) for b in blocks])

    errors = compute_errors(after)
    if statistics.noise_scales is not None:
        weights = weights * compute_relative_precisions(
            errors + statistics.bias_shift, statistics.noise_scales
        )
        min_eigenvalue = MIN_REWEIGHTED_EIGENVALUE
    R, roots = regularize_factor(statistics), np.sqrt(weights)[:, None]

    def compute_design(block: Array | slice) -> Array:
        tied = TiedDesign(after.build_design(batch.features.take(block)), statistics.amplitudes)
        return np.hstack([roots[block], roots[block] * tied.compute_block(slice(None))])

    prior_errors = roots * compute_errors(before)
    gradient = sum(compute_design(block).T @ prior_errors[block] for block in blocks)
    Z = solve_triangular(R, compute_design(rows).T, trans="T", check_finite=False).T  # S = Z Zᵀ
    residuals = prior_errors[rows] - Z @ solve_triangular(R, gradient, trans="T", check_finite=False)
    leverages = np.square(Z).sum(axis=1, keepdims=True)
    inflations = 1 / np.maximum(1 - leverages, min_eigenvalue)
    held_out = residuals * inflations
    for code in np.flatnonzero(np.bincount(group_codes) > 1):
        members = np.flatnonzero(group_codes == code)
        U, singular_values, _ = np.linalg.svd(Z[members], full_matrices=False)
        scaled = U * (1 / np.maximum(1 - singular_values**2, min_eigenvalue) - 1)
        held_out[members] = residuals[members] + scaled @ (U.T @ residuals[members])
        inflations[members, 0] = 1 + (scaled * U).sum(axis=1)
    lost_variances = np.maximum(inflations - 1 - leverages, 0) / roots[rows] ** 2
    return HeldOutErrors(errors[rows] + (held_out - residuals) / roots[rows], lost_variances)
