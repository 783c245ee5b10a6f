"""Confidence intervals and significance tests for scores from folds that share their training rows."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import special, stats

from rbfkit.numerics.arrays import Array

SIGNIFICANCE_LEVEL = 0.05
TIE_TOLERANCE = 1e-12  # smaller differences between scores are rounding error
MAX_EXACT_TUKEY_PAIRS = 60


def compute_corrected_standard_error(scores: Array, test_train_ratio: float) -> float:
    """Return the standard error of the mean of `scores`, with the correction of Nadeau and Bengio (2003)."""
    return float(np.sqrt((1 / len(scores) + test_train_ratio) * scores.var(ddof=1)))


def compute_t_interval(scores: Array, test_train_ratio: float) -> tuple[float, float]:
    if len(scores) < 2:
        return -np.inf, np.inf
    quantile = special.stdtrit(len(scores) - 1, 1 - SIGNIFICANCE_LEVEL / 2)
    half_width = quantile * compute_corrected_standard_error(scores, test_train_ratio)
    return float(scores.mean() - half_width), float(scores.mean() + half_width)


def compute_wilson_interval(proportion: float, row_count: int) -> tuple[float, float]:
    """Return the score interval of Wilson (1927) for a binomial proportion."""
    test = stats.binomtest(round(proportion * row_count), row_count)
    low, high = test.proportion_ci(1 - SIGNIFICANCE_LEVEL, "wilson")
    return float(low), float(high)


def compute_corrected_p_value(differences: Array, test_train_ratio: float) -> float:
    """Return the two-sided p-value of the corrected resampled t-test; 1 for a tie or a single fold."""
    if len(differences) < 2 or abs(differences.mean()) < TIE_TOLERANCE:
        return 1.0
    if np.ptp(differences) < TIE_TOLERANCE:  # the variance is zero, so use the sign test
        return float(2.0 ** (1 - len(differences)))
    t = abs(differences.mean()) / compute_corrected_standard_error(differences, test_train_ratio)
    return float(2 * special.stdtr(len(differences) - 1, -t))


def apply_holm_correction(p_values: Sequence[float]) -> Array:
    """Return `p_values` adjusted by the step-down procedure of Holm (1979)."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def run_anova(samples: Array) -> tuple[float | None, float, Array]:
    """Return the one-way ANOVA's F and p-value, and the p-value of Tukey's HSD test for each pair of methods.

    `samples` has shape (methods, observations). F is None if the observations do not vary.
    `stats.tukey_hsd` evaluates a double integral for each pair, so above MAX_EXACT_TUKEY_PAIRS the
    p-values are interpolated on a grid.
    """
    method_count, sample_size = samples.shape
    means = samples.mean(axis=1)
    differences = np.array([abs(a - b) for a, b in itertools.combinations(means, 2)])
    within_variance = samples.var(axis=1, ddof=1).mean() if sample_size > 1 else 0.0
    if within_variance < TIE_TOLERANCE**2:
        p_tukey = np.where((differences < TIE_TOLERANCE) | (sample_size == 1), 1.0, 0.0)
        return None, float(p_tukey.min()), p_tukey
    degrees_of_freedom = method_count * (sample_size - 1)
    F, p = stats.f_oneway(*samples)
    q = differences / np.sqrt(within_variance / sample_size)
    is_exact = len(q) <= MAX_EXACT_TUKEY_PAIRS
    grid = np.unique(q) if is_exact else np.r_[np.linspace(0, 9, 46), np.geomspace(10, 40, 8)]
    tail = np.maximum(stats.studentized_range.sf(grid, method_count, degrees_of_freedom), 1e-300)
    return float(F), float(p), np.exp(np.interp(q, grid, np.log(tail)))
