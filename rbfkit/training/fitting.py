"""Fit a complete model from its settings: the networks, the output layer and the intervals."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
import scipy

from rbfkit.data.drift import compute_column_profiles
from rbfkit.dataset.dataset import Dataset, concatenate_datasets
from rbfkit.dataset.folds import Split, compute_max_folds
from rbfkit.network.design import DesignMatrix
from rbfkit.network.model import Model
from rbfkit.network.network import Network
from rbfkit.numerics.arrays import Array, sample_rows
from rbfkit.numerics.steps import apply_steps
from rbfkit.numerics.threads import limit_blas_threads
from rbfkit.tasks.base import LinkName
from rbfkit.tasks.metrics import METRICS
from rbfkit.training.composite import get_group_context, join_models, name_targets_in_errors, split_spec
from rbfkit.training.conformal import approximate_loo_outputs
from rbfkit.training.context import FitContext, StageCache, get_inner_contexts
from rbfkit.training.distillation.distill import distill_model
from rbfkit.training.distillation.rare_outputs import find_rare_outputs
from rbfkit.training.incremental.duplicate_batches import describe_batch
from rbfkit.training.likelihood_selection import select_likelihood
from rbfkit.training.node_statistics import compute_node_statistics
from rbfkit.training.pipeline import NetworkFit, compute_held_out_outputs, fit_ensemble, fit_fold_networks
from rbfkit.training.shap_background import add_background
from rbfkit.training.spec import AnySpec, CompositeSpec, DistilledSpec, ModelSpec, NetworkSpec
from rbfkit.training.sufficient_statistics import can_store_statistics
from rbfkit.training.uncertainty import add_uncertainty
from rbfkit.version import __version__

MAX_CALIBRATION_ROWS = 2000
MAX_CALIBRATION_FOLD_ROWS = 30_000  # in the folds that calibrate the output layer without a search
INNER_FOLD_COUNT = 3
FIXED_FIT_CACHE_BYTES = 64 * 2**20
MAX_MULTI_FOLD_ROWS = 7500  # above it, one inner fold holds out enough rows
CONSTANT_CHECK_ROWS = 200
MAX_LINK_SELECTION_ROWS = 3000
CONSTANT_NETWORK_NOTE = (
    "The network is constant: its hidden nodes are silent on nearly every row, so it predicts from its "
    "bias alone. Scale the features, or use `spread: global` or a larger `width`."
)
CONSTANT_TARGET_NOTE = "The target has the same value in every training row, so the network is constant."


def fit_fixed_spec(spec: AnySpec, dataset: Dataset, seed: int, thread_count: int) -> Model:
    """Return the model with the settings `spec`, as `rbfkit fit` and the estimators without a search do."""
    with closing(StageCache(FIXED_FIT_CACHE_BYTES)) as cache:
        context = FitContext(dataset, seed, cache=cache, thread_count=thread_count)
        return _fit_any_spec(split_spec(spec, dataset), context)


def _fit_any_spec(spec: AnySpec, context: FitContext) -> Model:
    if isinstance(spec, DistilledSpec):
        teacher, rng = _fit_any_spec(spec.teacher, context), context.make_rng("distil")
        return distill_model(teacher, context.train, spec.hidden_nodes, rng, with_metadata=True)
    if isinstance(spec, CompositeSpec):
        parts = []
        for target in spec.targets:
            with name_targets_in_errors(target.columns):
                parts.append(_fit_any_spec(target.network, get_group_context(context, target.columns)))
        return join_models(parts, context, with_metadata=True)
    context = replace(context, train=context.train.with_costs(spec.members[0].network.costs, None))
    return fit_model(
        spec, context, get_calibration_contexts(spec, context, INNER_FOLD_COUNT), with_metadata=True
    )


def get_calibration_contexts(
    spec: ModelSpec, context: FitContext, cv: int | Sequence[Split]
) -> list[FitContext]:
    """Return the inner folds that calibrate the model, or none if its training outputs suffice."""
    if not _requires_held_out(spec, context) or compute_max_folds(context.train)[0] < 2:
        return []
    inner = get_inner_contexts(context, cv, MAX_CALIBRATION_FOLD_ROWS)
    return inner[-1:] if _has_learned_kernel(spec) and len(context.train) > MAX_MULTI_FOLD_ROWS else inner


def _requires_held_out(spec: ModelSpec, context: FitContext) -> bool:
    """A learned kernel uses the training targets twice, so the leverage cannot correct its outputs."""
    return spec.build_output_layer(context.train.task).needs_held_out or _has_learned_kernel(spec)


def _has_learned_kernel(spec: ModelSpec) -> bool:
    return any(member.network.learn for member in spec.members)


def resolve_defaults(spec: NetworkSpec, context: FitContext) -> NetworkSpec:
    """Return `spec` with the task's default activation, and with each `auto` resolved on the context."""
    spec = spec.resolve_for_task(context.train.task)
    link = context.run_cached("link", lambda: _select_link(context)) if spec.link == "auto" else spec.link
    spec = spec if link == spec.link else spec.replace(link=link)
    if spec.likelihood != "auto":
        return spec
    gaussian = spec.replace(likelihood="gaussian")
    if compute_max_folds(context.train)[0] < 2:
        return gaussian
    inner = get_inner_contexts(context, INNER_FOLD_COUNT, MAX_LINK_SELECTION_ROWS)
    return spec.replace(likelihood=select_likelihood(gaussian, inner))


