"""The built-in output activations."""

from typing import Literal

import numpy as np

from rbfkit.components.contracts import Activation, Arrays, Traced
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.calibration import (
    MAX_LOGIT,
    fit_intercepts,
    fit_inverse_temperature,
    fit_logistic,
    sigmoid,
    softmax,
)

MAX_POOLED_VALUES = 50_000  # `Sigmoid` fits its pooled regression on about this many outputs at most
POOLED_PRIOR_PRECISION = 0.1
LABEL_PRIOR_PRECISION = 10
F1_ITERATION_COUNT = 20


class Compet(Activation):
    """The largest output wins: the SCC paper's SL-Scheme, and the default for single-label data.

    The decision rule is that of You, Wu, Lee and Liu (2019, section 2.1). The probabilities are a softmax
    with one fitted inverse temperature, `sharpness`: temperature scaling (Guo et al., 2017).

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Compet
    >>> outputs = np.array([[0.9, -0.8], [-0.4, 0.6]])
    >>> fitted = Compet().fit(outputs, outputs > 0, np.ones(2))
    >>> Compet().decide(np.array([[-0.3, -0.1]]), fitted)
    array([[False,  True]])
    """

    name = "compet"
    task = "single-label"

    def fit(self, outputs: Array, Y: Array, weights: Array) -> Arrays:
        return {"sharpness": np.array(fit_inverse_temperature(outputs, Y, weights))}

    def probabilities(self, outputs: Array, fitted: Arrays) -> Array:
        return softmax(fitted["sharpness"] * outputs)

    def decide(self, outputs: Array, fitted: Arrays) -> Array:
        return _mask_argmax(outputs)

    def exported(self, outputs: Traced, fitted: Arrays) -> tuple[Traced, Traced]:
        logits = outputs * fitted["sharpness"]
        odds = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -MAX_LOGIT))
        return odds / odds.sum(axis=1, keepdims=True), _mask_argmax(outputs)


class Hardlims(Activation):
    """Every output ≥ 0 is on: the SCC paper's ML-Scheme, and the default for multi-label data.

    The decision rule is that of You, Wu, Lee and Liu (2019, section 2.1). The probabilities are sigmoids
    with one fitted inverse temperature, `sharpness`, for all labels.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Hardlims
    >>> outputs = np.array([[0.9, 0.8, -0.7], [-0.4, 0.6, -0.9]])
    >>> fitted = Hardlims().fit(outputs, outputs > 0, np.ones(2))
    >>> Hardlims().decide(np.array([[0.2, -0.1, 0.0]]), fitted)
    array([[ True, False,  True]])
    """

    name = "hardlims"
    task = "multi-label"

    def fit(self, outputs: Array, Y: Array, weights: Array) -> Arrays:
        # A sigmoid is the softmax of the output and 0.
        output_pairs = np.column_stack([outputs.ravel(), np.zeros(outputs.size)])
        target_pairs = np.column_stack([Y.ravel(), ~Y.ravel()])
        sharpness = fit_inverse_temperature(output_pairs, target_pairs, np.repeat(weights, Y.shape[1]))
        return {"sharpness": np.array(sharpness)}

    def probabilities(self, outputs: Array, fitted: Arrays) -> Array:
        return sigmoid(fitted["sharpness"] * outputs)

    def decide(self, outputs: Array, fitted: Arrays) -> Array:
        return outputs >= 0

    def exported(self, outputs: Traced, fitted: Arrays) -> tuple[Traced, Traced]:
        return sigmoid(outputs * fitted["sharpness"]), outputs >= 0


