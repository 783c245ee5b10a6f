"""Differences between nearly equal columns, such as a balance before and after.

They are tiny beside either column, so no weighting of the columns can show them. A difference is selected if
a step function of it explains the residuals of an additive model of step functions of the single columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from rbfkit.data.features import Column
from rbfkit.numerics.arrays import Array, Matrix, issparse, iter_slices, sample_rows
from rbfkit.preprocessing.encoders.base import Batch, BlockEncoder, FitInput

MAX_SAMPLE_ROWS, MAX_SCREENING_ROWS, MAX_COLUMNS = 4000, 200, 400
MAX_CANDIDATE_PAIRS, MAX_SELECTED_PAIRS = 200, 10
MAX_DIFFERENCE_IQRS = 0.5  # the median absolute difference of nearly equal columns, in interquartile ranges
MIN_DISTINCT_VALUES = 20
BIN_COUNT, PRIOR_ROWS = 12, 5
COLUMN_LEARNING_RATE, PAIR_LEARNING_RATE = 0.3, 0.7
MIN_GAIN_RATIO = 3.0  # the variance that a bin explains, over its expectation under noise


@dataclass(frozen=True)
class DifferenceEncoder(BlockEncoder):
    """The difference of each pair of numeric columns; 0 where either value is missing."""

    part_type = "difference"

    pairs: Array  # (differences, 2): the columns of the minuend and the subtrahend

    @classmethod
    def fit(cls, data: FitInput) -> Iterator[Self]:
        if data.expand and not issparse(data.clipped_numbers):
            rows = sample_rows(len(data.train), MAX_SAMPLE_ROWS, data.rng)
            if len(pairs := _select_pairs(data.clipped_numbers[rows], data.targets[rows])):
                yield cls(data.numeric_columns[pairs])

    def transform(self, batch: Batch) -> list[Matrix]:
        first, second = self.pairs.T
        return [(batch.get_numbers(first) - batch.get_numbers(second)) * self._is_observed(batch)]

    def backward(self, batch: Batch, gradient: Array, column_gradient: Array) -> None:
        for pair, pair_gradient in zip(self.pairs, (gradient * self._is_observed(batch)).T, strict=True):
            column_gradient[:, pair] += np.outer(pair_gradient, [1, -1])

    def _is_observed(self, batch: Batch) -> Matrix:
        return ~np.isnan(batch.get_values(self.pairs[:, 0]) + batch.get_values(self.pairs[:, 1]))

    def get_source_columns(self) -> Array:
        return self.pairs

    def get_name_suffixes(self, columns: Sequence[Column]) -> list[str]:
        return [f" − {columns[index].name}" for index in self.pairs[:, 1]]


def _select_pairs(X: Array, targets: Array) -> Array:
    """Return (pairs, 2) columns of `X`, which may contain NaN, selected greedily by boosting."""
    distinct_counts = (len(np.unique(x[~np.isnan(x)])) for x in X.T)
    continuous = (index for index, count in enumerate(distinct_counts) if count > MIN_DISTINCT_VALUES)
    columns = np.fromiter(islice(continuous, MAX_COLUMNS), np.int64)
    pairs = columns[_find_similar_columns(X[:, columns])]
    if not len(pairs):
        return pairs
    residuals = targets - targets.mean(axis=0)
    for bins in 2 * [_assign_quantile_bins(X[:, index]) for index in columns]:
        residuals = residuals - COLUMN_LEARNING_RATE * _compute_bin_means(bins, residuals)
    candidates = [_assign_quantile_bins(X[:, first] - X[:, second]) for first, second in pairs]
    bin_counts = np.array([bins.max() + 1 for bins in candidates])
    selected: list[int] = []
    while len(selected) < min(MAX_SELECTED_PAIRS, len(pairs)):
        gains = [np.vdot(_compute_bin_means(bins, residuals), residuals) for bins in candidates] / bin_counts
        gains[selected] = 0
        if gains.max() < MIN_GAIN_RATIO * (residuals.var(axis=0).sum() + 1e-12):
            break
        selected.append(int(gains.argmax()))
        residuals = residuals - PAIR_LEARNING_RATE * _compute_bin_means(candidates[selected[-1]], residuals)
    return pairs[selected]


def _find_similar_columns(X: Array) -> Array:
    """Return (pairs, 2) nearly equal columns of `X`, the most similar first."""
    first, second = np.triu_indices(X.shape[1], 1)
    if not len(first):
        return np.empty((0, 2), np.int64)
    iqrs = np.subtract(*np.nanquantile(X, [0.75, 0.25], axis=0))
    pair_iqrs = np.minimum(iqrs[first], iqrs[second])
    sample = X[:: -(-len(X) // MAX_SCREENING_ROWS)].T
    medians = np.full(len(first), np.inf)
    for block in iter_slices(len(first), 512):
        distances = np.abs(sample[first[block]] - sample[second[block]])
        # Counting excludes most pairs, and is far faster than their medians.
        small_counts = np.count_nonzero(distances < MAX_DIFFERENCE_IQRS * pair_iqrs[block, None], axis=1)
        is_candidate = 2 * small_counts >= distances.shape[1]
        medians[block][is_candidate] = np.median(np.nan_to_num(distances[is_candidate], nan=np.inf), axis=1)
    similar = np.flatnonzero(medians < MAX_DIFFERENCE_IQRS * pair_iqrs)
    similar = similar[np.argsort(medians[similar] / pair_iqrs[similar], kind="stable")[:MAX_CANDIDATE_PAIRS]]
    return np.column_stack([first[similar], second[similar]])


def _assign_quantile_bins(x: Array) -> Array:
    """Return the index of each value's quantile bin. NaN and frequent values have separate bins."""
    edges = np.nanquantile(x, np.arange(1, BIN_COUNT) / BIN_COUNT)
    codes = np.searchsorted(edges, x, "left") + np.searchsorted(edges, x, "right")
    return np.unique(np.where(np.isnan(x), -1, codes), return_inverse=True)[1]


def _compute_bin_means(bins: Array, residuals: Array) -> Array:
    sums = np.column_stack([np.bincount(bins, column) for column in residuals.T])
    return np.asarray((sums / (np.bincount(bins) + PRIOR_ROWS)[:, None])[bins])
