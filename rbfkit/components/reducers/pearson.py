"""Selection by Pearson's correlation with each class's ±1 column."""

from typing import Annotated, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field

from rbfkit.components.contracts import Arrays, Selector
from rbfkit.components.reducers.supervised import Supervised, build_class_indicators
from rbfkit.numerics.arrays import Array, Matrix, to_dense
from rbfkit.numerics.distances import compute_origin, compute_variances
from rbfkit.settings import Search


class Pearson(Supervised, Selector):
    """Keeps features that correlate with some class. The fastest filter; it detects only linear trends.

    A feature's score is its largest absolute Pearson correlation with a class indicator (You, Wu, Lee and
    Liu, 2019, equation 15). `fit` returns `order` and `scores`, each of shape (features,).

    Parameters
    ----------
    n_features : int or None, default=None
        The number of features to keep. If None, `threshold` decides.
    threshold : float, default=0.1
        The minimum score of a selected feature. At least one feature is always selected.
    multilabel : {"binary_relevance", "label_powerset"}, default="binary_relevance"
        See `Supervised`.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Pearson
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 4))
    >>> Y = np.column_stack([X[:, 2] < 0, X[:, 2] >= 0])
    >>> Pearson(threshold=0.5).select_indices(Pearson().fit(X, Y, rng))
    array([2])
    """

    name = "pearson"
    sparse = True

    threshold: Annotated[float, Field(ge=0, le=1), Search(0, 0.5)] = 0.1
    """The minimum |r| that keeps a feature, unless `n_features` is set."""

    def fit(self, X: Matrix, Y: Array, rng: Generator) -> Arrays:
        indicators, row_count = build_class_indicators(self.tasks(Y)), X.shape[0]
        origin = compute_origin(X)
        X = X if origin is None else X - origin
        priors = indicators.sum(axis=1)[:, None] / row_count
        covariance = to_dense(indicators @ X) / row_count - priors * X.mean(axis=0)
        scale = np.sqrt(priors * (1 - priors) * compute_variances(X))
        scores = np.divide(np.abs(covariance), scale, np.zeros_like(scale), where=scale > 0).max(axis=0)
        return {"order": np.argsort(-scores.round(12), kind="stable"), "scores": scores}

    def compute_default_count(self, fitted: Arrays) -> int:
        return int((fitted["scores"] >= self.threshold).sum())

    def shared(self) -> Self:
        return self.replace(n_features=None, threshold=0)
