"""Finds gross errors in regression targets, and removes their rows before any stage of a fit reads them.

A value is an error if its residual under a robust pilot regression dominates the squared error, and is
separated from the other residuals by a gap that their own tail, however heavy, makes improbable.
"""

from dataclasses import replace

import numpy as np

from rbfkit.data.findings import Finding, format_list
from rbfkit.data.outliers import compute_inlier_ranges
from rbfkit.data.sentinels import format_number
from rbfkit.data.table import Table
from rbfkit.dataset.dataset import MAX_SEPARATE_TARGETS, Dataset
from rbfkit.dataset.pilot_regression import PilotRegression
from rbfkit.dataset.target_checks import format_location
from rbfkit.numerics.arrays import Array, get_dense_column, make_strided_slice
from rbfkit.numerics.tails import count_isolated_values
from rbfkit.numerics.threads import limit_blas_threads

SIGNIFICANCE = 1e-3  # the false alarm rate per table if the residuals have an exact Pareto tail
MIN_ROWS = 20
ROWS_PER_ERROR, MAX_ERROR_COUNT = 100, 5  # more errors than this are a distribution, for `student_t`
MAX_SAMPLE_ROWS, EXTREME_ROW_COUNT = 2000, 100
MAX_KERNEL_ROWS = 600
SUSPECT_SCORE = 6.0  # in median scores: four standard deviations of a Gaussian
MAX_KERNEL_SCORE_RATIO = 0.8  # of the median scores of the two pilots
WINSORIZING_STEPS = 4
MIN_SQUARED_ERROR_RATIO = 0.3  # of an error's squared residual to the sum of those of the valid rows
MIN_RESIDUAL = 0.1  # in standard deviations of the target
MIN_UNEXPLAINED_FRACTION = 0.5  # of a residual, once the other suspect rows are used to predict it
MIN_LOG_SCALE_SKEWNESS = 0.5
STUDY_HINT = (
    "Scores still count them. Correct them, or list the column under `keep` (--keep) if they are genuine."
)


def remove_target_errors(dataset: Dataset, table: Table | None = None, hint: str = STUDY_HINT) -> Dataset:
    """Return `dataset` with its gross errors as missing targets, and with a warning about them.

    A row with no other target is dropped. `table` locates the rows in the warning, which `hint` ends. By
    default they are named by their indices.
    """
    if dataset.task.kind != "regression" or not (is_error := find_target_errors(dataset)).any():
        return dataset
    table, findings = table or Table("y", {}, dataset.row_indices, "row"), dataset.findings
    for index in np.flatnonzero(is_error.any(axis=0)).tolist():
        name, mask = dataset.task.columns[index], is_error[:, index]
        values = format_list(map(format_number, dataset.Y[mask, index]), quote=False)
        message = (
            f"{format_location(table, name, mask)}: the target has gross errors ({values}), far from what "
            f"the other rows predict. They are left out of training. {hint}"
        )
        findings = tuple(f for f in findings if (f.kind, f.columns) != ("target_outliers", (name,)))
        findings += (Finding("target_errors", message, (name,), "warning"),)
    for group in dataset.group_targets_by_rows():
        if len(group) > MAX_SEPARATE_TARGETS:  # they share one fit, and so their rows
            targets = dataset.task.find_column_indices(group)
            is_error[:, targets] = is_error[:, targets].any(axis=1, keepdims=True)
    Y = np.where(is_error, np.nan, dataset.Y)
    screened = replace(dataset, Y=Y, findings=findings, unscreened=dataset)
    return screened.take(np.flatnonzero(~np.isnan(Y).all(axis=1)))


def report_target_errors(dataset: Dataset, table: Table | None = None) -> Dataset:
    """Return `dataset` with the warning only. Each outer fold removes the errors of its own training rows."""
    if dataset.task.kind != "regression":
        return dataset
    return replace(dataset, findings=remove_target_errors(dataset.select_training_rows(), table).findings)


def find_target_errors(dataset: Dataset) -> Array:
    """Return a mask of the errors, (rows, targets). Targets in `keep_columns` have none."""
    is_error, significance = np.zeros(dataset.Y.shape, bool), SIGNIFICANCE / len(dataset.task.columns)
    for group in dataset.group_targets_by_rows():
        names = [name for name in group if name not in dataset.keep_columns]
        rows, targets = dataset.find_rows_with_targets(group), dataset.task.find_column_indices(names)
        if not names or len(rows) < MIN_ROWS:
            continue
        indices, multiplicities = _sample_with_extremes(dataset.Y[np.ix_(rows, targets)])
        sample = dataset.take(rows[indices])
        with limit_blas_threads():
            mask = _find_sample_errors(sample, sample.Y[:, targets], multiplicities, significance)
        is_error[np.ix_(rows[indices], targets)] = mask
    return is_error


def _sample_with_extremes(Y: Array) -> tuple[Array, Array]:
    """Return the indices of evenly spaced rows and of the most extreme, and how many rows each represents."""
    if len(Y) <= MAX_SAMPLE_ROWS:
        return np.arange(len(Y)), np.ones(len(Y))
    multiplicities, rows = np.zeros(len(Y)), make_strided_slice(len(Y), MAX_SAMPLE_ROWS)
    multiplicities[rows] = rows.step
    scores = (Y - Y.mean(axis=0)) / np.maximum(Y.std(axis=0), 1e-300)
    for extremeness in (scores.max(axis=1), -scores.min(axis=1)):
        multiplicities[np.argpartition(extremeness, -EXTREME_ROW_COUNT)[-EXTREME_ROW_COUNT:]] = 1
    return np.flatnonzero(multiplicities), multiplicities[multiplicities > 0]


