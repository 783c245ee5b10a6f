"""Calibration of sample weights to known means, as in survey sampling (Deville and Särndal, 1992)."""

import numpy as np
import scipy

from rbfkit.numerics.arrays import Array

HARD_PENALTY, SOFT_PENALTY = 1e6, 1.0
ROWS_PER_HARD_CONSTRAINT = 2


def calibrate_weights(prior: Array, values: Array, means: Array, min_ratio: float) -> Array:
    """Return weights near `prior` under which the columns of `values`, (rows, k), average to `means`.

    The weights sum to 1 and are at least `min_ratio * prior`. They minimize the chi-square distance from
    `prior` plus a penalty on the standardized errors of the means. With too few rows to fit every mean the
    penalty is soft, since the weights would otherwise concentrate on a few rows.
    """
    errors = values - means
    scales = np.abs(errors).max(axis=0, initial=0)
    is_variable = np.ptp(values, axis=0) > 1e-9 * scales
    errors = (errors[:, is_variable] / scales[is_variable]).T
    errors /= np.sqrt(errors**2 @ prior)[:, None]
    is_feasible = len(errors) * ROWS_PER_HARD_CONSTRAINT <= len(prior)
    penalty = HARD_PENALTY if is_feasible else SOFT_PENALTY
    design = np.vstack([np.diag(prior**-0.5), np.sqrt(penalty) * errors, np.full(len(prior), HARD_PENALTY)])
    targets = np.r_[np.sqrt(prior), np.zeros(len(errors)), HARD_PENALTY]
    minimum = min_ratio * prior
    weights = minimum + scipy.optimize.nnls(design, targets - design @ minimum, maxiter=100 * len(prior))[0]
    return np.asarray(weights / weights.sum())
