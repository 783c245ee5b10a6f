"""Calibrate a predictive distribution: normalized conformal prediction (Papadopoulos et al., 2008).

Held-out errors divided by their predicted standard deviations are about identically distributed, and their
weighted quantiles give an interval of any coverage.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import special

from rbfkit.components.clusterers.kmeans import KMeans
from rbfkit.components.contracts import Arrays
from rbfkit.data.disclosure import MIN_SUPPORT
from rbfkit.data.features import Column, Features
from rbfkit.dataset.dataset import Dataset
from rbfkit.network.design import DesignMatrix
from rbfkit.network.distribution import Moments, PredictiveDistribution
from rbfkit.network.network import Network
from rbfkit.network.terms import LinearTerm
from rbfkit.numerics.arrays import Array, Matrix, compute_column_range, concatenate_matrices, issparse
from rbfkit.numerics.distances import find_unique_rows, squared_distances
from rbfkit.numerics.steps import Ramps, apply_steps
from rbfkit.training.context import FitContext
from rbfkit.training.noise_model import FOLD_COUNT, MAX_LOG_NOISE_RATIO, VarianceProblem, fit_variances
from rbfkit.training.pipeline import fit_ensemble
from rbfkit.training.spec import NetworkSpec

MAX_NOISE_NODES, ROWS_PER_NODE = 48, 8
OUTPUT_RAMP_COUNT = 8  # the noise often depends on the prediction, as it does for counts
GROSS_ERROR_FRACTION, GROSS_ERROR_FACTOR = 0.01, 3.0
MIN_RELATIVE_ERROR = 1e-12  # of a target's standard deviation
QUANTILE_KNOT_COUNT = 201
NORMAL_PRIOR_ERRORS = 10
MAX_LEVERAGE = 0.98
NOVELTY_QUANTILE = 0.99  # the fraction of ordinary rows with a novelty below 1
MAX_NORMAL_SCORE = 8.0  # the normal score to which the quantiles are extended


@dataclass(frozen=True)
class HeldOutPredictions:
    """What models predict for rows that they were not trained on. Arrays are (rows, outputs)."""

    rows: Dataset
    errors: Array
    moments: Moments
    effect_variances: Array


class _MinSupportKMeans(KMeans):
    """k-means without the centers of under `MIN_SUPPORT` distinct rows, which would disclose those rows."""

    def fit(self, X: Matrix, Y: Array, n_nodes: int, rng: Generator) -> Arrays:
        centers = super().fit(X, Y, n_nodes, rng)["centers"]
        assignments = squared_distances(X[find_unique_rows(X)], centers).argmin(axis=1)
        is_supported = np.bincount(assignments, minlength=len(centers)) >= MIN_SUPPORT
        if not is_supported.any():
            return {"centers": np.asarray(X.mean(axis=0)).reshape(1, -1)}
        return {"centers": centers[is_supported]}


def approximate_loo_outputs(outputs: Array, targets: Array, leverage: float) -> Array:
    """Return approximate leave-one-out outputs: each residual is multiplied by 1 / (1 − `leverage`)."""
    return np.asarray(targets + (outputs - targets) / (1 - min(leverage, MAX_LEVERAGE)))


def fit_distribution(
    held_out: HeldOutPredictions, noise_variances: Array, target_stds: Array, context: FitContext
) -> PredictiveDistribution:
    """Return the distribution of the errors. `noise_variances`, (outputs,), is the networks' own estimate."""
    rows, errors, moments = held_out.rows, held_out.errors, held_out.moments
    weights = rows.row_weights * rows.row_weights.sum() / np.square(rows.row_weights).sum()
    min_variances = np.square(MIN_RELATIVE_ERROR * target_stds)
    noise_variances = np.maximum(noise_variances, min_variances)
    squared_errors = np.maximum(np.square(clip_gross_errors(errors)), min_variances)
    network, H = _build_noise_network(rows, moments.outputs, context)
    means = H.mean(axis=0)
    noise = np.broadcast_to(noise_variances, errors.shape)
    components = np.array([noise, moments.variances, moments.disagreements, held_out.effect_variances])
    problem = VarianceProblem(H - means, squared_errors, components, weights)
    groups = np.arange(len(rows)) if rows.split_groups is None else rows.split_groups
    groups = np.unique(groups, return_inverse=True)[1]
    folds = context.make_rng("noise folds").permutation(groups.max() + 1)[groups] % FOLD_COUNT
    parameters, variances = fit_variances(problem, folds)
    # The factor after which the errors over their standard deviations have a mean square of 1.
    factors = np.average(clip_gross_errors(errors / np.sqrt(variances)) ** 2, axis=0, weights=weights)
    factors = np.maximum(factors, 1e-6)
    log_noise = np.log(factors * noise_variances) + parameters[0]
    log_ratios = (problem.H @ parameters[3:]).clip(-MAX_LOG_NOISE_RATIO, MAX_LOG_NOISE_RATIO)
    distribution = PredictiveDistribution(
        replace(network, weights=parameters[3:] / 2, bias=(log_noise - means @ parameters[3:]) / 2),
        (log_noise + np.array(compute_column_range(log_ratios))) / 2,
        target_stds,
        *compute_error_quantiles(errors / np.sqrt(factors * variances), weights, groups),
        variance_factors=factors * np.exp(parameters[1:3]),
    )
    posterior_variances = distribution.compute_posterior_variances(moments, [held_out.effect_variances])
    reference_variances = np.quantile(posterior_variances, NOVELTY_QUANTILE, axis=0)
    return replace(distribution, reference_stds=np.sqrt(np.maximum(reference_variances, min_variances)))


