"""Validate a labeled batch against the model that it will update, for `update` and `partial_fit`."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from rbfkit.data.findings import format_list
from rbfkit.data.sentinels import CONVENTIONAL_CODE, LARGE_CODE, format_number
from rbfkit.data.table import Table
from rbfkit.dataset.class_merging import merge_outputs
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.target_checks import RARE_CLASS_ROWS, check_targets
from rbfkit.dataset.target_parsing import FALSE_PATTERN, TRUE_PATTERN
from rbfkit.errors import RbfkitError, warn_user
from rbfkit.network.distribution import PredictiveDistribution, get_interval_probabilities
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array, make_strided_slice
from rbfkit.tasks.base import Task
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.training.center_placement import choose_node_count
from rbfkit.training.incremental.bounds import find_bound_violations
from rbfkit.training.incremental.composite import iter_part_batches
from rbfkit.training.incremental.duplicate_batches import count_repeated_rows

MAX_COMPARED_ROWS = 5000
MAX_CAPACITY_RATIO = 3

# Regression. A residual is measured in standard deviations of the training target, or in interval
# half-widths where those are larger, so that small drift in a noise-free target passes.
MIN_SHIFT_ROWS, MIN_COLLAPSE_ROWS, MIN_RESCALING_ROWS = 5, 10, 20
MAX_MEDIAN_RESIDUAL = 3.0
MAX_RESIDUAL, MAX_CODE_RESIDUAL = 12.0, 6.0
MAX_FAR_FRACTION = 0.05  # of a batch, beyond `MAX_CODE_RESIDUAL`
MIN_UNIT_FACTOR = 1.5  # kilometers per mile, 1.61, is about the smallest between common units
MAX_RESCALED_ERROR = 0.75  # relative to the error that remains after removing an offset
MIN_COLLAPSE_FACTOR = 20.0
NORMAL_TAIL_RATIO = 3.82  # the width of a normal 99% interval over that of the 50% interval
NEW_CATEGORY_TOLERANCE_FACTOR = 4.0  # the model cannot know the effect of a category that it lacks
SMALL_SAMPLE_ROWS = 20  # limits are doubled for a model of this many rows, whose estimates are rough

# Classification.
MAX_INVERTED_AUC = 0.35
MIN_INVERTED_ROWS, MIN_INVERTED_Z_SCORE = 20, 3.5
GROSS_ERROR_RATE, MIN_GROSS_Z_SCORE = 0.8, 2.5  # imbalanced classes have too few pairs for a higher z-score


@dataclass(frozen=True)
class BatchSource:
    """How error messages refer to a batch."""

    name: str
    force_option: str
    row_offset: int = 0  # added to `Dataset.row_indices`


def can_update(model: Model, batch: Dataset) -> bool:
    """Return whether `update_model` can learn `batch` under the model's link and target scale."""
    return all(_can_update_part(part, rows) for part, rows in iter_part_batches(model, batch))


def _can_update_part(model: Model, batch: Dataset) -> bool:
    if model.distribution:
        if model.link == "log" and batch.Y.min() <= 0:
            return False
        is_constant = _find_constant_targets(model.distribution)
        if not np.allclose(batch.Y[:, is_constant], model.networks[0].bias[is_constant]):
            return False
    return all(network.sufficient_statistics for network in model.networks)


def check_declared_classes(model: Model, task: Task, source: BatchSource) -> None:
    """Raise RbfkitError if `task` adds classes to a model that decides by costs."""
    _raise_first_problem(_find_classes_without_costs(model.task, task), source)


def check_batch(model: Model, batch: Dataset, source: BatchSource) -> None:
    """Raise RbfkitError if learning `batch`, the result of `align_outputs`, would corrupt the model."""
    _raise_first_problem(_find_problems(model, batch, source), source)


