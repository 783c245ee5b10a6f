"""A regressor of several targets, which joins submodels that were fitted separately."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from rbfkit.components.contracts import Arrays
from rbfkit.data.features import Features
from rbfkit.network.distribution import RowDistributions
from rbfkit.network.model import DEFAULT_COVERAGE, Model
from rbfkit.network.network import Network
from rbfkit.network.terms import LinearTerm
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.base import Prediction
from rbfkit.tasks.output_layer import OutputLayer


def merge_output_columns(arrays: Sequence[Array], output_indices: Sequence[Array]) -> Array:
    """Concatenate `arrays`, each (rows, its outputs, ...), in the order of their `output_indices`."""
    return np.concatenate(arrays, axis=1).take(np.argsort(np.concatenate(output_indices)), axis=1)


@dataclass(frozen=True)
class CompositeLayer(OutputLayer):
    """Applies each submodel's output layer to its outputs."""

    layers: tuple[OutputLayer, ...]
    output_indices: tuple[Array, ...]
    prediction_parts = ("predicted",)

    @property
    def needs_held_out(self) -> bool:
        return any(layer.needs_held_out for layer in self.layers)

    def fit(self, outputs: Array, Y: Array, weights: Array) -> Arrays:
        raise TypeError("A CompositeLayer has no parameters; each of its `layers` is fitted separately.")

    def predict_part(self, part: str, outputs: Array) -> Array:
        pairs = zip(self.layers, self.output_indices, strict=True)
        values = [layer.predict_part(part, outputs[:, indices]) for layer, indices in pairs]
        return merge_output_columns(values, self.output_indices)

    def apply_inverse_link(self, raw: Array, outputs: Array) -> Array:
        values = np.empty(raw.shape)
        for layer, indices in zip(self.layers, self.output_indices, strict=True):
            rows, local_outputs = np.nonzero(outputs[:, None] == indices)
            values[rows] = layer.apply_inverse_link(raw[rows], local_outputs)
        return values


@dataclass(frozen=True)
class CompositeModel(Model):
    """Each target belongs to one of `submodels`, which has its own link, networks and distribution.

    The submodels have the model's columns and category codes. `networks` is a read-only view of their
    networks for inspection: the weights for other submodels' targets are 0, and the target means are NaN.
    `ensemble_weights` sums to 1 over the networks of each target.
    """

    submodels: tuple[Model, ...] = ()
    networks: tuple[Network, ...] = field(init=False)
    ensemble_weights: Array = field(init=False)
    output_layer: OutputLayer = field(init=False)
    distribution: None = field(init=False)

    def __post_init__(self) -> None:
        names = [name for part in self.submodels for name in part.task.columns]
        if sorted(names) != sorted(self.task.columns):
            raise ValueError(f"the submodels predict {names}; expected each of {self.task.columns} once")
        output_indices = self.part_output_indices
        members: dict[tuple[object, float], list[tuple[Network, Array]]] = defaultdict(list)
        for part, indices in zip(self.submodels, output_indices, strict=True):
            for weight, network in zip(part.ensemble_weights, part.networks, strict=True):
                key = _get_design_key(network) if self.is_shareable else len(members)
                members[key, weight].append((network, indices))
        derived = {
            "networks": tuple(_merge_networks(group, len(names)) for group in members.values()),
            "ensemble_weights": np.array([weight for _, weight in members]),
            "output_layer": CompositeLayer({}, tuple(p.output_layer for p in self.submodels), output_indices),
            "distribution": None,
        }
        vars(self).update(derived)

    @property
    def parts(self) -> tuple[Model, ...]:
        return self.submodels

    def map_parts(self, function: Callable[[Model], Model]) -> Self:
        return replace(self, submodels=tuple(map(function, self.submodels)))

    @property
    def can_reveal_rows(self) -> bool:
        return any(part.can_reveal_rows for part in self.submodels)

    @property
    def can_export_reveal_rows(self) -> bool:
        return any(part.can_export_reveal_rows for part in self.submodels)

    def compute_outputs(self, features: Features, threads: int = 1) -> Array:
        return self._merge([part.compute_outputs(features, threads) for part in self.submodels])

    def compute_gradient(self, features: Features) -> Array:
        return self._merge([part.compute_gradient(features) for part in self.submodels])

    def predict_distribution(self, features: Features, threads: int = 1) -> RowDistributions:
        distributions = [part.predict_distribution(features, threads) for part in self.submodels]
        return RowDistributions(*map(self._merge, zip(*distributions, strict=True)))

    def compute_quantiles(self, rows: RowDistributions, probabilities: Sequence[float]) -> Array:
        pairs = zip(self.submodels, self.part_output_indices, strict=True)
        return self._merge([part.compute_quantiles(rows.take_outputs(i), probabilities) for part, i in pairs])

    def predict(self, features: Features, threads: int = 1, coverage: float = DEFAULT_COVERAGE) -> Prediction:
        return self.summarize_distribution(self.predict_distribution(features, threads), coverage)

    def _merge(self, arrays: Sequence[Array]) -> Array:
        return merge_output_columns(arrays, self.part_output_indices)


def _get_design_key(network: Network) -> object:
    """Return a key that is equal for the submodels of a student while they have the same design matrix."""
    linear = network.terms[-1]
    return id(network.nodes.centers), linear.feature_range.tobytes() if isinstance(
        linear, LinearTerm
    ) else b""


def _merge_networks(members: Sequence[tuple[Network, Array]], output_count: int) -> Network:
    """Return one network with all outputs, from networks of one design matrix and their output indices."""
    first = members[0][0]
    weights, bias = np.zeros((len(first.weights), output_count)), np.zeros(output_count)
    target_means = np.full((len(first.nodes), output_count), np.nan)
    for network, indices in members:
        weights[:, indices], bias[indices] = network.weights, network.bias
        if network.statistics:
            target_means[:, indices] = network.statistics.target_means
    statistics = first.statistics and replace(first.statistics, target_means=target_means)
    return replace(first, weights=weights, bias=bias, statistics=statistics, posterior=None)
