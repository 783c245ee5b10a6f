"""The metrics, without the per-call validation that would slow the inner loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from rbfkit.numerics.arrays import Array

type MetricName = Literal[
    "accuracy",
    "balanced_accuracy",
    "macro_accuracy",
    "f1_macro",
    "f1_micro",
    "log_loss",
    "brier",
    "roc_auc",
    "average_precision",
    "mcc",
    "cost",
    "hamming_loss",
    "subset_accuracy",
    "rmse",
    "mae",
    "r2",
]
MIN_PROBABILITY = 1e-15  # the probability of a class that the training rows lack
UNDEFINED_LOSS = 0.5


@dataclass(frozen=True)
class ScoringTargets:
    Y: Array  # (rows, outputs); NaN is a missing regression target
    weights: Array  # (rows,), with sum 1
    is_multilabel: bool = False
    positive_index: int | None = None
    costs: Array | None = None  # (true class, predicted class)


type ScoreFunction = Callable[[ScoringTargets, Array], float]


@dataclass(frozen=True)
class Metric:
    score_function: ScoreFunction
    prediction_part: str = "decided"  # the part of a prediction that it scores
    is_loss: bool = False
    bounds: tuple[float, float] = (0, 1)
    is_proportion: bool = False  # of the rows, so that Wilson's interval applies

    def compute_score(self, targets: ScoringTargets, values: Array) -> float:
        """Return the score, rounded so that the order of summation does not break ties."""
        score = self.score_function(targets, values)
        return round(score, 12) if self.bounds == (0, 1) else float(f"{score:.12g}")

    def to_loss(self, score: float) -> float:
        """Return the distance from a perfect score, or UNDEFINED_LOSS for NaN."""
        if np.isnan(score):
            return UNDEFINED_LOSS
        return score if self.is_loss else 1 - score


def _average_ratios(numerators: Array, denominators: Array) -> float:
    """Return the mean ratio over the classes with a positive denominator, or NaN if there are none."""
    defined = denominators > 0
    return float(np.mean(numerators[defined] / denominators[defined])) if defined.any() else np.nan


def _score_subset_accuracy(targets: ScoringTargets, Y_pred: Array) -> float:
    return 1 - min(float(targets.weights @ (Y_pred != targets.Y).any(axis=1)), 1)


def _score_hamming_loss(targets: ScoringTargets, Y_pred: Array) -> float:
    errors = float(targets.weights @ np.count_nonzero(Y_pred != targets.Y, axis=1))
    return errors / (targets.Y.shape[1] if targets.is_multilabel else 2)


def _score_macro_accuracy(targets: ScoringTargets, Y_pred: Array) -> float:
    return 1 - float(np.mean(targets.weights @ (Y_pred != targets.Y)))


def _score_balanced_accuracy(targets: ScoringTargets, Y_pred: Array) -> float:
    Y = np.hstack([targets.Y, ~targets.Y]) if targets.is_multilabel else targets.Y
    Y_pred = np.hstack([Y_pred, ~Y_pred]) if targets.is_multilabel else Y_pred
    return _average_ratios(targets.weights @ (Y & Y_pred), targets.weights @ Y)


def _score_f1(targets: ScoringTargets, Y_pred: Array, is_micro: bool = False) -> float:
    weights = targets.weights
    terms = np.stack([2 * (weights @ (targets.Y & Y_pred)), weights @ targets.Y + weights @ Y_pred])
    return _average_ratios(*(terms.sum(axis=1, keepdims=True) if is_micro else terms))


def _score_log_loss(targets: ScoringTargets, p: Array) -> float:
    p_true = np.where(targets.Y, p, 1 - p) if targets.is_multilabel else (p * targets.Y).sum(1, keepdims=True)
    return -_average_rows(targets, np.log(np.maximum(p_true, MIN_PROBABILITY)))


def _score_brier(targets: ScoringTargets, p: Array) -> float:
    by_class = targets.weights @ np.square(p - targets.Y)
    return float(by_class.mean() if targets.is_multilabel else by_class.sum() / 2)


def _score_roc_auc(targets: ScoringTargets, p: Array) -> float:
    areas, max_areas = np.zeros(p.shape[1]), np.zeros(p.shape[1])
    for c, (scores, y) in enumerate(zip(p.T, targets.Y.T, strict=True)):
        _, tp, fp = count_by_threshold(scores, y, targets.weights)
        areas[c], max_areas[c] = np.trapezoid(np.r_[0, tp], np.r_[0, fp]), tp[-1] * fp[-1]
    return _average_ratios(areas, max_areas)


def count_by_threshold(scores: Array, y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return the distinct `scores`, descending, and the true and false positive weight at each."""
    negated, codes = np.unique(-scores, return_inverse=True)
    return -negated, np.bincount(codes, weights * y).cumsum(), np.bincount(codes, weights * ~y).cumsum()


