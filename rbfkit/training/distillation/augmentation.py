"""Synthetic rows near the training rows, after MUNGE (Buciluă, Caruana and Niculescu-Mizil, 2006)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.random import Generator

from rbfkit.data.features import Column, Features
from rbfkit.network.model import Model
from rbfkit.network.network import Network
from rbfkit.network.nodes import Nodes
from rbfkit.numerics.arrays import Array, Matrix, issparse, iter_slices
from rbfkit.numerics.distances import augment_centers, augment_rows

SWAP_PROBABILITY = 0.3  # that a value of a synthetic row comes from the neighbor
FUTURE_ROW_FRACTION = 0.1  # of the synthetic rows, which get dates after the last training date
HORIZON_FRACTION = 0.25  # the maximum distance of such a date, as a fraction of the training period
NEIGHBOR_COUNT, MAX_CANDIDATE_ROWS = 10, 3000
MAX_INTERPOLATED_COLUMNS, PRECISION_CHECK_ROWS = 3, 32
MIN_DEPENDENT_R2 = 0.98  # of a column's differences between neighbors, given the differences in the others
MAX_DEPENDENCE_ROWS, MAX_DEPENDENT_COLUMNS = 2000, 2000
FLOAT32_TOLERANCE = 0.01  # the tolerated error of the teacher's outputs, over their standard deviation


def iter_synthetic_rows(real: Features, Z: Array, sources: Array, rng: Generator) -> Iterator[Features]:
    """Yield blocks of rows that each mix a row of `real.take(sources)` with a neighbor in the space `Z`."""
    values, columns, neighbors = real.values, real.columns, find_neighbors(Z, rng)
    partners = neighbors[sources, rng.integers(neighbors.shape[1], size=len(sources))]
    dependent_columns = find_dependent_columns(values[sources], values[partners], columns)
    for block in iter_slices(len(sources), max(64, 2**22 // values.shape[1])):
        rows = swap_values(values[sources[block]], values[partners[block]], columns, rng, dependent_columns)
        yield real.with_values(shift_dates_forward(rows, values, columns, rng))


def find_neighbors(Z: Array, rng: Generator) -> Array:
    """Return (rows, neighbors): each row's nearest among a sample of the rows, which may include itself."""
    candidates = rng.permutation(len(Z))[:MAX_CANDIDATE_ROWS]
    count = min(NEIGHBOR_COUNT + 1, len(candidates))
    Z = (Z - Z.mean(axis=0)).astype(np.float32)
    centers = augment_centers(Z[candidates])
    blocks = (augment_rows(Z[rows], dtype=np.float32) @ centers for rows in iter_slices(len(Z), 256))
    nearest = np.concatenate([r2.argpartition(count - 1)[:, :count].copy() for r2 in blocks])
    return np.asarray(candidates[nearest])


def find_dependent_columns(first: Matrix, second: Matrix, columns: Sequence[Column]) -> Array:
    """Return the numeric columns that the others determine far more precisely than neighboring rows agree.

    `first` and `second` are pairs of neighbors. Swapping one odometer reading of a trip, for example, would
    give a distance that no real trip has.
    """
    numeric = np.flatnonzero([column.kind == "numeric" for column in columns])
    if issparse(first) or not 1 < len(numeric) <= MAX_DEPENDENT_COLUMNS:
        return np.empty(0, np.int64)
    differences = (second - first)[:MAX_DEPENDENCE_ROWS, numeric]
    is_observed = ~np.isnan(differences)
    differences = np.where(is_observed, differences, 0)
    # Each pair of columns is compared on the rows that have both.
    norms = np.sqrt(np.square(differences).T @ is_observed)
    correlations = np.abs(differences.T @ differences) / np.maximum(norms * norms.T, 1e-300)
    np.fill_diagonal(correlations, 0)
    explained = correlations.max(axis=1) ** 2
    distinct_row_count = len(np.unique(first[:MAX_DEPENDENCE_ROWS, numeric], axis=0))
    if distinct_row_count > 5 * len(numeric):  # enough rows for a multiple regression
        unit = differences / np.maximum(np.linalg.norm(differences, axis=0), 1e-300)
        precisions = np.diag(np.linalg.inv(unit.T @ unit + 1e-9 * np.eye(len(numeric))))
        explained = np.maximum(explained, np.where(unit.any(axis=0), 1 - 1 / precisions, 0))
    return np.asarray(numeric[explained > MIN_DEPENDENT_R2])


