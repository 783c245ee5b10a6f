"""Checks of new rows against training: unseen categories, missing values and out-of-range values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rbfkit.data.features import UNSEEN_CODE, Column, Features
from rbfkit.data.findings import Finding, FindingKind, format_list
from rbfkit.numerics.arrays import Array, Matrix, compute_observed_range, issparse

MIN_PRESENT_FRACTION = 0.95
MAX_CHECKED_CATEGORIES = 30
MIN_BATCH_ROWS = 20
DESCRIPTIONS: dict[FindingKind, str] = {
    "unseen_categories": "Cells with a category that the model does not know",
    "missing_values": "Missing values, where training had few or none",
    "out_of_range": "Values far outside the training range",
}


def compute_column_profiles(features: Features) -> tuple[Column, ...]:
    """Return the columns with `low`, `high` and `missing` computed from these rows."""
    profiles = zip(features.columns, iter_profiles(features.values), strict=True)
    return tuple(replace(c, low=low, high=high, missing=missing) for c, (low, high, missing) in profiles)


def iter_profiles(X: Matrix) -> Iterator[tuple[float, float, float]]:
    """Yield the minimum, the maximum and the missing fraction of each column of `X`."""
    lows, highs = (np.nan_to_num(bounds).tolist() for bounds in compute_observed_range(X))
    fractions = _count_per_column(X, np.isnan(X.data if issparse(X) else X)) / X.shape[0]
    return zip(lows, highs, fractions.tolist(), strict=True)


def merge_column_profiles(columns: tuple[Column, ...], row_count: int, batch: Features) -> tuple[Column, ...]:
    """Return `columns`, profiled on `row_count` rows, with their profiles updated by `batch`."""
    weight, merged = batch.values.shape[0] / (row_count + batch.values.shape[0]), []
    for old, (low, high, new_missing) in zip(columns, iter_profiles(batch.values), strict=True):
        profiles = (old.low, old.high, old.missing), (low, high, new_missing)
        bounds = [bound or 0.0 for *pair, fraction in profiles if fraction != 1 for bound in pair] or [0.0]
        missing = (1 - weight) * (old.missing or 0) + weight * new_missing
        merged.append(replace(old, low=min(bounds), high=max(bounds), missing=missing))
    return tuple(merged)


def _count_per_column(X: Matrix, mask: Array) -> Array:
    """Count the true entries of `mask` in each column. For sparse `X`, `mask` indexes `X.data`."""
    if issparse(X):
        return np.bincount(X.indices[mask], minlength=X.shape[1])
    return np.asarray(np.count_nonzero(mask, axis=0))


@dataclass(frozen=True)
class DriftDetector:
    """The values that a model expects in each column. Each array has one entry per column."""

    columns: tuple[Column, ...]
    is_used: Array
    is_categorical: Array
    lower_bounds: Array  # one training range below the minimum; for categories, the first code
    upper_bounds: Array
    missing_fractions: Array  # NaN if unknown

    @classmethod
    def from_columns(cls, columns: tuple[Column, ...], used_indices: Array) -> Self:
        is_used = np.isin(np.arange(len(columns)), used_indices)
        is_categorical = np.array([column.kind != "numeric" for column in columns])
        low, high, missing = np.array([(c.low, c.high, c.missing) for c in columns], float).T
        margin = np.where(is_used & (high > low), high - low, np.inf)
        margin[is_categorical] = np.inf
        lower_bounds = np.where(is_categorical & is_used, 0, np.nan_to_num(low) - margin)
        return cls(columns, is_used, is_categorical, lower_bounds, np.nan_to_num(high) + margin, missing)

    def detect(self, X: Matrix) -> Iterator[Finding]:
        """Yield one warning for each kind of drift in `X`, with the counts by column."""
        values, indices = (X.data, X.indices) if issparse(X) else (X, slice(None))
        is_in_range = (values >= self.lower_bounds[indices]) & (values <= self.upper_bounds[indices])
        if is_in_range.all():
            return
        missing_counts = _count_per_column(X, np.isnan(values))
        outside_counts = _count_per_column(X, ~is_in_range) - missing_counts
        # Report missing values only above twice the expected count plus three Poisson standard deviations.
        expected_counts = self.missing_fractions * X.shape[0]
        is_excess = self.is_used & (missing_counts > 2 * expected_counts + 3 * np.sqrt(expected_counts))
        counts = {
            "unseen_categories": outside_counts * self.is_categorical,
            "missing_values": missing_counts * is_excess,
            "out_of_range": outside_counts * ~self.is_categorical,
        }
        for kind, description in DESCRIPTIONS.items():
            by_name = {self.columns[i].name: counts[kind][i] for i in np.flatnonzero(counts[kind]).tolist()}
            if by_name:
                summary = format_list((f"{n:,} in {name!r}" for name, n in by_name.items()), quote=False)
                message = f"{description}: {summary}. Trust these rows' predictions less."
                yield Finding(kind, message, tuple(by_name), "warning")

    def find_unusable_columns(self, X: Matrix) -> list[str]:
        """Return the used columns that are missing or unseen in all rows of `X`, except text columns."""
        if X.shape[0] < MIN_BATCH_ROWS or issparse(X):
            return []
        is_unusable = (np.isnan(X) | (self.is_categorical & (X == UNSEEN_CODE))).all(axis=0)
        is_expected = self.is_used & (self.missing_fractions <= 1 - MIN_PRESENT_FRACTION)
        columns = (self.columns[index] for index in np.flatnonzero(is_unusable & is_expected).tolist())
        return [c.name for c in columns if c.kind != "text" and len(c.dictionary) <= MAX_CHECKED_CATEGORIES]
