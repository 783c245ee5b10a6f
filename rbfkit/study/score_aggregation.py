"""A study's scores, confidence intervals and p-values, from the scores of the outer folds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rbfkit.dataset.dataset import Dataset
from rbfkit.numerics.arrays import Array
from rbfkit.study import statistics
from rbfkit.study.plan import Plan
from rbfkit.study.records import Score
from rbfkit.study.target_scores import compute_target_scores, has_several_targets, list_overall_metrics
from rbfkit.tasks.base import Prediction, Scores
from rbfkit.tasks.metrics import METRICS

BOOTSTRAP_RESAMPLE_COUNT = 200
MAX_BOOTSTRAP_ELEMENTS = 20_000  # rows or groups × outputs, in one resample
MIN_BOOTSTRAP_SIZE = 200  # rows or groups, regardless of that limit

type FoldScores = Sequence[float | None]


def _compute_test_train_ratio(plan: Plan) -> float:
    return float(np.mean([len(fold.test) / len(fold.train) for fold in plan.folds]))


def _compute_test_set_scores(plan: Plan, scores: FoldScores | Array) -> Array:
    """Return the defined scores, one per distinct test set. Repeats of fixed folds are averaged."""
    values = np.array(scores, float)
    if plan.has_fixed_folds:
        values = values.reshape(plan.repeat_count, -1).mean(axis=0)
    return np.asarray(values[~np.isnan(values)])


def compute_paired_p_value(plan: Plan, first: FoldScores, second: FoldScores) -> float:
    """Return the p-value of the corrected resampled t-test between the fold scores of two methods."""
    differences = _compute_test_set_scores(plan, np.array(first, float) - np.array(second, float))
    return statistics.compute_corrected_p_value(differences, _compute_test_train_ratio(plan))


def compute_fold_scores(plan: Plan, test: Dataset, prediction: Prediction, metrics: Sequence[str]) -> Scores:
    """Return all scores on `test`, with those of each of several targets, as in `rmse of yield`.

    With `data.test`, each of `metrics` also gets bounds, as in `rmse low`.
    """
    scores = test.task.compute_scores(test.Y, test.weights, prediction)
    for target, target_scores in compute_target_scores(test, prediction).items():
        scores |= {f"{name} of {target}": score for name, score in target_scores.items()}
    for name in metrics if plan.dataset.is_test is not None else ():
        if scores[name] is not None and (bounds := _compute_bootstrap_interval(plan, name, prediction)):
            scores[f"{name} low"], scores[f"{name} high"] = bounds
    return scores


def summarize_metric(plan: Plan, name: str, folds: Sequence[Scores]) -> Score | None:
    """Return the mean over the folds in which the metric is defined, with its confidence interval.

    A proportion's interval covers Wilson's, computed for the effective sample size of Kish (1965).
    """
    scores = _compute_test_set_scores(plan, [fold[name] for fold in folds])
    if not len(scores):
        return None
    mean = float(scores.mean())
    if bounds := [(fold[f"{name} low"], fold[f"{name} high"]) for fold in folds if f"{name} low" in fold]:
        low, high = np.array(bounds).mean(axis=0).tolist()
    else:
        low, high = statistics.compute_t_interval(scores, _compute_test_train_ratio(plan))
    if METRICS[name].is_proportion:
        weights = plan.dataset.row_weights[np.concatenate([f.test for f in plan.folds if f.repeat == 0])]
        wilson = statistics.compute_wilson_interval(mean, round(weights.sum() ** 2 / (weights @ weights)))
        low, high = (min(low, wilson[0]), max(high, wilson[1])) if np.isfinite(low) else wilson
    minimum, maximum = np.nan_to_num(METRICS[name].bounds)  # JSON has no infinity
    return Score(mean=mean, low=min(max(low, minimum), mean), high=max(min(high, maximum), mean))


def summarize_all_metrics(plan: Plan, folds: Sequence[Scores]) -> dict[str, Score]:
    names = list_overall_metrics(plan.dataset.task, plan.metric)
    return {name: score for name in names if (score := summarize_metric(plan, name, folds))}


def average_target_scores(plan: Plan, folds: Sequence[Scores]) -> dict[str, Scores]:
    """Return each target's means over the folds that define them; `{}` unless there are several targets."""

    def average_folds(key: str) -> float | None:
        scores = _compute_test_set_scores(plan, [fold.get(key) for fold in folds])
        return float(scores.mean()) if len(scores) else None

    task = plan.dataset.task
    targets = task.columns if has_several_targets(task) else ()
    return {
        target: {name: average_folds(f"{name} of {target}") for name in task.metrics} for target in targets
    }


def _compute_bootstrap_interval(plan: Plan, name: str, prediction: Prediction) -> tuple[float, float] | None:
    """Return the percentile bootstrap interval over the rows or groups of `data.test`, which has no folds.

    A large test set uses the m-out-of-n bootstrap, whose deviations are rescaled by sqrt(m / n).
    """
    metric, rng = METRICS[name], np.random.default_rng(plan.seed)
    data, test = plan.dataset, plan.folds[0].test
    Y, weights, y_pred = data.Y[test], data.row_weights[test], prediction[metric.prediction_part]
    groups = None  # the row indices of each group
    if data.groups is not None:
        groups = list(pd.Series(test).groupby(data.groups[test]).indices.values())
    unit_count = len(Y) if groups is None else len(groups)
    if unit_count < 2:
        return None
    sample_size = min(unit_count, max(MIN_BOOTSTRAP_SIZE, MAX_BOOTSTRAP_ELEMENTS // Y.shape[1]))

    def sample_rows() -> Array:
        units = rng.integers(unit_count, size=sample_size)
        return units if groups is None else np.concatenate([groups[unit] for unit in units])

    def score_rows(rows: Array | slice) -> float:
        return metric.score_function(data.task.build_scoring_targets(Y[rows], weights[rows]), y_pred[rows])

    estimate = score_rows(slice(None))
    resampled = np.array([score_rows(sample_rows()) for _ in range(BOOTSTRAP_RESAMPLE_COUNT)])
    if np.isnan(resampled).all():
        return None
    tail = statistics.SIGNIFICANCE_LEVEL / 2
    deviations = np.nanquantile(resampled, [tail, 1 - tail]) - estimate
    low, high = estimate + deviations * np.sqrt(sample_size / unit_count)
    return float(low), float(high)
