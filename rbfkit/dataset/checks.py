"""The checks that a study runs on its data set before any fit."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rbfkit.data.columns import normalize_label
from rbfkit.data.drift import compute_column_profiles
from rbfkit.data.features import Column, Features, TextColumn
from rbfkit.data.findings import Finding, format_list
from rbfkit.data.outliers import check_feature_outliers
from rbfkit.data.table import MISSING
from rbfkit.dataset import leakage
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.duplicates import find_duplicate_rows, join_duplicates_with_groups
from rbfkit.dataset.target_checks import RARE_CLASS_ROWS
from rbfkit.dataset.task_descriptions import get_output_noun
from rbfkit.dataset.text_leakage import find_stated_target
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array, encode_boolean_rows, issparse
from rbfkit.tasks.base import Task
from rbfkit.tasks.classification import Classification

MIN_COLUMN_DENSITY = 0.02


def check_dataset(dataset: Dataset, group_duplicates: bool = True) -> Dataset:
    """Return `dataset` with the findings of the checks, and with `duplicate_groups` if `group_duplicates`.

    Raises `RbfkitError` if a feature looks like an entity key.
    """
    duplicates = find_duplicate_rows(dataset.features)
    train = replace(dataset, duplicate_groups=duplicates).select_training_rows()
    findings = [
        *_check_class_names(train.task, train.Y),
        *_check_leakage(train),
        *check_feature_outliers(train.features, train.row_indices),
        *_check_constant_columns(train.features),
        *_check_test_order(dataset),
    ]
    if duplicates is not None:
        units = join_duplicates_with_groups(duplicates, dataset.groups) if group_duplicates else None
        findings.append(_make_duplicates_finding(dataset, duplicates, units is not None))
        dataset = replace(dataset, duplicate_groups=units)
    return replace(dataset, findings=(*dataset.findings, *findings))


def group_text_duplicates(dataset: Dataset) -> Dataset:
    """Return an estimator's `dataset` with `duplicate_groups` if it has text, which a fit can memorize."""
    if not len(dataset.features.find_columns("text")):
        return dataset
    if (duplicates := find_duplicate_rows(dataset.features)) is None:
        return dataset
    return replace(dataset, duplicate_groups=join_duplicates_with_groups(duplicates, dataset.groups))


def _check_class_names(task: Task, Y: Array) -> list[Finding]:
    """Return notes on classes that are rare, differ only in spelling, or look like missing values."""
    if not isinstance(task, Classification):
        return []
    notes, spellings = [], defaultdict(list)
    counts = zip(task.classes, Y.sum(axis=0).tolist(), strict=True)
    if rare := [f"{label} ({count})" for label, count in counts if count < RARE_CLASS_ROWS]:
        noun = get_output_noun(task, plural=True)
        notes.append(f"Rare {noun}, with their rows: {format_list(rare, quote=False)}.")
    for label in task.classes:
        spellings[normalize_label(str(label))].append(label)
    notes += [
        f"The classes {format_list(labels)} differ only by case or spelling, and are kept apart."
        for labels in spellings.values()
        if len(labels) > 1
    ]
    if markers := [label for label in task.classes if re.fullmatch(MISSING, str(label))]:
        notes.append(f"{format_list(markers)} is read as a class. Empty the cell where a row has no class.")
    return [Finding("classes", note, task.columns) for note in notes]


def _check_leakage(train: Dataset) -> Iterator[Finding]:
    task, Y = train.task, train.Y
    if np.isnan(Y).any():
        subsets = (train.select_targets(names) for names in train.group_targets_by_rows())
        yield from dict.fromkeys(f for subset in subsets if len(subset) > 1 for f in _check_leakage(subset))
        return
    is_regression = task.kind == "regression"
    targets = leakage.TargetCodes(task.discretize_targets(Y), Y if is_regression else None)
    if is_regression:
        conditions, masks = leakage.make_target_tails(task.columns, Y)
    else:
        conditions, masks = [f"the target is {str(name)!r}" for name in task.output_names], Y
    class_count = encode_boolean_rows(task.to_class_indicators(Y)).max() + 1
    leaks = []
    for column, feature in _iter_populated_columns(train.features):
        if (condition_index := leakage.find_missingness_leak(feature, masks)) is not None:
            message = (
                f"{column.name!r} is filled in only where {conditions[condition_index]}, "
                "and so gives it away. Drop it if it would not be known when predicting."
            )
            yield Finding("leakage", message, (column.name,), "warning")
        if isinstance(column, TextColumn):
            yield from _check_text_leakage(train, column, feature, targets, class_count)
            continue
        if len(train.features.columns) == 1:  # a single feature is expected to predict the target
            continue
        if targets.is_leak_candidate(feature) or (is_regression and leakage.has_identifier_name(column)):
            is_checked = column.name not in train.keep_columns
            if is_checked and leakage.is_entity_key(column, feature, targets, class_count, train.groups):
                raise _make_key_error(train, column)
            if condition_index is None and leakage.is_target_leak(column, feature, targets, train.groups):
                leaks.append(column.name)
    if leaks:
        hint = "Drop any that would not be known when predicting."
        message = f"Each of these features alone gives the target away: {format_list(leaks)}. {hint}"
        yield Finding("leakage", message, tuple(leaks), "warning")


