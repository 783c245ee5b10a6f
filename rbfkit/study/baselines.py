"""The baselines of a study: a constant predictor, and scikit-learn estimators."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.folds import Split, restrict_splits
from rbfkit.numerics.arrays import Array
from rbfkit.study.baseline_tuning import tune_baseline
from rbfkit.tasks.base import Prediction, Task
from rbfkit.tasks.costs import decide_min_cost
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.multilabel import MultiLabel
from rbfkit.tasks.regression import Regression

type BaselineName = Literal["linear", "boosting", "svc", "tuned_svc", "tree", "knn", "mlp", "forest"]
BASELINE_DESCRIPTIONS = {
    "linear": "linear model",
    "boosting": "gradient boosting",
    "svc": "support vector machine",
    "tuned_svc": "tuned support vector machine",
    "tree": "decision tree",
    "knn": "k-nearest neighbours",
    "mlp": "multilayer perceptron",
    "forest": "random forest",
}
TUNED_BASELINES = ("linear", "boosting", "tuned_svc")


def get_dummy_name(task: Task) -> str:
    """Return the name of the baseline that ignores the features."""
    return "mean" if isinstance(task, Regression) else "majority"


def describe_dummy(task: Task) -> str:
    """Return a phrase for the constant that the dummy baseline predicts."""
    match task:
        case Multiclass():
            return "the majority class" if task.mistakes is None else "the class that costs least"
        case MultiLabel():
            return "each label's commoner value"
    return "the training mean"


def build_estimator(task: Task, name: str, row_count: int, seed: int) -> Any:
    """Return the unfitted scikit-learn estimator of the baseline `name`, for `row_count` training rows.

    Boosting gets smaller leaves on small tables, because the default of 20 rows per leaf allows no split
    below 40 rows. The inner folds select its `max_iter`.
    """
    from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree  # slow to import

    seeded = {"random_state": seed}
    boosting_classes = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
    sized = _get_size_parameters(row_count)
    boosting, knn = seeded | sized["boosting"] | {"early_stopping": False}, sized["knn"]
    classifier, regressor, parameters = {
        "linear": (partial(linear_model.LogisticRegression, max_iter=300), linear_model.Ridge, {}),
        "boosting": (*boosting_classes, boosting),
        "svc": (svm.SVC, svm.SVR, {}),
        "tuned_svc": (svm.SVC, svm.SVR, {}),
        "tree": (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, seeded),
        "knn": (neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor, knn),
        "mlp": (neural_network.MLPClassifier, neural_network.MLPRegressor, seeded),
        "forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, seeded),
    }[name]
    return (regressor if isinstance(task, Regression) else classifier)(**parameters)


def _get_size_parameters(row_count: int) -> dict[str, dict[str, int]]:
    """Return the parameters that depend on `row_count`, by the name of the baseline."""
    return {
        "boosting": {"min_samples_leaf": min(max(row_count // 15, 2), 20)},
        "knn": {"n_neighbors": min(5, row_count)},
    }


@dataclass(frozen=True)
class BaselineEstimator:
    """An unfitted estimator, with the settings for tuning and calibrating its clones."""

    estimator: Any
    get_splits: Callable[[], list[Split]]  # inner folds of the training rows
    name: str | None  # None for an estimator that the user supplied
    needs_probabilities: bool  # if so, a classifier without `predict_proba` gets Platt scaling

    def select_rows(self, rows: Array) -> BaselineEstimator:
        """Return the baseline for the subset `rows` of the training rows."""
        estimator = clone(self.estimator).set_params(
            **_get_size_parameters(len(rows)).get(self.name or "", {})
        )
        return replace(self, estimator=estimator, get_splits=lambda: restrict_splits(self.get_splits(), rows))

    def fit(self, X: Array, y: Array, weights: Array) -> Any:
        """Return a fitted clone, weighted if it supports weights. It uses one thread, as networks do."""
        from sklearn.calibration import CalibratedClassifierCV

        model = clone(self.estimator)
        is_weighted = np.ptp(weights) > 0 and has_fit_parameter(model, "sample_weight")
        weights = weights / weights.mean()
        with threadpool_limits(1, "openmp"):
            if self.name in TUNED_BASELINES:
                model.set_params(**tune_baseline(self.name, model, X, y, weights, self.get_splits()))
            if self.needs_probabilities and not hasattr(model, "predict_proba"):
                complete_splits = [split for split in self.get_splits() if set(y[split[0]]) == set(y)]
                model = CalibratedClassifierCV(model, cv=complete_splits) if complete_splits else model
            return model.fit(X, y, sample_weight=weights) if is_weighted else model.fit(X, y)


def fit_predict_baseline(
    baseline: BaselineEstimator | None, train: Dataset, X: Array, X_test: Array
) -> Prediction:
    """Fit `baseline` on `X`, the preprocessed features of `train`, and predict `X_test`.

    `baseline=None` is the dummy. The result has no `probabilities` if the classifier has no `predict_proba`.
    """
    task, Y, weights = train.task, train.Y, train.row_weights
    if isinstance(task, Regression):
        columns = [_predict_target(baseline, train, name, X, X_test) for name in task.columns]
        return {"predicted": np.column_stack(columns)}
    means = np.tile(weights @ Y / weights.sum(), (len(X_test), 1))
    if not isinstance(task, Multiclass):
        prediction = {"decided": means >= 0.5, "probabilities": means}
        if baseline is not None:
            _fill_label_predictions(prediction, baseline, train, X, X_test)
        return prediction
    class_indices = np.arange(Y.shape[1])
    if baseline is None or Y.shape[1] == 1:
        p, y_pred = means, means.argmax(axis=1)
    else:
        model = baseline.fit(X, Y.argmax(axis=1), weights)
        y_pred = model.predict(X_test)
        if not hasattr(model, "predict_proba"):
            return {"decided": y_pred[:, None] == class_indices}
        p = model.predict_proba(X_test)
    costs = task.costs
    decisions = y_pred[:, None] == class_indices if costs is None else decide_min_cost(p, costs)
    return {"decided": decisions, "probabilities": p}


def _predict_target(
    baseline: BaselineEstimator | None, train: Dataset, name: str, X: Array, X_test: Array
) -> Array:
    """Return (test rows, 1): the predictions for the regression target `name`, from the rows that have it."""
    rows, target = train.find_rows_with_targets([name]), train.select_targets([name])
    if not len(rows):
        raise ValueError(f"none of the training rows has a value for {name!r}.")
    weights = target.row_weights
    if baseline is None:
        return np.tile(weights @ target.Y / weights.sum(), (len(X_test), 1))
    if len(rows) < len(train):
        baseline, X = baseline.select_rows(rows), X[rows]
    encoded = target.task.encode_targets(target.Y, "identity")
    predicted = baseline.fit(X, encoded.targets[:, 0], weights).predict(X_test)
    return np.asarray(np.reshape(predicted, (-1, 1)) * encoded.scale + encoded.offset)


def _fill_label_predictions(
    prediction: Prediction, baseline: BaselineEstimator, train: Dataset, X: Array, X_test: Array
) -> None:
    """Overwrite `prediction` for the labels that vary: by one joint fit if supported, else one per label."""
    varying_labels = np.flatnonzero(train.Y.any(axis=0) & ~train.Y.all(axis=0))
    is_joint = len(varying_labels) > 1 and get_tags(baseline.estimator).classifier_tags.multi_label
    p = prediction["probabilities"]
    for labels in [varying_labels] if is_joint else varying_labels[:, None]:
        Y = train.Y[:, labels].astype(np.int32)  # with int8, scikit-learn overflows above 128 labels
        model = baseline.fit(X, Y if is_joint else Y[:, 0], train.row_weights)
        prediction["decided"][:, labels] = model.predict(X_test).reshape(len(X_test), -1) > 0
        if not hasattr(model, "predict_proba"):
            prediction.pop("probabilities", None)
        elif isinstance(probabilities := model.predict_proba(X_test), list):  # one array per label
            p[:, labels] = np.column_stack([label_p[:, 1] for label_p in probabilities])
        else:
            p[:, labels] = probabilities[:, -len(labels) :]
