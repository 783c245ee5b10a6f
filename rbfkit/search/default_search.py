"""The default search: ordinary `network` and `search` blocks, made from the data's shape and task alone.

This module must not read the labels, since all outer folds use the same blocks.
"""

from itertools import zip_longest

from rbfkit.dataset.dataset import Dataset
from rbfkit.search import families
from rbfkit.search.families import DatasetShape, SettingsDict
from rbfkit.search.spec import SearchSpec
from rbfkit.training.fitting import MAX_MULTI_FOLD_ROWS

MAX_SEARCH_ROWS = 30_000


def build_default_search(
    dataset: Dataset, user_settings: SearchSpec, has_custom_folds: bool, with_learned_kernels: bool
) -> tuple[SettingsDict, SettingsDict]:
    """Return the default `network` and `search` blocks.

    The metric and size limit in `user_settings` shape the space. With `has_custom_folds`, the user has chosen
    the inner folds, and all of them are scored. The fast families come first, so that a slow family with a
    much higher loss is pruned after one fold.
    """
    shape, task = DatasetShape.from_dataset(dataset, user_settings.max_hidden_nodes), dataset.task
    selected = [families.build_euclidean_family(shape)]
    if shape.can_densify:
        selected.append(families.build_manhattan_family(shape))
        if with_learned_kernels:
            selected += families.build_learned_families(shape)
    selected.append(families.build_refined_family(shape))
    initial_starts = _merge_starts([family.initial_starts for family in selected])
    starts = initial_starts + _merge_starts([family.additional_starts for family in selected])
    search: SettingsDict = {
        "trials": len(starts) + (3 if shape.is_small else 2),
        "select_by": task.get_selection_metric(user_settings.metric),
        "average": len(selected),
        "first_look": len(initial_starts),
        "start": starts,
    }
    if shape.is_large:
        search["max_rows"] = MAX_SEARCH_ROWS
    if shape.is_large and not has_custom_folds:
        search["max_folds"] = 1 if shape.row_count > MAX_MULTI_FOLD_ROWS else 2
    calibration = task.get_calibration_settings(user_settings.metric)
    return {"choose": [family.space | calibration for family in selected]}, search


def _merge_starts(starts: list[list[SettingsDict]]) -> list[SettingsDict]:
    """Interleave the families' `starts` round-robin, so that the first trials cover all families."""
    return [start for batch in zip_longest(*starts) for start in batch if start]
