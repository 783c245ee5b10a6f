"""Update each submodel of a `CompositeModel` with the rows that have its targets."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from rbfkit.data.disclosure import has_support, mask_features
from rbfkit.data.drift import merge_column_profiles
from rbfkit.data.features import MISSING_CODE
from rbfkit.dataset.dataset import Dataset
from rbfkit.errors import warn_user
from rbfkit.network.composite import CompositeModel
from rbfkit.network.model import Model
from rbfkit.training.composite import format_target_prefix, name_targets_in_errors
from rbfkit.training.incremental.categories import add_categories
from rbfkit.training.incremental.synthetic_rows import discard_gram_factor, restore_gram_factor
from rbfkit.training.partition import group_duplicate_rows


def iter_part_batches(model: Model, batch: Dataset) -> Iterator[tuple[Model, Dataset]]:
    """Yield each part of `model` that has rows in `batch`, with these rows."""
    for part in model.parts:
        rows = batch.select_targets(part.task.columns) if model.task.kind == "regression" else batch
        if len(rows):
            yield part, rows


def warn_of_incomplete_rows(model: Model, batch: Dataset) -> None:
    """Warn if rows have only some of the targets that share a fit, which cannot learn from them."""
    for part, indices in zip(model.parts, model.part_output_indices, strict=True):
        is_missing = np.isnan(batch.Y[:, indices])
        if count := np.count_nonzero(is_missing.any(axis=1) & ~is_missing.all(axis=1)):
            message = f"They share one fit, so rows that lack some of them were left out ({count:,})."
            warn_user(format_target_prefix(part.task.columns) + message, stacklevel=5)


def update_submodels(
    previous: CompositeModel, batch: Dataset, update: Callable[[Model, Dataset], Model]
) -> CompositeModel:
    """Return `previous` after `update` of each submodel. All get the same new categories and codes."""
    model, parts = previous, []
    if model.is_shareable:
        model, batch = model.map_parts(restore_gram_factor), group_duplicate_rows(batch, is_batch=True)
    model, batch = add_categories(model, batch)
    for part, previous_part in zip(model.parts, previous.parts, strict=True):
        if len(rows := batch.select_targets(part.task.columns)):
            with name_targets_in_errors(part.task.columns):
                part = update(part, rows)
        elif model.is_shareable:
            part = discard_gram_factor(part)
        parts.append(_restore_unseen_categories(part, previous_part, rows))
    model = replace(model, submodels=tuple(parts))
    if model.is_shareable and _has_partial_overlap(batch):
        model = model.map_parts(_mark_rows_revealed)
    columns, row_count, groups = model.columns, model.provenance["rows"], batch.split_groups
    if not model.is_shareable:
        columns = merge_column_profiles(columns, row_count, batch.features)
    elif has_support(len(batch), groups):
        columns = merge_column_profiles(columns, row_count, mask_features(batch.features, groups))
    # The score and the hash describe the model before the update.
    provenance = {key: value for key, value in model.provenance.items() if key not in ("score", "data_hash")}
    return replace(
        model,
        columns=columns,
        provenance=provenance | {"rows": row_count + len(batch)},
        rare_outputs=tuple(name for part in model.parts for name in part.rare_outputs),
    )


def _restore_unseen_categories(part: Model, previous: Model, rows: Dataset) -> Model:
    """Mark the categories that updates added, and that `part` has had no row of, as unseen by it.

    `previous` is `part` before the update, and `rows` are those that it has just learned.
    """
    assert part.distribution and previous.distribution
    added, effects = part.networks[0].added_categories, []
    if added is None:
        return part
    for effect, old in zip(
        part.distribution.category_effects, previous.distribution.category_effects, strict=True
    ):
        is_unseen = np.ones_like(effect.is_unseen)
        is_unseen[: len(old.is_unseen)] = old.is_unseen
        learned = np.intersect1d(
            added[added[:, 0] == effect.column, 1], rows.features.get_codes(effect.column)
        )
        is_unseen[learned - MISSING_CODE] = False
        effects.append(replace(effect, is_unseen=is_unseen))
    return replace(part, distribution=replace(part.distribution, category_effects=tuple(effects)))


def _has_partial_overlap(batch: Dataset) -> bool:
    """Return whether two targets share some of their rows but not all.

    The difference between their submodels' means could then be a single row.
    """
    masks = np.unique(~np.isnan(batch.Y), axis=1)
    return bool((masks.sum(axis=1) > 1).any())


def _mark_rows_revealed(student: Model) -> Model:
    (network,) = student.networks
    statistics = replace(network.node_statistics, can_reveal_rows=True)
    return replace(student, networks=(replace(network, statistics=statistics),))
