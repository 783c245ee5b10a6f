"""The probit likelihood, for one class against the rest (Rasmussen and Williams, 2006, section 3.6)."""

from dataclasses import replace
from typing import Self

import numpy as np
import scipy

from rbfkit.gp.likelihoods.base import Likelihood, Sites
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.output_layer import LOGITS_PER_OUTPUT

LOGITS_PER_PROBIT = 1.7
MIN_SITE_PRECISION = 2e-3


class ProbitLikelihood(Likelihood):
    """P(target | f) = Φ(target · f), for targets of ±1."""

    description = "a probit likelihood"
    task_kinds = ("classification",)
    has_noise_variance = False
    mean_log_amplitudes = (1.2, -1.0)

    @classmethod
    def from_function_targets(cls, targets: Array, row_weights: Array, output_matrix: Array) -> Self:
        # With two classes one function gives both outputs, and their difference is the logit.
        outputs_per_function = output_matrix.shape[1] // len(output_matrix)
        scale = LOGITS_PER_PROBIT / LOGITS_PER_OUTPUT / outputs_per_function
        return cls(targets, row_weights, _fit_prior_means(targets, row_weights), scale * output_matrix)

    def take_sample(self, rows: Array | slice) -> Self:
        sample = self.take(rows)
        return replace(sample, prior_means=_fit_prior_means(sample.targets, sample.row_weights))

    def compute_sites(self, noise_variance: float, means: Array | float, variances: Array | float) -> Sites:
        """Match the moments of the tilted distribution (equations 3.58 and 3.59).

        With `variances` of 0 the sites give a Newton step of Laplace's method.
        """
        signs = self.targets[:, 0]
        std = np.sqrt(1 + variances)
        z = signs * (means + self.prior_means[0]) / std
        hazard = np.exp(-z * z / 2 - np.log(2 * np.pi) / 2 - scipy.special.log_ndtr(z))
        shrinkage = hazard * (z + hazard) / (1 + variances)
        site_variances = 1 / np.maximum(shrinkage / (1 - variances * shrinkage), MIN_SITE_PRECISION)
        targets = means + signs * hazard / std * (site_variances + variances)
        return Sites(targets[:, None], site_variances / self.row_weights)


def _fit_prior_means(targets: Array, row_weights: Array) -> Array:
    """Return the probit of each column's smoothed fraction of positive rows."""
    positive_weights = np.array([row_weights @ (signs > 0) for signs in targets.T])
    return np.asarray(scipy.special.ndtri((positive_weights + 0.5) / (row_weights.sum() + 1)))
