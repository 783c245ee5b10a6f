"""The student's features: per numeric column, a smooth curve for the nodes and ramps for the linear term."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from rbfkit.data.disclosure import microaggregate, pool_rare_categories
from rbfkit.data.features import MAX_MAGNITUDE, Features
from rbfkit.dataset.dataset import Dataset
from rbfkit.numerics.arrays import Array, Matrix, sample_rows, to_dense
from rbfkit.numerics.distances import compute_variances
from rbfkit.numerics.steps import Gather, Step, apply_steps
from rbfkit.preprocessing.encoders.numeric import (
    compute_clipping_bounds,
    compute_column_means,
    make_open_bounds,
)
from rbfkit.preprocessing.metadata import FeatureKind
from rbfkit.preprocessing.pipeline import TableEncoder
from rbfkit.preprocessing.transforms.extrapolation import fit_extrapolation
from rbfkit.preprocessing.transforms.logarithm import fit_logarithm
from rbfkit.preprocessing.transforms.ramps import fit_expansion
from rbfkit.training.distillation.text_encoders import clear_text_columns, refit_text_encoders
from rbfkit.training.partition import get_support_groups
from rbfkit.training.preprocessing import build_fit_input
from rbfkit.training.spec import NetworkSpec

MAX_ENCODED_FEATURES, MAX_FEATURES = 500, 1000
MAX_KNOTS = 17
MAX_QUANTILE_ROWS = 10_000


@dataclass(frozen=True)
class StudentFeatures:
    encoder: TableEncoder
    steps: tuple[Step, ...]
    radial_indices: Array  # the features that nodes may use: all but the ramps
    is_indicator: Array  # (radial features,): which have two values
    sample_indices: Array  # the training rows to which the steps were fitted
    encoded_range: Array  # (2, encoded features): the range of these rows' microaggregated values

    def __call__(self, inputs: Features) -> Array:
        return to_dense(apply_steps(self.steps, self.encoder(inputs)))

    def compute_range(self) -> Array:
        """Return (2, features). Each feature is a non-decreasing function of one encoded feature."""
        return to_dense(apply_steps(self.steps, self.encoded_range))

    def compute_scales(self, X: Array) -> Array:
        """Return each radial feature's standard deviation; for an indicator its range, to damp rare ones."""
        X = X[:, self.radial_indices]
        spans = np.ptp(X, axis=0)
        return np.where(spans > 0, np.where(self.is_indicator, spans, X.std(axis=0)), 1)


def fit_student_features(
    spec: NetworkSpec, train: Dataset, spliced: Dataset, columns: Array, rng: Generator
) -> StudentFeatures:
    """Fit features of the teacher's `columns`. The targets of both datasets are the teacher's outputs.

    Categories, terms, bounds and knots obey the five-row rule.
    """
    group_codes = get_support_groups(train)
    pooled = replace(train, features=pool_rare_categories(clear_text_columns(train.features), group_codes))
    bounds = compute_clipping_bounds(train.features, spec.clip)
    encoder = TableEncoder.fit(build_fit_input(spec, pooled, bounds, rng))
    encoder = refit_text_encoders(encoder, train, spliced, columns)
    rows = np.arange(len(train))[sample_rows(len(train), MAX_QUANTILE_ROWS, rng)]
    sample, group_codes = train.features.take(rows), group_codes[rows]
    used = np.flatnonzero(np.isin(encoder.source_columns, columns))
    if not len(used):
        used = np.arange(1)
    elif len(used) > MAX_ENCODED_FEATURES:  # select by squared correlation with the targets
        X, Y = encoder(sample)[:, used], train.Y[rows]
        scores = np.square(X.T @ (Y - Y.mean(axis=0))).sum(axis=1) / (compute_variances(X) + 1e-300)
        used = np.sort(used[np.argsort(-scores, kind="stable")[:MAX_ENCODED_FEATURES]])
    encoder = _mask_encoder(encoder, encoder.find_source_columns(used), sample.values, group_codes)
    masked = microaggregate(to_dense(encoder(sample)[:, used]), group_codes)
    encoded_range = np.zeros((2, encoder.feature_count))
    encoded_range[:, used] = masked.min(axis=0), masked.max(axis=0)
    metadata = encoder.metadata.take(used)
    max_bins = len(train) // spec.min_category_rows
    max_ramps = (MAX_FEATURES - len(used)) // max(int((metadata.kinds == FeatureKind.VALUE).sum()), 1)
    ramp_count, knot_count = min(spec.ramps, max_ramps, max_bins), min(MAX_KNOTS, max_bins + 3)
    steps: tuple[Step, ...] = (Gather(used),)
    is_value = encoder.feature_kinds[used] == FeatureKind.VALUE
    if spec.link == "log" and (logarithm := fit_logarithm(masked, is_value, train.Y[rows])):
        steps, masked = (*steps, logarithm), logarithm(masked)
    expansion, metadata = fit_expansion(masked, metadata, ramp_count, knot_count, blend_ranks=True)
    is_regression = spec.link != "auto"
    steps += (fit_extrapolation(expansion, masked),) if is_regression else expansion
    radial = np.flatnonzero(metadata.kinds != FeatureKind.RAMP)
    is_indicator = metadata.kinds[radial] != FeatureKind.VALUE
    return StudentFeatures(encoder, steps, radial, is_indicator, rows, encoded_range)


def _mask_encoder(encoder: TableEncoder, columns: Array, values: Matrix, group_codes: Array) -> TableEncoder:
    """Replace the means and the clipping bounds, which are single rows' values, by microaggregated ones."""
    positions = np.flatnonzero(np.isin(encoder.numeric.columns, columns))
    numbers = to_dense(values[:, encoder.numeric.columns[positions]])
    masked = microaggregate(numbers, group_codes)
    means = np.zeros(len(encoder.numeric.columns))
    bounds = make_open_bounds(len(means))
    means[positions] = compute_column_means(masked)
    for position, column, masked_column in zip(positions, numbers.T, masked.T, strict=True):
        distinct = np.unique(masked_column[~np.isnan(masked_column)])
        if len(distinct) < 2:
            continue
        width = distinct[-1] - distinct[0]
        has_outliers = (np.abs(encoder.numeric.bounds[:, position]) < MAX_MAGNITUDE).any()
        if has_outliers or (column < distinct[0] - width).any() or (column > distinct[-1] + width).any():
            # The outermost bins extend beyond their means by about the distance to the next bin.
            bounds[:, position] = 2 * distinct[0] - distinct[1], 2 * distinct[-1] - distinct[-2]
    return encoder.replace_numeric(fill_values=means, bounds=bounds)