def _select_link(context: FitContext) -> LinkName:
    """Return the link under which a default network has the lowest held-out loss."""
    task = context.bounded_task
    links = task.list_candidate_links(context.train.Y)
    if len(links) == 1 or compute_max_folds(context.train)[0] < 2:
        return links[0]
    inner = get_inner_contexts(context, INNER_FOLD_COUNT, MAX_LINK_SELECTION_ROWS)
    metric = METRICS[task.get_selection_metric(None)]
    held_out = concatenate_datasets([fold.test for fold in inner if fold.test])

    def compute_loss(link: LinkName) -> float:
        spec = NetworkSpec(link=link)
        outputs = np.concatenate([compute_held_out_outputs(spec, fold) for fold in inner])
        layer = spec.build_output_layer(task).calibrate(outputs, held_out.Y, held_out.row_weights)
        y_true = task.build_scoring_targets(held_out.Y, held_out.weights)
        y_pred = layer.predict_part(metric.prediction_part, outputs)
        return metric.to_loss(metric.compute_score(y_true, y_pred))

    with limit_blas_threads():
        return min(links, key=compute_loss)


def fit_model(
    spec: ModelSpec, context: FitContext, inner: Sequence[FitContext], with_metadata: bool
) -> Model:
    """Fit on `context.train`. `inner` are folds of it, for an output layer that needs held-out outputs.

    `with_metadata` adds what a final model needs: column profiles, node statistics and provenance.
    """
    train = context.train
    with limit_blas_threads():
        spec = spec.map_networks(lambda network: resolve_defaults(network, context))
        fits, weights = fit_ensemble(spec, context, inner)
        link = spec.members[0].network.link
        encoded = context.encode_targets(link)
        uses_folds = bool(inner) and _requires_held_out(spec, context)
        sample_size = CONSTANT_CHECK_ROWS if uses_folds else MAX_CALIBRATION_ROWS
        rows = sample_rows(len(train), sample_size, context.make_rng("calibrate"))
        train_outputs = np.tensordot(weights, [_compute_training_outputs(fit, rows) for fit in fits], 1)
        notes = [note for fit in fits for note in fit.notes]
        bias = weights @ np.array([fit.network.bias for fit in fits])
        equals_bias = (np.abs(train_outputs - bias) / encoded.scale).max(axis=1) < 1e-6
        if equals_bias.mean() > 0.9:
            is_target_constant = (train.Y[0] == train.Y).all()
            notes.append(CONSTANT_TARGET_NOTE if is_target_constant else CONSTANT_NETWORK_NOTE)
        if uses_folds:
            held_out = concatenate_datasets([fold.test for fold in inner if fold.test])
            outputs = np.concatenate([compute_held_out_outputs(spec, fold) for fold in inner])
        else:
            held_out = train.take(np.arange(len(train))[rows])
            leverage = float(weights @ [fit.leverage for fit in fits])
            outputs = approximate_loo_outputs(train_outputs, encoded.raw_targets[rows], leverage)
        layer = spec.build_output_layer(context.bounded_task)
        layer, shift = layer.calibrate(outputs, held_out.Y, held_out.row_weights).split_shift()
        fits = [replace(fit, network=replace(fit.network, bias=fit.network.bias + shift)) for fit in fits]
        model = Model(
            train.features.columns,
            train.features.dialect,
            train.task,
            tuple(fit.network for fit in fits),
            weights,
            layer,
            None,
            spec.to_dict(),
            tuple(dict.fromkeys(notes)),
            has_default_size=isinstance(spec, NetworkSpec) and spec.hidden_nodes is None,
        )
        if with_metadata:
            model = _add_metadata(model, fits, shift, context)
        return add_uncertainty(model, spec, fits, context, inner) if train.task.has_intervals else model


def fit_fold_model(spec: ModelSpec, fold: FitContext) -> Model:
    """Return the model of an inner fold, with its output layer calibrated on `fold.test`."""
    assert fold.test
    networks, weights, outputs = fit_fold_networks(spec, fold)
    task, features = fold.test.task, fold.test.features
    layer = spec.build_output_layer(fold.bounded_task)
    layer, shift = layer.calibrate(outputs, fold.test.Y, fold.test.row_weights).split_shift()
    shifted = tuple(replace(network, bias=network.bias + shift) for network in networks)
    return Model(features.columns, features.dialect, task, shifted, weights, layer, None, {})


def _compute_training_outputs(fit: NetworkFit, rows: Array | slice) -> Array:
    network = fit.network
    design = DesignMatrix(apply_steps(network.steps, fit.encoded_train[rows]), network.terms)
    return np.asarray(design.matmul(network.weights) + network.bias)


def _add_metadata(model: Model, fits: list[NetworkFit], shift: Array | float, context: FitContext) -> Model:
    train = context.train
    is_updatable = can_store_statistics(model.networks, [fit.spec.learn > 0 for fit in fits])

    def add_statistics(fit: NetworkFit) -> Network:
        rng = context.make_rng("node statistics")
        statistics = compute_node_statistics(fit.network, fit.encoded_train, train, rng)
        sufficient = None
        if is_updatable and fit.compute_statistics:
            sufficient = fit.compute_statistics()
            sufficient = replace(sufficient, bias_shift=sufficient.bias_shift + shift)
        return replace(fit.network, statistics=statistics, sufficient_statistics=sufficient)

    versions = {"rbfkit": __version__, "numpy": np.__version__, "scipy": scipy.__version__}
    model = replace(
        model,
        columns=compute_column_profiles(train.features),
        networks=tuple(map(add_statistics, fits)),
        rare_outputs=find_rare_outputs(train),
        provenance={**train.provenance, **describe_batch(train), "versions": versions},
    )
    return add_background(model, train, context.make_rng("background"))
