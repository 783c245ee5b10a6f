"""Detection of extreme outliers, which would dominate the scale of their column."""

import numpy as np

from rbfkit.data.features import Features
from rbfkit.data.findings import Finding
from rbfkit.numerics.arrays import Array, Matrix, get_dense_column, issparse

FENCE_FACTOR = 5  # an outlier is this many trimmed ranges beyond the column's trimmed range
MAX_OUTLIER_FRACTION = 0.05  # of the rows; two outliers are always allowed
MIN_ROWS = 10
MAX_EXAMPLES = 5


def compute_inlier_ranges(X: Matrix) -> dict[int, tuple[float, float]]:
    """Return the range of the inliers of each column that has outliers, by column index."""
    if X.shape[0] < MIN_ROWS or not X.shape[1]:
        return {}
    candidates = _find_candidate_columns(X)
    columns, ranges = X[:, candidates].T, {}
    for i, index in enumerate(candidates.tolist()):
        if inlier_range := _compute_inlier_range(columns[[i]].toarray()[0] if issparse(X) else columns[i]):
            ranges[index] = inlier_range
    return ranges


def _find_candidate_columns(X: Matrix) -> Array:
    """Return the indices of the columns that may have outliers, by a cheap vectorized test."""
    if issparse(X):  # most stored values are below 1% of the largest
        magnitudes, width = np.nan_to_num(np.abs(X.data)), X.shape[1]
        largest, stored_counts = np.zeros(width), np.bincount(X.indices, minlength=width)
        np.maximum.at(largest, X.indices, magnitudes)
        small_counts = np.bincount(X.indices, magnitudes * 100 < largest[X.indices], width)
        return np.flatnonzero((stored_counts >= MIN_ROWS) & (2 * small_counts > stored_counts))
    # If 5% of the rows contribute 75% of the variance, the kurtosis is at least 11.
    low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    moments = np.zeros((5, X.shape[1]))
    for block in np.array_split(X, 1 + X.size // 2**15):
        scaled = (block - low) / np.where(high > low, high - low, 1)
        power = (~np.isnan(scaled)).astype(float)
        scaled[power == 0] = 0
        for moment in moments:
            moment += np.einsum("ij->j", power)  # faster than `sum` for few columns
            power *= scaled
    _, m1, m2, m3, m4 = moments / np.maximum(moments[0], 1)
    fourth_moment = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    return np.flatnonzero(fourth_moment > 4 * (m2 - m1**2) ** 2)


def _compute_inlier_range(values: Array) -> tuple[float, float] | None:
    """Return the range within the fences, or None unless a few values outside them dominate the variance.

    The fences are like Tukey's (1977), with the trimmed range of the distinct values for the interquartile
    range.
    """
    values = values[~np.isnan(values)]
    distinct = np.unique(values)  # distinct, so that a column of mostly zeros has a range too
    if len(values) < MIN_ROWS or len(distinct) < 3:
        return None
    trim_count = max(1, int(MAX_OUTLIER_FRACTION * len(distinct)), min(2, len(distinct) // 8))
    low, high = distinct[trim_count], distinct[-1 - trim_count]
    margin = FENCE_FACTOR * max(high - low, np.diff(distinct).min())
    inliers = distinct[(distinct >= low - margin) & (distinct <= high + margin)]
    clipped = values.clip(inliers[0], inliers[-1])
    max_outlier_count = max(2, MAX_OUTLIER_FRACTION * len(values))
    if np.count_nonzero(clipped != values) > max_outlier_count or 2 * clipped.std() > values.std():
        return None
    return float(inliers[0]), float(inliers[-1])


def check_feature_outliers(features: Features, row_numbers: Array) -> list[Finding]:
    """Return a warning about the numeric columns with outliers, which it locates by `row_numbers`."""
    numeric, X = features.numeric_indices, features.numeric_values
    names, examples = list[str](), list[str]()
    for index, (low, high) in compute_inlier_ranges(X).items():
        names.append(features.columns[numeric[index]].name)
        if len(examples) < MAX_EXAMPLES:
            values = get_dense_column(X, index)
            excess = np.nan_to_num(np.fmax(low - values, values - high))
            count, worst = np.count_nonzero(excess > 0), excess.argmax()
            suffix = f" and {count - 1:,} more" if count > 1 else ""
            examples.append(f"{names[-1]!r} has {values[worst]:g} in row {row_numbers[worst]}{suffix}")
    if not names:
        return []
    others = f"; and {len(names) - MAX_EXAMPLES:,} more columns" if len(names) > MAX_EXAMPLES else ""
    message = (
        f"Some cells lie far beyond the rest of their column: {'; '.join(examples)}{others}. "
        "Networks clip them to the range of the rest, unless they have `clip: false`."
    )
    return [Finding("wild_cells", message, tuple(names), "warning")]
