"""Runs one job: searches, fits and scores each method on an outer fold, or refits on all rows."""

import io
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np

from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.folds import Split, compute_max_folds, split_rows
from rbfkit.dataset.target_errors import remove_target_errors
from rbfkit.errors import RbfkitError, SettingError
from rbfkit.network.archive import pack_archive, unpack_archive
from rbfkit.network.model import Model
from rbfkit.network.model_file import serialize_model
from rbfkit.numerics.arrays import Array, to_dense
from rbfkit.numerics.threads import limit_blas_threads
from rbfkit.registry.loading import format_exception
from rbfkit.search.optimizer import OnTrial
from rbfkit.search.tuning import SearchResult, fit_small_model, tune_model
from rbfkit.study.baselines import BaselineEstimator, build_estimator, fit_predict_baseline, get_dummy_name
from rbfkit.study.diagnostics import compute_row_errors
from rbfkit.study.jobs import FoldJob
from rbfkit.study.plan import Plan
from rbfkit.study.score_aggregation import compute_fold_scores
from rbfkit.tasks.base import Prediction, Scores, pad_missing_classes
from rbfkit.tasks.metrics import METRICS
from rbfkit.training.context import FitContext, StageCache
from rbfkit.training.preprocessing import encode_and_scale
from rbfkit.training.spec import NetworkSpec
from rbfkit.warning_filters import ignore_warnings

MODEL_KEYS = ("model", "small")
SMALL_INTERVAL_KEY = "small_interval"
MAX_FULLY_TUNED_LABELS = 10  # a baseline is tuned once per label, so with more it uses one inner fold
MAX_BASELINE_INPUT = 1e30  # trees compute in float32, which an outlier in the test rows could overflow


@dataclass(frozen=True)
class ConfigurationResult:
    network: dict[str, Any]
    hidden_nodes: int
    features: int  # the dimension of the centers
    used_columns: list[str]  # empty unless `plan.has_refit`
    inner_score: float | None
    scores: Scores
    notes: list[str]
    trials: list[dict[str, Any]]
    small_nodes: int = 0  # of the small model, if `plan.has_refit`
    small_scores: Scores = field(default_factory=dict)


