"""Tests whether the coverage of prediction intervals is far from its nominal value."""

import math
from collections.abc import Sequence

import numpy as np
import scipy

from rbfkit.data.findings import format_list
from rbfkit.dataset.dataset import Dataset
from rbfkit.numerics.arrays import Array

SIGNIFICANCE_LEVEL = 0.01  # two-sided, and divided among the targets
# The tolerated difference, in standard deviations of one row's coverage indicator: 0.05 at a nominal 0.9.
TOLERANCE_IN_STDS = 1 / 6


def check_coverage(
    subject: str, nominal: float, coverages: Sequence[float | None], data: Dataset, interval: Array
) -> list[str]:
    """Return a warning for the targets whose coverage is far below `nominal`, and one for those far above.

    `subject` names the model, and `coverages` has one value per target. The rows of `data` and their
    `interval`, (rows, targets, 2), determine the sampling error.
    """
    names, groups = data.task.columns, data.split_groups
    too_low, too_high = list[str](), list[str]()
    for index, (name, coverage) in enumerate(zip(names, coverages, strict=True)):
        rows = ~np.isnan(data.Y[:, index])
        if coverage is None or not rows.any():
            continue
        y, (low, high) = data.Y[rows, index], interval[rows, index].T
        weights, is_covered = data.row_weights[rows], (low <= y) & (y <= high)
        row_count = count_effective_rows(is_covered, weights, None if groups is None else groups[rows])
        # Values at an interval's end, such as zeros at a bound, raise the coverage without any excess width.
        tied_fraction = np.average((y == low) | (y == high), weights=weights)
        tested = max(coverage - tied_fraction, min(coverage, nominal))
        if is_coverage_far(tested, nominal, row_count, SIGNIFICANCE_LEVEL / len(names)):
            text = f"{coverage:.1%} of " + (repr(name) if len(names) > 1 else "the true values")
            (too_low if coverage < nominal else too_high).append(text)
    prefix, warnings = f"{subject}'s {nominal * 100:g}% prediction intervals held", []
    if too_low:
        warnings.append(f"{prefix} only {format_list(too_low, quote=False)}, so they understate its errors.")
    if too_high:
        warnings.append(f"{prefix} {format_list(too_high, quote=False)}, so they are wider than necessary.")
    return warnings


def is_coverage_far(coverage: float, nominal: float, row_count: float, significance_level: float) -> bool:
    """Return whether the difference exceeds the tolerance, and is significant in a binomial test."""
    if abs(coverage - nominal) <= TOLERANCE_IN_STDS * math.sqrt(nominal * (1 - nominal)):
        return False
    if coverage < nominal:  # test the misses instead, so that the tail is the upper one
        coverage, nominal = 1 - coverage, 1 - nominal
    count = coverage * row_count
    # The incomplete beta function extends the binomial tail to fractional counts.
    return bool(scipy.special.betainc(count, row_count - count + 1, nominal) < significance_level / 2)


def count_effective_rows(is_covered: Array, weights: Array, groups: Array | None) -> float:
    """Return the effective sample size of the weighted mean of `is_covered` (Kish, 1965).

    With `groups`, it follows from the cluster-robust variance, clipped between the sizes for independent
    rows and for rows that are identical within each group. It is the latter if that variance is undefined.
    """
    weights = weights / weights.sum()
    row_variance = float(weights @ weights)
    if groups is None:
        return 1 / row_variance
    codes = np.unique(groups, return_inverse=True)[1]
    group_variance = float(np.square(np.bincount(codes, weights)).sum())
    if codes.max() == 0 or is_covered.all() or not is_covered.any():
        return 1 / group_variance
    mean, group_count = weights @ is_covered, codes.max() + 1
    deviations = np.bincount(codes, weights * (is_covered - mean))
    variance = deviations @ deviations * group_count / (group_count - 1)
    return 1 / float(min(max(variance / (mean * (1 - mean)), row_variance), group_variance))
