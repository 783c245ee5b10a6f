"""Lowering of a model to one graph, from a row of raw columns to the parts of its prediction."""

from dataclasses import dataclass

import numpy as np

from rbfkit.components.contracts import Traced
from rbfkit.data.features import Column
from rbfkit.errors import RbfkitError
from rbfkit.export.components import lower_activation, lower_basis, lower_reducer
from rbfkit.export.graph import Graph, Op, infer_bounds, sort_topologically
from rbfkit.export.missing_codes import list_missing_codes
from rbfkit.export.tracing import Tracer
from rbfkit.network.composite import CompositeModel
from rbfkit.network.distribution import Moments, average_moments, get_interval_probabilities
from rbfkit.network.model import Model
from rbfkit.network.network import Network, ReducerStep
from rbfkit.network.nodes import Nodes
from rbfkit.network.terms import LinearTerm, RadialTerm, Term, split_weights
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.steps import EXTRAPOLATION_LIMIT
from rbfkit.preprocessing.encoders.base import BlockEncoder
from rbfkit.tasks.activation_layer import ActivationLayer
from rbfkit.tasks.base import Label
from rbfkit.tasks.costs import decide_min_cost
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.regression import LinkLayer

MIN_FEATURE_SCALE = 1e-10  # distances omit a feature whose centers are within this many spreads of 0


@dataclass(frozen=True)
class Program:
    columns: tuple[Column, ...]
    outputs: tuple[Label, ...]  # the classes, labels or targets; each result has one column per output
    results: dict[str, Op]  # `probabilities` and `decided`, or `predicted`, `low` and `high`
    is_single_label: bool  # whether exactly one output is predicted per row
    coverage: float

    @property
    def is_classifier(self) -> bool:
        return "decided" in self.results

    @property
    def has_text(self) -> bool:
        return any(column.kind == "text" for column in self.columns)

    @property
    def flop_count(self) -> int:
        """The arithmetic operations for one row's probabilities or predictions."""
        return sum(op.flop_count for op in sort_topologically([next(iter(self.results.values()))]))


def lower_model(model: Model, coverage: float) -> Program:
    _check_text_encoders(model)
    graph = Graph()
    values = _mask_missing_codes(Tracer(graph, graph.add_op("input", len(model.columns))), model.columns)
    parts = [_lower_results(part, values, coverage) for part in model.parts]
    results = parts[0]
    if isinstance(model, CompositeModel):
        order = np.argsort(np.concatenate(model.part_output_indices))
        results = {name: np.hstack([part[name] for part in parts])[:, order] for name in results}
    ops = {name: result.op for name, result in results.items()}
    return Program(model.columns, model.task.output_names, ops, isinstance(model.task, Multiclass), coverage)


def _check_text_encoders(model: Model) -> None:
    """Reject an encoder of text whose `exported` would trace `transform`, since strings cannot be traced."""
    for network in (network for part in model.parts for network in part.networks):
        for encoder in network.encoder.encoders:
            columns = (model.columns[index] for index in encoder.get_source_columns().flat)
            name = next((column.name for column in columns if column.kind == "text"), None)
            if name is not None and type(encoder).exported is BlockEncoder.exported:
                problem = (
                    f"The encoder {encoder.part_type!r} of the text column {name!r} has no exported form."
                )
                raise RbfkitError(f"{problem} Give its class the method `exported`.")


def _lower_results(model: Model, values: Traced, coverage: float) -> dict[str, Traced]:
    layer = model.output_layer
    outputs: Traced = 0
    for ensemble_weight, network in zip(model.ensemble_weights, model.networks, strict=True):
        outputs = _lower_network(network, _lower_preprocessing(network, values)) * ensemble_weight + outputs
    if isinstance(layer, ActivationLayer):
        results = lower_activation(layer.activation, outputs, layer.fitted)
        if layer.costs is not None:
            results["decided"] = decide_min_cost(results["probabilities"], layer.costs)
    else:
        assert isinstance(layer, LinkLayer)
        predicted = layer.predict_part("predicted", outputs)
        ends = _lower_interval(model, values, outputs, coverage)
        low, high = (layer.predict_part("inverse", end) for end in ends)
        low, high = low.clip(None, predicted), high.clip(predicted, None)
        results = {"predicted": predicted, "low": low, "high": high}
    return results


def _mask_missing_codes(values: Tracer, columns: tuple[Column, ...]) -> Traced:
    """Replace declared codes, such as -9999, by NaN, as rbfkit's readers do."""
    codes = [list_missing_codes(column) for column in columns]
    nan = Tracer(values.graph, values.graph.add_op("constant", 1, data=[np.array([np.nan])]))
    masked: Traced = values
    for code in np.unique(np.concatenate(codes)):
        is_declared = np.array([code in column_codes for column_codes in codes])
        masked = np.where(np.equal(values, code) & is_declared, nan, masked)
    return masked


def _lower_preprocessing(network: Network, values: Traced) -> Traced:
    X = network.encoder.exported(values)
    for step in network.steps:
        X = lower_reducer(step.reducer, X, step.fitted) if isinstance(step, ReducerStep) else step.exported(X)
    if network.added_categories is None:
        return X
    return np.hstack([X, values[:, network.added_categories[:, 0]] == network.added_categories[:, 1]])


