"""The results of `rbfkit inspect` for a model or one row. The field names are the keys of its JSON."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from rbfkit.data.disclosure import MIN_SUPPORT
from rbfkit.data.features import Dialect
from rbfkit.data.findings import emit_warnings
from rbfkit.dataset.load import read_features
from rbfkit.dataset.task_descriptions import build_task_record, format_output_count
from rbfkit.errors import RbfkitError
from rbfkit.inspection.explanation import compute_novelty, find_nearest_nodes, rank_node_contributions
from rbfkit.inspection.prototypes import Prototype, build_prototypes, select_top_nodes
from rbfkit.inspection.reasons import Reason, select_reasons
from rbfkit.inspection.shapley import compute_contributions
from rbfkit.inspection.spec_formatting import format_column_value
from rbfkit.inspection.target_effects import compute_target_effects, sample_background_rows
from rbfkit.inspection.task_formatting import format_row_prediction
from rbfkit.inspection.term_effects import (
    TERM_COUNT,
    build_term_table,
    compute_term_effects,
    find_stored_terms,
    find_used_text_columns,
)
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import to_dense
from rbfkit.study.records import ColumnEffect
from rbfkit.study.target_scores import has_several_targets


@dataclass(frozen=True)
class NetworkView:
    weight: float
    hidden_nodes: int
    features: int  # the dimension of the centers
    settings: dict[str, Any]
    targets: list[str]  # those that it predicts, or empty if it predicts all outputs


@dataclass(frozen=True)
class ModelView:
    task: str
    classes: list[str]  # or labels, or targets
    multilabel: bool
    predicts: str  # the number of outputs, as text
    hidden_nodes: int
    holds_rows: bool  # whether a training row can be read from the file
    disclosure: str  # what the file reveals about the training rows
    used_columns: list[str]
    unused_columns: list[str]
    networks: list[NetworkView]
    notes: list[str]
    provenance: dict[str, Any]
    effects: dict[str, list[ColumnEffect]]  # by target; empty unless there are several regression targets
    terms: list[dict[str, Any]]  # the rows of `rank_terms`
    nodes: list[Prototype]


@dataclass(frozen=True)
class RowView:
    row: int
    predicted: list[str]
    probabilities: dict[str, float]
    words: str  # `predicted` and `probabilities` as text
    distance: float
    values: dict[str, float | str | None]  # None is missing; an unseen category is "(unseen)"
    cells: dict[str, str]  # `values` as text
    base: float  # `base` plus the contributions equals the explained output
    contributions: dict[str, float]
    reasons: list[Reason]  # the largest contributions
    pushes: list[dict[str, Any]]
    nodes: list[Prototype]  # the row's neighbors


def build_model_view(model: Model, node_count: int, feature_count: int) -> ModelView:
    """Return a view of `model` with `node_count` prototypes of at most `feature_count` columns each."""
    used = dict.fromkeys(model.columns[index].name for index in model.find_used_columns())
    effects = {}
    if has_several_targets(model.task) and model.background is not None:
        effects = compute_target_effects(model, sample_background_rows(model), feature_count)
    term_effects = [
        compute_term_effects(model, column, find_stored_terms(model, column))
        for column in find_used_text_columns(model)
    ]
    return ModelView(
        **build_task_record(model.task),
        predicts=format_output_count(model.task),
        hidden_nodes=model.node_count,
        holds_rows=model.can_reveal_rows,
        disclosure=_describe_disclosure(model),
        used_columns=list(used),
        unused_columns=[column.name for column in model.columns if column.name not in used],
        networks=list(_iter_network_views(model)),
        notes=list(model.notes),
        provenance=model.provenance,
        effects=effects,
        terms=build_term_table(model, term_effects, TERM_COUNT).astype({"output": str}).to_dict("records"),
        nodes=build_prototypes(model, select_top_nodes(model, node_count), feature_count),
    )


def _iter_network_views(model: Model) -> Iterator[NetworkView]:
    for weight, network in zip(model.ensemble_weights, model.networks, strict=True):
        is_predicted = ~np.isnan(network.node_statistics.target_means[0])
        targets = [] if is_predicted.all() else list(compress(model.task.columns, is_predicted))
        node_count, feature_count = network.nodes.centers.shape
        yield NetworkView(float(weight), node_count, feature_count, network.settings, targets)


def _describe_disclosure(model: Model) -> str:
    if model.can_export_reveal_rows:
        return "It holds training rows: whoever has this file can read them."
    if model.is_shareable:
        return (
            f"It holds no training row: all that it stores summarizes at least {MIN_SUPPORT} rows or groups."
        )
    if model.can_reveal_rows:
        return (
            "It holds training rows: its statistics for updates can reveal them, as can those of any "
            "small.rbf from rbfkit 0.2.0. For a file to share, run the study again, or call `distill`."
        )
    return (
        "No centre is a training row. The file has single values, such as extremes and rare category names, "
        "so share a small model instead."
    )


def build_row_view(
    model: Model, path: Path, dialect: Dialect, row: int, max_nodes: int, max_columns: int, output: str | None
) -> RowView:
    """Return the prediction for `row` of the table at `path`, and the explanation of its `output`."""
    table, rows, _ = read_features(path, model.columns, dialect, model.dialect)
    if row not in rows:
        raise RbfkitError(f"--row must be a nonempty row of {path}, from 0 to {rows[-1]}; got {row}.")
    X = table.take(np.flatnonzero(rows == row))
    emit_warnings([*table.findings, *model.drift_detector.detect(X.values)], stacklevel=2)
    contributions = compute_contributions(model, X, output)
    neighbors = find_nearest_nodes(model, X, max_nodes, contributions.output_indices[0])
    by_node = rank_node_contributions(model, X, model.node_count).drop(columns="row")
    by_node = by_node[by_node["node"].isin(neighbors)]
    if has_several_targets(model.task):
        by_node = by_node[by_node["class"] == model.task.columns[contributions.output_indices[0]]]
    names = [column.name for column in model.columns]
    pairs = list(zip(X.columns, to_dense(X.values)[0].tolist(), strict=True))
    return RowView(
        row,
        *format_row_prediction(model.task, model.predict(X)),
        float(compute_novelty(model, X)[0]),
        {column.name: _decode_value(value, column.categories) for column, value in pairs},
        {column.name: format_column_value(column, value) for column, value in pairs},
        float(contributions.base_values[0]),
        dict(zip(names, contributions.by_column[0].tolist(), strict=True)),
        select_reasons(model, X, contributions, max_columns, signs=[0])[0],
        by_node.astype({name: str for name in ("class", "against") if name in by_node}).to_dict("records"),
        build_prototypes(model, neighbors, max_columns),
    )


def _decode_value(value: float, categories: tuple[str, ...] | None) -> float | str | None:
    if np.isnan(value):
        return None
    if categories is None:
        return value
    return categories[int(value)] if value >= 0 else "(unseen)"