@dataclass(frozen=True)
class FoldResult:
    """The result of a job. A worker's response and a checkpoint contain the same bytes."""

    configurations: list[ConfigurationResult]
    baselines: dict[str, Scores]
    seconds: float
    # If `plan.has_refit`: the prediction, `SMALL_INTERVAL_KEY`, and the final job's `MODEL_KEYS`.
    # Otherwise, in the first repeat: the row errors, by method key.
    arrays: dict[str, Array]
    method_keys: tuple[str, ...]  # the keys of the configurations, then of the baselines

    def to_bytes(self) -> bytes:
        header = {"cells": list(map(vars, self.configurations)), "baselines": self.baselines}
        return pack_archive({**header, "seconds": self.seconds, "methods": self.method_keys}, self.arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        header, arrays = unpack_archive(io.BytesIO(content))
        configurations = [ConfigurationResult(**fields) for fields in header["cells"]]
        return cls(configurations, header["baselines"], header["seconds"], arrays, tuple(header["methods"]))


type ContextFactory = Callable[[Dataset, int], FitContext]  # takes the training rows and a seed
type JobOutput = tuple[list[ConfigurationResult], dict[str, Scores], dict[str, Array]]


def run_job(plans: Sequence[Plan], job: FoldJob, on_trial: OnTrial) -> bytes:
    """Return the serialized `FoldResult` of `job`."""
    start_time = time.perf_counter()
    plan = job.build_subplan(plans)
    with limit_blas_threads(), closing(StageCache()) as stage_cache:
        make_context = partial(FitContext, cache=stage_cache, thread_count=job.thread_count)
        if job.fold_index < len(plan.folds):
            results, baselines, arrays = _evaluate_fold(plan, job.fold_index, make_context, on_trial)
        else:
            results, baselines, arrays = _refit_on_all_rows(plan, make_context, on_trial)
    seconds = time.perf_counter() - start_time
    return FoldResult(results, baselines, seconds, arrays, job.method_keys).to_bytes()


def _refit_on_all_rows(plan: Plan, make_context: ContextFactory, on_trial: OnTrial) -> JobOutput:
    train, _ = _drop_absent_classes(plan.dataset.select_training_rows())
    context = make_context(remove_target_errors(train), plan.seed)
    search = plan.configurations[0].search_config
    tuned = tune_model(search, context, plan.inner_fold_count, on_trial, with_metadata=True)
    small = fit_small_model(search, tuned, context, plan.inner_fold_count, with_metadata=True)
    return [_build_configuration_result(plan, tuned, {})], {}, _serialize_models(tuned.model, small)


def _serialize_models(model: Model, small_model: Model | None) -> dict[str, Array]:
    models = zip(MODEL_KEYS, (model, small_model), strict=True)
    return {key: np.frombuffer(serialize_model(value), np.uint8) for key, value in models if value}


def _evaluate_fold(plan: Plan, index: int, make_context: ContextFactory, on_trial: OnTrial) -> JobOutput:
    fold, is_final = plan.folds[index], index == plan.final_job_index
    train, class_mask = _drop_absent_classes(plan.dataset.take(fold.train))
    test = plan.dataset.take(fold.test)
    context = make_context(remove_target_errors(train), fold.seed)  # it has no access to the test rows

    def evaluate_model(model: Model) -> tuple[Prediction, Scores]:
        prediction = model.predict(test.features, context.thread_count, plan.coverage)
        prediction = pad_missing_classes(prediction, class_mask)
        return prediction, compute_fold_scores(plan, test, prediction, plan.bootstrap_metrics)

    def record_row_errors(method_key: str, prediction: Prediction) -> None:
        if not plan.has_refit and fold.repeat == 0:
            arrays[method_key] = compute_row_errors(test.task, test.Y, prediction)

    results = []
    arrays: dict[str, Array] = {}
    for configuration in plan.configurations:
        search = configuration.search_config
        tuned = tune_model(search, context, plan.inner_fold_count, on_trial, with_metadata=is_final)
        prediction, scores = evaluate_model(tuned.model)
        result = _build_configuration_result(plan, tuned, scores)
        record_row_errors(configuration.key, prediction)
        if plan.has_refit:
            small = fit_small_model(search, tuned, context, plan.inner_fold_count, with_metadata=is_final)
            arrays = prediction | (_serialize_models(tuned.model, small) if is_final else {})
            if small:
                small_prediction, small_scores = evaluate_model(small)
                result = replace(result, small_nodes=small.node_count, small_scores=small_scores)
                if "interval" in small_prediction:
                    arrays[SMALL_INTERVAL_KEY] = small_prediction["interval"]
        results.append(result)

    baselines, baseline_context = {}, replace(context, test=test)
    for name, baseline in plan.baselines.items():
        prediction = pad_missing_classes(_run_baseline(baseline, baseline_context, plan), class_mask)
        baselines[name] = compute_fold_scores(plan, test, prediction, [plan.metric])
        record_row_errors(plan.baseline_keys[name], prediction)
    return results, baselines, arrays


def _run_baseline(baseline: Any, context: FitContext, plan: Plan) -> Prediction:
    """Fit `baseline`, a name or an estimator, on `context.train`, and predict `context.test`."""
    assert context.test
    train = context.train
    estimator, X, X_test = None, np.empty((len(train), 0)), np.empty((len(context.test), 0))
    if baseline != get_dummy_name(train.task):
        matrices = encode_and_scale(NetworkSpec(), context).matrices
        X, X_test = (to_dense(matrix).clip(-MAX_BASELINE_INPUT, MAX_BASELINE_INPUT) for matrix in matrices)
        name = baseline if isinstance(baseline, str) else None
        scores_probabilities = METRICS[plan.metric].prediction_part == "probabilities"
        estimator = BaselineEstimator(
            build_estimator(train.task, name, len(train), context.seed) if name else baseline,
            cache(partial(_make_baseline_splits, context, plan.inner_fold_count)),
            name=name,
            needs_probabilities=scores_probabilities or plan.search.costs is not None,
        )
    with ignore_warnings(UserWarning, RuntimeWarning):  # from an unconverged MLP, or a constant label
        try:
            return fit_predict_baseline(estimator, train, X, X_test)
        except (ValueError, TypeError) as error:
            message = f"The baseline {baseline} failed: {format_exception(error)} Remove it from `baselines`."
            raise RbfkitError(message) from error


def _make_baseline_splits(context: FitContext, fold_count: int) -> list[Split]:
    """Return the inner folds, or none if the rows cannot be split: a baseline then keeps its defaults."""
    train = context.train
    if (fold_count := min(fold_count, compute_max_folds(train)[0])) < 2:
        return []
    try:
        splits = split_rows(train, fold_count, context.seed)
    except SettingError:  # under `order_by`, every earlier row shares a group with the validation rows
        return []
    is_multilabel = len(train.task.columns) > 1 and train.task.kind == "classification"
    return splits[-1:] if is_multilabel and train.Y.shape[1] > MAX_FULLY_TUNED_LABELS else splits


def _drop_absent_classes(train: Dataset) -> tuple[Dataset, Array]:
    """Return `train` with only its observed classes, and their mask. Other classes would leak test labels."""
    task, class_mask = train.task.drop_absent_classes(train.Y)
    return replace(train, Y=train.Y[:, class_mask], task=task), class_mask


def _build_configuration_result(plan: Plan, tuned: SearchResult, scores: Scores) -> ConfigurationResult:
    model = tuned.model
    return ConfigurationResult(
        network=model.settings,
        hidden_nodes=model.node_count,
        features=max(network.nodes.centers.shape[1] for network in model.networks),
        used_columns=[model.columns[i].name for i in model.find_used_columns()] if plan.has_refit else [],
        inner_score=tuned.inner_score,
        scores=scores,
        notes=list(model.notes),
        trials=[vars(trial) for trial in tuned.trials],
    )
