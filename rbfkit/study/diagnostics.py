"""Diagnostics of held-out predictions: per-class scores and calibration, or residuals and coverage."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from rbfkit.data.findings import format_list
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.base import Prediction, Task
from rbfkit.tasks.classification import Classification
from rbfkit.tasks.costs import build_cost_matrix
from rbfkit.tasks.metrics import count_by_threshold
from rbfkit.tasks.multiclass import Multiclass

CALIBRATION_BIN_COUNT = 10
MAX_CONFUSION_MATRIX_CLASSES = 30  # a larger confusion matrix is illegible
MAX_TOP_CONFUSIONS = 15
MAX_CURVES = 6
MIN_RECALL, MIN_RECALL_WITH_COSTS = 0.5, 0.25  # costs lower the recall of some classes by design


@dataclass(frozen=True)
class ClassScores:
    """One class's counts, which are of rows, and scores, which use the row weights."""

    name: str
    rows: int
    predicted: int
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass(frozen=True)
class CalibrationCurve:
    """A reliability diagram over equal-width probability bins. Empty bins are omitted."""

    subject: str  # the event that the probabilities refer to
    mean_probabilities: Array  # (bins,)
    observed_frequencies: Array  # (bins,)
    bin_counts: Array  # (bins,)
    bin_indices: Array  # the bin index of each probability

    @classmethod
    def from_probabilities(cls, subject: str, p: Array, y_true: Array, weights: Array) -> Self:
        bins = np.clip(p * CALIBRATION_BIN_COUNT, 0, CALIBRATION_BIN_COUNT - 1).astype(int)
        counts = np.bincount(bins)
        weight_sums = np.bincount(bins, weights)[counts > 0]
        means, frequencies = (np.bincount(bins, weights * v)[counts > 0] / weight_sums for v in (p, y_true))
        return cls(subject, means, frequencies.clip(0, 1), counts[counts > 0], bins)

    @property
    def calibration_error(self) -> float:
        """The expected calibration error (Naeini, Cooper and Hauskrecht, 2015)."""
        errors = np.abs(self.mean_probabilities - self.observed_frequencies)
        return float(self.bin_counts @ errors / self.bin_counts.sum())


@dataclass(frozen=True)
class ThresholdCurve:
    """One-vs-rest counts at decreasing probability thresholds, as fractions of the total row weight."""

    name: str
    thresholds: Array
    true_positives: Array
    false_positives: Array
    operating_point: tuple[float, float]  # the true and false positives of the model's decisions

    @classmethod
    def from_probabilities(cls, name: str, p: Array, y_true: Array, y_pred: Array, weights: Array) -> Self:
        weights = weights / weights.sum()
        operating_point = weights @ (y_pred & y_true), weights @ (y_pred & ~y_true)
        return cls(name, *count_by_threshold(p, y_true, weights), operating_point)


@dataclass(frozen=True)
class CostCurve:
    """The mean cost of binary decisions, by the threshold on the positive class's probability."""

    thresholds: Array
    costs: Array
    bayes_threshold: float  # minimizes the expected cost
    model_cost: float  # the mean cost of the model's decisions

    @classmethod
    def from_curve(cls, curve: ThresholdCurve, costs: Array, positive_index: int) -> Self:
        (tn_cost, fp_cost), (fn_cost, tp_cost) = costs if positive_index else costs[::-1, ::-1]

        def compute_cost(tp: Any, fp: Any) -> Any:
            fn, tn = curve.true_positives[-1] - tp, curve.false_positives[-1] - fp
            return tp_cost * tp + fn_cost * fn + fp_cost * fp + tn_cost * tn

        # Elkan (2001), "The foundations of cost-sensitive learning".
        threshold = np.clip((fp_cost - tn_cost) / ((fp_cost - tn_cost + fn_cost - tp_cost) or 1), 0, 1)
        mean_costs = compute_cost(curve.true_positives, curve.false_positives)
        model_cost = float(compute_cost(*curve.operating_point))
        return cls(curve.thresholds, mean_costs, float(threshold), model_cost)


@dataclass(frozen=True)
class ClassDiagnostics:
    classes: list[str]
    class_scores: list[ClassScores]  # by decreasing frequency
    calibration: CalibrationCurve
    positive: ClassScores | None
    curves: list[ThresholdCurve]  # of the positive class, or else of the most frequent classes
    cost_curve: CostCurve | None = None
    has_costs: bool = False
    confusion: Array | None = None  # (true class, predicted class)
    top_confusions: list[tuple[str, str, int]] = field(default_factory=list)  # true, predicted, row count

    def format_warnings(self, metric: str | None) -> list[str]:
        """Return a warning on the classes that are underpredicted and have a low recall, if any."""
        min_recall = MIN_RECALL_WITH_COSTS if self.has_costs else MIN_RECALL
        missed = [
            f"{line.name!r} ({'' if line.predicted else 'never predicted, '}recall {line.recall or 0:.0%})"
            for line in self.class_scores
            if line.predicted < line.rows and (line.recall or 0) < min_recall
        ]
        if not missed:
            return []
        hints = []
        if self.confusion is not None or self.top_confusions:  # single-label
            hints.append("a higher cost for missing it in `search.costs`")
        if not self.has_costs and metric != "balanced_accuracy":
            hints.append("`--metric balanced_accuracy`")
        names, hint = format_list(missed, quote=False), " or ".join(hints) or "more of its rows"
        return [f"The model misses most rows of {names}. To catch more, train with {hint}."]


