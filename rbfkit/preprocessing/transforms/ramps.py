"""Expansion of each numeric feature into its value, its rank, and ramps between its quantiles.

A linear term on the ramps is a piecewise linear function of each column, and a distance on them can ignore
all of a column but one threshold.
"""

import numpy as np

from rbfkit.numerics.arrays import Array
from rbfkit.numerics.steps import EXTRAPOLATION_LIMIT, Gather, Interpolate, Ramps, Step
from rbfkit.preprocessing.metadata import FeatureKind, FeatureMetadata
from rbfkit.preprocessing.transforms.quantile import (
    QUANTILE_KNOT_COUNT,
    compute_rank_knots,
    take_evenly_spaced,
)

COMPRESSION_Z_SCORE = 3.0  # values beyond this many standard deviations are compressed
RELATIVE_RESOLUTION = 1e-8
EXTRAPOLATION_RANGES = 2 * EXTRAPOLATION_LIMIT  # so that the linear term still detects an outlier
MIN_DISTINCT_EDGE_FRACTION = 0.7


def fit_expansion(
    X: Array,
    metadata: FeatureMetadata,
    ramp_count: int,
    knot_count: int = QUANTILE_KNOT_COUNT,
    blend_ranks: bool = False,
) -> tuple[tuple[Step, ...], FeatureMetadata]:
    """Return the steps that expand `X`, and the metadata of their outputs.

    Constant features and the second of two complementary indicators are dropped. With `blend_ranks`, one
    feature, the mean of the value and the rank, replaces both.
    """
    # Values that differ by rounding alone, as one weekday's sine does, must not get a ramp between them.
    resolution = RELATIVE_RESOLUTION * np.abs(X - np.median(X, axis=0)).mean(axis=0) + 1e-300
    X = X[0] + np.rint((X - X[0]) / resolution) * resolution
    sorted_columns = np.sort(X.T, axis=1)
    distinct_counts = 1 + np.count_nonzero(np.diff(sorted_columns, axis=1), axis=1)
    is_value = metadata.kinds == FeatureKind.VALUE
    is_expanded = is_value & (distinct_counts > 2)
    expanded = np.flatnonzero(is_expanded)
    unchanged = np.flatnonzero(~is_expanded & (distinct_counts > 1) & ~_find_complements(X, metadata))
    binary_kinds = np.where(is_value, FeatureKind.INDICATOR, metadata.kinds)  # a value that is not expanded
    if not len(expanded):
        unchanged = unchanged if len(unchanged) else np.zeros(1, np.int64)
        return (Gather(unchanged),), FeatureMetadata(metadata.column_ids, binary_kinds).take(unchanged)

    edges = [_compute_ramp_edges(sorted_columns[index], ramp_count) for index in expanded]
    ramp_sources = np.repeat(expanded, [len(points) - 1 for points in edges])
    ramps = Ramps(ramp_sources, np.hstack([[points[:-1], points[1:]] for points in edges]))
    value_knots = [_compute_value_knots(sorted_columns[index], knot_count) for index in expanded]
    rank_knots = compute_rank_knots(X[:, expanded], knot_count)
    if blend_ranks:
        curve_kinds, knots = (
            [FeatureKind.VALUE],
            np.array(list(map(_average_curves, value_knots, rank_knots, strict=True))),
        )
    else:
        curve_kinds, knots = [FeatureKind.VALUE, FeatureKind.RANK], np.concatenate([value_knots, rank_knots])
    sources = np.r_[np.tile(expanded, len(curve_kinds)), unchanged]
    gather = Gather(np.r_[sources, X.shape[1] + np.arange(len(ramp_sources))])
    ramp_kinds = np.full(len(ramp_sources), FeatureKind.RAMP)
    kinds = np.r_[np.repeat(curve_kinds, len(expanded)), binary_kinds[unchanged], ramp_kinds]
    column_ids = metadata.column_ids[np.r_[sources, ramp_sources]]
    return (ramps, gather, Interpolate(knots)), FeatureMetadata(column_ids, kinds)


def _find_complements(X: Array, metadata: FeatureMetadata) -> Array:
    """Return a mask of the indicators that are the complement of their column's only other indicator."""
    ordinals, group_sizes = metadata.compute_ordinals()
    mask: Array = (metadata.kinds == FeatureKind.INDICATOR) & (group_sizes == 2) & (ordinals == 1)
    mask[mask] = np.ptp(X[:, mask] + X[:, np.flatnonzero(mask) - 1], axis=0) < 1e-6
    return mask


def _compute_ramp_edges(sorted_values: Array, ramp_count: int) -> Array:
    distinct = np.unique(sorted_values)
    if len(distinct) <= ramp_count + 1:
        return distinct
    edges = np.unique(take_evenly_spaced(sorted_values, ramp_count + 1))
    if len(edges) >= MIN_DISTINCT_EDGE_FRACTION * ramp_count:
        return edges
    return np.union1d(edges, take_evenly_spaced(distinct, ramp_count + 2 - len(edges)))  # many rows are tied


def _compute_value_knots(sorted_values: Array, knot_count: int) -> Array:
    """Return (2, knots): the z-score with compressed tails, extrapolated linearly at both ends."""
    mean, std = sorted_values.mean(), sorted_values.std()
    low, high = (sorted_values[[0, -1]] - mean) / std
    z = np.sinh(np.linspace(np.arcsinh(low), np.arcsinh(high), knot_count - 2))
    excess = np.maximum(np.abs(z) - COMPRESSION_Z_SCORE, 0)
    outputs = z - np.sign(z) * (excess - np.log1p(2 * excess) / 2)
    extension, slopes = EXTRAPOLATION_RANGES * np.ptp(outputs), np.diff(outputs) / np.diff(z)
    z = np.r_[low - extension / slopes[0], z, high + extension / slopes[-1]]
    return np.array([mean + std * z, np.r_[outputs[0] - extension, outputs, outputs[-1] + extension]])


def _average_curves(value_knots: Array, rank_knots: Array) -> Array:
    """Return (2, knots): the mean curve, at the rank's knots and at the value's extrapolated ends."""
    inputs = np.r_[value_knots[0, 0], rank_knots[0], value_knots[0, -1]]
    return np.array([inputs, (np.interp(inputs, *value_knots) + np.interp(inputs, *rank_knots)) / 2])