class Softmax(Compet):
    """Probabilities calibrated on out-of-sample outputs. Choose it when they, or rare classes, matter.

    The calibration is temperature scaling with an intercept for each class (Alexandari, Kundaje and
    Shrikumar, 2020). The decision is the class with the largest product of probability and class weight.

    Parameters
    ----------
    maximize : {"accuracy", "balanced_accuracy", "f1_macro", "mcc"}, default="accuracy"
        The metric that the class weights maximize. For accuracy they are all 1.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Softmax
    >>> outputs = np.array([[0.9, -0.9], [0.2, -0.2], [-0.6, 0.6]])
    >>> activation = Softmax(maximize="balanced_accuracy")
    >>> fitted = activation.fit(outputs, outputs > 0, np.ones(3))
    >>> activation.decide(outputs + fitted["shift"], fitted).argmax(axis=1)
    array([0, 0, 1])
    """

    name = "softmax"
    held_out = True

    maximize: Literal["accuracy", "balanced_accuracy", "f1_macro", "mcc"] = "accuracy"
    """The metric that decisions maximize. The others upweight rare classes; probabilities do not change."""

    def fit(self, outputs: Array, Y: Array, weights: Array) -> Arrays:
        initial_sharpness = super().fit(outputs, Y, weights)["sharpness"]
        factor, intercepts = fit_intercepts(initial_sharpness * outputs, Y, weights)
        sharpness = np.asarray(initial_sharpness * factor)
        shift = intercepts / sharpness
        fitted = {"sharpness": sharpness, "shift": shift, "class_weights": np.ones(Y.shape[1])}
        if self.maximize != "accuracy":
            p = self.probabilities(outputs + shift, fitted)
            fitted["class_weights"] = self._select_class_weights(p, Y, weights)
        return fitted

    def _select_class_weights(self, p: Array, Y: Array, weights: Array) -> Array:
        """Return the power of the class sizes, (classes,), that maximizes the metric for probabilities `p`.

        All classes have the same exponent: a free weight per class would overfit the classes with few rows.
        """
        sizes = weights @ Y
        present = sizes > 0

        def score_weights(class_weights: Array) -> float:
            decisions = _mask_argmax(p * class_weights)
            predicted_sizes, true_positives = weights @ decisions, weights @ (decisions & Y)
            if self.maximize == "mcc":
                total = weights.sum()
                covariance = total * true_positives.sum() - predicted_sizes @ sizes
                variance = max(total**2 - predicted_sizes @ predicted_sizes, 1e-9 * total**2)
                return float(covariance / np.sqrt(variance))
            denominators = sizes if self.maximize == "balanced_accuracy" else sizes + predicted_sizes
            return float(np.mean(true_positives[present] / denominators[present]))

        positive_sizes: Array = np.maximum(sizes, sizes[present].min())
        return max((positive_sizes**-power for power in np.linspace(0, 1, 9)), key=score_weights)

    def decide(self, outputs: Array, fitted: Arrays) -> Array:
        return _mask_argmax(fitted["sharpness"] * outputs + np.log(fitted["class_weights"]))

    def exported(self, outputs: Traced, fitted: Arrays) -> tuple[Traced, Traced]:
        scores = outputs * fitted["sharpness"] + np.log(fitted["class_weights"])
        return super().exported(outputs, fitted)[0], _mask_argmax(scores)


