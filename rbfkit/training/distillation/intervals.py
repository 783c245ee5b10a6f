"""A student's predictive distribution, which obeys the five-row rule.

A student's error is its teacher's, whose distribution was calibrated on held-out labels, plus its difference
from the teacher. The difference needs no label, and so is measured on new synthetic rows: the probes.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import special

from rbfkit.data.disclosure import MIN_SUPPORT, count_support, microaggregate
from rbfkit.data.features import MISSING_CODE, UNSEEN_CODE, Features
from rbfkit.network.compact_posterior import CompactPosterior
from rbfkit.network.distribution import PredictiveDistribution
from rbfkit.network.model import Model
from rbfkit.network.network import Network
from rbfkit.network.random_effects import CategoryEffect
from rbfkit.numerics.arrays import Array, concatenate_matrices
from rbfkit.numerics.normal_equations import compute_moments
from rbfkit.preprocessing.encoders.target_mean import UNSEEN_ROW
from rbfkit.training.conformal import (
    MIN_RELATIVE_ERROR,
    NOVELTY_QUANTILE,
    add_normal_tails,
    clip_gross_errors,
)
from rbfkit.training.distillation import probes
from rbfkit.training.distillation.splicing import splice_singletons
from rbfkit.training.distillation.student_training import TransferSet
from rbfkit.training.partition import get_support_groups

ORDINARY_PROBES, DISTANT_PROBES = 800, 100
PROBES_PER_COLUMN, MAX_COLUMN_PROBES = 32, 400  # past the range, and again with an unseen category
MIN_LANDMARKS, MAX_LANDMARKS, NODES_PER_LANDMARK = 2, 12, 4
ORDINARY_DISTANCE_QUANTILE = 0.9
RIDGE_PER_ROW = 0.01
VARIANCE_STEPS = 60
SIMULATED_ERROR_COUNT = 20_000
NORMAL_SCORES = np.linspace(-3, 3, 25)


@dataclass(frozen=True)
class _Comparison:
    """A student and its teacher on some rows. Arrays are (rows, outputs)."""

    features: Features
    differences: Array  # the teacher's outputs less the student's
    noise_stds: Array  # of the teacher
    posterior_stds: Array

    @classmethod
    def from_models(cls, teacher: Model, student: Network, features: Features, is_rare: Array) -> Self:
        """The outputs in the mask `is_rare` get constants, since their errors would locate the rare rows."""
        outputs, posterior_stds, stds = teacher.predict_distribution(features)
        noise_stds = np.sqrt(np.square(stds) - np.square(posterior_stds)).clip(1e-6 * stds, None)
        differences = np.where(is_rare, 0, outputs - student.compute_outputs(features))
        scales = (np.where(is_rare, np.median(s, axis=0), s) for s in (noise_stds, posterior_stds))
        return cls(features, differences, *scales)

    @property
    def function_variances(self) -> Array:
        """The student's expected squared error, without the noise."""
        return np.asarray(np.square(self.differences) + np.square(self.posterior_stds))


def distill_distribution(
    teacher: Model, student: Network, transfer: TransferSet, is_rare: Array, rng: Generator
) -> PredictiveDistribution:
    """Return the distribution of the errors of `student`, whose outputs in `is_rare` are constant."""
    assert teacher.distribution
    sample, group_codes = transfer.sample, get_support_groups(transfer.sample)
    X = student.preprocess(sample.features)
    posterior = _initialize_posterior(transfer, X, len(student.nodes), rng)
    sources = rng.choice(len(sample), ORDINARY_PROBES, p=sample.row_weights / sample.row_weights.sum())
    rows = probes.sample_new_rows(sample.features, posterior.to_coordinates(X), group_codes, sources, rng)
    rows = splice_singletons(rows, sample.features, group_codes, rng)
    ordinary = _Comparison.from_models(teacher, student, rows, is_rare)
    network, log_scale_bounds, noise_stds = _fit_noise(student, ordinary)
    output_stds = microaggregate(transfer.sample_outputs, group_codes).std(axis=0)
    target_stds = np.hypot(output_stds, np.median(noise_stds, axis=0))

    categorical = np.intersect1d(rows.find_columns("categorical"), student.find_used_columns()).tolist()
    masks = {column: _mask_unseen_categories(sample.features, column, group_codes) for column in categorical}
    unusual_rows = _sample_unusual_rows(student, rows, sample.features, group_codes, categorical, rng)
    unusual = _Comparison.from_models(teacher, student, unusual_rows, is_rare)
    posterior, effects = _fit_posterior(posterior, masks, student, ordinary, unusual, target_stds)

    variances = posterior.compute_variances(student.preprocess(rows))
    variances = sum((effect.compute_variances(rows) for effect in effects), variances)
    stds = np.sqrt(np.square(noise_stds) + variances)
    return PredictiveDistribution(
        network,
        log_scale_bounds,
        target_stds,
        *_simulate_quantiles(teacher.distribution, len(sample), ordinary, stds),
        variance_factors=np.outer([1.0, 0.0], np.ones(len(target_stds))),
        category_effects=effects,
        reference_stds=np.sqrt(np.quantile(variances, NOVELTY_QUANTILE, axis=0)),
        compact_posterior=posterior,
    )


