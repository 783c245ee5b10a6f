"""Permutation importance: the mean change in the predictions when one column is shuffled."""

from dataclasses import dataclass

import numpy as np
import scipy

from rbfkit.data.features import Features
from rbfkit.dataset.dataset import Dataset
from rbfkit.inspection.explained_outputs import measure_prediction_change
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array, issparse, iter_slices, to_dense

FLOP_BUDGET = 1.5e9  # approximate multiplications; takes a few tenths of a second
MAX_PERMUTED_ROWS, MIN_PERMUTED_ROWS, MIN_PERMUTED_COLUMNS = 400, 30, 10
MAX_SAMPLE_ROWS, MIN_SAMPLE_ROWS, MAX_SAMPLE_ELEMENTS = 1500, 50, 2_000_000


@dataclass(frozen=True)
class PermutationImportance:
    changes: list[tuple[str, float]]  # (column, mean change in the prediction), largest first
    row_count: int
    used_column_count: int  # can exceed len(changes)


def sample_training_rows(model: Model, data: Dataset, seed: int) -> Dataset:
    """Return a sample of the rows of `data` on which `model` was trained, in random order."""
    rows = np.arange(len(data)) if data.is_test is None else np.flatnonzero(~data.is_test)
    feature_count = max(len(network.encoder.source_columns) for network in model.networks)
    count = min(MAX_SAMPLE_ROWS, max(MIN_SAMPLE_ROWS, MAX_SAMPLE_ELEMENTS // feature_count))
    return data.take(np.random.default_rng(seed).permutation(rows)[:count])


def compute_importances(model: Model, sample: Features) -> list[PermutationImportance]:
    """Return the importance of the used columns for each regression target, or once for a classifier.

    It uses as much of `sample` as FLOP_BUDGET allows. `sample` must be in random order, since a column is
    permuted by shifting it by one row.
    """
    used, row_flops = model.find_used_columns(), _estimate_row_flops(model)
    max_rows = int(np.clip(FLOP_BUDGET / row_flops / len(used), MIN_PERMUTED_ROWS, MAX_PERMUTED_ROWS))
    row_count = min(len(sample), max_rows)
    max_columns = max(MIN_PERMUTED_COLUMNS, int(FLOP_BUDGET / row_flops / row_count))
    columns = used if len(used) <= max_columns else _rank_by_correlation(model, sample, used)[:max_columns]
    values = to_dense(sample.values[:row_count])
    shifted = to_dense(sample.values[np.arange(-1, row_count - 1) % len(sample)])
    before, changes = model.compute_outputs(sample.take(slice(row_count))), []
    for block in iter_slices(len(columns), 2**20 // max(values.size, before.size)):
        permuted = np.tile(values, (len(columns[block]), 1, 1))
        permuted[np.arange(len(permuted)), :, columns[block]] = shifted.T[columns[block]]
        table = permuted.reshape(-1, values.shape[1])
        table = scipy.sparse.csr_array(table) if issparse(sample.values) else table
        outputs = model.compute_outputs(sample.with_values(table))
        changes += [
            measure_prediction_change(model, before, after).mean(axis=0)
            for after in np.split(outputs, len(permuted))
        ]
    names, importances = [model.columns[index].name for index in columns], []
    for output_changes in np.transpose(changes).tolist():
        pairs = sorted(zip(names, output_changes, strict=True), key=lambda pair: -pair[1])
        importances.append(PermutationImportance(pairs, row_count, len(used)))
    return importances


def _estimate_row_flops(model: Model) -> int:
    """Return the approximate cost of predicting one row: the output layer, the nodes and preprocessing."""
    flops = 100 * len(model.task.output_names)
    for network in model.networks:
        dimension = network.nodes.centers.shape[1]
        flops += len(network.weights) * (dimension + len(network.bias) + 40)
        projection_flops = min(dimension, 100) if len(network.steps) > 1 else 0
        flops += len(network.encoder.source_columns) * (100 + projection_flops)
    return flops


def _rank_by_correlation(model: Model, sample: Features, columns: Array) -> Array:
    """Return `columns` by descending squared correlation with the model's outputs."""
    encoder, outputs = model.networks[0].encoder, model.compute_outputs(sample)
    X = to_dense(encoder(sample))
    X = X - X.mean(axis=0)
    X /= np.where(X.std(axis=0) > 0, X.std(axis=0), np.inf)
    outputs = outputs - outputs.mean(axis=0)
    if model.task.kind == "regression":  # so that no target dominates by its units
        outputs /= np.maximum(outputs.std(axis=0), 1e-300)
    products = np.square(X.T @ outputs).sum(axis=1)
    strength = np.bincount(encoder.source_columns, products, len(model.columns))
    return np.asarray(columns[np.argsort(-strength[columns], kind="stable")])