class Sigmoid(Activation):
    """Each label calibrated on out-of-sample outputs. Choose it when probabilities or rare labels matter.

    The calibration is Platt scaling (Platt, 1999) of a label's output plus `rivalry` times the largest
    other output of the row, which separates mutually exclusive labels. A logistic regression pooled over
    all labels gives `rivalry`, and the prior mean of each label's slope and intercept.

    Parameters
    ----------
    maximize : {"accuracy", "balanced_accuracy", "f1_macro", "f1_micro"}, default="accuracy"
        The metric that the decision thresholds maximize. For accuracy they are all 0.5.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Sigmoid
    >>> outputs = np.array([[0.9, 0.8, -0.7], [-0.4, 0.6, -0.9]])
    >>> fitted = Sigmoid().fit(outputs, outputs > 0, np.ones(2))
    >>> Sigmoid().decide(np.array([[0.8, -0.9, -0.8]]), fitted)
    array([[ True, False, False]])
    """

    name = "sigmoid"
    task = "multi-label"
    held_out = True

    maximize: Literal["accuracy", "balanced_accuracy", "f1_macro", "f1_micro"] = "accuracy"
    """The metric that the thresholds maximize; for accuracy they are 0.5. Probabilities do not change."""

    def fit(self, outputs: Array, Y: Array, weights: Array) -> Arrays:
        pooled = _fit_pooled_logistic(outputs, Y, weights)
        rivalry = np.array(pooled[1] / max(pooled[0], 1))
        scores = (outputs + rivalry * _compute_max_of_others(outputs)).T
        inputs = np.stack([scores, np.ones_like(scores)], axis=1)
        slope, intercept = fit_logistic(inputs, Y.T, weights, pooled[::2], LABEL_PRIOR_PRECISION).T
        thresholds = np.full(Y.shape[1], 0.5)
        fitted = {"rivalry": rivalry, "slope": slope, "intercept": intercept, "thresholds": thresholds}
        if self.maximize == "accuracy":
            return fitted
        p = self.probabilities(outputs, fitted)
        if self.maximize == "balanced_accuracy":
            thresholds[:] = weights @ p / weights.sum()
        elif self.maximize == "f1_macro":
            thresholds[:] = _compute_f1_threshold(p, weights)
        else:
            thresholds[:] = _compute_f1_threshold(p.reshape(-1, 1), np.repeat(weights, Y.shape[1]))
        return fitted

    def probabilities(self, outputs: Array, fitted: Arrays) -> Array:
        scores = outputs + fitted["rivalry"] * _compute_max_of_others(outputs)
        return sigmoid(fitted["slope"] * scores + fitted["intercept"])

    def decide(self, outputs: Array, fitted: Arrays) -> Array:
        return self.probabilities(outputs, fitted) >= fitted["thresholds"]

    def exported(self, outputs: Traced, fitted: Arrays) -> tuple[Traced, Traced]:
        if outputs.shape[1] > 1:
            outputs = outputs + _compute_max_of_others(outputs) * fitted["rivalry"]
        p = sigmoid(outputs * fitted["slope"] + fitted["intercept"])
        return p, p >= fitted["thresholds"]


def _mask_argmax(scores: Array) -> Array:
    """Return a boolean mask of the first maximum of each row. `scores` may be traced."""
    mask: Array = scores.argmax(axis=1, keepdims=True) == np.arange(scores.shape[1])
    return mask


def _fit_pooled_logistic(outputs: Array, Y: Array, weights: Array) -> Array:
    """Return the coefficients of the output, the largest other output and 1, fitted on all labels jointly."""
    stride = 1 + Y.size // MAX_POOLED_VALUES
    outputs, Y, weights = outputs[::stride], Y[::stride], np.repeat(weights[::stride], Y.shape[1])
    inputs = np.stack([outputs, _compute_max_of_others(outputs), np.ones_like(outputs)]).reshape(1, 3, -1)
    prior_mean = np.array([3.0, 0, 0])
    return fit_logistic(inputs, Y.reshape(1, -1), weights, prior_mean, POOLED_PRIOR_PRECISION).ravel()


def _compute_max_of_others(outputs: Array) -> Array:
    """Return, for each output, the largest other output of its row; 0 if there is only one column.

    With several columns, `outputs` may be traced.
    """
    if outputs.shape[1] == 1:
        return np.zeros_like(outputs)
    is_max = _mask_argmax(outputs)
    second = np.where(is_max, -np.inf, outputs).max(axis=1, keepdims=True)
    return np.where(is_max, second, outputs.max(axis=1, keepdims=True))


def _compute_f1_threshold(p: Array, weights: Array) -> Array:
    """Return the threshold that maximizes the expected F1, for each column of calibrated probabilities.

    It equals half the F1 that it attains (Lipton, Elkan and Narayanaswamy, 2014), which is solved by
    fixed-point iteration.
    """
    threshold = weights @ p / weights.sum() / 2
    for _ in range(F1_ITERATION_COUNT):
        is_positive = p >= threshold
        threshold = weights @ (p * is_positive) / (weights @ is_positive + weights @ p)
    return np.asarray(threshold)
