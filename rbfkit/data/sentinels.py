"""Detects undeclared missing-value codes (sentinels), such as -9999, in a numeric column."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from rbfkit.data.features import Features
from rbfkit.data.findings import Finding, format_list
from rbfkit.numerics.arrays import Array, compute_observed_range, get_dense_column

# Repeated digits, the survey codes 997 and 998, the well-log null, integer limits and netCDF fill values.
CONVENTIONAL_CODE = re.compile(
    r"-?(99+(\.9+)?|99+[78]|888+|777+|999\.25|3276[78]|65535|214748364[78]|4294967295)|-9(\.9+)?|-111+"
    r"|-?(1|9\.9\d*|3\.40\d*)e\+[23]\d"
)
ROUND_NEGATIVE = re.compile(r"-[1-9]0*")  # such as -1 and -200
MAX_CODES_PER_TAIL = 3
MIN_VALID_VALUES = 2  # distinct values that must remain beside the codes
MIN_GAP_IN_RANGES = 2  # between a code and the valid values, in multiples of their range
MIN_GAP_IN_SPACINGS = 5  # between a negative code and nonnegative values, in multiples of their spacing
LARGE_CODE = 99


def format_number(value: float) -> str:
    """Format `value` as a user would type it, without the noise of a float32 that was widened."""
    if abs(value) < 1e15 and value == round(value):
        return str(round(value))
    is_float32 = abs(value) <= float(np.finfo(np.float32).max) and float(np.float32(value)) == value
    return str(np.float32(value)) if is_float32 else str(float(value))


def find_sentinels(values: Array) -> list[float]:
    """Return the extreme values that are shaped like a code and separated from all others by a gap.

    Both are required, so neither the tail of a skewed amount nor a price of 999 among other prices counts.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    low_count = _count_candidates(distinct)
    high_count = _count_candidates(distinct[low_count:][::-1])
    # Try the most candidates first, since one code would widen the range that another is compared with.
    for start in range(low_count, -1, -1):
        for stop in range(len(distinct) - high_count, len(distinct) + 1):
            valid = distinct[start:stop]
            if len(valid) < MIN_VALID_VALUES or len(valid) == len(distinct):
                continue
            indices = [*range(start), *range(stop, len(distinct))]
            if all(_is_isolated(distinct[index], counts[index], valid) for index in indices):
                return [float(distinct[index]) for index in indices]
    return []


def _is_candidate(value: float) -> bool:
    text = format_number(value)
    return bool(CONVENTIONAL_CODE.fullmatch(text) or ROUND_NEGATIVE.fullmatch(text))


def _count_candidates(sorted_values: Array) -> int:
    tail = sorted_values[:MAX_CODES_PER_TAIL]
    return next((index for index, value in enumerate(tail) if not _is_candidate(value)), len(tail))


def _is_isolated(value: float, count: int, valid: Array) -> bool:
    """Return whether a gap separates `value`, which occurs `count` times, from the sorted `valid`."""
    gap, valid_range = max(valid[0] - value, value - valid[-1]), valid[-1] - valid[0]
    is_large = abs(value) >= LARGE_CODE
    if not is_large and len(valid) < 5:  # too few values to distinguish -1 or -9 from a category
        return False
    if value <= -LARGE_CODE and CONVENTIONAL_CODE.fullmatch(format_number(value)):
        valid_range = np.ptp(np.quantile(valid, [0.05, 0.95]))  # so that a heavy tail does not hide it
    if gap > MIN_GAP_IN_RANGES * valid_range:
        return True
    spacing = np.diff(valid[:6]).mean()
    return bool(value < 0 <= valid[0] and (is_large or count > 1) and gap > MIN_GAP_IN_SPACINGS * spacing)


def check_feature_sentinels(features: Features, exempt_names: Collection[str], hint: str) -> list[Finding]:
    """Return a warning about sentinels in the numeric features that are not in `exempt_names`."""
    X = features.values
    extremes = compute_observed_range(X)
    candidates = [value for value in np.unique(extremes) if np.isfinite(value) and _is_candidate(value)]
    descriptions = {}
    for index in np.flatnonzero(np.isin(extremes, candidates).any(axis=0)).tolist():
        column = features.columns[index]
        if not column.is_number or column.name in exempt_names:
            continue
        values = get_dense_column(X, index)
        if sentinels := find_sentinels(values):
            count = np.isin(values, sentinels).sum()
            frequency = f"{count:,} of {len(values):,}"
            descriptions[column.name] = f"{format_numbers(sentinels)} in {column.name!r} ({frequency})"
    if not descriptions:
        return []
    summary = format_list(descriptions.values(), quote=False)
    message = f"Feature values look like missing-value codes: {summary}. {hint}"
    return [Finding("feature_sentinels", message, tuple(descriptions), "warning")]


def format_numbers(values: Sequence[float]) -> str:
    return " and ".join(map(format_number, values))