def _find_sample_errors(sample: Dataset, Y: Array, multiplicities: Array, significance: float) -> Array:
    """Test each column of `Y`, and the log of a skewed positive one, since the log link may be fitted."""
    max_count = min(MAX_ERROR_COUNT, 1 + len(Y) // ROWS_PER_ERROR)
    winsorized = _winsorize(Y, max_count)
    standardized = (winsorized - winsorized.mean(axis=0)) / np.maximum(winsorized.std(axis=0), 1e-300)
    has_log = (Y.min(axis=0) > 0) & (np.mean(standardized**3, axis=0) > MIN_LOG_SCALE_SKEWNESS)
    values = np.hstack([Y, np.log(Y[:, has_log])])
    pilot, residuals, scores = _fit_pilot(sample, values, max_count)
    is_error = np.zeros(values.shape, bool)
    for index, (y, column_scores) in enumerate(zip(values.T, scores.T, strict=True)):
        rows = _find_isolated_rows(y, column_scores, max_count, significance)
        valid_squares = np.delete(multiplicities * column_scores**2, rows).sum()
        is_error[rows, index] = column_scores[rows] ** 2 > MIN_SQUARED_ERROR_RATIO * valid_squares
    is_error &= np.abs(residuals) > MIN_RESIDUAL * _winsorize(values, max_count).std(axis=0)
    # Large values that predict each other, as in a rare category or at a peak, are genuine.
    is_error &= np.abs(values - pilot.predict_loo(values)[0]) > MIN_UNEXPLAINED_FRACTION * np.abs(residuals)
    # So is one in a row with an extreme feature, to which the pilot cannot extrapolate.
    if is_error.any():
        is_error[_mask_feature_outliers(sample)] = False
    is_error, is_log_error = np.hsplit(is_error, [Y.shape[1]])
    # On the identity scale, an error must also be among the largest on the log scale.
    log_scores = scores[:, Y.shape[1] :]
    is_log_suspect = log_scores >= np.sort(log_scores, axis=0)[-max_count]
    is_error[:, has_log] = (is_error[:, has_log] & is_log_suspect) | is_log_error
    return is_error


def _fit_pilot(sample: Dataset, Y: Array, max_count: int) -> tuple[PilotRegression, Array, Array]:
    """Return the more accurate pilot, with its residuals and scores. The slower one needs a suspect row."""
    # A weight may be a precision, so a light row may be noisier.
    row_scales = np.sqrt(np.minimum(sample.row_weights / np.median(sample.row_weights), 1))[:, None]
    pilot = PilotRegression.from_features(sample.features)
    residuals, scores = _compute_robust_residuals(pilot, Y, row_scales, max_count)
    medians = np.median(scores, axis=0)
    if len(Y) <= MAX_KERNEL_ROWS and (scores > SUSPECT_SCORE * medians).any():
        kernel_pilot = PilotRegression.from_gaussian_kernel(sample.features)
        kernel_residuals, kernel_scores = _compute_robust_residuals(kernel_pilot, Y, row_scales, max_count)
        if (np.median(kernel_scores, axis=0) < MAX_KERNEL_SCORE_RATIO * medians).all():
            return kernel_pilot, kernel_residuals, kernel_scores
    return pilot, residuals, scores


def _mask_feature_outliers(sample: Dataset) -> Array:
    X, is_outlier = sample.features.numeric_values, np.zeros(len(sample), bool)
    for index, (low, high) in compute_inlier_ranges(X).items():
        values = get_dense_column(X, index)
        is_outlier |= (values < low) | (values > high)
    return is_outlier


def _winsorize(Y: Array, count: int) -> Array:
    """Clip the `count` lowest and the `count` highest values of each column."""
    return np.asarray(Y.clip(*np.sort(Y, axis=0)[[count, -1 - count]]))


def _compute_robust_residuals(
    pilot: PilotRegression, Y: Array, row_scales: Array, max_count: int
) -> tuple[Array, Array]:
    """Return leave-one-out residuals that `max_count` errors do not distort, and their studentized sizes."""
    winsorized = _winsorize(Y, max_count)
    for _ in range(WINSORIZING_STEPS):
        predictions, stds = pilot.predict_loo(winsorized)
        residuals = Y - predictions
        scores = np.abs(residuals) * row_scales / stds
        limits = np.sort(scores, axis=0)[-1 - max_count] * stds / row_scales
        winsorized = predictions + residuals.clip(-limits, limits)
    return residuals, scores


def _find_isolated_rows(y: Array, scores: Array, max_count: int, significance: float) -> Array:
    """Return the rows above a gap in `scores`. A point mass, such as an amount's zeros, is excluded."""
    distinct, counts = np.unique(y, return_counts=True)
    is_point_mass = (y == distinct[counts.argmax()]) & (counts.max() > MAX_ERROR_COUNT)
    rows = np.flatnonzero(~is_point_mass & (scores > 0))
    if len(rows) < MIN_ROWS:
        return rows[:0]
    rows = rows[np.argsort(-scores[rows])]
    return rows[: count_isolated_values(scores[rows], max_count, significance)]
