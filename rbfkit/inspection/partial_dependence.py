"""Partial dependence (Friedman, 2001): the mean prediction with one column set to each value of a grid."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rbfkit.data.features import Column, Features
from rbfkit.dataset.prediction_columns import get_output_column_names
from rbfkit.inspection.term_effects import (
    TERM_COUNT,
    TermFractions,
    compute_term_effects,
    find_frequent_terms,
    find_stored_terms,
)
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array

GRID_POINT_COUNT, MAX_GRID_CATEGORIES = 17, 8
TAIL_FRACTION = 0.03  # of a column's values at each end, which the grid excludes


@dataclass(frozen=True)
class PartialDependence:
    column: Column
    grid: Array  # numbers, or the codes of categories or of a text column's terms
    predictions: Array  # (values, outputs): probabilities or numbers


def compute_partial_dependence(
    model: Model, index: int, rows: Features, sample: Features, *, weights: Array | None = None
) -> PartialDependence | None:
    """Return the dependence on column `index`, averaged over `rows` with `weights`.

    The grid is the quantiles or the most frequent categories of the one-column `sample`. For a text column,
    it is the most influential terms, each added to the background rows. Return None if the grid is empty.
    """
    column, samples = model.columns[index], sample.values[:, 0]
    if column.kind == "text":
        return _compute_term_dependence(model, index, find_frequent_terms(sample, 0))
    samples = samples[~np.isnan(samples)]
    if column.kind != "numeric":
        codes, counts = np.unique(samples[samples >= 0], return_counts=True)
        grid = codes[np.argsort(-counts, kind="stable")[:MAX_GRID_CATEGORIES]]
    else:
        grid = _build_numeric_grid(samples)
    if not len(grid):
        return None
    table = np.tile(rows.to_dense().values, (len(grid), 1))
    table[:, index] = np.repeat(grid, len(rows))
    layer = model.output_layer
    predictions = layer.predict_part(
        layer.prediction_parts[-1], model.compute_outputs(rows.with_values(table))
    )
    means = np.average(predictions.reshape(len(grid), len(rows), -1), axis=1, weights=weights)
    return PartialDependence(column, grid, means)


def compute_background_dependence(model: Model, index: int) -> PartialDependence | None:
    """Return the effect of column `index` without a table, from the model's background rows."""
    if model.columns[index].kind == "text":
        return _compute_term_dependence(model, index, find_stored_terms(model, index))
    background = model.background_features
    column, samples = model.columns[index], background.values[:, index]
    if len(np.unique(samples[~np.isnan(samples)])) < 2:  # the other values are too rare for the background
        if column.kind != "numeric":
            samples = np.r_[samples, np.arange(len(column.dictionary))]
        elif column.low is not None and column.high is not None:
            samples = np.array([column.low, column.high])
    sample = Features(samples[:, None], (column,))
    return compute_partial_dependence(model, index, background, sample, weights=model.background_weights)


def _compute_term_dependence(model: Model, index: int, candidates: TermFractions) -> PartialDependence | None:
    effects = compute_term_effects(model, index, candidates)
    outputs = range(effects.effects.shape[1])
    selected = list(
        dict.fromkeys(term for output in outputs for term in effects.select_terms(output, TERM_COUNT))
    )
    column = replace(model.columns[index], categories=tuple(effects.terms))
    return PartialDependence(column, np.array(selected), effects.predictions[selected]) if selected else None


def _build_numeric_grid(samples: Array) -> Array:
    """Return quantiles of `samples`. A majority value is excluded from the quantiles, and then added."""
    values, counts = np.unique(samples, return_counts=True)
    if len(values) <= GRID_POINT_COUNT // 2:
        return values
    probabilities = np.linspace(TAIL_FRACTION, 1 - TAIL_FRACTION, GRID_POINT_COUNT)
    if 2 * counts.max() <= len(samples):
        return np.unique(np.quantile(samples, probabilities))
    mode = values[counts.argmax()]
    return np.union1d([mode], np.quantile(samples[samples != mode], probabilities, method="nearest"))


def build_dependence_table(model: Model, effects: list[PartialDependence]) -> pd.DataFrame:
    """Return `effects` in long format, with one row for each column and grid value."""
    names, records = get_output_column_names(model.task), []
    for effect in effects:
        values, categories = effect.grid.tolist(), effect.column.categories
        if categories is not None:
            values = [categories[int(code)] for code in values]
        elif effect.column.quantity == "date":
            values = [pd.Timestamp(round(days * 86_400), unit="s") for days in values]
        for value, predicted in zip(values, effect.predictions.tolist(), strict=True):
            records.append([effect.column.name, value, *predicted])
    return pd.DataFrame(records, columns=["column", "value", *names])
