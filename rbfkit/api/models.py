"""Apply a saved model to a data file, without importing scikit-learn, which is slow to import."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rbfkit.data.csv_writer import insert_ids
from rbfkit.data.features import Dialect, Features
from rbfkit.data.findings import Finding, format_list
from rbfkit.dataset.load import read_features, read_labeled_dataset
from rbfkit.dataset.prediction_columns import build_prediction_columns, build_quantile_columns
from rbfkit.dataset.target_checks import reject_target_sentinels
from rbfkit.errors import RbfkitError
from rbfkit.inspection.explanation import compute_novelty
from rbfkit.inspection.reasons import build_reason_columns
from rbfkit.inspection.shapley import compute_contributions
from rbfkit.network.model import DEFAULT_COVERAGE, Model
from rbfkit.numerics.threads import get_thread_limit
from rbfkit.study.coverage_checks import check_coverage
from rbfkit.study.diagnostics import ClassDiagnostics, Residuals, compute_diagnostics
from rbfkit.study.target_scores import compute_target_scores, count_target_rows, list_overall_metrics
from rbfkit.tasks.base import Scores, pad_missing_classes


@dataclass(frozen=True)
class PredictionOptions:
    """The optional columns of the predictions table."""

    id_column: str | None = None  # a column to copy
    with_distance: bool = False
    reason_count: int = 0
    explained_output: str | None = None  # the class, label or target that the reasons are for
    quantiles: tuple[float, ...] = ()  # probabilities


@dataclass(frozen=True)
class Evaluation:
    row_count: int
    scores: Scores
    diagnostics: ClassDiagnostics | Residuals
    target_scores: dict[str, Scores]  # both are empty unless there are several regression targets
    target_row_counts: dict[str, int]


def predict_file(
    model: Model,
    path: Path,
    dialect: Dialect,
    options: PredictionOptions,
    force: bool,
    coverage: float | None,
) -> tuple[pd.DataFrame, list[Finding]]:
    """Return the predictions table for the file at `path`, and the findings about its rows."""
    if options.explained_output is not None and not options.reason_count:
        raise RbfkitError("--output requires --reasons. Add --reasons, or remove --output.")
    if options.quantiles and not model.task.has_intervals:
        raise RbfkitError("--quantile requires a regression model; this is a classifier. Remove --quantile.")
    features, rows, ids = read_features(path, model.columns, dialect, model.dialect, options.id_column)
    findings = [*features.findings, *detect_drift(model, features, path, force)]
    coverage = DEFAULT_COVERAGE if coverage is None else coverage
    distributions = None
    if model.task.has_intervals:
        distributions = model.predict_distribution(features, get_thread_limit())
        prediction = model.summarize_distribution(distributions, coverage)
    else:
        prediction = model.predict(features, get_thread_limit())
    columns: dict[str, Any] = {"row": rows, **build_prediction_columns(model.task, prediction)}
    if distributions and options.quantiles:
        quantiles = model.compute_quantiles(distributions, options.quantiles)
        columns |= build_quantile_columns(model.task, options.quantiles, quantiles)
    if options.with_distance:
        columns["distance"] = compute_novelty(model, features, distributions)
    if options.reason_count:
        shapley = compute_contributions(model, features, options.explained_output, None, get_thread_limit())
        decisions = prediction.get("decided") if options.explained_output is None else None
        columns |= build_reason_columns(model, features, shapley, options.reason_count, decisions)
    table = pd.DataFrame(columns)
    if options.id_column and ids is not None:
        insert_ids(table, options.id_column, ids)
    return table, findings


def evaluate_file(
    model: Model, path: Path, dialect: Dialect, weights: str | None, force: bool, coverage: float | None
) -> tuple[Evaluation, list[Finding]]:
    """Return the scores on the labeled file at `path`, and the findings about its rows."""
    weight_column, group_column = model.provenance.get("weights"), model.provenance.get("groups")
    groups = group_column if model.task.has_intervals else None  # only the coverage check uses them
    data = read_labeled_dataset(
        path, model.columns, model.task, dialect, model.dialect, weights, weight_column, groups=groups
    )
    if not force:
        reject_target_sentinels(data.findings, "If the value is genuine, give --force.")
    findings = [*data.findings, *detect_drift(model, data.features, path, force)]
    coverage = DEFAULT_COVERAGE if coverage is None else coverage
    prediction = model.predict(data.features, get_thread_limit(), coverage)
    is_model_output = np.arange(len(data.task.output_names)) < len(model.task.output_names)
    prediction = pad_missing_classes(prediction, is_model_output)
    diagnostics = compute_diagnostics(data.task, data.Y, data.row_weights, prediction)
    findings += [Finding("classes", text, level="warning") for text in diagnostics.format_warnings(None)]
    scores = data.task.compute_scores(data.Y, data.weights, prediction)
    by_target = compute_target_scores(data, prediction)
    if "interval" in prediction:
        coverages = [target["coverage"] for target in by_target.values()] or [scores["coverage"]]
        warnings = check_coverage("The model", coverage, coverages, data, prediction["interval"])
        findings += [Finding("coverage", text, level="warning") for text in warnings]
    overall = {name: scores[name] for name in list_overall_metrics(data.task)}
    row_counts = count_target_rows(data) if by_target else {}
    return Evaluation(len(data), overall, diagnostics, by_target, row_counts), findings


def detect_drift(model: Model, features: Features, path: Path, force: bool) -> list[Finding]:
    """Return the drift findings. Unless `force`, raise RbfkitError if a used column has no usable value."""
    if not force and (unusable := model.drift_detector.find_unusable_columns(features.values)):
        raise RbfkitError(
            f"{path}: in every row, {format_list(unusable)} is missing or has a category that training "
            "lacked, and the model uses it. Write the column as in the training file, or pass --force."
        )
    return list(model.drift_detector.detect(features.values))