def warn_if_undersized(before: Model, after: Model) -> None:
    """Warn once when a network of the default size has a fraction of the nodes that `fit` would now give."""

    def is_undersized(model: Model) -> bool:
        network = model.networks[0]
        row_count = network.sufficient_statistics.row_count if network.sufficient_statistics else 0
        return choose_node_count(row_count, 0) > MAX_CAPACITY_RATIO * len(network.nodes)

    pairs = zip(before.parts, after.parts, strict=True)
    if any(new.has_default_size and is_undersized(new) and not is_undersized(old) for old, new in pairs):
        message = (
            f"The model has learned far more rows than its {after.node_count} hidden nodes were chosen for. "
            "Fit it again on all rows for a better score."
        )
        warn_user(message, stacklevel=4)


def _raise_first_problem(problems: Iterator[str], source: BatchSource) -> None:
    if problem := next(problems, None):
        raise RbfkitError(f"{source.name}: {problem} To update anyway, pass {source.force_option}.")


def _find_problems(model: Model, batch: Dataset, source: BatchSource) -> Iterator[str]:
    if row_count := count_repeated_rows(model, batch):
        yield (
            f"the model has already learned {row_count:,} of these {len(batch):,} rows. One pass is enough, "
            "and a second would count them twice. Give only new rows."
        )
    if model.task.has_intervals:
        for part, rows in iter_part_batches(model, batch):
            yield from find_bound_violations(part, rows, source.row_offset)
            yield from _find_target_problems(part, rows, source)
    else:
        yield from _find_new_class_problems(model, batch, source)
        yield from _find_inverted_labels(model, batch)


def _find_target_problems(model: Model, batch: Dataset, source: BatchSource) -> Iterator[str]:
    intervals, X = model.distribution, batch.features
    assert intervals
    is_log = model.link == "log"
    if is_log and batch.Y.min() <= 0:
        # Such a target has no residual on the log scale, and `update_model` rejects it even with force.
        if codes := [value for value in np.unique(batch.Y[batch.Y < 0]) if _is_missing_value_code(value)]:
            rows = batch.row_indices[np.isin(batch.Y, codes).any(axis=1)] + source.row_offset
            raise RbfkitError(
                f"{source.name}: the target has the missing-value code {format_number(codes[0])} in row "
                f"{format_list(rows.tolist())}. Remove those rows."
            )
        return
    outputs, _, scales = model.predict_distribution(X)
    # A new category has its own tolerance factor, so its variance must not raise the limits again.
    category_variances = sum(effect.compute_variances(X) for effect in intervals.category_effects)
    scales = np.sqrt(np.maximum(scales**2 - category_variances, 1e-12 * scales**2))
    predicted = model.output_layer.predict_part("inverse", outputs)
    residuals = np.abs(batch.task.encode_targets(batch.Y, model.link).raw_targets - outputs)
    width_50, width_90, width_99 = (
        np.ptp(intervals.interpolate_quantiles(get_interval_probabilities(coverage)), axis=0)
        for coverage in (0.5, 0.9, 0.99)
    )
    half_widths = scales * width_90 / 2
    magnitudes = predicted if is_log else np.hypot(predicted, scales * width_50 / 2)
    statistics = model.networks[0].sufficient_statistics
    tolerance = np.where(_has_new_category(model, batch), NEW_CATEGORY_TOLERANCE_FACTOR, 1.0)
    tolerance *= 1 + SMALL_SAMPLE_ROWS / statistics.row_count if statistics else 1
    # 1 for normal errors; heavy tails raise the limit for a single row.
    tail_ratios = width_99 / np.maximum(width_50, 1e-6 * width_99 + 1e-300)
    tail_weights = np.maximum(tail_ratios / NORMAL_TAIL_RATIO, 1)

    is_constant = _find_constant_targets(intervals)
    for index, name in enumerate(model.task.columns):
        y, y_pred, residual = batch.Y[:, index], predicted[:, index], residuals[:, index]
        # A constant training target has no scale to compare with.
        target_std = np.inf if is_constant[index] else intervals.target_stds[index]
        # Earlier updates may have widened the target's range, which the stored value does not follow.
        unit = tolerance * np.maximum(max(target_std, outputs[:, index].std()), half_widths[:, index])
        is_shifted = len(y) >= MIN_SHIFT_ROWS and np.median(residual / unit) > MAX_MEDIAN_RESIDUAL
        max_residual = max(np.median(half_widths[:, index]), target_std / 4)
        is_inaccurate = np.median(residual / tolerance) > max_residual
        is_collapsed = _is_collapsed(y, magnitudes[:, index], 0 if is_log else target_std)
        if is_shifted or is_collapsed or (is_inaccurate and _is_rescaled(y, y_pred)):
            yield (
                f"the target {name!r} is on another scale than in training: it ranges from {y.min():.4g} to "
                f"{y.max():.4g}, where the model predicts {y_pred.min():.4g} to {y_pred.max():.4g}. "
                "Check the units of the target and of the features."
            )

        largest_scale = np.maximum(scales[:, index], np.exp(intervals.log_scale_bounds[1, index]))
        tail_unit = np.maximum(unit, tolerance * largest_scale * tail_weights[index] ** 2)
        is_outlier = residual > MAX_RESIDUAL * tail_unit
        # A part of the batch may be in other units.
        is_far = residual > MAX_CODE_RESIDUAL * tail_unit
        if is_far.sum() >= max(MIN_SHIFT_ROWS, MAX_FAR_FRACTION * len(y)):
            is_outlier |= is_far
        for row in np.flatnonzero(residual > MAX_CODE_RESIDUAL * unit):
            is_outlier[row] |= _is_missing_value_code(y[row])
        # Below nonnegative amounts, -9999 is a code even if their deviation is larger.
        if all(map(_is_missing_value_code, y[y < 0])):
            is_outlier |= (y < 0) & (y_pred > y / 2)
        if (outliers := np.flatnonzero(is_outlier)).size:
            row_numbers = batch.row_indices + source.row_offset
            examples = (f"{y[i]:.10g} in row {row_numbers[i]} (predicted {y_pred[i]:.4g})" for i in outliers)
            yield (
                f"the target {name!r} has extreme values: {format_list(examples, quote=False)}. "
                "If they are missing-value codes, typos or in other units, correct or remove those rows."
            )


