"""Resolves `likelihood: auto` from the held-out errors of a reference network."""

from collections.abc import Sequence

import numpy as np

from rbfkit.numerics.threads import limit_blas_threads
from rbfkit.training.context import FitContext
from rbfkit.training.pipeline import compute_held_out_outputs
from rbfkit.training.spec import NetworkSpec

GAUSSIAN_MEDIAN_DEVIATION = 0.6745  # in standard deviations
MIN_TAIL_RATIO = 1.4  # of the errors' standard deviation to that which their median deviation implies
MAX_POINT_MASS = 0.25  # Student's t collapses onto a value that many rows share, such as an amount's zero


def select_likelihood(reference: NetworkSpec, folds: Sequence[FitContext]) -> str:
    """Return `student_t` if the errors of `reference` on the `folds` are heavy-tailed, else `gaussian`."""
    task = folds[0].train.task
    if task.kind != "regression":
        return "gaussian"
    Y = np.concatenate([fold.test.Y for fold in folds if fold.test])
    if any(np.unique(y, return_counts=True)[1].max() > MAX_POINT_MASS * len(y) for y in Y.T):
        return "gaussian"
    with limit_blas_threads():
        outputs = np.concatenate([compute_held_out_outputs(reference, fold) for fold in folds])
    errors = task.encode_targets(Y, reference.link).raw_targets - outputs
    robust_stds = np.median(np.abs(errors - np.median(errors, axis=0)), axis=0) / GAUSSIAN_MEDIAN_DEVIATION
    is_heavy_tailed = errors.std(axis=0) > MIN_TAIL_RATIO * robust_stds
    return "student_t" if is_heavy_tailed.mean() >= 0.5 else "gaussian"
