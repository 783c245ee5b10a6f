"""Recalibrate a regressor's predictive distribution on the errors that remain after an update.

Each row informs one part. A row of an unseen category informs that column's effect, and a row of a category
that updates added informs that category's factor. The other rows scale the noise and the posterior variance.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from rbfkit.data.disclosure import get_group_codes, has_support, microaggregate
from rbfkit.data.features import Features
from rbfkit.dataset.dataset import Dataset
from rbfkit.network.distribution import Moments, PredictiveDistribution
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array, to_dense
from rbfkit.training.conformal import MIN_RELATIVE_ERROR
from rbfkit.training.incremental.held_out import compute_held_out_errors
from rbfkit.training.incremental.landmarks import extend_compact_posterior, extend_residual
from rbfkit.training.incremental.scale_tracking import (
    ErrorSample,
    VarianceFunction,
    make_history,
    sample_clipped_squares,
)
from rbfkit.training.partition import has_subset_support

MAX_ROWS = 2000
MAX_EXTENSION_LOSS = 0.2  # by which new landmarks may raise the loss per error, since a scale is fitted next
EFFECT_PRIOR_ROWS = 5
MAX_EFFECT_DECAY = 0.5  # in log variance per update: a few unseen categories say little about the next one
MIN_SHAREABLE_ROWS = 100  # fewer errors have no tails once they are microaggregated
MERGED_NORMAL_SCORES = np.linspace(-3, 3, 25)
MIN_VARIANCE_FRACTION = 1e-12  # of a sum, for a term that is computed by subtraction


@dataclass(frozen=True)
class _Calibration:
    """A model under revision, and its held-out errors on a batch."""

    model: Model
    features: Features
    errors: Array  # (rows, outputs)
    weights: Array  # 1 for an average training row
    group_codes: Array
    moments: Moments
    lost_variances: Array  # (rows, outputs): what holding out adds to those of `moments`

    @property
    def distribution(self) -> PredictiveDistribution:
        assert self.model.distribution
        return self.model.distribution

    @property
    def sample(self) -> ErrorSample:
        return ErrorSample(self.errors, self.weights, self.group_codes, self.distribution)

    @property
    def has_support(self) -> bool:
        return has_support(len(self.errors), self.group_codes)

    @cached_property
    def variances(self) -> Array:
        """(2, rows, outputs): those of the noise and of the function, had each row been held out."""
        moments = self.moments._replace(variances=self.moments.variances + self.lost_variances)
        _, posterior, total = np.square(self.distribution.predict(self.features, moments))
        return np.array([np.maximum(total - posterior, MIN_VARIANCE_FRACTION * total), posterior])

    @property
    def unseen_masks(self) -> Array:
        """(effects, rows): whether a row has an unseen category in the effect's column."""
        masks = [effect.mask_rows(self.features) for effect in self.distribution.category_effects]
        return np.reshape(masks, (-1, len(self.errors))).astype(bool)

    def revise(self, **changes: Any) -> Self:
        return replace(self, model=replace(self.model, distribution=replace(self.distribution, **changes)))

    def can_use(self, mask: Array) -> bool:
        """Return whether these rows may inform a parameter. A batch without support is revealed anyway."""
        if self.model.is_shareable and self.has_support:
            return has_subset_support(mask, self.group_codes)
        return bool(mask.any())

    def mask_representative_rows(self) -> Array:
        """Return the rows that stand for the model as a whole: all but novel ones whose errors are small.

        A posterior that is too cautious in one new region must not narrow the intervals everywhere else.
        """
        if (reference_stds := self.distribution.reference_stds) is None:
            return np.ones(len(self.errors), bool)
        is_novel = (self.variances[1] > reference_stds**2).any(axis=1)
        if not has_subset_support(is_novel, self.group_codes):
            return np.asarray(~is_novel)
        excess = self.sample.take(is_novel).compute_excess(self.variances.sum(axis=0)[is_novel])
        return np.asarray(~is_novel | (excess.mean() > 0))

    def limit_decrease(self, log_factors: Array, variances: Array) -> Array:
        """Bound `log_factors` so that `variances`, (rows, outputs), cannot underflow if every error is 0."""
        min_variances = np.square(MIN_RELATIVE_ERROR * self.distribution.target_stds)
        return np.maximum(log_factors, np.minimum(np.log(min_variances / variances.mean(axis=0)), 0))