def _find_constant_targets(intervals: PredictiveDistribution) -> Array:
    """Mask the targets that never varied in training, which have no error and a `target_stds` of 1."""
    return np.asarray((intervals.target_stds == 1) & (np.exp(intervals.log_scale_bounds[1]) < 1e-9))


def _is_missing_value_code(value: float) -> bool:
    """Return whether the value is a conventional missing-value code, such as -9999."""
    return abs(value) >= LARGE_CODE and bool(CONVENTIONAL_CODE.fullmatch(format_number(value)))


def _has_new_category(model: Model, batch: Dataset) -> Array:
    has_new = np.zeros(len(batch), bool)
    for index, column in enumerate(model.columns):
        if column.kind == "categorical":
            has_new |= batch.features.values[:, index] >= len(column.dictionary)
    return has_new


def _is_rescaled(y: Array, predicted: Array) -> bool:
    """Return whether a large factor explains the residuals much better than an offset does."""
    if len(y) < MIN_RESCALING_ROWS or not predicted.all():
        return False
    factor = np.quantile(y / predicted, 0.5, weights=np.abs(predicted), method="inverted_cdf")
    if factor == 0 or 1 / MIN_UNIT_FACTOR < factor < MIN_UNIT_FACTOR:
        return False
    offset_error = np.median(np.abs(y - predicted - np.median(y - predicted)))
    rescaled_error = np.median(np.abs(y / factor - predicted))
    is_restored = rescaled_error < np.median(np.abs(y - predicted)) / 3
    return bool(is_restored and rescaled_error * abs(factor) < offset_error * MAX_RESCALED_ERROR)


def _is_collapsed(y: Array, expected_magnitudes: Array, target_std: float) -> bool:
    """Return whether every target is far smaller than expected, which noise can hide in the residuals."""
    magnitude = np.median(expected_magnitudes)
    threshold = max(target_std / 4, MIN_COLLAPSE_FACTOR * np.abs(y).max())
    return bool(np.count_nonzero(y) >= MIN_COLLAPSE_ROWS and magnitude > threshold)


