"""Add classes or labels to a model. Every earlier row counts as a negative example of them."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from rbfkit.dataset.class_merging import merge_outputs
from rbfkit.dataset.dataset import Dataset
from rbfkit.network.model import Model
from rbfkit.network.network import Network
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.activation_layer import ActivationLayer
from rbfkit.tasks.base import Task

NEW_CLASS_LOGIT_MARGIN = 3.0  # logits by which a new class starts below the mean of the others


def align_outputs(batch: Dataset, task: Task) -> Dataset:
    """Return `batch` with a column of Y for each output of `task` and for each new class."""
    extended, _, indices = merge_outputs(task, batch.task)
    Y = np.zeros((len(batch), len(extended.output_names)), batch.Y.dtype)
    Y[:, indices] = batch.Y
    return replace(batch, task=extended, Y=Y)


def add_outputs(model: Model, other: Task) -> Model:
    """Return `model` with an output for each class or label of `other` that it lacks."""
    task, old_indices, _ = merge_outputs(model.task, other)
    output_count = len(task.output_names)
    if output_count == len(old_indices):
        return model
    # An activation's arrays with an entry for each class get their mean for the new ones.
    fitted = dict(model.output_layer.fitted) | {
        name: _pad_outputs(old_indices, output_count, array, array.mean())
        for name, array in model.output_layer.fitted.items()
        if array.shape == old_indices.shape
    }
    networks = tuple(_add_classes(network, old_indices, output_count) for network in model.networks)
    layer = task.build_output_layer(cast(ActivationLayer, model.output_layer).activation, "auto")
    return replace(model, task=task, networks=networks, output_layer=replace(layer, fitted=fitted))


def _add_classes(network: Network, old_indices: Array, output_count: int) -> Network:
    sufficient, node_statistics = network.sufficient_statistics, network.node_statistics
    assert sufficient
    weights, bias, projected = np.zeros((len(network.weights), 1)), -1.0, -sufficient.cholesky_factor[:, :1]
    if beta := sufficient.inverse_temperature:
        weights = network.weights.mean(axis=1, keepdims=True)
        bias = network.bias.mean() - NEW_CLASS_LOGIT_MARGIN / beta
        mean_projected = sufficient.projected_targets.mean(axis=1, keepdims=True)
        projected = mean_projected + projected * NEW_CLASS_LOGIT_MARGIN / beta
    shift = np.broadcast_to(sufficient.bias_shift, old_indices.shape)
    clusters = dict(sufficient.cluster_state)
    if clusters:
        clusters["classes"] = old_indices[clusters["classes"].astype(int)]
    pad = partial(_pad_outputs, old_indices, output_count)
    projected = pad(sufficient.projected_targets, projected)
    sufficient = replace(sufficient, projected_targets=projected, bias_shift=pad(shift, shift.mean()))
    return replace(
        network,
        weights=pad(network.weights, weights),
        bias=pad(network.bias, bias),
        statistics=replace(node_statistics, target_means=pad(node_statistics.target_means, 0)),
        sufficient_statistics=replace(sufficient, cluster_state=clusters),
    )


def _pad_outputs(old_indices: Array, output_count: int, array: Array, fill_value: Array | float) -> Array:
    """Return `array` at `old_indices` of a last axis of length `output_count`, and `fill_value` elsewhere."""
    padded = np.full((*array.shape[:-1], output_count), fill_value, float)
    padded[..., old_indices] = array
    return padded
