"""Fits a model to training rows, with or without a search. Both studies and estimators call this module."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from rbfkit.data.findings import format_list
from rbfkit.dataset.folds import Split, compute_max_folds, restrict_splits
from rbfkit.errors import RbfkitError
from rbfkit.network.model import Model
from rbfkit.numerics.threads import limit_blas_threads
from rbfkit.search.cv_scoring import CVScorer
from rbfkit.search.optimizer import OnTrial, run_search
from rbfkit.search.search_config import SearchConfig
from rbfkit.search.student_size import compute_student_fold_outputs, select_student_size
from rbfkit.search.trials import Trial
from rbfkit.tasks.metrics import METRICS
from rbfkit.training.composite import get_group_context, join_models, name_targets_in_errors
from rbfkit.training.context import FitContext, get_inner_contexts
from rbfkit.training.distillation.distill import distill_model
from rbfkit.training.fitting import fit_fold_model, fit_model, get_calibration_contexts, resolve_defaults
from rbfkit.training.pipeline import compute_held_out_outputs
from rbfkit.training.spec import MAX_STUDENT_NODES, AnySpec, CompositeSpec, DistilledSpec, ModelSpec

type InnerFolds = int | Sequence[Split]  # a fold count, or the splits


@dataclass(frozen=True)
class SearchResult:
    spec: AnySpec
    model: Model
    inner_score: float | None  # None when there was nothing to search
    trials: list[Trial]


def tune_model(
    config: SearchConfig, context: FitContext, cv: InnerFolds, on_trial: OnTrial, with_metadata: bool
) -> SearchResult:
    """Search on inner folds of the context's training rows, then fit the selected spec on all of them."""
    if config.parts:
        return _tune_each_target(config, context, cv, on_trial, with_metadata)
    if not config.trial_count:
        network = config.build_network_spec(config.space.build_block({}), context.train)
        spec: ModelSpec = resolve_defaults(network, context)
        model = fit_model(spec, context, get_calibration_contexts(spec, context, cv), with_metadata)
        return SearchResult(spec, model, None, [])
    count, units = compute_max_folds(context.train)
    if count < 2:
        raise RbfkitError(f"A search needs two inner folds, and so at least two {units}. There is {count}.")
    inner = _make_search_contexts(config, context, cv)
    with limit_blas_threads():
        spec, score, trials = run_search(config, context, inner, on_trial)
        if distilled := _try_distilled_model(config, spec, context, inner, on_trial, with_metadata):
            return replace(distilled, trials=trials)
    return SearchResult(spec, fit_model(spec, context, inner, with_metadata), score, trials)


def _tune_each_target(
    config: SearchConfig, context: FitContext, cv: InnerFolds, on_trial: OnTrial, with_metadata: bool
) -> SearchResult:
    """Tune each group of targets on the rows that have it, and join the models."""
    results = {}
    for group, group_config in config.parts.items():
        with name_targets_in_errors(group):
            group_context, rows = (
                get_group_context(context, group),
                context.train.find_rows_with_targets(group),
            )
            if not (group_cv := cv if isinstance(cv, int) else restrict_splits(cv, rows)):
                raise RbfkitError("No split of `cv` has it in both training and test rows. Use other splits.")
            results[group] = tune_model(group_config, group_context, group_cv, on_trial, with_metadata)
    spec = CompositeSpec(targets=[{"columns": group, "network": r.spec} for group, r in results.items()])
    model = join_models([result.model for result in results.values()], context, with_metadata)
    scores = [r.inner_score for group, r in results.items() for _ in group if r.inner_score is not None]
    trials = [
        replace(trial, target=format_list(group, quote=False))
        for group, result in results.items()
        for trial in result.trials
    ]
    return SearchResult(spec, model, fmean(scores) if scores else None, trials)


def fit_small_model(
    config: SearchConfig, tuned: SearchResult, context: FitContext, cv: int, with_metadata: bool
) -> Model | None:
    """Return a student of `tuned.model`, or None if `small_nodes` is 0.

    Even a small model is distilled unless it is a student: only a student obeys the five-row rule,
    which keeps it from revealing training rows.
    """
    model, node_count = tuned.model, config.settings.small_nodes
    if not node_count:
        return None
    is_small = model.node_count <= node_count
    if is_small and isinstance(tuned.spec, DistilledSpec):
        return model
    with limit_blas_threads():
        if is_small:
            node_count = model.node_count
        elif compute_max_folds(context.train)[0] >= 2:
            fold = _make_search_contexts(config, context, cv)[-1]
            node_count = min(node_count, config.settings.max_hidden_nodes or node_count)
            if fold_teacher := _fit_fold_teacher(tuned.spec, fold):
                node_count = select_student_size(fold_teacher, fold, node_count)
        return distill_model(model, context.train, node_count, context.make_rng("distil"), with_metadata)


def _fit_fold_teacher(spec: AnySpec, fold: FitContext) -> Model | None:
    """Return the model of `spec`, or of its teacher, on `fold`. It is None if a side lacks a target."""
    if isinstance(spec, DistilledSpec):
        return _fit_fold_teacher(spec.teacher, fold)
    if not isinstance(spec, CompositeSpec):
        return fit_fold_model(spec, fold)
    assert fold.test
    parts = []
    for target in spec.targets:
        has_rows = all(len(side.find_rows_with_targets(target.columns)) for side in (fold.train, fold.test))
        if not (
            part := has_rows and _fit_fold_teacher(target.network, get_group_context(fold, target.columns))
        ):
            return None
        parts.append(part)
    return join_models(parts, fold, with_metadata=False)


def _make_search_contexts(config: SearchConfig, context: FitContext, cv: InnerFolds) -> list[FitContext]:
    inner = get_inner_contexts(context, cv, config.settings.max_rows)
    return inner[-(config.settings.max_folds or len(inner)) :]


def _try_distilled_model(
    config: SearchConfig,
    limited_spec: ModelSpec,
    context: FitContext,
    inner: Sequence[FitContext],
    on_trial: OnTrial,
    with_metadata: bool,
) -> SearchResult | None:
    """Return a student of the best unlimited model, if it beats `limited_spec` on the inner folds."""
    if not config.teacher:
        return None
    limited_outputs = [compute_held_out_outputs(limited_spec, fold) for fold in inner]
    teacher = run_search(config.teacher, context, inner, lambda _: on_trial(None))[0]
    size = min(config.settings.max_hidden_nodes or 1, MAX_STUDENT_NODES)
    outputs = [compute_student_fold_outputs(fit_fold_model(teacher, fold), fold, size) for fold in inner]
    scorer, select_by = CVScorer.from_contexts(inner), str(config.settings.select_by)
    score_student = scorer.make_score_function(teacher.members[0].network, outputs)
    score_limited = scorer.make_score_function(limited_spec.members[0].network, limited_outputs)
    to_loss = METRICS[select_by].to_loss
    if to_loss(score_student(select_by)) >= to_loss(score_limited(select_by)):
        return None
    teacher_model = fit_model(teacher, context, inner, with_metadata)
    model = distill_model(teacher_model, context.train, size, context.make_rng("distil"), with_metadata)
    score = score_student(str(config.settings.metric))
    return SearchResult(DistilledSpec(teacher=teacher, hidden_nodes=size), model, score, [])
