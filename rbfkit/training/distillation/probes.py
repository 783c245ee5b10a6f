"""Synthetic rows on which a student is compared with its teacher, and on which it was not trained."""

import numpy as np
import scipy
from numpy.random import Generator

from rbfkit.data.disclosure import count_support, microaggregate
from rbfkit.data.features import UNSEEN_CODE, Features
from rbfkit.numerics.arrays import Array, Matrix, issparse, to_dense
from rbfkit.numerics.distances import squared_distances
from rbfkit.training.distillation import augmentation

NEIGHBOR_COUNT, SWAP_ROUNDS = 30, 4
JITTER = 0.5  # as a fraction of the step to a neighbor
MIN_RANGE_EXCESS, MAX_RANGE_EXCESS = 0.15, 0.35  # as fractions of a column's range


def sample_new_rows(real: Features, Z: Array, group_codes: Array, sources: Array, rng: Generator) -> Features:
    """Return a row near each of `real.take(sources)`, and about as far from all real rows as a new row is.

    The rows of the transfer set stay close to one real row, where a student's errors are too small. These
    take their values from several neighbors in the space `Z`, each of another group.
    """
    order = rng.permutation(len(Z))
    candidates = rng.permutation(order[np.unique(group_codes[order], return_index=True)[1]])
    candidates = candidates[: augmentation.MAX_CANDIDATE_ROWS]
    r2 = squared_distances(Z[sources], Z[candidates])
    r2[group_codes[sources, None] == group_codes[candidates]] = np.inf
    count = int(np.clip(len(candidates) - 1, 1, NEIGHBOR_COUNT))
    neighbors = candidates[r2.argpartition(count - 1)[:, :count]]
    values = _mask_singleton_categories(real, group_codes)
    partners = np.take_along_axis(neighbors, rng.integers(count, size=(len(sources), SWAP_ROUNDS)), axis=1).T
    rows = values[sources]
    dependent = augmentation.find_dependent_columns(rows, values[partners[0]], real.columns)
    for partner in partners:
        rows = augmentation.swap_values(rows, values[partner], real.columns, rng, dependent, False)
    if issparse(rows):
        return real.with_values(rows)
    independent = np.setdiff1d(real.numeric_indices, dependent)
    for column in independent:  # neighbors lie toward the center, which would leave the corners empty
        rows[:, column] = _match_quantiles(rows[:, column], values[sources, column])
    # New rows have new values, some of them beyond the range. Columns of repeated values stay on their grid.
    continuous = [i for i in independent if len(np.unique(values[candidates, i])) > len(candidates) / 2]
    steps = np.nan_to_num((values[partners[0]] - values[sources])[:, continuous])
    rows[:, continuous] += rng.uniform(-JITTER, JITTER, (len(rows), 1)) * steps
    return real.with_values(rows)


def _match_quantiles(values: Array, reference: Array) -> Array:
    """Return `values` in the same order, but with the distribution of `reference`. NaN is kept."""
    order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    matched, reference = values.copy(), np.sort(reference[~np.isnan(reference)])
    if len(reference):
        matched[order] = reference[np.linspace(0, len(reference) - 1, len(order)).round().astype(int)]
    return matched


def _mask_singleton_categories(real: Features, group_codes: Array) -> Matrix:
    """Recode the categories of only one group as unseen, as often as a new row's are (Good, 1953)."""
    values = real.values.copy()
    for column in real.find_columns("categorical"):
        labels = np.unique(values[:, column], return_inverse=True)[1]
        values[count_support(labels, group_codes)[labels] == 1, column] = UNSEEN_CODE
    return values


def mix_distant_rows(rows: Features, rng: Generator) -> Features:
    """Return mixtures of random pairs of `rows`, which fall in the gaps between clusters."""
    partners = rows.values[rng.permutation(len(rows))]
    return rows.with_values(augmentation.swap_values(rows.values, partners, rows.columns, rng))


def move_past_range(
    rows: Features, columns: Array, real: Features, group_codes: Array, rng: Generator
) -> Features:
    """Return `rows`, each with one of the numeric `columns` moved below or above its range in `real`."""
    masked = microaggregate(to_dense(real.values[:, columns]), group_codes)
    ends = np.array([np.fmin.reduce(masked), np.fmax.reduce(masked)])
    positions, sides = np.divmod(np.arange(len(rows)) % (2 * len(columns)), 2)
    fractions = rng.uniform(MIN_RANGE_EXCESS, MAX_RANGE_EXCESS, len(rows))
    moved = ends[sides, positions] + fractions * (ends[sides, positions] - ends[1 - sides, positions])
    return replace_values(rows, columns[positions], moved)


def replace_values(rows: Features, columns: Array, new_values: Array | float) -> Features:
    """Return `rows` with one new value each, in its entry of `columns`, (rows,)."""
    values = scipy.sparse.lil_array(rows.values) if issparse(rows.values) else rows.values.copy()
    values[np.arange(len(rows)), columns] = new_values
    return rows.with_values(scipy.sparse.csr_array(values) if issparse(rows.values) else values)
