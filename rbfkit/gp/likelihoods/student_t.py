"""Student's t likelihood, as a Gaussian whose precision in each row has a gamma prior.

The sites are those of variational EM (Tipping and Lawrence, 2005): each row keeps its target, and its
precision is the posterior mean given its expected squared residual.
"""

from typing import Self

import numpy as np

from rbfkit.gp.likelihoods.base import SITE_DAMPING, Likelihood, Sites
from rbfkit.numerics.arrays import Array

DEGREES_OF_FREEDOM = 4.0
MEDIAN_ABSOLUTE_RESIDUAL = 0.74  # of that distribution, with unit scale
FIXED_POINT_STEPS = 6
SCALE_PRIOR_ROWS = 4  # so that an outlier in a batch of one row does not set the scale
FENCE_FACTOR = 3  # targets are winsorized this many interquartile ranges beyond the quartiles
MAX_TARGET = 1e6  # in winsorized standard deviations; float32 must hold its square
OUTLIER_RESIDUAL = 7.0  # in median absolute residuals: about five standard deviations of a Gaussian
MIN_SKEWED_RATIO = 1.5  # of the distances from the median to the two outer deciles


class StudentTLikelihood(Likelihood):
    """The kernel's noise variance is the square of the distribution's scale."""

    description = f"a Student-t likelihood with {DEGREES_OF_FREEDOM:g} degrees of freedom"
    task_kinds = ("regression",)
    is_robust = True
    min_loo_variance = 1e-6

    @classmethod
    def from_function_targets(cls, targets: Array, row_weights: Array, output_matrix: Array) -> Self:
        """Standardize each column by its winsorized moments, which outliers do not affect."""
        low, high = np.quantile(targets, [0.25, 0.75], axis=0)
        winsorized = targets.clip(low - FENCE_FACTOR * (high - low), high + FENCE_FACTOR * (high - low))
        winsorized = np.where(np.ptp(winsorized, axis=0) > 0, winsorized, targets)
        mean = np.average(winsorized, axis=0, weights=row_weights)
        scale = np.sqrt(np.average((winsorized - mean) ** 2, axis=0, weights=row_weights))
        scale = np.where(np.ptp(winsorized, axis=0) > 0, scale, 1.0)
        standardized = ((targets - mean) / scale).clip(-MAX_TARGET, MAX_TARGET)
        return cls(standardized, row_weights, mean / scale, scale[:, None] * output_matrix)

    def compute_sites(self, noise_variance: float, means: Array | float, variances: Array | float) -> Sites:
        """Iterate from the leave-one-out residual, which gives the fixed point with the lowest precision."""
        residuals = self.targets[:, 0] - means
        squares = residuals**2 + variances
        for _ in range(FIXED_POINT_STEPS):
            site_variances = noise_variance / _compute_precisions(squares / noise_variance) / self.row_weights
            shrinkage = site_variances / (site_variances + variances)
            squares = (shrinkage * residuals) ** 2 + shrinkage * variances
        return Sites(self.targets, site_variances)

    def compute_sparse_sites(self, noise_variance: float, means: Array) -> Sites:
        precisions = compute_relative_precisions(self.targets - means[:, None], np.sqrt([noise_variance]))
        return Sites(self.targets, noise_variance / precisions / self.row_weights)

    def update_sites(self, noise_variance: float, sites: Sites, alphas: Array, loo_variances: Array) -> Sites:
        """Damp the logs of the variances, since an outlier's must grow by orders of magnitude."""
        loo_means = sites.compute_loo_means(alphas, loo_variances)
        proposed = self.compute_sites(noise_variance, loo_means, loo_variances).noise_variances
        return Sites(self.targets, proposed ** (1 - SITE_DAMPING) * sites.noise_variances**SITE_DAMPING)

    def compute_mean_offset(self, means: Array, is_nonnegative: bool) -> float:
        """Return the mean residual, without the outliers unless they are the tail of a skewed distribution.

        The other rows show which holds: their residuals are skewed, or their targets are a skewed amount.
        """
        targets = self.targets[:, 0]
        residuals = targets - means
        deviations = np.abs(residuals - np.median(residuals))
        is_counted = deviations <= OUTLIER_RESIDUAL * np.median(deviations)
        is_skewed = _is_right_skewed(residuals[is_counted]) or _is_right_skewed(-residuals[is_counted])
        if is_skewed or (is_nonnegative and _is_right_skewed(targets[is_counted])):
            is_counted[:] = True
        return float(np.average(residuals[is_counted], weights=self.row_weights[is_counted]))


def compute_relative_precisions(residuals: Array, scales: Array) -> Array:
    """Return the factor of each row's weight, (rows,), given `residuals` of shape (rows, outputs).

    `scales`, (outputs,), are raised to those of the residuals, so that the error of an unconverged or
    approximate fit does not make every row an outlier.
    """
    prior_rows = np.tile(MEDIAN_ABSOLUTE_RESIDUAL * scales, (SCALE_PRIOR_ROWS, 1))
    observed_scales = np.median(np.vstack([np.abs(residuals), prior_rows]), axis=0) / MEDIAN_ABSOLUTE_RESIDUAL
    return _compute_precisions(np.square(residuals / np.maximum(scales, observed_scales)).mean(axis=1))


def _compute_precisions(standardized_squares: Array) -> Array:
    return (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + standardized_squares)


def _is_right_skewed(values: Array) -> bool:
    """Compare the deciles. Constant `values`, such as an amount's zeros, count as skewed."""
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
    return bool(high - median >= MIN_SKEWED_RATIO * (median - low))