def clip_gross_errors(errors: Array) -> Array:
    """Clip the few errors, (rows, outputs), that are far beyond all others and would dominate a variance."""
    rank = min(1 + int(GROSS_ERROR_FRACTION * len(errors)), len(errors) - 1)
    limits = GROSS_ERROR_FACTOR * np.sort(np.abs(errors), axis=0)[-1 - rank]
    return np.asarray(errors.clip(-limits, limits))


def _build_noise_network(rows: Dataset, outputs: Array, context: FitContext) -> tuple[Network, Array]:
    """Return a network on the columns and `outputs`, whose weights are yet to be fitted, and its design."""
    features = Features(
        concatenate_matrices([rows.features.values, outputs], axis=1),
        (*rows.features.columns, *(Column(f"output {index}") for index in range(outputs.shape[1]))),
    )
    node_count = max(1, min(MAX_NOISE_NODES, len(rows) // ROWS_PER_NODE))
    spec = NetworkSpec(
        clusterer=_MinSupportKMeans(), hidden_nodes=node_count, min_category_rows=MIN_SUPPORT, link="identity"
    )
    train = replace(rows, features=features, Y=outputs)
    (fit,), _ = fit_ensemble(spec, FitContext(train, context.seed, cache=context.cache))
    network, X = fit.network, apply_steps(fit.network.steps, fit.encoded_train)
    if len(network.terms) > 1 and not issparse(X):
        output_features = len(features.numeric_indices) - 1 - np.arange(outputs.shape[1])
        ramp_count = min(OUTPUT_RAMP_COUNT, node_count)
        edges = np.quantile(X[:, output_features], np.linspace(0, 1, ramp_count + 1), axis=0)
        ends = np.array([edges[:-1].ravel(), edges[1:].ravel()])
        is_rising = ends[1] - ends[0] > 1e-6
        if is_rising.any():
            ramps = Ramps(np.tile(output_features, ramp_count)[is_rising], ends[:, is_rising])
            linear = LinearTerm.from_data(ramps(X), 1.0)
            linear = replace(linear, scales=np.r_[linear.scales[: X.shape[1]], np.ones(is_rising.sum())])
            network = replace(network, steps=(*network.steps, ramps), terms=(*network.layers, linear))
            X = ramps(X)
    return network, DesignMatrix(X, network.terms).compute_block()


def compute_error_quantiles(errors: Array, weights: Array, groups: Array) -> tuple[Array, Array]:
    """Return normal scores and the weighted quantiles of `errors` at them, extended by normal tails.

    `errors` have a mean square of 1. The quantiles of few independent errors are uncertain, so they are
    shrunk toward normal ones, and a new error is taken to follow Student's t where they are normal.
    """
    count = max(_count_independent_errors(errors, weights, groups), 2.0)
    knot_count = min(QUANTILE_KNOT_COUNT, len(errors))
    sample_scores = special.ndtri(1 - 0.5 / max(len(errors), 2)) * np.linspace(-1, 1, max(knot_count, 2))
    quantiles = []
    for column in errors.T:
        order = np.argsort(column)
        probabilities = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
        quantiles.append(np.interp(special.ndtr(sample_scores), probabilities, column[order]))
    scores = special.ndtri(special.stdtr(count - 1, sample_scores / np.sqrt(1 + 1 / count)))
    normal_weight = NORMAL_PRIOR_ERRORS / (NORMAL_PRIOR_ERRORS + count)
    blended = normal_weight * sample_scores + (1 - normal_weight) * np.array(quantiles)
    return add_normal_tails(scores, blended.T)


def _count_independent_errors(errors: Array, weights: Array, groups: Array) -> float:
    """Return the effective sample size, given the weights and the correlation within groups (Kish, 1965)."""
    signs = np.sign(errors - np.median(errors, axis=0))
    group_sums = np.array([np.bincount(groups, weights * column) for column in signs.T])
    variance = max(np.square(group_sums).sum(axis=1).max(), np.square(weights).sum())
    return float(weights.sum() ** 2 / variance)


def add_normal_tails(normal_scores: Array, quantiles: Array) -> tuple[Array, Array]:
    """Extend the `quantiles`, (knots, outputs), with unit slope to ±`MAX_NORMAL_SCORE`."""
    lowest = quantiles[0] - (MAX_NORMAL_SCORE + normal_scores[0])
    highest = quantiles[-1] + (MAX_NORMAL_SCORE - normal_scores[-1])
    return np.r_[-MAX_NORMAL_SCORE, normal_scores, MAX_NORMAL_SCORE], np.vstack([lowest, quantiles, highest])