def _find_new_class_problems(model: Model, batch: Dataset, source: BatchSource) -> Iterator[str]:
    task = model.task
    if not isinstance(task, Multiclass):
        return
    old_names = list(map(str, task.classes))
    row_counts = dict(zip(map(str, batch.task.output_names), batch.Y.sum(axis=0).tolist(), strict=True))
    new = [name for name in row_counts if name not in old_names]
    if not new:
        return
    locations = Table("the target", {}, batch.row_indices + source.row_offset, "row")
    for finding in check_targets(batch.task, batch.Y, locations, "Remove those rows.", (), task.classes):
        yield finding.message
    replaces_all = len(new) > 1 and not any(row_counts.get(name) for name in old_names)
    patterns = (TRUE_PATTERN, FALSE_PATTERN)
    is_boolean = task.is_binary and all(any(re.fullmatch(p, name) for name in old_names) for p in patterns)
    is_respelled = any(re.fullmatch("|".join(patterns), name) and not name.isdigit() for name in new)
    if replaces_all or (is_boolean and is_respelled):
        yield (
            f"the classes {format_list(new)} seem to replace the model's ({format_list(old_names)}). "
            "Spell them as in training."
        )
    yield from _find_classes_without_costs(task, batch.task)
    for name in (name for name in new if row_counts[name] < RARE_CLASS_ROWS):
        if similar := difflib.get_close_matches(name, old_names, n=1):
            message = f"The new class {name!r} is rare. Check that it is not a typo of {similar[0]!r}."
            warn_user(message, stacklevel=2)


def _find_classes_without_costs(task: Task, extended: Task) -> Iterator[str]:
    if isinstance(task, Multiclass) and task.mistakes is not None:
        new = [label for label in extended.output_names if str(label) not in map(str, task.classes)]
        yield (
            f"the model decides by costs, and has none for the new class {format_list(new)}. Correct the "
            f"label to one of {format_list(task.classes)}, or fit the model again with costs for it."
        )


def _find_inverted_labels(model: Model, batch: Dataset) -> Iterator[str]:
    """Find labels that the model ranks far worse than chance. Drift only moves a ranking toward chance."""
    batch = batch.take(np.arange(len(batch))[make_strided_slice(len(batch), MAX_COMPARED_ROWS)])
    names = model.task.output_names
    Y = batch.Y[:, merge_outputs(batch.task, model.task)[2]]
    p = model.output_layer.predict_part("probabilities", model.compute_outputs(batch.features))
    # The rows of a group are correlated, so scale the test's sample size by groups per row.
    group_ratio = 1.0 if batch.groups is None else len(set(batch.groups)) / len(batch)
    for index, name in enumerate(names):
        if model.task.has_independent_outputs:
            if _is_inverted(p[:, index] - 0.5, Y[:, index], group_ratio):
                yield (
                    f"the label {name!r} seems inverted: it is 1 where the model predicts 0, and 0 where "
                    "it predicts 1. Code it as in training."
                )
        elif Y[:, index].any() and (confused := int(p[Y[:, index]].sum(axis=0).argmax())) != index:
            rows = Y[:, index] | Y[:, confused]
            if _is_inverted(p[rows, index] - p[rows, confused], Y[rows, index], group_ratio):
                yield (
                    f"the classes seem swapped: where the label is {name!r}, the model predicts "
                    f"{names[confused]!r}. Code the classes as in training."
                )


def _is_inverted(margins: Array, is_positive: Array, group_ratio: float) -> bool:
    """Return whether most margins have the wrong sign, and a Mann-Whitney test finds an AUC below 0.5."""
    positive_count = int(is_positive.sum())
    pair_count = positive_count * (len(margins) - positive_count)
    error_rate = np.mean((margins > 0) != is_positive)
    if len(margins) < MIN_INVERTED_ROWS or not pair_count or error_rate <= 0.5:
        return False
    rank_sum = scipy.stats.rankdata(margins)[is_positive].sum()
    auc = (rank_sum - positive_count * (positive_count + 1) / 2) / pair_count
    z_score = (0.5 - auc) * np.sqrt(12 * pair_count * group_ratio / (len(margins) + 1))
    min_z_score = MIN_GROSS_Z_SCORE if error_rate > GROSS_ERROR_RATE else MIN_INVERTED_Z_SCORE
    return bool(auc < MAX_INVERTED_AUC and z_score > min_z_score)
