"""The scikit-learn estimators."""

from rbfkit.estimators.classifiers import RBFClassifier, RBFClassifierCV
from rbfkit.estimators.regressors import RBFRegressor, RBFRegressorCV
from rbfkit.network.model import Model

__all__ = ["RBFClassifier", "RBFClassifierCV", "RBFRegressor", "RBFRegressorCV", "make_estimator"]


def make_estimator(model: Model) -> RBFClassifier | RBFRegressor:
    """Return a fitted estimator that wraps `model`."""
    estimator_class = RBFRegressor if model.task.kind == "regression" else RBFClassifier
    return estimator_class.from_model(model)
