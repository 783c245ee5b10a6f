"""The Gaussian likelihood: least squares (Rasmussen and Williams, 2006, section 2.2)."""

from typing import Self

from rbfkit.gp.likelihoods.base import Likelihood, Sites
from rbfkit.numerics.arrays import Array


class GaussianLikelihood(Likelihood):
    description = "least-squares output weights"
    task_kinds = ("classification", "regression")
    is_conjugate = True
    max_cholesky_rows = 2000

    def split_functions(self) -> list[Self]:
        """All functions have the same noise variances, so they share one linear system."""
        return [self]

    def compute_sites(self, noise_variance: float, means: Array | float, variances: Array | float) -> Sites:
        return Sites(self.targets, noise_variance / self.row_weights)
