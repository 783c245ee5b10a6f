"""Projection of the training rows and the centers on the first two principal components."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from rbfkit.data.disclosure import get_group_codes
from rbfkit.dataset.dataset import Dataset
from rbfkit.inspection.task_formatting import build_plot_groups
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array, to_dense
from rbfkit.report.aggregation import average_neighbors
from rbfkit.report.redaction import has_row_support

MAX_COLORED_CLASSES = 9
MAX_PLOTTED_CENTERS = 100  # more would hide the rows


@dataclass(frozen=True)
class ScatterProjection:
    points: Array  # (points, 2): each is a row, or the mean of MIN_SUPPORT neighbors of one class
    centers: Array  # (at most MAX_PLOTTED_CENTERS, 2)
    class_indices: Array  # each point's index in `classes`, or −1 for any other
    classes: list[str]
    explained_variance_ratio: list[float]  # per axis; with one entry, the second axis is jitter
    node_count: int
    dimension_count: int
    is_multilabel: bool  # whether a row may have several of the classes


def compute_projection(model: Model, sample: Dataset, with_rows: bool = False) -> ScatterProjection:
    """Project `sample` in the feature space of the network with the largest ensemble weight."""
    network = model.networks[int(model.ensemble_weights.argmax())]
    Z = to_dense(network.nodes.select_radial_features(network.preprocess(sample.features)))
    # If every row is a center, the row fractions are equal and the output weights break the tie.
    weight_norms = np.abs(network.node_weights).sum(axis=(0, 2))
    order = np.lexsort((-weight_norms, -network.node_statistics.row_fractions))
    center_count = 0 if model.can_export_reveal_rows else min(MAX_PLOTTED_CENTERS, max(30, len(Z) // 5))
    origin = Z.mean(axis=0)
    Z, centers = Z - origin, network.nodes.centers[order[:center_count]] - origin
    _, singular_values, axes = randomized_svd(Z, min(2, *Z.shape), n_iter=3, random_state=0)
    rows, centers = Z @ axes.T, centers @ axes.T
    if len(axes) == 1:
        rows = np.column_stack([rows, np.random.default_rng(0).uniform(-1, 1, len(rows))])
        centers = np.column_stack([centers, np.zeros(len(centers))])
    names, members = build_plot_groups(sample.task, sample.Y)
    counts = members.sum(axis=0) * [has_row_support(sample, np.flatnonzero(column)) for column in members.T]
    common = np.argsort(-counts, kind="stable")[: min(MAX_COLORED_CLASSES, np.count_nonzero(counts))]
    # A row with several labels takes the rarest; otherwise the most frequent label would color nearly all.
    colors = (members[:, common] * np.arange(1, len(common) + 1)).max(axis=1, initial=0) - 1
    displayed = np.sort(common)  # in the task's order, so that a target's quartiles ascend
    colors = np.append(np.searchsorted(displayed, common), -1)[colors]
    group_codes = get_group_codes(len(sample), sample.split_groups)
    masks = [colors == color for color in np.unique(colors)]
    groups = [rows[mask] if with_rows else average_neighbors(rows[mask], group_codes[mask]) for mask in masks]
    return ScatterProjection(
        np.concatenate(groups),
        centers,
        np.repeat(np.unique(colors), list(map(len, groups))),
        [names[index] for index in displayed],
        (singular_values**2 / (np.square(Z).sum() or 1)).tolist(),
        len(network.nodes),
        Z.shape[1],
        bool(members.sum(axis=1).max() > 1),
    )
