"""Splits rows into folds: stratified, by group or by time."""

from collections.abc import Iterable

import numpy as np

from rbfkit.dataset.dataset import Dataset
from rbfkit.errors import SettingError
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.multilabel import MultiLabel
from rbfkit.warning_filters import ignore_warnings

Split = tuple[Array, Array]  # the indices of the training rows and of the test rows
ALL_ROWS = slice(None)
MAX_FOLD_INDICES = 100_000_000  # rows × folds, since every fold lists every row


def compute_max_folds(dataset: Dataset, rows: Array | slice = ALL_ROWS) -> tuple[int, str]:
    """Return the maximum fold count for `rows`, and the name of the unit that limits it."""
    if dataset.time_ranks is not None:
        return len(np.unique(dataset.time_ranks[rows])) - 1, "distinct times after the first"
    if dataset.split_groups is not None:
        unit = "distinct rows" if dataset.groups is None else "groups"
        return len(np.unique(dataset.split_groups[rows])), unit
    return len(dataset.row_indices[rows]), "rows"


def check_fold_count(dataset: Dataset, count: int, loop: str, rows: Array | slice = ALL_ROWS) -> None:
    """Raise `SettingError` unless `rows` allow `count` folds. `loop` is "outer" or "inner"."""
    max_folds, unit = compute_max_folds(dataset, rows)
    if count > max_folds:
        subject = "the data" if loop == "outer" else "an outer training set"
        message = f"{count} folds require {count} {unit}, and {subject} has {max_folds}. Use fewer folds."
        raise SettingError(message, ("validation", loop))
    check_fold_size(len(dataset), count, loop)
    if dataset.time_ranks is not None and dataset.split_groups is not None:
        _split_by_time(dataset.time_ranks[rows], dataset.split_groups[rows], count)


def check_fold_size(row_count: int, fold_count: int, key: str) -> None:
    if row_count * fold_count > MAX_FOLD_INDICES:
        size, limit = f"{fold_count:,} folds of {row_count:,} rows", f"{MAX_FOLD_INDICES:,} rows × folds"
        message = f"{size} are over the limit of {limit}. Use fewer folds."
        raise SettingError(message, ("validation", key))


def split_rows(dataset: Dataset, count: int, seed: int) -> list[Split]:
    """Return `count` splits, in time order if there is one, and else stratified. Time may allow fewer."""
    from sklearn.model_selection import KFold  # slow to import, and most fixed networks need no folds

    if dataset.time_ranks is not None:
        return _split_by_time(dataset.time_ranks, dataset.split_groups, count)
    groups = dataset.split_groups
    units = np.arange(len(dataset)) if groups is None else np.unique(groups, return_inverse=True)[1]
    stratify = _stratify_by_labels if isinstance(dataset.task, MultiLabel) else _stratify_by_class
    row_folds = stratify(dataset, units, count, seed)
    if len(np.unique(row_folds)) < count:  # no class has enough rows for stratification
        unit_splits = KFold(count, shuffle=True, random_state=seed).split(np.arange(units.max() + 1))
        return [split_by_mask(np.isin(units, test)) for _, test in unit_splits]
    return [split_by_mask(row_folds == fold) for fold in range(count)]


def restrict_splits(splits: Iterable[Split], rows: Array) -> list[Split]:
    """Return `splits` as indices into the ascending `rows`, without the splits that have an empty side."""

    def reindex(indices: Array) -> Array:
        return np.searchsorted(rows, indices[np.isin(indices, rows)])

    pairs = [(reindex(train), reindex(test)) for train, test in splits]
    return [(train, test) for train, test in pairs if len(train) and len(test)]


def split_by_mask(is_test: Array) -> Split:
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def _stratify_by_class(dataset: Dataset, units: Array, count: int, seed: int) -> Array:
    """Return each row's fold index, or zeros if no class has `count` rows.

    Rows with equal `units`, which are groups or else duplicates, get the same fold.
    """
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    sparsest_target = np.isnan(dataset.Y).sum(axis=0).argmax()  # so that every fold has rows of it
    classes = dataset.task.discretize_targets(dataset.Y)[:, sparsest_target]
    if dataset.groups is None:  # the first row of each unit represents its duplicates
        classes = classes[np.unique(units, return_index=True)[1]]
        splitter, groups = StratifiedKFold(count, shuffle=True, random_state=seed), None
    else:  # renumbering shuffles the groups and preserves the stratification
        splitter = StratifiedGroupKFold(count)
        groups = np.random.default_rng(seed).permutation(units.max() + 1)[units]
    folds = np.zeros(len(classes), np.int64)
    if np.bincount(classes).max() >= count:
        with ignore_warnings(UserWarning, message="The least populated class|The number of unique classes"):
            for fold, (_, test) in enumerate(splitter.split(classes, classes, groups)):
                folds[test] = fold
    return folds[units] if groups is None else folds


def _stratify_by_labels(dataset: Dataset, units: Array, count: int, seed: int) -> Array:
    """Return each row's fold index, by iterative stratification of the units (Sechidis et al., 2011)."""
    from iterstrat.ml_stratifiers import IterativeStratification

    labels = np.zeros((units.max() + 1, dataset.Y.shape[1]), bool)
    np.logical_or.at(labels, units, dataset.Y)
    rng = np.random.RandomState(seed)
    order = rng.permutation(len(labels))
    folds = IterativeStratification(labels[order], np.full(count, 1 / count), rng)
    return np.asarray(folds[np.argsort(order)][units])


def _split_by_time(order: Array, groups: Array | None, count: int) -> list[Split]:
    """Cut time into `count` + 1 spans of similar size, and test each but the first on an expanding window."""
    times, sizes = np.unique(order, return_counts=True)
    cuts = np.searchsorted(np.cumsum(sizes), np.arange(1, count + 1) * len(order) / (count + 1)) + 1
    steps = np.arange(count)
    cuts = np.minimum(np.maximum.accumulate(cuts - steps), len(times) - count) + steps  # no span is empty
    span = np.searchsorted(times[cuts], order, side="right")
    splits = []
    for fold in range(1, count + 1):
        is_train = span < fold
        if groups is not None:
            is_train &= ~np.isin(groups, groups[span == fold])
        if is_train.any():  # else every earlier row is in a test group, and the span only serves training
            splits.append((np.flatnonzero(is_train), np.flatnonzero(span == fold)))
    if not splits:
        raise SettingError(
            "every earlier row shares a group with the test rows, or is a duplicate of one. Remove `groups` "
            "or `order_by`, or set `duplicates: independent`.",
            ("validation", "order_by"),
        )
    return splits
