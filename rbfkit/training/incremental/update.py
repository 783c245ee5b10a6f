"""Update a model with a batch of rows. Its preprocessing, centers and ridge are unchanged."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rbfkit.data.disclosure import MIN_SUPPORT, has_support, mask_features
from rbfkit.data.drift import iter_profiles, merge_column_profiles
from rbfkit.data.features import Column
from rbfkit.data.findings import format_list
from rbfkit.dataset.dataset import Dataset
from rbfkit.errors import RbfkitError, warn_user
from rbfkit.network.composite import CompositeModel
from rbfkit.network.model import Model
from rbfkit.network.network import Network
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.threads import limit_blas_threads
from rbfkit.training.distillation.rare_outputs import find_rare_outputs
from rbfkit.training.incremental.bounds import widen_output_range
from rbfkit.training.incremental.categories import MAX_ADDED_CATEGORIES, add_categories
from rbfkit.training.incremental.classes import add_outputs, align_outputs
from rbfkit.training.incremental.composite import iter_part_batches, update_submodels, warn_of_incomplete_rows
from rbfkit.training.incremental.node_insertion import insert_nodes
from rbfkit.training.incremental.recalibration import recalibrate_model
from rbfkit.training.incremental.synthetic_rows import discard_gram_factor, restore_gram_factor
from rbfkit.training.incremental.weights import update_weights
from rbfkit.training.node_statistics import update_node_statistics
from rbfkit.training.partition import group_duplicate_rows, has_subset_support
from rbfkit.training.posterior import update_posterior
from rbfkit.training.sufficient_statistics import MAX_UPDATABLE_NODES


def check_updatable(model: Model) -> None:
    """Raise RbfkitError unless every network of `model` has sufficient statistics."""
    if not all(network.sufficient_statistics for network in model.networks):
        raise RbfkitError(
            "This model cannot be updated: it has no sufficient statistics, since it is of format 1 or "
            f"large (over {MAX_UPDATABLE_NODES:,} nodes, or an average of large networks). Update its "
            "study's small.rbf or a model from `distill`, or fit it again on all rows."
        )


def update_model(model: Model, batch: Dataset) -> Model:
    """Return `model` after learning `batch`.

    `batch` has the model's columns, with any new categories appended, and may have new classes.
    """
    check_updatable(model)
    if model.task.kind == "regression":
        batch = align_outputs(batch, model.task)
        warn_of_incomplete_rows(model, batch)
    if not isinstance(model, CompositeModel):
        for _, rows in iter_part_batches(model, batch):
            return _update_part(model, rows)
        raise RbfkitError("The targets share one fit, and no row has all of them. Fit the model again.")
    with limit_blas_threads():
        model = update_submodels(model, batch, _update_part)
    warn_user(*_iter_category_warnings(model, batch.features.columns), stacklevel=4)
    return model


def _update_part(model: Model, batch: Dataset) -> Model:
    statistics = model.networks[0].sufficient_statistics
    assert statistics
    if model.link == "log" and batch.Y.min() <= 0:
        raise RbfkitError(
            f"The model predicts the target's log, and a new row has {batch.Y.min():g}. "
            "Fit it again with `link: identity`, or leave the row out."
        )
    with limit_blas_threads():
        old_outputs = set(map(str, model.task.output_names))
        if model.is_shareable:
            model, batch = restore_gram_factor(model), group_duplicate_rows(batch, is_batch=True)
        input_columns = batch.features.columns
        model, batch = add_categories(model, batch)
        warn_user(
            *_iter_category_warnings(model, input_columns),
            *_iter_constant_warnings(model, batch),
            stacklevel=5,
        )
        model = add_outputs(model, batch.task)
        batch = replace(align_outputs(batch, model.task), task=model.task)
        model = widen_output_range(model, batch)
        targets = batch.task.encode_targets(batch.Y, model.link).raw_targets
        weighted = _downweight_unseen_rows(model, batch)
        networks = tuple(_update_network(n, weighted, targets, model.is_shareable) for n in model.networks)
        updated = replace(model, networks=networks)
        model = recalibrate_model(model, updated, batch, weighted, targets) if model.distribution else updated
    # The score and the hash describe the model before the update.
    provenance = {key: value for key, value in model.provenance.items() if key not in ("score", "data_hash")}
    provenance["rows"] = statistics.row_count + len(batch)
    unsupported = set(model.rare_outputs) | (set(map(str, model.task.output_names)) - old_outputs)
    rare_outputs = tuple(name for name in find_rare_outputs(batch) if name in unsupported)
    model = replace(model, provenance=provenance, rare_outputs=rare_outputs)
    if model.is_shareable:
        is_new_class = np.array([str(output) not in old_outputs for output in model.task.output_names])
        return _apply_min_support(discard_gram_factor(model), statistics.row_count, batch, is_new_class)
    return replace(model, columns=merge_column_profiles(model.columns, statistics.row_count, batch.features))


def _apply_min_support(model: Model, old_row_count: int, batch: Dataset, is_new_class: Array) -> Model:
    """Apply the five-row rule to an updated small model, or set `can_reveal_rows`.

    The change in the weights reveals a batch without support, and the weights of a new class reveal its rows.
    """
    (network,), groups = model.networks, batch.split_groups
    subsets = [np.ones(len(batch), bool), *(rows for rows in batch.Y.T[is_new_class] if rows.any())]
    if not all(has_subset_support(rows, groups) for rows in subsets):
        network = replace(network, statistics=replace(network.node_statistics, can_reveal_rows=True))
    columns = model.columns
    if has_support(len(batch), groups):
        columns = merge_column_profiles(columns, old_row_count, mask_features(batch.features, groups))
    return replace(model, columns=columns, networks=(network,))


def _iter_category_warnings(model: Model, input_columns: tuple[Column, ...]) -> Iterator[str]:
    """Yield a warning if categories in `input_columns` were dropped."""
    pairs = zip(model.columns, input_columns, strict=True)
    if truncated := [a.name for a, b in pairs if a.kind != "text" and len(a.dictionary) < len(b.dictionary)]:
        yield (
            f"Some new categories of {format_list(truncated)} were not taken in. A small model, or a column "
            f"of many levels, takes one when an update brings {MIN_SUPPORT} of its rows, and a model takes "
            f"{MAX_ADDED_CATEGORIES}."
        )


def _iter_constant_warnings(model: Model, batch: Dataset) -> Iterator[str]:
    """Yield a warning if columns that were constant vary in `batch`."""
    varying = []
    for column, (low, high, missing) in zip(model.columns, iter_profiles(batch.features.values), strict=True):
        was_constant = column.kind == "numeric" and column.low == column.high
        if was_constant and missing != 1 and (low, high) != (column.low, column.high):
            varying.append(column.name)
    if varying:
        yield f"The model ignores {format_list(varying)}, which never varied before. Fit it again to use it."


def _downweight_unseen_rows(model: Model, batch: Dataset) -> Dataset:
    """Weight a small regressor's rows by their precision, where an unseen category's effect lowers it.

    It learns no category from under `MIN_SUPPORT` rows, whose effect would otherwise leak into all others.
    """
    distribution, features = model.distribution, batch.features
    if not distribution or not distribution.compact_posterior or distribution.reference_stds is None:
        return batch
    variances = sum(effect.compute_variances(features) for effect in distribution.category_effects)
    if not np.any(variances):
        return batch
    ordinary = np.exp(2 * distribution.log_scale_bounds[1]) + distribution.reference_stds**2
    ordinary += np.square(distribution.added_noise_stds)
    return replace(batch, weights=batch.row_weights / np.maximum(variances / ordinary, 1).mean(axis=1))


def _update_network(network: Network, batch: Dataset, targets: Array, is_shareable: bool) -> Network:
    assert network.sufficient_statistics
    old_row_count = network.sufficient_statistics.row_count
    updated = update_weights(insert_nodes(network, batch), batch, targets)
    updated = replace(updated, posterior=update_posterior(updated))
    return replace(updated, statistics=update_node_statistics(updated, old_row_count, batch, is_shareable))