def swap_values(
    first: Matrix,
    second: Matrix,
    columns: Sequence[Column],
    rng: Generator,
    dependent: Array | None = None,
    can_interpolate: bool = True,
) -> Matrix:
    """Return the rows `first`, with random values replaced by their counterparts in `second`.

    The `dependent` columns of a row are interpolated by one common fraction, to preserve linear relations.
    """
    if issparse(first):
        change = scipy.sparse.csr_array(second - first)
        change.data[rng.random(change.nnz) >= SWAP_PROBABILITY] = 0
        return scipy.sparse.csr_array(first + change)
    rows = first
    if (
        can_interpolate and len(columns) <= MAX_INTERPOLATED_COLUMNS
    ):  # swapping alone would mostly reproduce real rows
        interpolated = first + rng.random(first.shape) * (second - first)
        rows = np.where([column.kind == "numeric" for column in columns], interpolated, first)
    rows = np.where(rng.random(first.shape) < SWAP_PROBABILITY, second, rows)
    if dependent is not None and len(dependent):
        start, end = first[:, dependent], second[:, dependent]
        is_complete = ~np.isnan(end - start).any(axis=1, keepdims=True)
        rows[:, dependent] = np.where(is_complete, start + rng.random((len(first), 1)) * (end - start), start)
    return rows


def shift_dates_forward(synthetic: Matrix, real: Matrix, columns: Sequence[Column], rng: Generator) -> Matrix:
    """Return `synthetic` with a few rows moved past the last real date, where new rows will be.

    All dates of a row move by the same offset, to preserve their differences. The column with the shortest
    span sets the offset: the span of birth dates would move the other columns far beyond any data.
    """
    if issparse(synthetic):
        return synthetic
    dates = [index for index, column in enumerate(columns) if column.quantity == "date"]
    periods = [(*period, index) for index in dates if (period := _compute_date_span(real[:, index]))]
    if not periods:
        return synthetic
    span, last_day, reference_column = min(periods)
    rows = np.flatnonzero(rng.random(len(synthetic)) < FUTURE_ROW_FRACTION)
    offsets = last_day + HORIZON_FRACTION * span * rng.random(len(rows)) - synthetic[rows, reference_column]
    offsets = np.ceil(np.nan_to_num(offsets).clip(0, (1 + HORIZON_FRACTION) * span))
    shifted = synthetic.copy()
    shifted[rows[:, None], dates] += offsets[:, None]
    return shifted


def _compute_date_span(days: Array) -> tuple[float, float] | None:
    """Return the length and the end of the period of `days`, without sentinels such as 1900-01-01."""
    days = days[~np.isnan(days)]
    low, high = np.quantile(days, [0.25, 0.75]) if len(days) else (0, 0)
    inliers = days[np.abs(days - (low + high) / 2) <= 2 * (high - low)]  # within Tukey's fences
    return (float(np.ptp(inliers)), float(inliers.max())) if high > low else None


def with_float32_distances(teacher: Model, real: Features, rng: Generator) -> Model:
    """Return `teacher` with float32 distances in each network whose outputs stay within the tolerance."""
    first, second = rng.integers(len(real), size=(2, PRECISION_CHECK_ROWS))
    probe = real.with_values(swap_values(real.values[first], real.values[second], real.columns, rng))

    def reduce_precision(network: Network) -> Network:
        layers = []
        for layer in network.layers:
            nodes = _Float32Nodes(layer.nodes.centers, layer.nodes.spreads, layer.nodes.distance)
            layers.append(replace(layer, nodes=nodes))
        approximation = replace(network, terms=(*layers, *network.terms[len(layers) :]))
        exact = network.compute_outputs(probe)
        errors = (approximation.compute_outputs(probe) - exact).std(axis=0)
        return approximation if (errors <= FLOAT32_TOLERANCE * exact.std(axis=0)).all() else network

    return teacher.map_parts(lambda part: replace(part, networks=tuple(map(reduce_precision, part.networks))))


@dataclass(frozen=True)
class _Float32Nodes(Nodes):
    dtype = np.float32
