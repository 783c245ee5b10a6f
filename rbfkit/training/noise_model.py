"""The variance of held-out errors, as noise that depends on the row plus multiples of the posterior's.

    variance = noise · exp(hᵀw) + a · posterior variance + b · disagreement + the random effects' variance

The parameters maximize the Gaussian likelihood of the errors under Gaussian priors on w, log a, log b and
the log of the noise (Goldberg, Williams and Bishop, 1998, likewise give the log noise a smooth prior).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import optimize

from rbfkit.numerics.arrays import Array

LOG_FACTOR_PRECISIONS = np.array([0.25, 0.5, 1.0])  # of the noise, the posterior variance, the disagreement
RIDGES = (100.0, 10.0, 1.0, 0.1)  # tried in turn, while the held-out likelihood improves
MAX_LOG_FACTOR, MAX_LOG_NOISE_RATIO = 60.0, 8.0
FOLD_COUNT = 3


@dataclass(frozen=True)
class VarianceProblem:
    """Parameters have shape (3 + columns of `H`, outputs): the three log factors, then w."""

    H: Array  # (rows, columns), centered
    squared_errors: Array  # (rows, outputs)
    components: Array  # (4, rows, outputs): the four terms above, without their factors
    row_weights: Array  # they sum to the effective row count

    @cached_property
    def unit_variances(self) -> Array:
        """(outputs,). They make the loss, and so the optimizer's tolerance, independent of the units."""
        return np.asarray(self.squared_errors.mean(axis=0))

    def take(self, rows: Array) -> Self:
        arrays = {name: getattr(self, name)[rows] for name in ("H", "squared_errors", "row_weights")}
        return replace(self, components=self.components[:, rows], **arrays)

    def compute_terms(self, parameters: Array) -> Array:
        """Return (4, rows, outputs): the terms whose sum is the variance."""
        terms = self.components.copy()
        terms[:3] *= np.exp(parameters[:3, None].clip(-MAX_LOG_FACTOR, MAX_LOG_FACTOR))
        terms[0] *= np.exp((self.H @ parameters[3:]).clip(-MAX_LOG_NOISE_RATIO, MAX_LOG_NOISE_RATIO))
        return terms

    def compute_loss(self, variances: Array) -> float:
        """Return the negative log likelihood, up to a constant."""
        ratios = self.squared_errors / variances
        return float((self.row_weights @ (ratios + np.log(variances / self.unit_variances))).sum() / 2)

    def solve(self, ridge: float, start: Array) -> Array:
        precisions = np.r_[LOG_FACTOR_PRECISIONS, np.full(self.H.shape[1], ridge)][:, None]

        def compute_objective(flat: Array) -> tuple[float, Array]:
            parameters = flat.reshape(start.shape)
            terms = self.compute_terms(parameters)
            variances = terms.sum(axis=0)
            slopes = terms[:3] * (
                self.row_weights[:, None] * (1 - self.squared_errors / variances) / variances
            )
            gradient = np.vstack([slopes.sum(axis=1), self.H.T @ slopes[0]]) / 2 + precisions * parameters
            return self.compute_loss(variances) + np.vdot(precisions * parameters, flat) / 2, gradient.ravel()

        options = {"maxiter": 30, "ftol": 1e-4}
        result = optimize.minimize(
            compute_objective, start.ravel(), jac=True, method="L-BFGS-B", options=options
        )
        return np.asarray(result.x.reshape(start.shape))


def fit_variances(problem: VarianceProblem, folds: Array) -> tuple[Array, Array]:
    """Return the parameters, and each row's variances under those of the other `folds`, (rows, outputs).

    Cross-validation on `folds`, each row's index below `FOLD_COUNT`, selects the ridge.
    """
    start = np.zeros((3 + problem.H.shape[1], problem.squared_errors.shape[1]))
    # The likelihood is too steep for a line search where the variances are far too small.
    ratios = problem.row_weights @ (problem.squared_errors / problem.components.sum(axis=0))
    start[:3] = np.log(np.maximum(ratios / problem.row_weights.sum(), 1))
    parameters = problem.solve(RIDGES[0], start)
    if len(np.unique(folds)) < FOLD_COUNT:
        return parameters, problem.compute_terms(parameters).sum(axis=0)
    splits = [(problem.take(folds != fold), problem.take(folds == fold)) for fold in range(FOLD_COUNT)]
    fits, best = [parameters] * FOLD_COUNT, (np.inf, RIDGES[0], parameters, problem.squared_errors)
    for ridge in RIDGES:
        variances = np.empty(problem.squared_errors.shape)
        for fold, (train, test) in enumerate(splits):
            fits[fold] = train.solve(ridge, fits[fold])
            variances[folds == fold] = test.compute_terms(fits[fold]).sum(axis=0)
        if (loss := problem.compute_loss(variances)) >= best[0]:
            break
        best = loss, ridge, np.mean(fits, axis=0), variances
    _, ridge, parameters, variances = best
    return problem.solve(ridge, parameters), variances
