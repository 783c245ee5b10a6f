"""Detects entity keys and target leakage among the features.

Both tests use an impurity: the rate at which adjacent rows, sorted by the feature, differ in their target,
divided by the rate for random pairs. It is 0 for a feature that determines the target and about 1 for noise,
however rare a class is, and it is robust to a few wrong labels.
"""

from typing import Self

import numpy as np
import scipy

from rbfkit.data.features import Column
from rbfkit.data.table import tokenize_name
from rbfkit.dataset.column_exclusion import IDENTIFIER_NAME, NUMBERING_NAME
from rbfkit.numerics.arrays import Array

MIN_KEY_VALUES, MIN_KEY_VALUES_PER_CLASS, MIN_KEY_ROWS = 10, 3, 3
CERTAIN_KEY_IMPURITY, MAX_KEY_IMPURITY, MAX_LEAK_IMPURITY = 0.03, 0.25, 0.05
MIN_KEY_GROUPS = 2  # with groups, a value must recur in this many for a model to recognize it across folds
MAX_RANK_IMPURITY = 0.03  # of a feature that leaks a regression target
MAX_UNEXPLAINED_VARIANCE = 0.25  # of a regression target's ranks, within the values of a named id
MAX_ROUGHNESS = 0.5  # von Neumann's ratio, halved: 1 for independent values, and 0 for a smooth curve
MIN_ROWS = 10  # in fewer rows, a feature can separate the classes by chance
MAX_SAMPLE_ROWS = 1000  # enough to rule out most features
MAX_MISSINGNESS_P_VALUE = 1e-4


class TargetCodes:
    """The rows' classes, as (rows, 1) codes, or their labels, as (rows, labels).

    For regression, `values` are quantile bins, and `targets`, (rows, targets), gives the full order.
    `gini` is the probability that two random rows differ, for each column.
    """

    def __init__(self, values: Array, targets: Array | None = None) -> None:
        self.values = values
        self.ranks = None if targets is None else scipy.stats.rankdata(targets, axis=0)
        class_sizes = [np.bincount(column) for column in values.T]
        pair_count = max(len(values) ** 2 - len(values), 1)
        self.gini = np.array([1 - (sizes * (sizes - 1)).sum() / pair_count for sizes in class_sizes])
        self.class_counts = np.array([np.count_nonzero(sizes) for sizes in class_sizes])
        self._shuffled = np.random.default_rng(0).permutation(len(values))  # breaks ties at random

    def take(self, rows: Array) -> Self:
        return type(self)(self.values[rows], None if self.ranks is None else self.ranks[rows])

    def compute_rank_impurity(self, feature: Array, ties_only: bool) -> Array:
        """Return each target's mean rank distance of neighbors in `feature`, over that of random pairs."""
        assert self.ranks is not None
        codes = np.unique(feature, return_inverse=True)[1][self._shuffled]
        order = np.argsort(codes, kind="stable")
        distances = np.abs(np.diff(self.ranks[self._shuffled[order]], axis=0))
        if ties_only:
            excess = distances[np.diff(codes[order]) == 0].mean(axis=0)
        else:  # even perfectly sorted ranks cross their range once
            excess = distances.mean(axis=0) - np.ptp(self.ranks, axis=0) / len(distances)
        random_distance = np.abs(np.diff(self.ranks[self._shuffled], axis=0)).mean(axis=0)
        return np.asarray(excess / np.maximum(random_distance, 1))

    def compare_neighbors(self, feature: Array, max_rows: int | None = None) -> tuple[Array, Array]:
        """Return masks over adjacent rows, sorted by `feature`: equal values, and different targets."""
        order = self._shuffled[:max_rows]
        filled = np.where(np.isnan(feature[order]), np.inf, feature[order])
        sorter = np.argsort(filled, kind="stable")
        filled, codes = filled[sorter], self.values[order[sorter]]
        return filled[1:] == filled[:-1], codes[1:] != codes[:-1]

    def is_leak_candidate(self, feature: Array) -> bool:
        """Return whether `feature` passes a cheap test on a sample, which rules out most features."""
        tied, differ = self.compare_neighbors(feature, MAX_SAMPLE_ROWS)
        is_pure = np.count_nonzero(differ, axis=0) - self.class_counts <= 0.5 * self.gini * len(tied)
        if not tied.any() and (feature[:MAX_SAMPLE_ROWS] % 1 > 0).any():  # continuous, so not a key
            return bool(is_pure.any())
        return bool(is_pure.any() or np.count_nonzero(differ[tied]) <= 0.5 * self.gini.sum() * tied.sum())


def has_identifier_name(column: Column) -> bool:
    return bool(IDENTIFIER_NAME.fullmatch(tokenize_name(column.name)))


