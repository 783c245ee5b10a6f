"""A regressor's predictive distribution, in the units of the raw outputs.

An error is its standard deviation times a variable whose quantiles were measured on held-out rows. Its
variance is that of the noise, which depends on the row, plus the calibrated posterior variance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from rbfkit.components.contracts import Traced
from rbfkit.data.features import Features
from rbfkit.errors import RbfkitError
from rbfkit.network.compact_posterior import CompactPosterior
from rbfkit.network.design import DesignMatrix
from rbfkit.network.network import Network
from rbfkit.network.random_effects import CategoryEffect, RandomEffect, RangeEffect
from rbfkit.numerics.arrays import Array, concatenate_matrices


class Moments(NamedTuple):
    """An average of networks at some rows, before calibration. Each array is (rows, outputs)."""

    outputs: Array
    variances: Array  # the square of the weighted mean of the networks' posterior standard deviations
    disagreements: Array  # the weighted variance of the networks' outputs


def average_moments(members: Sequence[tuple[Array, Array]], weights: Array) -> Moments:
    """Return the moments of an average, from each network's outputs and variances. It can be traced."""
    pairs = list(zip(members, weights, strict=True))
    mean: Any = sum(outputs * weight for (outputs, _), weight in pairs)
    # The networks share their training rows, so their errors are taken to be perfectly correlated.
    std: Any = sum(np.sqrt(variances) * weight for (_, variances), weight in pairs)
    disagreements: Any = sum(np.square(outputs - mean) * weight for (outputs, _), weight in pairs)
    return Moments(mean, np.square(std), disagreements)


class RowDistributions(NamedTuple):
    """Each array is (rows, outputs)."""

    outputs: Array
    posterior_stds: Array  # of the function
    stds: Array  # of the error, which includes the noise

    def take_outputs(self, indices: Array) -> RowDistributions:
        return RowDistributions(*(array[:, indices] for array in self))


@dataclass(frozen=True)
class CategoryScales:
    """A factor on the variances of the rows of each category that updates added."""

    categories: Array  # (categories, 2): the column and the code of each
    log_factors: Array  # (categories, outputs)
    histories: Array  # (categories, 2, outputs), as in `PredictiveDistribution.scale_history`

    def mask_rows(self, values: Traced) -> Traced:
        """Return (rows, categories), given the columns' values as an array or traced."""
        return np.equal(values[:, self.categories[:, 0]], self.categories[:, 1])

    def compute_std_factors(self, values: Traced) -> Traced:
        """Return (rows, outputs)."""
        return np.exp(self.mask_rows(values) @ (self.log_factors / 2))


@dataclass(frozen=True)
class PredictiveDistribution:
    network: Network  # predicts the log of the noise's standard deviation from the columns and raw outputs
    log_scale_bounds: Array  # (2, outputs): the range of its predictions in training
    target_stds: Array  # (outputs,)
    normal_scores: Array  # (knots,): quantiles of the standard normal distribution
    error_quantiles: Array  # (knots, outputs): the matching quantiles of held-out errors over their stds
    variance_factors: Array | None = None  # (2, outputs), for the variances and disagreements of `Moments`
    category_effects: tuple[CategoryEffect, ...] = ()
    range_effect: RangeEffect | None = None
    reference_stds: Array | None = None  # (outputs,): the posterior's, at a novelty of 1
    compact_posterior: CompactPosterior | None = None  # of a small model, on the features of `network`
    # In formats 1 and 2, the variance grows with the distance from `network`'s centers beyond this radius.
    coverage_radius: float | None = None
    # Constant noise that an update found; in format 2, a student's error against its teacher.
    added_noise_stds: Array | float = 0.0
    category_scales: CategoryScales | None = None
    # (2, outputs), for the next update: how many errors the scale rests on, and their recent excess over it.
    scale_history: Array | None = None

    @property
    def random_effects(self) -> tuple[RandomEffect, ...]:
        return (*self.category_effects, self.range_effect) if self.range_effect else self.category_effects

    def build_design(self, features: Features, outputs: Array) -> DesignMatrix:
        """Return the design matrix of `network`, given the rows and their raw outputs."""
        inputs = concatenate_matrices([features.values, outputs], axis=1)
        return self.network.build_design(features.with_values(inputs))

    def predict(self, features: Features, moments: Moments) -> RowDistributions:
        design = self.build_design(features, moments.outputs)
        log_scales = design.matmul(self.network.weights) + self.network.bias
        noise_stds = np.hypot(np.exp(log_scales.clip(*self.log_scale_bounds)), self.added_noise_stds)
        if self.coverage_radius:
            distances = np.sqrt(self.network.nodes.compute_r2(design.X).min(axis=1))
            excess = np.maximum(distances / self.coverage_radius - 1, 0)
            posterior_stds = (excess**2 / (1 + excess))[:, None] * self.target_stds
        else:
            if self.compact_posterior:
                moments = moments._replace(variances=self.compact_posterior.compute_variances(design.X))
            effects = [effect.compute_variances(features) for effect in self.random_effects]
            posterior_stds = np.sqrt(self.compute_posterior_variances(moments, effects))
        if self.category_scales:
            factors = self.category_scales.compute_std_factors(features.values)
            noise_stds, posterior_stds = noise_stds * factors, posterior_stds * factors
        return RowDistributions(moments.outputs, posterior_stds, np.hypot(noise_stds, posterior_stds))

    def compute_posterior_variances(self, moments: Moments, effect_variances: Sequence[Array]) -> Array:
        assert self.variance_factors is not None
        variance_factor, disagreement_factor = self.variance_factors
        total = moments.variances * variance_factor + moments.disagreements * disagreement_factor
        return sum(effect_variances, total)

    def interpolate_quantiles(self, probabilities: Sequence[float]) -> Array:
        """Return (probabilities, outputs): quantiles of an error over its standard deviation."""
        if invalid := [p for p in probabilities if not 0 < p < 1]:
            raise RbfkitError(f"A quantile must be between 0 and 1, such as 0.95; got {invalid[0]}.")
        scores = [NormalDist().inv_cdf(p) for p in probabilities]
        return np.transpose(
            [np.interp(scores, self.normal_scores, knots) for knots in self.error_quantiles.T]
        )


def get_interval_probabilities(coverage: float) -> tuple[float, float]:
    """Return the probabilities of the two quantiles that bound the central interval of `coverage`."""
    if not 0 < coverage < 1:
        raise RbfkitError(f"coverage must be between 0 and 1, such as 0.9; got {coverage}.")
    return (1 - coverage) / 2, (1 + coverage) / 2
