"""Probability calibration of raw outputs by maximum likelihood."""

import numpy as np

from rbfkit.numerics.arrays import Array

MAX_LOGIT = 30.0  # keeps every probability strictly between 0 and 1 in float64
STEP_TOLERANCE = 1e-2  # a Newton step below this, in every coefficient, ends the iteration


def softmax(logits: Array, axis: int = 1) -> Array:
    odds = np.exp((logits - logits.max(axis=axis, keepdims=True)).clip(-MAX_LOGIT, 0))
    return np.asarray(odds / odds.sum(axis=axis, keepdims=True))


def sigmoid(logits: Array) -> Array:
    """Return the logistic function of `logits`, which may be traced."""
    probabilities: Array = 1 / (1 + np.exp(-np.clip(logits, -MAX_LOGIT, MAX_LOGIT)))
    return probabilities


def fit_inverse_temperature(outputs: Array, Y: Array, weights: Array) -> float:
    """Return the β > 0 that minimizes the weighted log loss of softmax(β · outputs).

    This is temperature scaling (Guo et al., 2017). `outputs` and the one-hot `Y` are (rows, classes). Label
    smoothing by 1 / (rows + 2), similar to Platt's (1999), keeps β finite when every row is classified
    correctly. The loss is convex in β, so Newton's method is safeguarded by geometric bisection of a bracket
    around the minimum.
    """
    by_class = np.ascontiguousarray(outputs.T)  # sums over classes then run along the rows
    by_class = by_class - by_class.max(axis=0)
    weights = weights / weights.sum()
    smoothing = 1 / (len(outputs) + 2)
    smoothed = (1 - smoothing) * (by_class * Y.T).sum(axis=0) + smoothing * by_class.mean(axis=0)
    target_mean = weights @ smoothed
    low, beta, high = 1e-3, 3.0, 1e3
    for _ in range(40):
        weighted = softmax(beta * by_class, axis=0) * by_class
        predicted_mean = weighted.sum(axis=0)
        gradient = weights @ predicted_mean - target_mean
        hessian = weights @ ((weighted * by_class).sum(axis=0) - predicted_mean**2)
        low, high = (low, beta) if gradient > 0 else (beta, high)
        step = gradient / max(hessian, 1e-12)
        if abs(step) < 1e-3 * beta or high < 1.001 * low:
            break
        beta = beta - step if low < beta - step < high else float(np.sqrt(low * high))
    return float(beta)


def fit_intercepts(logits: Array, Y: Array, weights: Array) -> tuple[float, Array]:
    """Return the factor and intercepts that minimize the log loss of softmax(factor · logits + intercepts).

    This is bias-corrected temperature scaling (Alexandari et al., 2020), by damped Newton steps. `logits`,
    (rows, classes), must be nearly calibrated already: the factor has the prior N(1, 1), and each intercept
    N(0, 1).
    """
    weights, class_count = weights / weights.mean(), Y.shape[1]
    targets = (Y * (len(Y) + 1) + 1 / class_count) / (len(Y) + 2)  # as in `fit_inverse_temperature`
    prior_mean = np.eye(1 + class_count)[0]
    coefficients = prior_mean.copy()
    for _ in range(20):
        p = softmax(coefficients[0] * logits + coefficients[1:])
        centered, weighted = logits - (p * logits).sum(axis=1, keepdims=True), weights[:, None] * p
        errors = weighted - weights[:, None] * targets
        gradient = np.r_[np.vdot(errors, logits), errors.sum(axis=0)] + coefficients - prior_mean
        hessian = np.diag(np.r_[np.vdot(weighted, centered**2), weighted.sum(axis=0)] + 1)
        hessian[1:, 1:] -= weighted.T @ p
        hessian[0, 1:] = hessian[1:, 0] = (weighted * centered).sum(axis=0)
        step = np.linalg.solve(hessian, gradient)
        coefficients -= step / max(np.abs(step).max(), 3 * step[0] / coefficients[0], 1)
        if np.abs(step).max() < STEP_TOLERANCE:
            break
    return float(coefficients[0]), coefficients[1:]


def fit_logistic(inputs: Array, labels: Array, weights: Array, prior: Array, strength: float) -> Array:
    """Return the coefficients, (labels, terms), of one logistic regression per label.

    `inputs` is (labels, terms, rows) and the binary `labels` is (labels, rows). The coefficients have a
    Gaussian prior with mean `prior` and precision `strength`, which dominates for rare labels. Newton steps
    are damped, since a long one overshoots.
    """
    weights = weights / weights.mean()
    coefficients = np.tile(prior, (len(inputs), 1))
    for _ in range(25):
        p = sigmoid(coefficients[:, None] @ inputs)
        gradient = ((p - labels[:, None]) * weights) @ inputs.mT + strength * (coefficients - prior)[:, None]
        hessian = (inputs * (p * (1 - p) * weights)) @ inputs.mT + strength * np.eye(len(prior))
        step = np.linalg.solve(hessian, gradient.mT)[..., 0]
        step_size = np.abs(step).max(axis=1, keepdims=True)
        coefficients -= step / np.maximum(step_size / 2, 1)
        if step_size.max() < STEP_TOLERANCE:
            break
    return coefficients