def is_entity_key(
    column: Column, feature: Array, targets: TargetCodes, class_count: int, groups: Array | None
) -> bool:
    """Return whether many values repeat, nearly all within one class, as a patient's id does."""
    if column.unit or (column.quantity != "number") or (feature % 1 > 0).any():
        return False
    if groups is not None:  # a group stays in one fold, so repeats within it leak nothing
        rows = _select_distinct_pairs(feature, groups)
        feature, targets = feature[rows], targets.take(rows)
    is_observed = ~np.isnan(feature)
    observed = feature[is_observed]
    _, codes, counts = np.unique(observed, return_inverse=True, return_counts=True)
    min_repeats = MIN_KEY_ROWS if groups is None else MIN_KEY_GROUPS
    if len(counts) < MIN_KEY_VALUES or np.median(counts) < min_repeats:
        return False
    if targets.ranks is not None:
        ranks = targets.ranks[is_observed]
        means = np.column_stack([np.bincount(codes, target) / counts for target in ranks.T])
        if has_identifier_name(column):
            within_variance = np.square(ranks - means[codes]).sum() / (len(ranks) - len(counts))
            return bool(within_variance < MAX_UNEXPLAINED_VARIANCE * ranks.var(axis=0).sum())
        roughness = np.square(np.diff(means, axis=0)).mean(axis=0).sum() / 2
        if column.kind == "numeric" and roughness < MAX_ROUGHNESS * means.var(axis=0).sum():
            return False  # the target follows the value, as it does a sensor reading or a factor's level
    if len(counts) < MIN_KEY_VALUES_PER_CLASS * class_count:
        return False
    # Missing values sort last, and do not count as a key value.
    tied, differ = (pairs[: len(observed) - 1] for pairs in targets.compare_neighbors(feature))
    if not differ.any():
        return False
    impurity = differ[tied].mean(axis=0).sum() / targets.gini.sum()
    if impurity <= CERTAIN_KEY_IMPURITY or impurity > MAX_KEY_IMPURITY:
        return bool(impurity <= CERTAIN_KEY_IMPURITY)
    # A strong measurement is nearly pure too, but its adjacent values have the same class.
    is_smooth = column.kind == "numeric" and differ[~tied].mean(axis=0).sum() < 0.5 * targets.gini.sum()
    name = tokenize_name(column.name)
    is_blocked = np.count_nonzero(np.diff(observed)) < len(counts) and np.ptp(counts) <= np.median(counts)
    has_key_name = IDENTIFIER_NAME.fullmatch(name) or NUMBERING_NAME.fullmatch(name)
    return bool(not is_smooth or is_blocked or has_key_name)


def _select_distinct_pairs(feature: Array, groups: Array) -> Array:
    """Return the index of the first row of each distinct pair of a value and a group, in row order."""
    codes = np.unique(feature, return_inverse=True)[1]
    return np.sort(np.unique(codes * (groups.max() + 1) + groups, return_index=True)[1])


def is_target_leak(column: Column, feature: Array, targets: TargetCodes, groups: Array | None) -> bool:
    """Return whether `feature` alone determines the class, a label or a target's rank in nearly every row."""
    if groups is not None and len(rows := _select_distinct_pairs(feature, groups)) == len(np.unique(groups)):
        feature, targets = feature[rows], targets.take(rows)  # it is constant within each group
    if len(feature) < MIN_ROWS:
        return False
    tied, differ = targets.compare_neighbors(feature)
    expected = targets.gini * len(tied)
    if column.kind == "numeric":
        changes = np.count_nonzero(differ, axis=0) - (targets.class_counts - 1)  # minus the class boundaries
    elif 2 * tied.sum() >= len(tied):
        changes, expected = np.count_nonzero(differ[tied], axis=0), targets.gini * tied.sum()
    else:
        return False
    is_testable = expected >= (MIN_ROWS if len(expected) > 1 else MIN_ROWS / 3)
    is_leak = is_testable & (changes <= MAX_LEAK_IMPURITY * expected)
    if targets.ranks is not None and is_leak.any():
        rank_impurity = targets.compute_rank_impurity(feature, ties_only=column.kind != "numeric")
        is_leak &= rank_impurity <= MAX_RANK_IMPURITY
    return bool(is_leak.any())


def make_target_tails(names: tuple[str, ...], Y: Array) -> tuple[list[str], Array]:
    """Return descriptions and masks, (rows, tails), of the ends of each regression target's range."""
    descriptions, masks = [], []
    for name, y in zip(names, Y.T, strict=True):
        for quantile in (0, 0.25, 0.5, 0.75):
            descriptions += [f"{name!r} is high", f"{name!r} is low"]
            masks += [y > np.quantile(y, quantile), y < np.quantile(y, 1 - quantile)]
    return descriptions, np.column_stack(masks)


def find_missingness_leak(feature: Array, Y: Array) -> int | None:
    """Return the index of the only column of the mask `Y` for whose rows `feature` is observed, if any."""
    is_observed = ~np.isnan(feature)
    count = np.count_nonzero(is_observed)
    if count < MIN_ROWS or count == len(feature):
        return None
    observed_counts, sizes = Y[is_observed].sum(axis=0), Y.sum(axis=0)
    is_pure = count - observed_counts <= MAX_LEAK_IMPURITY * count * (1 - sizes / len(Y))
    is_significant = (sizes / len(Y)) ** count < MAX_MISSINGNESS_P_VALUE
    is_well_covered = (4 * observed_counts >= sizes) & (observed_counts > 0)
    indices = np.flatnonzero(is_pure & is_significant & is_well_covered)
    return int(indices[0]) if len(indices) else None