def recalibrate_model(before: Model, after: Model, batch: Dataset, learned: Dataset, targets: Array) -> Model:
    """Return `after` with a distribution for its errors. It is `before` once that has learned `batch`.

    `learned` is `batch` with the weights that the update used, and `targets` are in the raw outputs' units.
    """
    statistics = before.networks[0].sufficient_statistics
    assert statistics
    group_codes = np.unique(get_group_codes(len(batch), batch.split_groups), return_inverse=True)[1]
    group_codes = np.random.default_rng(0).permutation(group_codes.max() + 1)[group_codes]
    rows = np.argsort(group_codes, kind="stable")[:MAX_ROWS]  # a sample of whole groups
    features, group_codes = batch.features.take(rows), group_codes[rows]
    errors, lost_variances = np.zeros((2, len(rows), targets.shape[1]))
    for weight, old, new in zip(after.ensemble_weights, before.networks, after.networks, strict=True):
        held_out = compute_held_out_errors(old, new, learned, targets, rows, group_codes)
        errors += weight * held_out.errors
        if new.posterior:
            lost_variances += weight * held_out.lost_variances * new.posterior.noise_variances
    weights = batch.row_weights[rows] * statistics.row_count / statistics.weight_sum
    moments = after.compute_moments(features)
    state = _Calibration(after, features, errors, weights, group_codes, moments, lost_variances)
    state = _extend_posterior(_extend_range(state, batch.features))
    state = _scale_variances(state, statistics.row_count)
    state = _scale_unseen_categories(_scale_added_categories(state))
    return _merge_quantiles(state, statistics.row_count).model


def _extend_range(state: _Calibration, features: Features) -> _Calibration:
    if not (effect := state.distribution.range_effect):
        return state
    values = np.vstack([effect.column_range, to_dense(features.values[:, effect.columns])])
    column_range = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    return state.revise(range_effect=replace(effect, column_range=column_range))


def _extend_posterior(state: _Calibration) -> _Calibration:
    """Add landmarks at the new rows, unless the errors there show that the networks did not learn them."""
    if not state.has_support:
        return state
    if posterior := state.distribution.compact_posterior:
        X = state.distribution.build_design(state.features, state.moments.outputs).X
        extended = state.revise(compact_posterior=extend_compact_posterior(posterior, X, state.group_codes))
    else:
        networks = tuple(extend_residual(n, state.features, state.group_codes) for n in state.model.networks)
        model = replace(state.model, networks=networks)
        extended = replace(state, model=model, moments=model.compute_moments(state.features))
    losses = [state.sample.compute_loss(option.variances.sum(axis=0)).sum() for option in (extended, state)]
    return (
        extended
        if losses[0] <= losses[1] + MAX_EXTENSION_LOSS * state.weights.sum() * state.errors.shape[1]
        else state
    )


def _scale_variances(state: _Calibration, old_row_count: int) -> _Calibration:
    """Scale the noise and the posterior variance, or add constant noise if that explains a change better."""
    old, rows = state.distribution, ~state.unseen_masks.any(axis=0) & state.mask_representative_rows()
    if old.category_scales:
        rows &= ~old.category_scales.mask_rows(state.features.values).any(axis=1)
    if not state.can_use(rows):
        return state
    sample, parts = state.sample.take(rows), state.variances[:, rows]
    total, history = parts.sum(axis=0), old.scale_history
    if history is None:
        history = make_history(old_row_count, total.shape[1])
    # The errors say little about the smaller part, so it changes less. In format 2, only the noise changes.
    shares = (parts / total).mean(axis=1) * [[1], [old.variance_factors is not None]]
    exponents = shares / shares.max(axis=0)

    def scale(log_factors: Array) -> Array:
        return np.asarray((parts * np.exp(exponents * log_factors)[:, None]).sum(axis=0))

    def add_noise(log_factors: Array) -> Array:
        return np.asarray(total + np.median(total, axis=0) * np.expm1(log_factors.clip(0, None)))

    log_factors, has_changed, new_history = sample.estimate_scale(scale, history)
    log_factors, added_variances = state.limit_decrease(log_factors, total), np.zeros(len(log_factors))
    if (has_grown := has_changed & (log_factors > 0)).any():
        noisier = add_noise(sample.estimate_scale(add_noise, history).log_factors)
        is_additive = has_grown & (sample.compute_loss(noisier) < sample.compute_loss(scale(log_factors)))
        added_variances, log_factors = (
            is_additive * (noisier - total).mean(axis=0),
            ~is_additive * log_factors,
        )
    noise_factors, posterior_factors = np.exp(exponents * log_factors / 2)  # of the standard deviations
    state = state.revise(
        network=replace(old.network, bias=old.network.bias + np.log(noise_factors)),
        log_scale_bounds=old.log_scale_bounds + np.log(noise_factors),
        added_noise_stds=np.hypot(old.added_noise_stds * noise_factors, np.sqrt(added_variances)),
        scale_history=new_history,
    )
    if old.variance_factors is None:
        return state
    return state.revise(
        variance_factors=old.variance_factors * posterior_factors**2,
        reference_stds=old.reference_stds * posterior_factors,
    )