def _initialize_posterior(
    transfer: TransferSet, X: Array, node_count: int, rng: Generator
) -> CompactPosterior:
    """Return a posterior without weights, given the preprocessed rows `X` of the transfer set's sample."""
    scales = transfer.metric_factors
    count = int(np.clip(node_count // NODES_PER_LANDMARK, MIN_LANDMARKS, MAX_LANDMARKS))
    centers = transfer.initialize_nodes(len(transfer.group_codes), count, rng).centers
    feature_range, offsets = transfer.features.compute_range()[:, : len(scales)], centers.mean(axis=0)
    landmarks, feature_range = (centers - offsets) * scales, (feature_range - offsets) * scales
    return CompactPosterior(offsets, scales, landmarks, 0.0, feature_range, np.empty(0))


def _fit_noise(student: Network, ordinary: _Comparison) -> tuple[Network, Array, Array]:
    """Fit the teacher's log noise on the student's design. Return the network, its range and the stds."""
    design, log_stds = student.build_design(ordinary.features), np.log(ordinary.noise_stds)
    moments = compute_moments(design, log_stds, np.ones(len(log_stds)))
    weights = np.linalg.solve(
        moments.gram + RIDGE_PER_ROW * len(log_stds) * np.eye(design.shape[1]), moments.cross
    )
    fitted = design.matmul(weights)
    bounds = np.quantile(fitted, [1 - NOVELTY_QUANTILE, NOVELTY_QUANTILE], axis=0)
    fitted = fitted.clip(*bounds)
    bias = np.log(np.exp(2 * (log_stds - fitted)).mean(axis=0)) / 2
    return replace(student, weights=weights, bias=bias), bounds + bias, np.exp(fitted + bias)


def _mask_unseen_categories(features: Features, column: int, group_codes: Array) -> Array:
    """Return (2 + categories, 1): whether a category lacks support, so that it counts as unseen."""
    size = len(features.columns[column].dictionary) - MISSING_CODE
    support = count_support(features.get_codes(column) - MISSING_CODE, group_codes, size)[:size]
    support[UNSEEN_ROW] = 0
    return (support < MIN_SUPPORT)[:, None]


def _sample_unusual_rows(
    student: Network,
    rows: Features,
    real: Features,
    group_codes: Array,
    categorical: list[int],
    rng: Generator,
) -> Features:
    """Return variants of the probes `rows`: between clusters, past a range, and with an unseen category."""

    def sample_rows(column_count: int) -> Features:
        return rows.take(
            rng.integers(len(rows), size=min(PROBES_PER_COLUMN * column_count, MAX_COLUMN_PROBES))
        )

    parts = [probes.mix_distant_rows(rows.take(slice(DISTANT_PROBES)), rng)]
    features = student.find_used_features(slice(student.nodes.centers.shape[1]))
    numeric = np.intersect1d(real.numeric_indices, student.encoder.find_source_columns(features))
    if len(numeric):
        parts.append(probes.move_past_range(sample_rows(len(numeric)), numeric, real, group_codes, rng))
    if categorical:
        sample = sample_rows(len(categorical))
        parts.append(probes.replace_values(sample, np.resize(categorical, len(sample)), UNSEEN_CODE))
    return rows.with_values(concatenate_matrices([part.values for part in parts], axis=0))


def _fit_posterior(
    posterior: CompactPosterior,
    unseen_masks: dict[int, Array],
    student: Network,
    ordinary: _Comparison,
    unusual: _Comparison,
    target_stds: Array,
) -> tuple[CompactPosterior, tuple[CategoryEffect, ...]]:
    """Fit the weights of `posterior`, and the variance of an unseen category in each of `unseen_masks`."""
    values = concatenate_matrices([ordinary.features.values, unusual.features.values], axis=0)
    features = ordinary.features.with_values(values)
    X = student.preprocess(features)
    r2 = posterior.compute_nearest_r2(posterior.to_coordinates(X[:ORDINARY_PROBES]))
    posterior = replace(posterior, max_ordinary_r2=float(np.quantile(r2, ORDINARY_DISTANCE_QUANTILE)))
    effects = [CategoryEffect(column, mask, np.ones(1)) for column, mask in unseen_masks.items()]
    indicators = [effect.compute_variances(features) for effect in effects]
    basis = np.hstack([np.ones((len(X), 1)), posterior.compute_basis(X), *indicators])
    variances = np.vstack(
        [np.square(clip_gross_errors(np.sqrt(ordinary.function_variances))), unusual.function_variances]
    )
    weights = _fit_variance_weights(basis, variances / np.square(target_stds)) * np.square(target_stds)
    weights, effect_variances = np.split(weights, [len(weights) - len(effects)])
    pairs = zip(effects, effect_variances, strict=True)
    return replace(posterior, weights=weights), tuple(replace(effect, variances=v) for effect, v in pairs)


def _fit_variance_weights(basis: Array, squared_errors: Array) -> Array:
    """Return the non-negative weights that maximize the Gaussian likelihood, with variances basis @ weights.

    The updates are multiplicative. A basis function that is 0 on every row gets the weight 1.
    """
    min_variance = MIN_RELATIVE_ERROR**2
    squared_errors, is_active = np.maximum(squared_errors, min_variance), basis.max(axis=0) > 1e-12
    active = basis[:, is_active]
    weights = active.T @ squared_errors / np.square(active).sum(axis=0)[:, None] / active.shape[1]
    for _ in range(VARIANCE_STEPS):
        precisions = 1 / (active @ weights + min_variance)
        weights *= active.T @ (squared_errors * precisions**2) / (active.T @ precisions)
    all_weights = np.ones((len(is_active), squared_errors.shape[1]))
    all_weights[is_active] = np.maximum(weights, min_variance)
    return all_weights


def _simulate_quantiles(
    teacher: PredictiveDistribution, row_count: int, ordinary: _Comparison, stds: Array
) -> tuple[Array, Array]:
    """Return normal scores, and the quantiles of the student's errors over its `stds`, (rows, outputs)."""
    rows = np.arange(SIMULATED_ERROR_COUNT) % len(stds)
    draws = np.random.default_rng(0).standard_normal(len(rows))
    normal_scores, quantiles = _average_quantiles(teacher, row_count)
    errors = np.transpose([np.interp(draws, normal_scores, column) for column in quantiles.T])
    errors *= np.hypot(ordinary.noise_stds, ordinary.posterior_stds)[rows]
    errors += clip_gross_errors(ordinary.differences)[rows]
    return add_normal_tails(
        NORMAL_SCORES, np.quantile(errors / stds[rows], special.ndtr(NORMAL_SCORES), axis=0)
    )


def _average_quantiles(teacher: PredictiveDistribution, row_count: int) -> tuple[Array, Array]:
    """A knot may be one row's error, so drop the most extreme, and average the others in bins."""
    knots = np.column_stack([teacher.normal_scores, teacher.error_quantiles])
    max_score = special.ndtri(max(1 - MIN_SUPPORT / 2 / row_count, 0.5))
    knots = knots[np.abs(knots[:, 0]) <= max(max_score, np.abs(knots[:, 0]).min())]
    bin_size = 1 if teacher.compact_posterior else MIN_SUPPORT  # a student's knots are no row's errors
    means = np.array([part.mean(axis=0) for part in np.array_split(knots, max(len(knots) // bin_size, 1))])
    return add_normal_tails(means[:, 0], means[:, 1:])
