"""Interventional Shapley values of the columns (Štrumbelj and Kononenko, 2014; Lundberg and Lee, 2017)."""

from dataclasses import dataclass

import numpy as np

from rbfkit.data.features import Features
from rbfkit.inspection.coalition_outputs import compute_coalition_outputs
from rbfkit.inspection.coalitions import ExhaustiveCoalitions, PermutationCoalitions
from rbfkit.inspection.explained_outputs import build_contrasts
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.reweighting import calibrate_weights
from rbfkit.numerics.threads import limit_blas_threads, map_row_blocks

MAX_EXACT_COLUMNS = 8
MAX_BACKGROUND_VALUES = 1024  # columns × background rows, so more columns get fewer background rows
ROWS_PER_BLOCK = 32


@dataclass(frozen=True)
class Contributions:
    by_column: Array  # (rows, columns)
    base_values: Array  # (rows,): the explained output's weighted mean on the background rows
    output_indices: Array  # (rows,): the class, label or target that is explained for each row


def compute_contributions(
    model: Model,
    inputs: Features,
    output: object = None,
    background: Features | None = None,
    threads: int = 1,
) -> Contributions:
    """Return each column's contribution to `output` for each row of `inputs`.

    `output` defaults to each row's predicted output, and `background` to the model's weighted background
    rows. The values are exact for up to MAX_EXACT_COLUMNS used columns, and sampled for more.
    """
    players = model.find_used_columns()
    background_weights = None
    if background is None:
        max_rows = max(2, MAX_BACKGROUND_VALUES // len(players))
        background, background_weights = _select_background(model, max_rows)
    coalitions_class = ExhaustiveCoalitions if len(players) <= MAX_EXACT_COLUMNS else PermutationCoalitions
    coalitions = coalitions_class(players, len(background))
    outputs = model.compute_outputs(inputs, threads)
    output_indices, weights = build_contrasts(model, outputs, output)
    by_column, base_values = np.zeros(inputs.values.shape), np.empty(len(output_indices))

    def explain_block(rows: slice) -> None:
        block = inputs.take(rows).to_dense()
        raw = compute_coalition_outputs(model, block, background, coalitions, weights[rows])
        payoffs = model.output_layer.apply_inverse_link(raw, output_indices[rows])
        by_column[rows, players] = coalitions.compute_shapley_values(payoffs, background_weights)
        base_values[rows] = np.average(payoffs[:, :, 0], axis=1, weights=background_weights)

    with limit_blas_threads():
        list(map_row_blocks(explain_block, len(output_indices), ROWS_PER_BLOCK, threads))
    return Contributions(by_column, base_values, output_indices)


def _select_background(model: Model, max_rows: int) -> tuple[Features, Array | None]:
    """Return at most `max_rows` of the model's background rows, with weights that keep their mean output."""
    background, weights = model.background_features, model.background_weights
    if len(background) <= max_rows:
        return background, weights
    outputs = model.compute_explained_outputs(background)
    means = np.average(outputs, axis=0, weights=weights)
    # Select rows on both sides of the mean, so that the mean is a convex combination of them.
    order = np.argsort(outputs[:, 0], kind="stable")
    split = np.clip(np.searchsorted(outputs[order, 0], means[0]), 1, len(order) - 1)
    sides = np.split(order, [split])
    midpoints = (np.arange(max_rows // 2) + 0.5) / (max_rows // 2)
    selected = np.unique([side[(midpoints * len(side)).astype(int)] for side in sides])
    prior = np.full(len(selected), 1 / len(selected))
    return background.take(selected), calibrate_weights(prior, outputs[selected], means, min_ratio=0.001)
