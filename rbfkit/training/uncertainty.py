"""Give a fitted regressor its posteriors and its predictive distribution."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rbfkit.dataset.dataset import concatenate_datasets
from rbfkit.network.distribution import Moments
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import sample_rows
from rbfkit.training.conformal import HeldOutPredictions, approximate_loo_outputs, fit_distribution
from rbfkit.training.context import FitContext
from rbfkit.training.pipeline import NetworkFit, fit_ensemble
from rbfkit.training.posterior import PosteriorInput, fit_posterior
from rbfkit.training.random_effects import fit_category_effects, fit_range_effect, restrict_effect
from rbfkit.training.spec import ModelSpec

MAX_HELD_OUT_ROWS = 6000


def add_uncertainty(
    model: Model,
    spec: ModelSpec,
    fits: Sequence[NetworkFit],
    context: FitContext,
    inner: Sequence[FitContext],
) -> Model:
    """Return `model`, whose networks came from `fits`, calibrated on the held-out rows of `inner`."""
    model, train = _add_posteriors(model, fits, context), context.train
    category_effects = fit_category_effects(model, context)
    range_effect = fit_range_effect(model, [fit.spec for fit in fits], context)
    parts = []
    for fold in inner or [replace(context, test=train)]:
        assert fold.test
        sample = sample_rows(
            len(fold.test), MAX_HELD_OUT_ROWS // (len(inner) or 1), fold.make_rng("intervals")
        )
        rows = fold.test.take(np.arange(len(fold.test))[sample])
        fold_model = model
        if inner:
            fold_fits = fit_ensemble(spec, fold)[0]
            fold_model = replace(model, networks=tuple(fit.network for fit in fold_fits))
            fold_model = _add_posteriors(fold_model, fold_fits, fold)
        moments = fold_model.compute_moments(rows.features, context.thread_count)
        variances = np.zeros(rows.Y.shape)
        for effect in filter(None, (*category_effects, range_effect)):
            variances += restrict_effect(effect, model, fold.train).compute_variances(rows.features)
        parts.append((rows, np.array(moments), variances))
    samples, fold_moments, fold_variances = zip(*parts, strict=True)
    rows, moments = concatenate_datasets(samples), Moments(*np.concatenate(fold_moments, axis=1))
    if train.split_groups is not None:
        rows = replace(rows, groups=np.concatenate([sample.split_groups for sample in samples]))
    targets, outputs = train.task.encode_targets(rows.Y, model.link).raw_targets, moments.outputs
    if not inner:
        leverage = float(model.ensemble_weights @ [fit.leverage for fit in fits])
        outputs = approximate_loo_outputs(outputs, targets, leverage)
    held_out = HeldOutPredictions(rows, targets - outputs, moments, np.concatenate(fold_variances))
    noise_variances = [network.posterior.noise_variances for network in model.networks if network.posterior]
    noise_variances = model.ensemble_weights @ noise_variances / train.row_weights.mean()
    target_stds = np.broadcast_to(context.encode_targets(model.link).scale, targets.shape[1]).astype(float)
    distribution = fit_distribution(held_out, noise_variances, target_stds, context)
    distribution = replace(distribution, category_effects=category_effects, range_effect=range_effect)
    return replace(model, distribution=distribution)


def _add_posteriors(model: Model, fits: Sequence[NetworkFit], context: FitContext) -> Model:
    targets, networks = context.encode_targets(model.link).raw_targets, []
    for network, fit in zip(model.networks, fits, strict=True):
        data = PosteriorInput(network, fit.prior, context.train, fit.encoded_train, targets)
        networks.append(replace(network, posterior=fit_posterior(data, len(fits), context.thread_count)))
    return replace(model, networks=tuple(networks))
