"""Selects a baseline's regularization on the inner folds, which respect groups and time order."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV

from rbfkit.numerics.arrays import Array
from rbfkit.tasks.metrics import MIN_PROBABILITY

type Splits = Sequence[tuple[Array, Array]]  # training indices and validation indices

RIDGE_PENALTIES = np.logspace(-10, 3, 27)  # per row, for standardized features
LOGISTIC_PENALTIES = np.logspace(3, -4, 8)
MIN_VALIDATION_ROWS = 300  # further folds are skipped once this many rows have been validated


def tune_baseline(
    name: str, model: Any, X: Array, y: Array, weights: Array, splits: Splits
) -> dict[str, Any]:
    """Return the parameters to set on `model`, the baseline called `name`. `weights` have mean 1."""
    if is_classifier(model):
        splits = _drop_unseen_classes(splits, y)
    if not splits:
        return {}
    if name == "tuned_svc":
        return _tune_svm(model, X, y, weights, splits)
    splits = list(_limit_splits(splits))
    if name == "boosting":
        return _tune_boosting(model, X, y, weights, splits)
    if is_classifier(model):
        return _tune_logistic(model, X, y, weights, splits)
    return _tune_ridge(X, y, weights, splits)


def _drop_unseen_classes(splits: Splits, y: Array) -> Splits:
    filtered = [(train, test[np.isin(y[test], y[train])]) for train, test in splits]
    return [(train, test) for train, test in filtered if len(test) and np.ptp(y[train])]


def _limit_splits(splits: Splits) -> Iterator[tuple[Array, Array]]:
    """Yield splits until MIN_VALIDATION_ROWS, starting from the last: the largest under `order_by`."""
    row_count = 0
    for train, test in reversed(splits):
        yield train, test
        row_count += len(test)
        if row_count >= MIN_VALIDATION_ROWS:
            return


def _tune_svm(model: Any, X: Array, y: Array, weights: Array, splits: Splits) -> dict[str, Any]:
    grid = {"C": np.logspace(-2, 3, 6), "gamma": np.geomspace(0.01, 30, 5) / X.shape[1]}
    fit_parameters = {"sample_weight": weights} if np.ptp(weights) else {}
    return dict(GridSearchCV(model, grid, cv=splits, refit=False).fit(X, y, **fit_parameters).best_params_)


def _tune_ridge(X: Array, y: Array, weights: Array, splits: Splits) -> dict[str, Any]:
    """Select `alpha`. One eigendecomposition of the smaller Gram matrix per split gives the full path."""
    losses = np.zeros(len(RIDGE_PENALTIES))
    for train, test in splits:
        fractions = weights[train] / weights[train].sum()
        X_mean, y_mean = fractions @ X[train], fractions @ y[train]
        design = (X[train] - X_mean) * np.sqrt(fractions)[:, None]
        targets = (y[train] - y_mean) * np.sqrt(fractions)
        use_dual = X.shape[1] > len(train)
        eigenvalues, vectors = scipy.linalg.eigh(design @ design.T if use_dual else design.T @ design)
        projected = vectors.T @ (targets if use_dual else design.T @ targets)
        path = vectors @ (projected[:, None] / (eigenvalues.clip(0)[:, None] + RIDGE_PENALTIES))
        predicted = (X[test] - X_mean) @ (design.T @ path if use_dual else path) + y_mean
        losses += weights[test] @ np.square(predicted - y[test, None])
    return {"alpha": RIDGE_PENALTIES[losses.argmin()] * len(X)}


def _tune_logistic(model: Any, X: Array, y: Array, weights: Array, splits: Splits) -> dict[str, Any]:
    """Lower `alpha` with warm starts, until the validation loss stops falling."""
    fold_models = [clone(model).set_params(warm_start=True) for _ in splits]
    best_loss, best_alpha = np.inf, LOGISTIC_PENALTIES[0]
    for alpha in LOGISTIC_PENALTIES:
        loss = 0.0
        for fold_model, (train, test) in zip(fold_models, splits, strict=True):
            fold_model.set_params(alpha=alpha).fit(X[train], y[train], sample_weight=weights[train])
            probabilities = fold_model.predict_proba(X[test])
            loss += weights[test] @ _compute_log_losses(fold_model, probabilities, y[test])
        if loss >= best_loss:
            break
        best_loss, best_alpha = loss, alpha
    return {"alpha": best_alpha}


def _tune_boosting(model: Any, X: Array, y: Array, weights: Array, splits: Splits) -> dict[str, Any]:
    """Select the number of rounds from the staged predictions of one fit per split."""
    losses = np.zeros(model.max_iter)
    for train, test in splits:
        sample_weight = weights[train] if np.ptp(weights) else None
        fitted = clone(model).fit(X[train], y[train], sample_weight=sample_weight)
        if is_classifier(model):
            stages = (_compute_log_losses(fitted, p, y[test]) for p in fitted.staged_predict_proba(X[test]))
        else:
            stages = (np.square(predicted - y[test]) for predicted in fitted.staged_predict(X[test]))
        losses += [weights[test] @ row_losses for row_losses in stages]
    return {"max_iter": int(losses.argmin()) + 1}


def _compute_log_losses(model: Any, probabilities: Array, y: Array) -> Array:
    true_probabilities = probabilities[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    return np.asarray(-np.log(true_probabilities.clip(MIN_PROBABILITY)))
