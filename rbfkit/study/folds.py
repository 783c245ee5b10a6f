"""The outer folds of a study: generated, or defined by `data.test` or `validation.fold_column`."""

from dataclasses import dataclass

import numpy as np

from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.folds import Split, check_fold_count, check_fold_size, split_by_mask, split_rows
from rbfkit.errors import SettingError
from rbfkit.numerics.arrays import Array
from rbfkit.study.spec import ValidationSpec
from rbfkit.training.context import derive_seed

MIN_TARGET_ROWS = 5  # of each regression target, in the training rows of a split by time


@dataclass(frozen=True)
class OuterFold:
    repeat: int
    name: int | str  # its number, or its value in `fold_column`
    train: Array
    test: Array
    seed: int


def make_outer_folds(dataset: Dataset, validation: ValidationSpec, seed: int) -> list[OuterFold]:
    """Return the folds of all repeats.

    With `data.test`, the scored model is also the saved model, so its fold gets the study's `seed`.
    """
    folds = []
    for repeat in range(validation.repeats):
        repeat_seed = derive_seed(seed, repeat) if repeat else seed
        splits = _make_outer_splits(dataset, validation.outer, repeat_seed)
        check_fold_size(len(dataset), len(splits) * validation.repeats, "repeats")
        for index, (name, (train, test)) in enumerate(splits.items()):
            fold_seed = derive_seed(repeat_seed, "outer", index) if dataset.is_test is None else repeat_seed
            folds.append(OuterFold(repeat, name, train, test, fold_seed))
    return folds


def _make_outer_splits(dataset: Dataset, fold_count: int, seed: int) -> dict[int | str, Split]:
    if dataset.is_test is not None:
        path, splits = ("data", "test"), {0: split_by_mask(dataset.is_test)}
    elif dataset.fold_labels is not None:
        names = sorted(set(dataset.fold_labels.tolist()), key=lambda name: (len(str(name)), str(name)))
        path = ("validation", "fold_column")
        if len(names) < 2:
            raise SettingError("this column has one value. It must name at least two folds.", path)
        check_fold_size(len(dataset), len(names), "fold_column")
        splits = {name: split_by_mask(dataset.fold_labels == name) for name in names}
    else:
        check_fold_count(dataset, fold_count, "outer")
        return dict(enumerate(_drop_early_splits(dataset, split_rows(dataset, fold_count, seed))))
    groups = dataset.groups
    for train, test in splits.values():
        if groups is not None and np.isin(groups[test], groups[train]).any():
            message = "a group has rows both in training and in testing here. Keep each group in one fold."
            raise SettingError(message, path)
    return dict(splits.items())


def _drop_early_splits(dataset: Dataset, splits: list[Split]) -> list[Split]:
    """Under `order_by`, drop the splits that train before a target's first rows, unless all of them do."""
    if dataset.time_ranks is None or not (is_missing := np.isnan(dataset.Y)).any():
        return splits
    counts = [np.count_nonzero(~is_missing[train], axis=0).min() for train, _ in splits]
    return [split for split, count in zip(splits, counts, strict=True) if count >= MIN_TARGET_ROWS] or splits
