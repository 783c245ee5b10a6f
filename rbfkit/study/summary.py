"""The results of `optimize`: `result.json`, the models, and the trial and prediction tables."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from optuna.distributions import distribution_to_json

from rbfkit.data.csv_writer import insert_ids
from rbfkit.dataset.prediction_columns import build_prediction_columns, build_target_columns
from rbfkit.formatting import format_score
from rbfkit.network.model import Model
from rbfkit.network.model_file import read_model
from rbfkit.numerics.arrays import Array
from rbfkit.registry.registry import Registry
from rbfkit.search.space import collect_leaves
from rbfkit.study.baselines import get_dummy_name
from rbfkit.study.coverage_checks import check_coverage
from rbfkit.study.diagnostics import ClassDiagnostics, Residuals, compute_diagnostics
from rbfkit.study.fold_evaluation import MODEL_KEYS, SMALL_INTERVAL_KEY, ConfigurationResult, FoldResult
from rbfkit.study.plan import Plan
from rbfkit.study.records import (
    FoldRecord,
    Score,
    SelectedModel,
    SizePoint,
    SmallModelRecord,
    Summary,
    TargetRecord,
)
from rbfkit.study.score_aggregation import (
    average_target_scores,
    compute_paired_p_value,
    summarize_all_metrics,
)
from rbfkit.study.score_checks import check_small_model, find_informative_baselines
from rbfkit.study.shared_fields import build_shared_fields, build_trial_table
from rbfkit.study.target_scores import count_target_rows, has_several_targets, list_overall_metrics
from rbfkit.tasks.base import Prediction
from rbfkit.tasks.metrics import METRICS


@dataclass(frozen=True)
class OptimizeOutcome:
    """The inputs of the output files and the report of `optimize`."""

    plan: Plan
    summary: Summary
    model: Model
    small_model: Model | None
    trials: pd.DataFrame
    predictions: pd.DataFrame
    diagnostics: ClassDiagnostics | Residuals  # of the first repeat, in which no row counts twice
    held_out_prediction: Prediction  # for the rows of `diagnostics`
    held_out_groups: Array | None  # their group codes, by which duplicate rows count once


def summarize_optimization(plan: Plan, results: Sequence[FoldResult], registry: Registry) -> OptimizeOutcome:
    assert plan.final_job_index is not None
    data, outer, final = plan.dataset, results[: len(plan.folds)], results[plan.final_job_index]
    folds = [result.configurations[0] for result in outer]
    rows = np.concatenate([fold.test for fold in plan.folds])
    parts = [part for part in outer[0].arrays if part not in MODEL_KEYS]
    prediction = {part: np.concatenate([result.arrays[part] for result in outer]) for part in parts}
    metrics = summarize_all_metrics(plan, [fold.scores for fold in folds])
    models = {
        name: read_model(io.BytesIO(file.tobytes()), f"The final {name}", registry)
        for name, file in final.arrays.items()
        if name in MODEL_KEYS
    }
    common = build_shared_fields(plan, results)
    small = _build_small_model_record(plan, models["small"], final, folds) if "small" in models else None

    first_rows = rows[: sum(len(fold.test) for fold in plan.folds if fold.repeat == 0)]
    held_out = {part: values[: len(first_rows)] for part, values in prediction.items()}
    diagnostics = compute_diagnostics(data.task, data.Y[first_rows], data.row_weights[first_rows], held_out)
    common["warnings"] += _check_against_baselines(plan, metrics[plan.metric], common["baselines"])
    common["warnings"] += diagnostics.format_warnings(plan.metric)
    leaves = collect_leaves(plan.configurations[0].search_config.space)
    summary = Summary(
        **common,
        score=metrics[plan.metric],
        metrics=metrics,
        folds=[
            FoldRecord(
                repeat=fold.repeat,
                fold=fold.name,
                rows=len(fold.test),
                score=result.scores[plan.metric],
                metrics={name: result.scores[name] for name in list_overall_metrics(data.task, plan.metric)},
                **vars(result),  # a record ignores the keys that are not its fields
            )
            for fold, result in zip(plan.folds, folds, strict=True)
        ],
        final=SelectedModel(**vars(final.configurations[0])),
        file_bytes=len(final.arrays["model"]),
        holds_rows=models["model"].can_reveal_rows,
        small=small,
        baseline_p=_compute_baseline_p_values(plan, outer, list(common["baselines"])),
        by_class=getattr(diagnostics, "class_scores", []),
        by_target=_build_target_records(plan, outer, small),
        sizes=_compute_size_frontier(plan, final.configurations[0]),
        space={name: distribution_to_json(leaf.distribution) for name, leaf in leaves.items()},
    )
    warnings = [*summary.warnings, *check_small_model(summary), *_check_coverages(plan, summary, held_out)]
    summary = summary.model_copy(update={"warnings": warnings})
    model = _add_provenance(models["model"], plan, summary.score)
    small_model = _add_provenance(models["small"], plan, small.score) if small else None
    table = _build_prediction_table(plan, rows, prediction)
    trials = build_trial_table(plan, results).drop(columns="cell")
    groups = None if data.split_groups is None else data.split_groups[first_rows]
    return OptimizeOutcome(plan, summary, model, small_model, trials, table, diagnostics, held_out, groups)


def _build_small_model_record(
    plan: Plan, model: Model, final: FoldResult, folds: Sequence[ConfigurationResult]
) -> SmallModelRecord:
    is_copy = np.array_equal(final.arrays["small"], final.arrays["model"])
    fold_scores = [fold.scores if is_copy else fold.small_scores for fold in folds]
    metrics = summarize_all_metrics(plan, fold_scores)
    return SmallModelRecord(
        score=metrics[plan.metric],
        hidden_nodes=model.node_count,
        metrics=metrics,
        file_bytes=len(final.arrays["small"]),
        fold_scores=[scores[plan.metric] for scores in fold_scores],
        fold_nodes=[fold.hidden_nodes if is_copy else fold.small_nodes for fold in folds],
        is_copy=is_copy,
        holds_rows=model.can_reveal_rows,
    )


def _build_target_records(
    plan: Plan, outer: Sequence[FoldResult], small: SmallModelRecord | None
) -> list[TargetRecord]:
    if not has_several_targets(plan.dataset.task):
        return []
    folds = [result.configurations[0] for result in outer]
    scores = small_scores = average_target_scores(plan, [fold.scores for fold in folds])
    if small and not small.is_copy:
        small_scores = average_target_scores(plan, [fold.small_scores for fold in folds])
    baselines = {
        name: average_target_scores(plan, [result.baselines[name] for result in outer])
        for name in plan.baselines
    }
    return [
        TargetRecord(
            name=target,
            rows=row_count,
            metrics=scores[target],
            small=small_scores[target] if small else None,
            baselines={name: by_target[target] for name, by_target in baselines.items()},
        )
        for target, row_count in count_target_rows(plan.dataset).items()
    ]


def _check_coverages(plan: Plan, summary: Summary, held_out: Prediction) -> list[str]:
    """Return the warnings about the intervals of both models. `held_out` is of the first repeat."""
    if "coverage" not in summary.metrics:
        return []
    tests, weights = [fold.test for fold in plan.folds if fold.repeat == 0], plan.dataset.row_weights
    # A reported coverage is a mean over folds, so each fold has the same total weight.
    weights = np.concatenate([weights[test] / weights[test].sum() for test in tests])
    data, targets = replace(plan.dataset.take(np.concatenate(tests)), weights=weights), summary.by_target
    coverages = [target.metrics["coverage"] for target in targets] or [summary.metrics["coverage"].mean]
    warnings = check_coverage("The model", plan.coverage, coverages, data, held_out["interval"])
    if (small := summary.small) and not small.is_copy and SMALL_INTERVAL_KEY in held_out:
        coverages = [t.small["coverage"] for t in targets if t.small] or [small.metrics["coverage"].mean]
        interval = held_out[SMALL_INTERVAL_KEY]
        warnings += check_coverage("The small model", plan.coverage, coverages, data, interval)
    return warnings


def _add_provenance(model: Model, plan: Plan, score: Score) -> Model:
    origin = {"data_hash": plan.data_hash, "versions": plan.get_versions()}
    return replace(model, provenance=model.provenance | origin | {"score": {plan.metric: score.model_dump()}})


def _check_against_baselines(plan: Plan, score: Score, baselines: dict[str, Score]) -> list[str]:
    """Return a warning for each baseline that beats `score`: its mean if requested, else its interval."""
    loss, warnings = METRICS[plan.metric].to_loss, []
    for name in find_informative_baselines(plan.metric, baselines, get_dummy_name(plan.dataset.task)):
        is_requested = name in (plan.study["baselines"] or ())
        threshold = loss(score.mean) if is_requested else min(loss(score.low), loss(score.high))
        if loss(baselines[name].mean) < threshold:
            warnings.append(f"The baseline {name} has the better mean: {format_score(baselines[name].mean)}.")
    return warnings


def _compute_baseline_p_values(plan: Plan, outer: Sequence[FoldResult], names: list[str]) -> dict[str, float]:
    if plan.dataset.is_test is not None:
        return {}
    scores = [result.configurations[0].scores[plan.metric] for result in outer]
    baselines = {name: [result.baselines[name][plan.metric] for result in outer] for name in names}
    return {name: compute_paired_p_value(plan, scores, baselines[name]) for name in names}


def _build_prediction_table(plan: Plan, rows: Array, prediction: Prediction) -> pd.DataFrame:
    data, sizes = plan.dataset, [len(fold.test) for fold in plan.folds]
    columns = {
        "row": data.row_indices[rows],
        "repeat": np.repeat([fold.repeat for fold in plan.folds], sizes),
        "fold": np.repeat([fold.name for fold in plan.folds], sizes),
    }
    columns |= build_prediction_columns(data.task, prediction) | build_target_columns(data.task, data.Y[rows])
    table = pd.DataFrame(columns)
    if data.ids is not None:
        insert_ids(table, plan.study["data"]["id"], data.ids[rows])
    return table.sort_values(["repeat", "row"], ignore_index=True)


def _compute_size_frontier(plan: Plan, final: ConfigurationResult) -> list[SizePoint]:
    """Return the Pareto frontier of size and inner score, over the complete trials of the refit.

    It is empty if targets are searched separately, since no trial is then a whole model.
    """
    if plan.configurations[0].search_config.parts:
        return []
    loss, frontier = METRICS[plan.metric].to_loss, list[SizePoint]()
    trials = [t for t in final.trials if t["state"] == "complete" and not np.isnan(t["score"])]
    for trial in sorted(trials, key=lambda trial: (trial["hidden_nodes"], loss(trial["score"]))):
        if not frontier or loss(trial["score"]) < loss(frontier[-1].inner_score):
            frontier.append(SizePoint(hidden_nodes=trial["hidden_nodes"], inner_score=trial["score"]))
    return frontier
