"""The most important columns of each of several regression targets, with their effects."""

from functools import cache, partial

import numpy as np

from rbfkit.data.features import Features
from rbfkit.inspection.importance import MAX_PERMUTED_ROWS, compute_importances
from rbfkit.inspection.partial_dependence import compute_background_dependence
from rbfkit.inspection.spec_formatting import format_column_value
from rbfkit.network.model import Model
from rbfkit.study.records import ColumnEffect


def compute_target_effects(
    model: Model, sample: Features, column_count: int
) -> dict[str, list[ColumnEffect]]:
    """Return each target's `column_count` most important columns on `sample`, which is in random order."""
    indices = {column.name: index for index, column in enumerate(model.columns)}
    get_dependence = cache(partial(compute_background_dependence, model))
    effects: dict[str, list[ColumnEffect]] = {name: [] for name in model.task.columns}
    for output, importance in enumerate(compute_importances(model, sample)):
        for name, change in importance.changes[:column_count]:
            if dependence := get_dependence(indices[name]):
                curve = dependence.predictions[:, output]
                extremes = [curve.argmin(), curve.argmax()]
                low, high = curve[extremes].tolist()
                argmin, argmax = (
                    format_column_value(dependence.column, x) for x in dependence.grid[extremes]
                )
                effects[model.task.columns[output]].append(
                    ColumnEffect(name, change, low, argmin, high, argmax)
                )
    return effects


def sample_background_rows(model: Model) -> Features:
    """Draw the model's background rows by their weights, as a substitute for a sample of training rows."""
    background, rng = model.background_features, np.random.default_rng(0)
    return background.take(rng.choice(len(background), MAX_PERMUTED_ROWS, p=model.background_weights))