def _scale_added_categories(state: _Calibration) -> _Calibration:
    if not (scales := state.distribution.category_scales):
        return state
    log_factors, histories = scales.log_factors.copy(), scales.histories.copy()
    masks = scales.mask_rows(state.features.values).T & ~state.unseen_masks.any(axis=0)
    variances = state.variances.sum(axis=0)
    # The held-out error of a category's first row is the category's effect, which the update has removed.
    retained = replace(state, lost_variances=np.zeros(1)).variances.sum(axis=0) / variances
    sample = replace(state.sample, weights=state.weights * retained.mean(axis=1))
    for index, rows in enumerate(masks):
        if state.can_use(rows):
            estimate = sample.take(rows).estimate_scale(_make_scaler(variances[rows]), histories[index])
            changes, histories[index] = (
                state.limit_decrease(estimate.log_factors, variances[rows]),
                estimate.history,
            )
            log_factors[index] += changes
            variances[rows] *= np.exp(changes)
    return state.revise(category_scales=replace(scales, log_factors=log_factors, histories=histories))


def _scale_unseen_categories(state: _Calibration) -> _Calibration:
    history = make_history(EFFECT_PRIOR_ROWS, state.errors.shape[1])
    for index, rows in enumerate(state.unseen_masks):
        if state.can_use(rows):
            effects, total = list(state.distribution.category_effects), state.variances.sum(axis=0)[rows]
            # A multiple of a negligible effect would stay negligible, so the step is that of the total.
            changes = state.sample.take(rows).estimate_scale(_make_scaler(total), history).log_factors
            variances = effects[index].variances
            variances = np.maximum(
                variances + np.median(total, axis=0) * np.expm1(changes),
                variances * np.exp(-MAX_EFFECT_DECAY),
            )
            effects[index] = replace(effects[index], variances=variances)
            state = state.revise(category_effects=tuple(effects))
    return state


def _make_scaler(variances: Array) -> VarianceFunction:
    return lambda log_factors: variances * np.exp(log_factors)


def _merge_quantiles(state: _Calibration, old_row_count: int) -> _Calibration:
    """Replace the quantiles by those of a mixture of the old errors and the new, each over its std."""
    rows = state.mask_representative_rows()
    sample = state.sample.take(rows)
    if not rows.any():
        return state
    old, errors = state.distribution, sample.errors / np.sqrt(state.variances.sum(axis=0)[rows])
    count = sample.effective_count
    if state.model.is_shareable:
        if count < MIN_SHAREABLE_ROWS:
            return state
        errors = microaggregate(errors, sample.group_codes)
    scores, merged = np.union1d(old.normal_scores, MERGED_NORMAL_SCORES), []
    for knots, new in zip(old.error_quantiles.T, errors.T, strict=True):
        old_quantiles = np.interp(scores, old.normal_scores, knots)
        order, grid = np.argsort(new), np.union1d(old_quantiles, new)
        masses = np.cumulative_sum(sample.weights[order] / sample.weights.sum(), include_initial=True)
        cdf = old_row_count * np.interp(grid, old_quantiles, special.ndtr(scores))
        cdf += (
            count
            * (masses[np.searchsorted(new[order], grid)] + masses[np.searchsorted(new[order], grid, "right")])
            / 2
        )
        merged.append(np.interp(special.ndtr(scores), cdf / (old_row_count + count), grid))
    mixture = replace(old, normal_scores=scores, error_quantiles=np.transpose(merged))
    # Only the shape may change. If the quantiles absorbed a change of scale, the stds would miss it.
    old_square, new_square = (
        sample_clipped_squares(d).mean(axis=1) + MIN_VARIANCE_FRACTION for d in (old, mixture)
    )
    return state.revise(
        normal_scores=scores, error_quantiles=mixture.error_quantiles * np.sqrt(old_square / new_square)
    )