def _lower_interval(model: Model, values: Traced, outputs: Traced, coverage: float) -> list[Traced]:
    """Return the lower and upper bounds of the prediction interval, before the inverse link."""
    distribution = model.distribution
    assert distribution
    network = distribution.network
    X = _lower_preprocessing(network, np.hstack([values, outputs]))
    noise = np.exp(_lower_network(network, X).clip(*distribution.log_scale_bounds))
    if distribution.coverage_radius:
        r2 = _lower_squared_distances(network.nodes, X, _find_distance_features(network))
        excess = np.maximum(np.sqrt(r2.min(axis=1, keepdims=True)) / distribution.coverage_radius - 1, 0)
        variances = np.square(excess * (excess / (1 + excess)) * distribution.target_stds)
    else:
        if distribution.compact_posterior:
            moments = Moments(outputs, distribution.compact_posterior.compute_variances(X), np.zeros(1))
        else:
            members = [_lower_moments(member, values) for member in model.networks]
            moments = average_moments(members, model.ensemble_weights)
        effects = [effect.exported(values) for effect in distribution.random_effects]
        variances = distribution.compute_posterior_variances(moments, effects)
    stds = np.sqrt(np.square(noise) + np.square(distribution.added_noise_stds) + variances)
    if distribution.category_scales:
        stds = stds * distribution.category_scales.compute_std_factors(values)
    errors = distribution.interpolate_quantiles(get_interval_probabilities(coverage))
    return [outputs + stds * error for error in errors]


def _lower_moments(network: Network, values: Traced) -> tuple[Traced, Traced]:
    """Return the raw outputs and their posterior variances."""
    assert network.posterior
    X, features = _lower_preprocessing(network, values), _find_distance_features(network)

    def lower_design(term: Term) -> Traced:
        if isinstance(term, RadialTerm):
            return lower_basis(term.basis, _lower_squared_distances(term.nodes, X, features))
        assert isinstance(term, LinearTerm)
        return _clip_outliers(X[:, -len(term) :], term.feature_range) * term.scales

    variances = network.posterior.compute_variances(list(map(lower_design, network.terms)), lower_design)
    return _lower_network(network, X), variances


def _clip_outliers(X: Traced, feature_range: Array) -> Traced:
    low, high = feature_range
    return np.where(np.abs(X - (low + high) / 2) <= EXTRAPOLATION_LIMIT * (high - low), X, X.clip(low, high))


def _lower_network(network: Network, X: Traced) -> Traced:
    """Return the raw outputs. Of two outputs that are negatives of each other, only one is computed."""
    weights, features = network.weights, _find_distance_features(network)
    is_binary = weights.shape[1] == 2 and np.allclose(weights[:, 0], -weights[:, 1], rtol=1e-13, atol=0)
    total: Traced = 0
    weight_blocks = split_weights(weights[:, 1:] if is_binary else weights, network.terms)
    for term, term_weights in zip(network.terms, weight_blocks, strict=True):
        if isinstance(term, RadialTerm):
            r2 = _lower_squared_distances(term.nodes, X, features)
            total = lower_basis(term.basis, r2) @ term_weights + total
        else:
            assert isinstance(term, LinearTerm)
            total = _add_linear_term(total, term, X, term_weights)
    return total * ([-1, 1] if is_binary else 1) + network.bias


def _find_distance_features(network: Network) -> Array:
    """Return the features that affect some layer's distances. Kernel learning gives others huge spreads."""
    magnitudes = np.maximum(np.abs(network.nodes.centers).max(axis=0), 1)
    used = np.zeros(len(magnitudes), bool)
    for spreads in (layer.nodes.spreads for layer in network.layers):
        used |= (spreads.shape[1] == 1) | (magnitudes > MIN_FEATURE_SCALE * spreads.min(axis=0))
    return np.flatnonzero(used) if used.any() else np.arange(1)


def _lower_squared_distances(nodes: Nodes, X: Traced, features: Array) -> Traced:
    weights = nodes.spreads.T ** (-2.0 if nodes.distance == "euclidean" else -1.0)
    if len(weights) == 1:  # one spread per node, so that layers can reuse the unweighted sums
        by_feature, by_node = np.ones((len(features), 1)), weights[0]
    else:
        by_feature, by_node = weights[features], np.ones(len(nodes))
    centers = nodes.centers.T[features]
    sums = X[:, features].apply_op(nodes.distance, len(nodes), centers, by_feature) * by_node
    return np.minimum(sums if nodes.distance == "euclidean" else sums * sums, np.inf)  # finite on overflow


def _add_linear_term(total: Traced, term: LinearTerm, X: Traced, weights: Array) -> Traced:
    """Return `total` plus the linear term. Bounded features, such as ramps, skip the outlier test."""
    weights, (low, high) = weights * term.scales[:, None], term.feature_range
    X = X[:, -len(term) :]
    middle, radius = (low + high) / 2, EXTRAPOLATION_LIMIT * (high - low)
    used, is_bounded = weights.any(axis=1), (np.abs(infer_bounds(X.op) - middle) <= radius).all(axis=0)
    if (bounded := used & is_bounded).any():
        total = total + X[:, bounded] @ weights[bounded]
    if (unbounded := used & ~is_bounded).any():
        total = total + _clip_outliers(X[:, unbounded], term.feature_range[:, unbounded]) @ weights[unbounded]
    return total
