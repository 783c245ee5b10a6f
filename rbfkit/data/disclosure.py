"""The five-row rule: a value may be shared only if it summarizes at least `MIN_SUPPORT` rows.

Every function takes `groups`, an integer code for each row or None. Where there are groups, such as the
visits of one patient, the support of a value is its number of distinct groups.
"""

import numpy as np
import scipy

from rbfkit.data.features import UNSEEN_CODE, Features
from rbfkit.data.outliers import compute_inlier_ranges
from rbfkit.numerics.arrays import Array, Matrix, has_distinct_values, issparse
from rbfkit.numerics.compiled import compile_lazily

MIN_SUPPORT = 5


def get_group_codes(row_count: int, groups: Array | None) -> Array:
    """Return `groups` as int64 codes; without groups, each row is its own group."""
    return np.arange(row_count) if groups is None else groups.astype(np.int64)


def has_support(row_count: int, groups: Array | None) -> bool:
    """Return whether these rows may be summarized at all."""
    return row_count >= MIN_SUPPORT if groups is None else has_distinct_values(groups, MIN_SUPPORT)


def count_support(labels: Array, groups: Array | None, label_count: int = 0) -> Array:
    """Count the distinct groups of each non-negative integer label, for at least `label_count` labels."""
    labels = labels.astype(np.int64)
    if groups is not None and len(labels):
        group_count = int(groups.max()) + 1
        labels = np.unique(labels * group_count + groups) // group_count
    return np.bincount(labels, minlength=label_count)


def find_rare_categories(codes: Array, groups: Array | None, category_count: int) -> Array:
    """Return a (category_count,) mask of the categories without support among the codes ≥ 0."""
    is_valid = codes >= 0
    support = count_support(codes[is_valid], None if groups is None else groups[is_valid], category_count)
    return np.asarray(support < MIN_SUPPORT)


def pool_rare_categories(features: Features, groups: Array | None) -> Features:
    """Recode categories without support, the missing value included, as `UNSEEN_CODE`."""
    if len(features.numeric_indices) == len(features.columns):
        return features
    values = features.values.copy()
    for codes, column in zip(values.T, features.columns, strict=True):
        if column.kind != "numeric":
            labels = np.unique(codes, return_inverse=True)[1]
            codes[count_support(labels, groups)[labels] < MIN_SUPPORT] = UNSEEN_CODE
    return features.with_values(values)


def mask_features(features: Features, groups: Array | None) -> Features:
    """Return the table with only supported values: rare categories pooled, and numbers microaggregated.

    A minimum, maximum or quantile of a masked column may be shared; a masked row, near its source, may not.
    """
    numbers = microaggregate(features.numeric_values, groups)
    if len(features.numeric_indices) == len(features.columns):
        return features.with_values(numbers)
    masked = pool_rare_categories(features, groups)
    masked.values[:, features.numeric_indices] = numbers
    return masked


def microaggregate(X: Matrix, groups: Array | None) -> Matrix:
    """Replace each value of `X`, (rows, columns), by one with support: univariate microaggregation.

    A value that `MIN_SUPPORT` groups share is unchanged. The others are binned in sorted order, and
    become the mean of a bin of at least `MIN_SUPPORT` groups. Extreme outliers, and values too few to fill a
    bin, take the nearest supported value and have no effect on it. NaN is kept if it has support. A column
    without any supported value becomes 0, and zeros of a sparse matrix stay.
    """
    group_codes, inlier_ranges = get_group_codes(X.shape[0], groups), compute_inlier_ranges(X)
    if not issparse(X):
        masked = np.empty(X.shape, order="F")
        for index in range(X.shape[1]):
            masked[:, index] = _aggregate_column(X[:, index], group_codes, inlier_ranges.get(index))
        return np.ascontiguousarray(masked)
    by_column = scipy.sparse.csc_array(X, copy=True)
    for index in np.flatnonzero(np.diff(by_column.indptr)).tolist():
        stored = slice(*by_column.indptr[index : index + 2])
        values, rows = by_column.data[stored], by_column.indices[stored]
        values[:] = _aggregate_column(values, group_codes[rows], inlier_ranges.get(index))
    return by_column.tocsr()


def _aggregate_column(values: Array, group_codes: Array, inlier_range: tuple[float, float] | None) -> Array:
    low, high = inlier_range or (-np.inf, np.inf)
    inliers = np.flatnonzero((values >= low) & (values <= high))
    inliers = inliers[np.argsort(values[inliers], kind="stable")]
    aggregated = np.full(len(values), np.nan)
    aggregated[inliers] = _average_bins(values[inliers].astype(np.float64), group_codes[inliers])
    is_unbinned, is_missing = np.isnan(aggregated), np.isnan(values)
    if not is_unbinned.any():
        return aggregated
    supported = np.unique(aggregated[~is_unbinned]) if not is_unbinned.all() else np.zeros(1)
    midpoints = (supported[:-1] + supported[1:]) / 2
    aggregated[is_unbinned] = supported[np.searchsorted(midpoints, values[is_unbinned])]
    keeps_missing = has_support(int(is_missing.sum()), group_codes[is_missing])
    aggregated[is_missing] = np.nan if keeps_missing else supported[len(supported) // 2]
    return aggregated


@compile_lazily
def _average_bins(sorted_values: Array, group_codes: Array) -> Array:
    """Return each value's bin mean, or NaN outside any bin. Within a bin, each group counts once."""
    count = len(sorted_values)
    means, members = np.full(count, np.nan), np.empty(MIN_SUPPORT, np.int64)
    tie_members = np.empty(MIN_SUPPORT, np.int64)
    bin_start, member_count, total, start = 0, 0, 0.0, 0
    while start < count:
        stop, tie_member_count = start, 0
        while stop < count and sorted_values[stop] == sorted_values[start]:
            group = group_codes[stop]
            if tie_member_count < MIN_SUPPORT and group not in tie_members[:tie_member_count]:
                tie_members[tie_member_count] = group
                tie_member_count += 1
            if member_count < MIN_SUPPORT and group not in members[:member_count]:
                members[member_count] = group
                member_count += 1
                total += sorted_values[stop]
            stop += 1
        if tie_member_count == MIN_SUPPORT:
            means[start:stop] = sorted_values[start]
        elif member_count == MIN_SUPPORT:
            means[bin_start:stop] = total / MIN_SUPPORT
        if member_count == MIN_SUPPORT:
            bin_start, member_count, total = stop, 0, 0.0
        start = stop
    return means
