"""The stage that learns a kernel and maps the rows to the space in which the centers are placed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rbfkit.gp.kernel import Kernel
from rbfkit.gp.optimization import KernelObjective, optimize_adam, optimize_lbfgs
from rbfkit.gp.priors import KernelPrior
from rbfkit.numerics.arrays import Array, check_dense_size, sample_rows, to_dense
from rbfkit.numerics.steps import Gather, Scale, Step, apply_steps
from rbfkit.training.context import FitContext
from rbfkit.training.preprocessing import TransformedData, get_expansion
from rbfkit.training.spec import NetworkSpec

KERNEL_SETTINGS = {"learn", "learn_rows", "prior", "likelihood", "layers", "basis", "local_basis", "linear"}
MAX_SAMPLE_ROWS, MAX_SAMPLE_ELEMENTS = 30_000, 2**24  # of the sample that batches are drawn from
WARM_START_STEP_FRACTION = 1 / 3
MAX_PRUNED_VARIANCE_FRACTION = 2e-3  # of a term's variance, summed over the features that it drops


@dataclass(frozen=True)
class KernelFit:
    steps: tuple[Step, ...]  # applied after the steps of the data that it was learned on
    kernel: Kernel  # on the output features of `steps`
    parameter_ids: Array
    parameters: Array


def make_kernel_key(spec: NetworkSpec, data: TransformedData) -> str:
    return f"{data.key}/{spec.model_dump_json(include=KERNEL_SETTINGS | {'expand', 'ramps'})}"


def learn_kernel(
    spec: NetworkSpec, data: TransformedData, context: FitContext, fold_fits: Sequence[KernelFit]
) -> KernelFit:
    """Learn a kernel on `data`, warm-started from the mean of any `fold_fits` on folds of the same rows."""
    train, rng = context.train, context.make_rng(make_kernel_key(spec, data))
    steps, metadata = get_expansion(spec, data, context)
    feature_count = len(metadata.kinds)
    hint = "Add a reducer, or use fewer `ramps`."
    check_dense_size(len(train), feature_count, "The features of a learned kernel", hint)
    sample_size = max(min(MAX_SAMPLE_ROWS, MAX_SAMPLE_ELEMENTS // feature_count), spec.learn_rows)
    sample = sample_rows(len(train), sample_size, rng)
    X = to_dense(apply_steps(steps, data.train[sample]))
    means, ranges = X.mean(axis=0), np.ptp(X, axis=0)
    ranges = np.where(ranges > 0, ranges, np.inf)
    # After division by its range, a feature of any magnitude fits in float32.
    X = ((X - means) / ranges).astype(np.float64 if spec.is_double_precision else np.float32)
    targets = context.encode_targets(spec.link).targets
    likelihood = spec.likelihood_class.from_targets(targets, train.row_weights, train.task)
    prior = KernelPrior.from_features(
        X, metadata, spec.bases, likelihood.mean_log_amplitudes, spec.linear is not False, spec.prior
    )
    groups = None if train.groups is None else train.groups[sample]
    objective = KernelObjective(prior, X, likelihood.take_sample(sample), groups, len(train))
    warm_starts = [prior.make_warm_start(fit.parameter_ids, fit.parameters) for fit in fold_fits]
    start = np.mean(warm_starts, axis=0) if warm_starts else None
    step_count = spec.learn
    if spec.is_double_precision:
        parameters = optimize_lbfgs(
            objective, start, step_count, spec.learn_rows, rng, train.task.can_be_noise_free
        )
    else:
        # A step updates the sites of one linear system, so several systems need all the steps to converge.
        if warm_starts and len(likelihood.split_functions()) == 1:
            step_count = int(np.ceil(step_count * WARM_START_STEP_FRACTION))
        parameters = optimize_adam(objective, start, step_count, spec.learn_rows, rng)
    tolerance = 0 if spec.is_double_precision else MAX_PRUNED_VARIANCE_FRACTION
    features, factors, kernel = _prune_and_rescale(prior.build_kernel(parameters), X.var(axis=0), tolerance)
    steps = (*steps, Gather(features), Scale(means[features], factors / ranges[features]))
    return KernelFit(steps, kernel, prior.parameter_ids, parameters)


def _prune_and_rescale(kernel: Kernel, variances: Array, tolerance: float) -> tuple[Array, Array, Kernel]:
    """Drop from each term the features that together have at most the fraction `tolerance` of its variance.

    Return the indices of the remaining features, the factors that give them the layers' mean metric, and the
    kernel on the rescaled features.
    """
    weights = np.vstack([kernel.ard_weights, kernel.linear_variances])
    fractions = weights * variances
    fractions /= np.maximum(fractions.sum(axis=1, keepdims=True), 1e-300)
    order = np.argsort(fractions, axis=1)
    cumulative = np.cumsum(np.take_along_axis(fractions, order, 1), axis=1)
    is_relevant = np.empty(fractions.shape, bool)
    np.put_along_axis(is_relevant, order, cumulative > tolerance, 1)
    is_relevant[:-1, fractions[0].argmax()] = True  # every layer needs a feature
    features = np.flatnonzero(is_relevant.any(axis=0))
    mean_weights = np.average(kernel.ard_weights, axis=0, weights=kernel.amplitudes)[features]
    weights = (weights * is_relevant)[:, features] / mean_weights
    kernel = replace(kernel, ard_weights=weights[:-1], linear_variances=weights[-1])
    return features, np.sqrt(mean_weights), kernel
