"""Estimate the prior variances of unobserved effects from how the observed ones vary."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rbfkit.data.features import MISSING_CODE, UNSEEN_CODE, Features
from rbfkit.dataset.dataset import Dataset
from rbfkit.network.model import Model
from rbfkit.network.random_effects import CategoryEffect, RandomEffect, RangeEffect
from rbfkit.numerics.arrays import Array, compute_observed_range, sample_rows
from rbfkit.training.context import FitContext
from rbfkit.training.spec import NetworkSpec

MAX_EFFECT_ROWS, MIN_EFFECT_ROWS = 1000, 24  # over all columns of one type, and for each
MAX_RANGE_COLUMNS = 200
STEP_FRACTION = 0.25  # of a column's range
WEEK_DAYS = 7


def fit_category_effects(model: Model, context: FitContext) -> tuple[CategoryEffect, ...]:
    """Estimate each effect's variance from the mean squared change of the outputs if the category is unseen.

    With variance σ², k effects deviate from their mean by σ²(k − 1)/k, and a new one by σ²(k + 1)/k.
    """
    features = context.train.features
    columns = np.intersect1d(features.find_columns("categorical"), model.find_used_columns()).astype(int)
    if not len(columns):
        return ()
    sample = _sample_features(context, len(columns))
    outputs, effects = model.compute_outputs(sample, context.thread_count), []
    for column in columns.tolist():
        values = sample.values.copy()
        values[:, column] = UNSEEN_CODE
        changes = model.compute_outputs(sample.with_values(values), context.thread_count) - outputs
        is_unseen = _mask_unseen_categories(model, context.train, column)
        category_count = max(int(np.count_nonzero(~is_unseen)), 2)
        variances = np.square(changes).mean(axis=0) * (category_count + 1) / (category_count - 1)
        effects.append(CategoryEffect(column, is_unseen, variances))
    return tuple(effects)


def _mask_unseen_categories(model: Model, train: Dataset, column: int) -> Array:
    """Return (2 + categories, 1): whether `train` has too few rows of a category for `model` to learn."""
    size = len(train.features.columns[column].dictionary) - MISSING_CODE
    counts = np.bincount(train.features.get_codes(column) - MISSING_CODE, minlength=size)
    counts[int(UNSEEN_CODE) - MISSING_CODE] = 0
    return (counts < min(network.min_category_rows for network in model.networks))[:, None]


def fit_range_effect(model: Model, specs: Sequence[NetworkSpec], context: FitContext) -> RangeEffect | None:
    """Return the effect for the networks whose own posterior cannot be trusted past the range, if any.

    A learned kernel's can, unless its features level off there. A fixed kernel only assumes its smoothness.
    """
    features = context.train.features
    columns = np.intersect1d(features.numeric_indices, model.find_used_columns()).astype(int)
    needs_effect = [spec.expand or spec.scale == "quantile" or not spec.learn for spec in specs]
    if not any(needs_effect) or not 0 < len(columns) <= MAX_RANGE_COLUMNS:
        return None
    low, high = compute_observed_range(features.values[:, columns])
    columns, low, high = (array[high > low] for array in (columns, low, high))
    if not len(columns):
        return None
    steps = STEP_FRACTION * (high - low)
    # A step of whole weeks does not mistake the weekly cycle, which continues, for an irregular trend.
    is_date = np.array([features.columns[index].quantity == "date" for index in columns])
    is_weekly = is_date & (steps > WEEK_DAYS)
    steps = np.where(is_weekly, WEEK_DAYS * np.round(steps / WEEK_DAYS), steps)
    sample = _sample_features(context, len(columns)).to_dense()
    outputs, variances = model.compute_outputs(sample, context.thread_count), []
    for column, step, middle in zip(columns, steps, (low + high) / 2, strict=True):
        values = sample.values.copy()
        signs = np.where(values[:, [column]] < middle, 1, -1)
        values[:, [column]] += signs * step
        changes = model.compute_outputs(sample.with_values(values), context.thread_count) - outputs
        variances.append(np.var(signs * changes, axis=0))
    weight = model.ensemble_weights @ needs_effect
    return RangeEffect(columns, np.array([low, high]), steps, weight * np.array(variances))


def restrict_effect(effect: RandomEffect, model: Model, train: Dataset) -> RandomEffect:
    """Return `effect` as it is for a model that has seen only `train`."""
    if isinstance(effect, CategoryEffect):
        return replace(effect, is_unseen=_mask_unseen_categories(model, train, effect.column))
    observed = np.array(compute_observed_range(train.features.values[:, effect.columns]))
    return replace(effect, column_range=np.where(np.isnan(observed), effect.column_range, observed))


def _sample_features(context: FitContext, column_count: int) -> Features:
    features, row_count = context.train.features, max(MAX_EFFECT_ROWS // column_count, MIN_EFFECT_ROWS)
    return features.take(sample_rows(len(features), row_count, context.make_rng("random effects")))
