"""A few weighted synthetic rows that represent the training table in Shapley values and partial dependence.

The training rows are split into strata of neighbors. Each column's quantiles, or its categories in
proportion, are then assigned to the strata that they fit best. So each column has its own distribution, and
columns are correlated roughly as in the table. A column that is nearly constant gets extra rows for its
other values. Every value obeys the five-row rule of `rbfkit.data.disclosure`.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from rbfkit.data.disclosure import MIN_SUPPORT, get_group_codes, has_support, mask_features
from rbfkit.data.features import Column, Features, concatenate_features
from rbfkit.dataset.dataset import Dataset
from rbfkit.network.model import Model
from rbfkit.network.network import Network
from rbfkit.numerics.arrays import Array, Matrix, issparse, iter_slices, make_strided_slice, to_dense
from rbfkit.numerics.distances import order_by_pca_tree
from rbfkit.numerics.reweighting import calibrate_weights
from rbfkit.training.background_text import fill_rare_strings
from rbfkit.training.partition import get_support_groups

MAX_STRATA = 16
MAX_SAMPLE_ROWS, MAX_SAMPLE_ELEMENTS = 2048, 2**21
MIN_MODE_FRACTION = 0.85  # of a nearly constant column, whose other values `MAX_STRATA` quantiles mostly miss
MAX_EXTRA_ROWS, MAX_EXTRA_ROWS_PER_COLUMN = 16, 4
MAX_CANDIDATE_COLUMNS = 256  # whose effect on the outputs is measured
MAX_SWAP_ROUNDS = 20
MAX_MEAN_ROWS = 5000  # on which the mean prediction is computed


def add_background(model: Model, train: Dataset, rng: Generator) -> Model:
    """Return `model` with background rows and weights that represent the rows of `train`."""
    groups = get_support_groups(train)
    background = train.features.with_values(
        build_background_rows(train.features, model.networks[0], rng, groups)
    )
    background = fill_rare_strings(model, background, train.features, groups, rng)
    compacted = concatenate_features([background])  # drops the unused strings
    columns = tuple(map(Column.copy_text_dictionary, model.columns, compacted.columns, strict=True))
    model = replace(model, columns=columns, background=compacted.values)
    return replace(model, background_weights=compute_background_weights(model, train.features, train.weights))


def build_background_rows(
    features: Features, network: Network, rng: Generator, groups: Array | None = None
) -> Array:
    """Return at most `MAX_STRATA + MAX_EXTRA_ROWS` rows, to be weighted by `compute_background_weights`."""
    row_count = len(features)
    width = max(len(features.columns), len(network.encoder.source_columns))
    group_codes = get_group_codes(row_count, groups)
    stratum_count = int(np.clip(np.count_nonzero(np.bincount(group_codes)) // MIN_SUPPORT, 1, MAX_STRATA))
    sample_size = min(row_count, MAX_SAMPLE_ROWS, max(MAX_SAMPLE_ELEMENTS // width, MAX_STRATA * MIN_SUPPORT))
    indices = rng.permutation(row_count)[:sample_size]
    sample = _mask_sample(features.take(indices), group_codes[indices])
    stratified = sample.take(np.arange(sample_size - sample_size % stratum_count))
    background = _assign_quantiles(stratified, network, stratum_count, rng)
    background = np.vstack([background, _build_extra_rows(sample, background, network, rng)])
    return _remove_training_rows(background, features.values, group_codes, rng)


def compute_background_weights(model: Model, features: Features, row_weights: Array | None = None) -> Array:
    """Return weights under which `model.background` has the mean prediction of the rows `features`.

    They also give the most frequent value of each nearly constant column its frequency in `features`.
    """
    background, indices = model.background_features.values, make_strided_slice(len(features), MAX_MEAN_ROWS)
    sample = features.take(indices)
    row_weights = np.ones(len(sample)) if row_weights is None else row_weights[indices]
    weights = np.full(len(background), 1 / len(background))
    if not row_weights.any():
        return weights
    modes = _get_modes(background)
    is_mode = _are_equal(background, modes)
    columns = np.flatnonzero((is_mode.mean(axis=0) > 0.5) & ~is_mode.all(axis=0))[:MAX_CANDIDATE_COLUMNS]
    has_mode = _are_equal(to_dense(sample.values[:, columns]), modes[columns])
    for position, index in enumerate(columns):
        if model.columns[index].kind == "text" and modes[index] >= 0:  # the two dictionaries differ
            mode = model.columns[index].dictionary[int(modes[index])]
            has_mode[:, position] = [string == mode for string in sample.get_strings(index)]
    fractions = np.average(has_mode, axis=0, weights=row_weights)
    is_concentrated = fractions >= MIN_MODE_FRACTION
    indicators = is_mode[:, columns[is_concentrated]].astype(float)
    weights = calibrate_weights(weights, indicators, fractions[is_concentrated], min_ratio=0.01)
    means = np.average(model.compute_explained_outputs(sample), axis=0, weights=row_weights)
    outputs = model.compute_explained_outputs(model.background_features)
    return calibrate_weights(weights, outputs, means, min_ratio=0.1)


def _mask_sample(sample: Features, group_codes: Array) -> Features:
    """Return `sample` as a dense table of shareable values. Integer columns stay integer."""
    is_integer = (np.nan_to_num(to_dense(sample.values)) % 1 == 0).all(axis=0)
    masked = to_dense(mask_features(sample, group_codes).values)
    return sample.with_values(np.where(is_integer, masked.round(), masked))


def _assign_quantiles(sample: Features, network: Network, stratum_count: int, rng: Generator) -> Array:
    """Return one row per stratum. The row count of `sample` must be a multiple of `stratum_count`."""
    size = len(sample) // stratum_count
    Z = to_dense(network.nodes.select_radial_features(network.preprocess(sample))).clip(-1e30, 1e30)
    values = to_dense(sample.values)[order_by_pca_tree(Z / (np.abs(Z).max() or 1), size)]
    shuffle = rng.permutation(len(values))  # puts ties in random order
    order = shuffle[np.argsort(values[shuffle], axis=0, kind="stable")]  # missing values come last
    quantiles = np.take_along_axis(values, order[size // 2 :: size], axis=0)
    mean_ranks = order.argsort(axis=0).reshape(stratum_count, size, -1).mean(axis=1)
    stratum_ranks = mean_ranks.argsort(axis=0, kind="stable").argsort(axis=0)
    background = np.take_along_axis(quantiles, stratum_ranks, axis=0)
    for index in (index for index, column in enumerate(sample.columns) if column.kind != "numeric"):
        fractions = (values[:, index].reshape(stratum_count, size, 1) == quantiles[:, index]).mean(axis=1)
        background[:, index] = quantiles[linear_sum_assignment(fractions, maximize=True)[1], index]
    return background


def _build_extra_rows(sample: Features, background: Array, network: Network, rng: Generator) -> Array:
    """Return copies of `background` rows, each with a rare value in one nearly constant column.

    The columns that move the outputs most come first.
    """
    values, modes = to_dense(sample.values), _get_modes(background)
    is_rare = ~_are_equal(values, modes)
    fractions, columns = is_rare.mean(axis=0), network.find_used_columns()
    columns = columns[(fractions[columns] > 0) & (fractions[columns] <= 1 - MIN_MODE_FRACTION)]
    columns = columns[np.argsort(-fractions[columns], kind="stable")[:MAX_CANDIDATE_COLUMNS]]
    if not len(columns):
        return background[:0]

    def get_rare_values(column: int, count: int) -> Array:
        ordered = np.sort(values[is_rare[:, column], column])
        return np.unique(ordered[((np.arange(count) + 0.5) / count * len(ordered)).astype(int)])

    templates = background[rng.integers(len(background), size=len(columns))]
    with_mode, with_rare = templates.copy(), templates.copy()
    with_mode[np.arange(len(columns)), columns] = modes[columns]
    with_rare[np.arange(len(columns)), columns] = [get_rare_values(column, 1)[0] for column in columns]
    differences = network.compute_outputs(sample.with_values(with_rare))
    differences -= network.compute_outputs(sample.with_values(with_mode))
    effects = fractions[columns] * np.square(differences).sum(axis=1)
    # Each column gets rows in proportion to the standard deviation that it gives the outputs.
    quotas = np.ceil(MAX_EXTRA_ROWS * np.sqrt(effects) / (np.sqrt(effects).sum() or 1)).astype(int)
    extra_rows = [background[:0]]
    for index in np.argsort(-effects, kind="stable")[: np.count_nonzero(quotas)]:
        rare_values = get_rare_values(columns[index], min(quotas[index], MAX_EXTRA_ROWS_PER_COLUMN))
        extra_rows.append(background[rng.integers(len(background), size=len(rare_values))])
        extra_rows[-1][:, columns[index]] = rare_values
    return np.vstack(extra_rows)[:MAX_EXTRA_ROWS]


def _remove_training_rows(background: Array, values: Matrix, group_codes: Array, rng: Generator) -> Array:
    """Swap values within columns until no row equals a row of `values` that lacks support.

    Rows that still match are dropped. If most do, the table has nearly every combination of its values, as a
    factorial design does. A match is then unavoidable and discloses nothing, so all rows are kept.
    """
    direction = 1 + rng.random(size=background.shape[1:])
    row_blocks = iter_slices(values.shape[0], max(1, MAX_SAMPLE_ELEMENTS // len(direction)))
    training_hashes = np.concatenate([_hash_rows(values[block], direction) for block in row_blocks])

    def is_training_row(row_hash: float) -> bool:
        matches = group_codes[np.abs(training_hashes - row_hash) <= 1e-13 * abs(row_hash)]
        return len(matches) > 0 and not has_support(len(matches), matches)

    swapped = background.copy()
    for round_index in range(MAX_SWAP_ROUNDS + 1):
        is_match = np.array(list(map(is_training_row, _hash_rows(swapped, direction))))
        if not is_match.any() or round_index == MAX_SWAP_ROUNDS:
            break
        for row in np.flatnonzero(is_match):
            other, column = rng.integers(swapped.shape)
            swapped[[row, other], column] = swapped[[other, row], column]
    return background if is_match.mean() > 0.5 else swapped[~is_match]


def _hash_rows(values: Matrix, direction: Array) -> Array:
    """Return a projection of each row, which is equal up to rounding for equal rows."""
    values = values.copy()
    np.nan_to_num(values.data if issparse(values) else values, copy=False, nan=np.pi)
    return np.asarray(values @ direction)


def _get_modes(rows: Array) -> Array:
    """Return each column's median element. It is the mode wherever one value fills over half of `rows`."""
    return np.asarray(np.sort(rows, axis=0)[len(rows) // 2])


def _are_equal(values: Array, row: Array) -> Array:
    return np.asarray((values == row) | (np.isnan(values) & np.isnan(row)))
