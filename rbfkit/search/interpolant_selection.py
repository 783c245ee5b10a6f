"""Recognizes a noise-free function on few rows, where the inner folds cannot.

An interpolant's error falls steeply with each row. On two thirds of the rows it may be no better than a
smoother, and averaging the two then discards most of its accuracy, and its certainty at the samples.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rbfkit.gp.optimization import MAX_NEGLIGIBLE_NOISE
from rbfkit.network.posterior import sum_layers
from rbfkit.numerics.cholesky import compute_cholesky, invert_from_cholesky
from rbfkit.numerics.steps import apply_steps
from rbfkit.training.context import FitContext
from rbfkit.training.pipeline import compute_held_out_outputs, fit_ensemble
from rbfkit.training.spec import NetworkSpec

MAX_ROWS, MIN_ROWS_PER_COLUMN = 300, 8  # with fewer rows, a learned kernel can interpolate noise
MAX_ERROR_RATIO = 0.6  # of its leave-one-out error to the best inner error


def select_interpolant(specs: Sequence[NetworkSpec], inner: Sequence[FitContext]) -> NetworkSpec | None:
    """Return any of `specs`, which are sorted by loss, that interpolates and is far better than the first."""
    context = inner[0].parent
    if not context or not context.train.task.can_be_noise_free:
        return None
    train, best = context.train, specs[0]
    are_rows_independent = train.split_groups is None and train.time_ranks is None
    if (
        not are_rows_independent
        or not MIN_ROWS_PER_COLUMN * len(train.features.columns) <= len(train) <= MAX_ROWS
    ):
        return None
    kernels = [s for s in specs if s.learn and s.is_double_precision and s.link == best.link]
    errors = [_compute_loo_error(spec, context, inner) for spec in kernels]
    outputs = np.concatenate([compute_held_out_outputs(best, fold) for fold in inner])
    Y = np.concatenate([fold.test.Y for fold in inner if fold.test])
    inner_errors = (train.task.encode_targets(Y, best.link).raw_targets - outputs) / context.encode_targets(
        best.link
    ).scale
    if min(errors, default=np.inf) < MAX_ERROR_RATIO * np.sqrt(np.mean(np.square(inner_errors))):
        return kernels[int(np.argmin(errors))]
    return None


def _compute_loo_error(spec: NetworkSpec, context: FitContext, inner: Sequence[FitContext]) -> float:
    """Return the standardized leave-one-out RMSE (Rasmussen and Williams, 2006, equation 5.12).

    It is infinite unless every row is a center and the learned noise is negligible.
    """
    fit = fit_ensemble(spec, context, inner)[0][0]
    network, prior, row_weights = fit.network, fit.prior, context.train.row_weights
    if len(network.nodes) < len(row_weights) or prior.ridge > MAX_NEGLIGIBLE_NOISE * row_weights.mean():
        return np.inf
    assert prior.amplitudes is not None
    X = apply_steps(network.steps, fit.encoded_train)
    layers = [replace(layer, nodes=replace(layer.nodes, centers=X)) for layer in network.layers]
    K = sum_layers([layer.compute_norm_matrix() for layer in layers], prior.amplitudes) + 1
    for linear in network.terms[len(layers) :]:
        K += linear.compute_design(X) @ linear.compute_design(X).T
    inverse = invert_from_cholesky(np.tril(compute_cholesky(K, prior.ridge / row_weights)))
    errors = inverse @ context.encode_targets(spec.link).targets / inverse.diagonal()[:, None]
    return float(np.sqrt(np.mean(np.square(errors))))