def _check_text_leakage(
    train: Dataset, column: TextColumn, feature: Array, targets: leakage.TargetCodes, class_count: int
) -> Iterator[Finding]:
    """Warn if the strings state the target, or repeat as a key does.

    A key is no error here: job titles may each have one class, and still generalize through their words.
    """
    hint = "Drop the column if it would not be known when predicting."
    if evidence := find_stated_target(column, feature, train.task, train.Y):
        yield Finding("leakage", f"{column.name!r} contains {evidence}. {hint}", (column.name,), "warning")
        return
    if len(train.features.columns) == 1 or column.name in train.keep_columns:
        return
    groups = train.groups
    if train.duplicate_groups is not None:  # copies agree on the target, but stay in one fold
        rows = np.sort(np.unique(train.duplicate_groups, return_index=True)[1])
        feature, targets, groups = feature[rows], targets.take(rows), None if groups is None else groups[rows]
    if leakage.is_entity_key(column, feature, targets, class_count, groups):
        message = (
            f"Each string of {column.name!r} repeats with nearly the same target, so the score may not hold "
            "for new strings. To score on those, set a copy of the column as `groups` (--groups)."
        )
        yield Finding("leakage", message, (column.name,), "warning")


def _make_key_error(train: Dataset, column: Column) -> RbfkitError:
    outcome = "a nearly constant target" if train.task.kind == "regression" else "one class"
    repeat, instead = ("repeat", "") if train.groups is None else ("span groups", " instead")
    return RbfkitError(
        f"{train.name}, column {column.name!r} looks like a key: its values {repeat}, each with {outcome}, "
        f"so a model could memorize them. Set it as `groups` (--groups){instead} to keep "
        "each value's rows in one fold, `drop` (--drop) to ignore it, or `keep` (--keep) to use it."
    )


def _iter_populated_columns(features: Features) -> Iterator[tuple[Column, Array]]:
    """Yield each column with its dense values, skipping sparse columns below MIN_COLUMN_DENSITY."""
    X = features.values
    if not issparse(X):
        yield from zip(features.columns, map(np.ascontiguousarray, X.T), strict=True)
        return
    X = X.tocsc()
    for index in np.flatnonzero(np.diff(X.indptr) >= MIN_COLUMN_DENSITY * X.shape[0]):
        entries = slice(*X.indptr[index : index + 2])
        yield features.columns[index], np.bincount(X.indices[entries], X.data[entries], X.shape[0])


def _check_constant_columns(features: Features) -> Iterator[Finding]:
    """Report constant features. In a categorical column, missing counts as a second value."""
    profiles = compute_column_profiles(features)
    names = [p.name for p in profiles if p.low == p.high and not (p.categories and p.missing)]
    if names:
        yield Finding("constant", f"These features never vary: {format_list(names)}.", tuple(names))


def _check_test_order(dataset: Dataset) -> Iterator[Finding]:
    order, is_test = dataset.time_ranks, dataset.is_test
    if order is None or is_test is None:
        return
    if count := np.count_nonzero(order[is_test] < order[~is_test].max()):
        message = f"Test rows that are earlier than some training row, which flatters the score: {count:,}."
        yield Finding("leakage", message, level="warning")


def _make_duplicates_finding(dataset: Dataset, codes: Array, is_grouped: bool) -> Finding:
    suffix = ", or of its text" if len(dataset.features.find_columns("text")) else ""
    prefix = f"Rows that are copies of another{suffix}: {len(codes) - codes.max() - 1:,} of {len(codes):,}."
    if not is_grouped:
        reason = "with `duplicates: independent`" if dataset.groups is None else "across groups"
        message = f"{prefix} They may fall on both sides of a fold {reason}, which flatters the score."
        return Finding("copies", message, level="warning")
    partitions = dataset.fold_labels if dataset.is_test is None else dataset.is_test
    if partitions is not None:
        pairs = np.unique(np.column_stack([codes, np.unique(partitions, return_inverse=True)[1]]), axis=0)
        is_leaked = np.bincount(pairs[:, 0])[codes] > 1
        if count := np.count_nonzero(is_leaked if dataset.is_test is None else is_leaked & dataset.is_test):
            location = "another of your folds" if dataset.is_test is None else "the training file"
            message = f"{prefix} {count:,} tested rows have a copy in {location}, which flatters the score."
            return Finding("copies", message, level="warning")
    return Finding("copies", f"{prefix} Copies stay in one fold.")
