"""A model: weighted networks between a table's columns and an output layer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rbfkit.data.drift import DriftDetector
from rbfkit.data.features import Column, Dialect, Features
from rbfkit.network.distribution import (
    Moments,
    PredictiveDistribution,
    RowDistributions,
    average_moments,
    get_interval_probabilities,
)
from rbfkit.network.network import Network
from rbfkit.numerics.arrays import Array, iter_slices
from rbfkit.numerics.threads import limit_blas_threads
from rbfkit.tasks.base import LinkName, Prediction, Task
from rbfkit.tasks.output_layer import OutputLayer
from rbfkit.tasks.regression import LinkLayer

DEFAULT_COVERAGE = 0.9
MIN_BLOCK_ROWS, BLOCK_ELEMENTS = 256, 2**21


@dataclass(frozen=True)
class Model:
    columns: tuple[Column, ...]
    dialect: Dialect  # of the training file
    task: Task
    networks: tuple[Network, ...]
    ensemble_weights: Array  # each network's weight; they sum to 1
    output_layer: OutputLayer
    distribution: PredictiveDistribution | None
    settings: dict[str, Any]  # provenance, as in `network.yaml`
    notes: tuple[str, ...] = ()
    provenance: dict[str, Any] = field(default_factory=dict)  # prediction does not read it
    background: Array | None = None  # synthetic rows that represent the training rows; NaN is missing
    background_weights: Array | None = None  # one per background row, summing to 1; None means equal weights
    is_shareable: bool = False  # whether all that it stores obeys the five-row rule, as in a small model
    rare_outputs: tuple[str, ...] = ()  # the classes, labels or targets that a student must not learn
    has_default_size: bool = False  # whether it is one network whose node count followed from the row count

    @property
    def parts(self) -> tuple[Model, ...]:
        """The models that were fitted separately: this one, or the submodels of a `CompositeModel`."""
        return (self,)

    @cached_property
    def part_output_indices(self) -> tuple[Array, ...]:
        """The indices of each part's outputs among the model's."""
        indices = {name: index for index, name in enumerate(self.task.output_names)}
        return tuple(np.array([indices[name] for name in part.task.output_names]) for part in self.parts)

    def map_parts(self, function: Callable[[Model], Model]) -> Model:
        """Return the model with `function` applied to each of `parts`."""
        return function(self)

    @property
    def link(self) -> LinkName:
        """The link of a regressor's output layer. A classifier has none, which specs write as "auto"."""
        return self.output_layer.link if isinstance(self.output_layer, LinkLayer) else "auto"

    @property
    def node_count(self) -> int:
        return sum(len(network.nodes) for network in self.networks)

    @property
    def can_reveal_rows(self) -> bool:
        """Whether a training row may be recoverable from the model file."""
        return self.can_export_reveal_rows or any(network.can_factor_reveal_rows for network in self.networks)

    @property
    def can_export_reveal_rows(self) -> bool:
        """Whether the parameters for prediction reveal a training row, as where one is a center."""
        return any(
            not network.statistics or network.statistics.can_reveal_rows or network.can_posterior_reveal_rows
            for network in self.networks
        )

    def find_used_columns(self) -> Array:
        """Return the indices of the columns on which any network depends."""
        return np.unique(np.concatenate([network.find_used_columns() for network in self.networks]))

    @property
    def background_features(self) -> Features:
        assert self.background is not None, "the model has no background rows"
        return Features(self.background, self.columns)

    @cached_property
    def drift_detector(self) -> DriftDetector:
        return DriftDetector.from_columns(self.columns, self.find_used_columns())

    def compute_outputs(self, features: Features, threads: int = 1) -> Array:
        """Return the raw outputs, (rows, outputs)."""
        return self._average_networks(features, lambda network, rows: network.compute_outputs(rows, threads))

    def compute_explained_outputs(self, features: Features) -> Array:
        """Return (rows, outputs): the predictions or decision functions to which contributions add up."""
        outputs = self.compute_outputs(features)
        return self.output_layer.apply_inverse_link(outputs.T, np.arange(outputs.shape[1])).T

    def compute_moments(self, features: Features, threads: int = 1) -> Moments:
        """Return the raw outputs with their posterior variances, which are 0 for a network without one."""

        def compute_block(rows: slice) -> Array:
            block = features.take(rows)
            members = [network.compute_moments(block, threads) for network in self.networks]
            return np.stack(average_moments(members, self.ensemble_weights), axis=1)

        return Moments(*self.map_blocks(compute_block, len(features)).swapaxes(0, 1))

    def predict_distribution(self, features: Features, threads: int = 1) -> RowDistributions:
        """Return a regressor's raw outputs with their calibrated standard deviations."""
        distribution, moments = self.distribution, self.compute_moments(features, threads)
        assert distribution

        def predict_block(rows: slice) -> Array:
            block_moments = Moments(*(moment[rows] for moment in moments))
            return np.stack(distribution.predict(features.take(rows), block_moments), axis=1)

        return RowDistributions(*self.map_blocks(predict_block, len(features)).swapaxes(0, 1))

    def compute_quantiles(self, rows: RowDistributions, probabilities: Sequence[float]) -> Array:
        """Return (rows, outputs, probabilities), in the targets' units."""
        assert self.distribution
        errors = self.distribution.interpolate_quantiles(probabilities)
        return np.dstack(
            [self.output_layer.predict_part("inverse", rows.outputs + rows.stds * e) for e in errors]
        )

    def predict(self, features: Features, threads: int = 1, coverage: float = DEFAULT_COVERAGE) -> Prediction:
        if self.distribution:
            return self.summarize_distribution(self.predict_distribution(features, threads), coverage)
        outputs, layer = self.compute_outputs(features, threads), self.output_layer
        return {part: layer.predict_part(part, outputs) for part in layer.prediction_parts}

    def summarize_distribution(self, rows: RowDistributions, coverage: float) -> Prediction:
        """Return the predictions, and the central intervals, which are widened to contain them."""
        predicted = self.output_layer.predict_part("predicted", rows.outputs)
        bounds = self.compute_quantiles(rows, get_interval_probabilities(coverage))
        interval = np.dstack([np.minimum(bounds[..., 0], predicted), np.maximum(bounds[..., 1], predicted)])
        return {"predicted": predicted, "interval": interval}

    def compute_gradient(self, features: Features) -> Array:
        """Return (rows, outputs, columns): the gradient of the predictions, in the columns' units."""
        raw = self._average_networks(
            features, lambda network, rows: network.compute_gradient(rows.to_dense())
        )
        slopes = self.output_layer.predict_part("gradient", self.compute_outputs(features))
        return np.asarray(raw * slopes[:, :, None])

    @cached_property
    def _block_row_count(self) -> int:
        max_width = max(
            max(n.encoder.feature_count, *map(len, n.terms[len(n.layers) :]), n.nodes.centers.shape[1])
            for n in self.networks
        )
        return int(max(MIN_BLOCK_ROWS, BLOCK_ELEMENTS // max_width))

    def map_blocks(self, compute: Callable[[slice], Array], row_count: int) -> Array:
        """Concatenate `compute` over blocks of rows, which bounds the memory of the encoded features."""
        with limit_blas_threads():
            return np.concatenate([compute(rows) for rows in iter_slices(row_count, self._block_row_count)])

    def _average_networks(self, features: Features, compute: Callable[[Network, Features], Array]) -> Array:
        def average_block(rows: slice) -> Array:
            block, members = features.take(rows), zip(self.ensemble_weights, self.networks, strict=True)
            return np.asarray(np.sum([weight * compute(net, block) for weight, net in members], axis=0))

        return self.map_blocks(average_block, len(features))
