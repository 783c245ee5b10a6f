"""The interface between a likelihood and the solvers.

A likelihood replaces each row by a site: a pseudo-target with its own Gaussian noise variance. The solvers
solve the weighted least-squares problem of the sites and, unless the likelihood is conjugate, recompute the
sites from that fit and repeat. Expectation propagation, Laplace's method and iteratively reweighted least
squares all have this form.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from rbfkit.numerics.arrays import Array
from rbfkit.tasks.base import Task, TaskKind

SITE_DAMPING = 0.2  # the weight of the old sites; an undamped parallel update overshoots
INITIAL_VARIANCE = 0.5  # of a latent function, before the first fit
MAX_LOO_VARIANCE = 1e3


class Sites(NamedTuple):
    """A Gaussian approximation of each row's likelihood."""

    targets: Array  # (rows, functions)
    noise_variances: Array  # (rows,), already divided by the row weights

    def compute_loo_means(self, alphas: Array, loo_variances: Array) -> Array:
        """Return the leave-one-out means. `alphas`, (rows, 1), is (K + diag(noise_variances))⁻¹ targets."""
        return np.asarray(self.targets[:, 0] - alphas[:, 0] * (loo_variances + self.noise_variances))


@dataclass(frozen=True)
class Likelihood(ABC):
    """The likelihood of the training targets given the latent functions.

    There is one latent function per output, or a single one for two classes. Latent values and pseudo-targets
    are relative to `prior_means`. A subclass sets `description` and `task_kinds`, implements `compute_sites`,
    and is listed in `LIKELIHOODS`. The other defaults suit real-valued targets and the identity link.
    """

    targets: Array  # (rows, functions)
    row_weights: Array  # (rows,), with mean 1 over all training rows
    prior_means: Array  # (functions,)
    output_matrix: Array  # (functions, outputs): the linear map from latent values to network outputs

    description: ClassVar[str]  # a noun phrase for the report's methods section
    task_kinds: ClassVar[tuple[TaskKind, ...]]
    is_conjugate: ClassVar[bool] = False  # whether the sites are independent of the fit
    # Whether the site variances scale with the kernel's noise variance, which is learned or set by `ridge`.
    has_noise_variance: ClassVar[bool] = True
    is_robust: ClassVar[bool] = False  # whether the sites keep the targets, and give outliers less weight
    min_loo_variance: ClassVar[float] = 1e-3
    mean_log_amplitudes: ClassVar[tuple[float, float]] = (-0.5, -2.0)  # of the first and the last layer
    max_cholesky_rows: ClassVar[int] = 1000  # conjugate gradients are faster above this row count

    @classmethod
    def from_targets(cls, targets: Array, row_weights: Array, task: Task) -> Self:
        """Return the likelihood of the task's encoded `targets`, of shape (rows, outputs)."""
        output_matrix = np.array([[-1.0, 1.0]]) if task.is_binary else np.eye(targets.shape[1])
        function_targets = targets[:, -len(output_matrix) :]
        return cls.from_function_targets(function_targets, row_weights / row_weights.mean(), output_matrix)

    @classmethod
    def from_function_targets(cls, targets: Array, row_weights: Array, output_matrix: Array) -> Self:
        """Apply the link. By default, center each column of `targets` and scale all by one factor."""
        mean = row_weights @ targets / len(row_weights)
        scale = float(np.sqrt(np.mean(row_weights @ (targets - mean) ** 2) / len(row_weights)))
        scale = scale if scale > 1e-12 else 1.0
        return cls((targets - mean) / scale, row_weights, mean / scale, scale * output_matrix)

    def take(self, rows: Array | slice) -> Self:
        """Return the likelihood of `rows`, with the same prior means."""
        return replace(self, targets=self.targets[rows], row_weights=self.row_weights[rows])

    def take_sample(self, rows: Array | slice) -> Self:
        """Return the likelihood of the sample on which a kernel is learned. It may refit the prior means."""
        return self.take(rows)

    def split_functions(self) -> list[Self]:
        """Return one likelihood per linear system: by default, one per latent function."""
        columns = [slice(index, index + 1) for index in range(self.targets.shape[1])]
        return [
            type(self)(self.targets[:, c], self.row_weights, self.prior_means[c], self.output_matrix[c])
            for c in columns
        ]

    @abstractmethod
    def compute_sites(self, noise_variance: float, means: Array | float, variances: Array | float) -> Sites:
        """Return the sites of one element of `split_functions()`, given the current fit.

        `noise_variance` is the kernel's. `means` and `variances`, scalars or of shape (rows,), describe the
        latent function at each row, given the other rows.
        """

    def compute_initial_sites(self, noise_variance: float) -> Sites:
        """Return the sites before the first fit."""
        return self.compute_sites(noise_variance, 0.0, INITIAL_VARIANCE)

    def compute_sparse_sites(self, noise_variance: float, means: Array) -> Sites:
        """Return the sites given the posterior `means` of a fit with fewer centers than rows."""
        return self.compute_sites(noise_variance, means, 0.0)

    def compute_mean_offset(self, means: Array, is_nonnegative: bool) -> float:
        """Return the target's mean minus the latent function, whose fitted values are `means`, (rows,).

        It is called if `is_robust`. `is_nonnegative` describes the target before its encoding.
        """
        return 0.0

    def compute_loo_variances(self, inverse_diagonal: Array, sites: Sites) -> Array:
        """Return the latent leave-one-out variances from the diagonal of (K + diag(noise_variances))⁻¹.

        See Rasmussen and Williams (2006), equation 5.12.
        """
        variances = 1 / np.maximum(inverse_diagonal, 1e-12) - sites.noise_variances
        return np.asarray(np.clip(variances, self.min_loo_variance, MAX_LOO_VARIANCE))

    def update_sites(self, noise_variance: float, sites: Sites, alphas: Array, loo_variances: Array) -> Sites:
        """Return the sites after one damped update of their natural parameters."""
        loo_means = sites.compute_loo_means(alphas, loo_variances)
        proposed = self.compute_sites(noise_variance, loo_means, loo_variances)
        new_precisions = (1 - SITE_DAMPING) / proposed.noise_variances
        old_precisions = SITE_DAMPING / sites.noise_variances
        precisions = new_precisions + old_precisions
        targets = new_precisions[:, None] * proposed.targets + old_precisions[:, None] * sites.targets
        return Sites(targets / precisions[:, None], 1 / precisions)