def _score_average_precision(targets: ScoringTargets, p: Array) -> float:
    """Return the average precision of the positive class, or else its mean over the outputs."""
    classes = range(p.shape[1]) if targets.positive_index is None else [targets.positive_index]
    curves = [count_by_threshold(p[:, c], targets.Y[:, c], targets.weights)[1:] for c in classes]
    areas = [np.diff(tp, prepend=0) @ (tp / (tp + fp)) for tp, fp in curves]
    return _average_ratios(np.array(areas), np.array([tp[-1] for tp, _ in curves]))


def _score_mcc(targets: ScoringTargets, Y_pred: Array) -> float:
    """Return Matthews' correlation: Gorodkin's (2004) for classes, the mean for labels, 0 if constant."""
    actual, predicted = targets.weights @ targets.Y, targets.weights @ Y_pred
    covariances = targets.weights @ (targets.Y & Y_pred) - actual * predicted
    moments = np.array([covariances, actual * (1 - actual), predicted * (1 - predicted)])
    covariance, true_var, pred_var = moments if targets.is_multilabel else moments.sum(axis=1, keepdims=True)
    is_defined = np.minimum(true_var, pred_var) > 1e-14
    return float(np.mean(is_defined * covariance / np.sqrt(np.where(is_defined, true_var * pred_var, 1))))


def _score_cost(targets: ScoringTargets, Y_pred: Array) -> float:
    assert targets.costs is not None
    return float(targets.weights @ targets.costs[targets.Y.argmax(axis=1), Y_pred.argmax(axis=1)])


def _skip_missing_targets(score: ScoreFunction) -> ScoreFunction:
    """Return a function that scores each target on the rows that have it, and averages the defined scores."""

    def score_present(targets: ScoringTargets, values: Array) -> float:
        if not (is_missing := np.isnan(targets.Y)).any():
            return score(targets, values)
        scores = []
        for index in np.flatnonzero(~is_missing.all(axis=0)):
            rows = ~is_missing[:, index]
            weights = targets.weights[rows]
            target = ScoringTargets(targets.Y[rows, index, None], weights / weights.sum())
            scores.append(score(target, values[rows, index, None]))
        defined = [value for value in scores if not np.isnan(value)]
        return float(np.mean(defined)) if defined else np.nan

    return score_present


def _compute_mse(targets: ScoringTargets, Y_pred: Array) -> Array:
    return np.asarray(targets.weights @ np.square(Y_pred - targets.Y))


def _score_r2(targets: ScoringTargets, Y_pred: Array) -> float:
    variances = _compute_mse(targets, targets.weights @ targets.Y) * (np.ptp(targets.Y, axis=0) > 0)
    return 1 - _average_ratios(_compute_mse(targets, Y_pred), variances)


def _score_coverage(targets: ScoringTargets, interval: Array) -> float:
    return _average_rows(targets, (interval[..., 0] <= targets.Y) & (interval[..., 1] >= targets.Y))


def _average_rows(targets: ScoringTargets, values: Array) -> float:
    return float(np.mean(targets.weights @ values))


def _make_loss_metric(score: ScoreFunction, part: str = "predicted") -> Metric:
    return Metric(_skip_missing_targets(score), part, is_loss=True, bounds=(0, np.inf))


METRICS: dict[str, Metric] = {
    "accuracy": Metric(_score_subset_accuracy, is_proportion=True),
    "balanced_accuracy": Metric(_score_balanced_accuracy),
    "macro_accuracy": Metric(_score_macro_accuracy),
    "f1_macro": Metric(_score_f1),
    "f1_micro": Metric(partial(_score_f1, is_micro=True)),
    "log_loss": Metric(_score_log_loss, "probabilities", is_loss=True, bounds=(0, -np.log(MIN_PROBABILITY))),
    "brier": Metric(_score_brier, "probabilities", is_loss=True),
    "roc_auc": Metric(_score_roc_auc, "probabilities"),
    "average_precision": Metric(_score_average_precision, "probabilities"),
    "mcc": Metric(_score_mcc, bounds=(-1, 1)),
    "cost": _make_loss_metric(_score_cost, "decided"),
    "hamming_loss": Metric(_score_hamming_loss, is_loss=True),
    "subset_accuracy": Metric(_score_subset_accuracy, is_proportion=True),
    # The regression metrics are averaged over the targets.
    "rmse": _make_loss_metric(lambda targets, Y_pred: float(np.sqrt(_compute_mse(targets, Y_pred)).mean())),
    "mae": _make_loss_metric(lambda targets, Y_pred: _average_rows(targets, np.abs(Y_pred - targets.Y))),
    "r2": Metric(_skip_missing_targets(_score_r2), "predicted", bounds=(-np.inf, 1)),
    "coverage": Metric(_skip_missing_targets(_score_coverage), "interval", is_proportion=True),
    "interval_width": _make_loss_metric(
        lambda targets, interval: _average_rows(targets, np.diff(interval)[..., 0]), "interval"
    ),
}
CLASS_METRICS = tuple(
    name
    for name, metric in METRICS.items()
    if metric.prediction_part in ("decided", "probabilities") and name != "cost"
)