@dataclass(frozen=True)
class Residuals:
    target_names: list[str]
    y_true: Array  # (rows, targets); NaN is missing
    y_pred: Array
    interval: Array  # (rows, targets, 2)
    weights: Array  # (rows,)

    def format_warnings(self, metric: str | None) -> list[str]:
        return []


def compute_diagnostics(
    task: Task, Y: Array, weights: Array, prediction: Prediction
) -> ClassDiagnostics | Residuals:
    """Return the diagnostics of a held-out `prediction` of `Y`, (rows, outputs)."""
    if not isinstance(task, Classification):
        return Residuals(list(task.columns), Y, prediction["predicted"], prediction["interval"], weights)
    p, Y_pred, names = prediction["probabilities"], prediction["decided"], list(map(str, task.classes))
    positive = task.positive_index if isinstance(task, Multiclass) else None
    scores = _compute_class_scores(names, Y, Y_pred, weights)
    order = np.argsort(-Y.sum(axis=0), kind="stable").tolist()
    plotted = [c for c in (order if positive is None else [positive]) if 0 < scores[c].rows < len(Y)]
    curves = [
        ThresholdCurve.from_probabilities(names[c], p[:, c], Y[:, c], Y_pred[:, c], weights)
        for c in plotted[:MAX_CURVES]
    ]
    calibration = _compute_calibration(task, Y, p, weights)
    positive_scores = None if positive is None else scores[positive]
    diagnostics = ClassDiagnostics(names, [scores[c] for c in order], calibration, positive_scores, curves)
    if not isinstance(task, Multiclass):
        return diagnostics
    if task.is_binary and positive is not None and curves:
        costs = build_cost_matrix(task.mistakes or (), task.classes)
        diagnostics = replace(diagnostics, cost_curve=CostCurve.from_curve(curves[0], costs, positive))
    y_true, y_pred, class_count = Y.argmax(axis=1), Y_pred.argmax(axis=1), len(names)
    if class_count <= MAX_CONFUSION_MATRIX_CLASSES:
        confusion = np.bincount(y_true * class_count + y_pred, minlength=class_count**2)
        diagnostics = replace(diagnostics, confusion=confusion.reshape(class_count, -1))
    errors = Counter(zip(y_true[y_true != y_pred], y_pred[y_true != y_pred], strict=True))
    confusions = [(names[i], names[j], count) for (i, j), count in errors.most_common(MAX_TOP_CONFUSIONS)]
    return replace(diagnostics, has_costs=task.mistakes is not None, top_confusions=confusions)


def compute_row_errors(task: Task, Y: Array, prediction: Prediction) -> Array:
    """Return the residuals, (rows, targets), or the probability of a wrong class or label, (rows, 1)."""
    if not isinstance(task, Classification):
        return np.asarray(Y - prediction["predicted"])
    differences = np.abs(prediction.get("probabilities", prediction["decided"]).astype(float) - Y)
    return np.asarray(
        differences.sum(axis=1, keepdims=True) / (2 if isinstance(task, Multiclass) else Y.shape[1])
    )


def _compute_class_scores(names: list[str], Y: Array, Y_pred: Array, weights: Array) -> list[ClassScores]:
    counts = zip(Y.sum(axis=0).tolist(), Y_pred.sum(axis=0).tolist(), strict=True)
    weight_sums = zip(*((weights @ mask).tolist() for mask in (Y, Y_pred, Y & Y_pred)), strict=True)
    scores = []
    for name, row_counts, (actual, predicted, correct) in zip(names, counts, weight_sums, strict=True):
        precision = correct / predicted if predicted else None
        recall = correct / actual if actual else None
        f1 = 2 * correct / (actual + predicted) if actual + predicted else None
        scores.append(ClassScores(name, *row_counts, precision, recall, f1))
    return scores


def _compute_calibration(task: Classification, Y: Array, p: Array, weights: Array) -> CalibrationCurve:
    """Return the calibration of all labels pooled, of the positive class, or of each row's top class."""
    build_curve = CalibrationCurve.from_probabilities
    if not isinstance(task, Multiclass):
        return build_curve("each label", p.ravel(), Y.ravel(), np.repeat(weights, Y.shape[1]))
    if (positive := task.positive_index) is not None:
        return build_curve(f"the class “{task.classes[positive]!s}”", p[:, positive], Y[:, positive], weights)
    return build_curve("the likeliest class", p.max(axis=1), Y[np.arange(len(p)), p.argmax(axis=1)], weights)
