"""Add categories to a model. Each gets an indicator in the linear term, which is 0 on earlier rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from scipy.linalg import block_diag

from rbfkit.data.disclosure import MIN_SUPPORT, count_support
from rbfkit.data.features import UNSEEN_CODE, Column
from rbfkit.dataset.dataset import Dataset
from rbfkit.network.distribution import CategoryScales, PredictiveDistribution
from rbfkit.network.model import Model
from rbfkit.network.network import Network
from rbfkit.network.terms import LinearTerm
from rbfkit.numerics.arrays import Array
from rbfkit.training.incremental.scale_tracking import make_history

MAX_ADDED_CATEGORIES = 200  # per model, over all updates; any others count as unseen
PRIOR_ROWS = 1.0  # the strength, in rows, of the zero-mean prior on a new indicator's weight
MIN_PRIOR_ROWS = 1e-4  # a regressor's prior is weaker, the less noise it has
SCALE_PRIOR_ROWS = 5.0  # the strength of the prior that a new category's variance needs no factor


def add_categories[M: Model](model: M, batch: Dataset) -> tuple[M, Dataset]:
    """Return `model` and `batch` with the same categories: the model's, then the most frequent new ones."""
    if [column.categories for column in model.columns] == [c.categories for c in batch.features.columns]:
        return model, batch
    first, values, columns = model.networks[0], batch.features.values.copy(), list(model.columns)
    capacity = MAX_ADDED_CATEGORIES - (0 if first.added_categories is None else len(first.added_categories))
    added: list[tuple[int, int]] = []
    for index, (old, new) in enumerate(zip(model.columns, batch.features.columns, strict=True)):
        if old.kind != "categorical" or new.kind != "categorical":
            continue
        column, start = values[:, index], len(old.dictionary)
        codes, inverse, counts = np.unique(column[column >= start], return_inverse=True, return_counts=True)
        if model.is_shareable and batch.split_groups is not None:
            counts = count_support(inverse, batch.split_groups[column >= start])
        is_high_cardinality = len(new.dictionary) > first.max_categories
        min_rows = max(first.min_category_rows, MIN_SUPPORT if is_high_cardinality else 1)
        selected_count = min(np.count_nonzero(counts >= min_rows), capacity - len(added))
        selected = np.argsort(-counts, kind="stable")[:selected_count]
        recoded = np.full(len(codes), UNSEEN_CODE)
        recoded[selected] = start + np.arange(len(selected))
        column[column >= start] = recoded[inverse]
        names = (new.dictionary[int(code)] for code in codes[selected])
        columns[index] = replace(old, categories=(*old.dictionary, *names))
        added += [(index, start + offset) for offset in range(len(selected))]
    batch_columns = tuple(map(Column.copy_text_dictionary, columns, batch.features.columns, strict=True))
    batch = replace(batch, features=replace(batch.features, values=values, columns=batch_columns))
    if not added:
        return model, batch

    extended = model.map_parts(lambda part: _extend_part(part, columns, np.array(added)))
    return replace(cast(M, extended), columns=tuple(columns)), batch


def _extend_part(model: Model, columns: Sequence[Column], added: Array) -> Model:
    """Return `model` with the categories of `columns`. `added` has the new ones' column indices and codes."""
    added_counts = np.bincount(added[:, 0], minlength=len(columns))
    columns = [
        replace(old, categories=new.categories) if count else old
        for old, new, count in zip(model.columns, columns, added_counts, strict=True)
    ]

    def extend(network: Network) -> Network:
        return replace(network, encoder=network.encoder.add_categories(added_counts))

    distribution, prior_rows = model.distribution, PRIOR_ROWS
    if distribution:
        prior_rows = _choose_prior_rows(distribution)
        effects = tuple(
            replace(effect, is_unseen=np.pad(effect.is_unseen, ((0, added_counts[effect.column]), (0, 0))))
            for effect in distribution.category_effects
        )
        distribution = replace(distribution, network=extend(distribution.network), category_effects=effects)
        distribution = replace(distribution, category_scales=_add_scales(distribution, added))
    networks = tuple(_add_indicators(extend(n), added, prior_rows) for n in model.networks)
    return replace(model, columns=tuple(columns), networks=networks, distribution=distribution)


def _choose_prior_rows(distribution: PredictiveDistribution) -> float:
    """Return the strength of a prior under which a category's effect varies as much as the target."""
    noise_stds = np.hypot(np.exp(distribution.log_scale_bounds.mean(axis=0)), distribution.added_noise_stds)
    return float(np.clip(np.min(noise_stds / distribution.target_stds) ** 2, MIN_PRIOR_ROWS, PRIOR_ROWS))


def _add_scales(distribution: PredictiveDistribution, added: Array) -> CategoryScales:
    """Return the distribution's category scales, followed by a factor of 1 for each row of `added`."""
    output_count = len(distribution.target_stds)
    history = make_history(SCALE_PRIOR_ROWS, output_count)
    arrays = [added, np.zeros((len(added), output_count)), np.tile(history, (len(added), 1, 1))]
    if old := distribution.category_scales:
        arrays = list(
            map(np.concatenate, zip((old.categories, old.log_factors, old.histories), arrays, strict=True))
        )
    return CategoryScales(*arrays)


def _add_indicators(network: Network, added: Array, prior_rows: float) -> Network:
    """Append a linear feature of weight 0 for each (column index, code) in `added`, shape (n, 2)."""
    statistics, count, last_term = network.sufficient_statistics, len(added), network.terms[-1]
    assert statistics
    scales, feature_range = np.ones(count), np.tile([[0.0], [1.0]], count)
    if isinstance(last_term, LinearTerm):
        scales = np.r_[last_term.scales, scales]
        feature_range = np.hstack([last_term.feature_range, feature_range])
    prior = np.sqrt(prior_rows * statistics.weight_sum / statistics.row_count)
    prior *= statistics.inverse_temperature or 1
    padding = ((0, count), (0, 0))
    factor = block_diag(statistics.cholesky_factor, prior * np.eye(count))
    if network.added_categories is not None:
        added = np.vstack([network.added_categories, added])
    return replace(
        network,
        terms=(*network.layers, LinearTerm(scales, feature_range)),
        weights=np.pad(network.weights, padding),
        sufficient_statistics=statistics.with_system(factor, np.pad(statistics.projected_targets, padding)),
        added_categories=added,
    )
