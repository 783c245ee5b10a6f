"""Feature selection by information gain: the decrease in class entropy from splitting on a feature."""

from typing import Annotated, Self

import numpy as np
import scipy
from numpy.random import Generator
from pydantic import Field

from rbfkit.components.contracts import Arrays, Selector
from rbfkit.components.reducers.supervised import Supervised, build_class_indicators
from rbfkit.numerics.arrays import Array, Matrix
from rbfkit.settings import Search


class InformationGain(Supervised, Selector):
    """Keeps the features that are individually most informative of the class. It detects any trend.

    A feature's score is the information gain of its bins, in bits, averaged over tasks (You, Wu, Lee and
    Liu, 2019, section 3.1.3). `fit` returns `order` and `scores`, each of shape (features,).

    Parameters
    ----------
    n_features : int or None, default=None
        The number of features to keep. If None, `theta` decides.
    theta : float, default=0.9
        The fraction of the total gain that the selected features must reach.
    bins : int, default=8
        The maximum number of equal-frequency bins per feature.
    multilabel : {"binary_relevance", "label_powerset"}, default="binary_relevance"
        See `Supervised`.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import InformationGain
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 4))
    >>> Y = np.column_stack([X[:, 2] < 0, X[:, 2] >= 0])
    >>> InformationGain(theta=0.8).select_indices(InformationGain().fit(X, Y, rng))
    array([2])
    """

    name = "information_gain"

    theta: Annotated[float, Field(ge=0, le=1), Search(0.5, 1)] = 0.9
    """The fraction of the total gain to keep, unless `n_features` is set."""
    bins: Annotated[int, Field(ge=2, le=256), Search(3, 16)] = 8
    """A feature with more distinct values than this is cut into this many equal-frequency bins."""

    def fit(self, X: Matrix, Y: Array, rng: Generator) -> Arrays:
        tasks = self.tasks(Y)
        indicators = build_class_indicators(tasks)
        codes = np.column_stack([self._discretize_column(column) for column in X.T])
        # rows × gain = Σ n_cb log n_cb − Σ n_b log n_b − Σ n_c log n_c + n log n, summed over the tasks
        class_sizes = indicators.sum(axis=1)
        xlogy = scipy.special.xlogy
        class_entropy = tasks.shape[1] * xlogy(len(X), len(X)) - xlogy(class_sizes, class_sizes).sum()
        gains = np.full(X.shape[1], class_entropy)
        for code in range(self.bins):
            in_bin = (codes == code).astype(np.float64)
            joint_sizes, bin_sizes = indicators @ in_bin, in_bin.sum(axis=0)
            bin_terms = tasks.shape[1] * xlogy(bin_sizes, bin_sizes)
            gains += xlogy(joint_sizes, joint_sizes).sum(axis=0) - bin_terms
        scores = np.maximum(gains / tasks.size / np.log(2), 0).round(12)
        return {"order": np.argsort(-scores, kind="stable"), "scores": scores}

    def _discretize_column(self, column: Array) -> Array:
        ordered = np.sort(column)
        edges = ordered[:-1][ordered[1:] > ordered[:-1]]
        if len(edges) >= self.bins:
            quantiles = ordered[np.arange(1, self.bins) * len(ordered) // self.bins - 1]
            edges = np.minimum(quantiles, edges[-1])  # an edge at the maximum would separate no rows
        return np.searchsorted(edges, column).astype(np.uint8)

    def compute_default_count(self, fitted: Arrays) -> int:
        cumulative = np.cumsum(fitted["scores"][fitted["order"]])
        return int(np.searchsorted(cumulative, self.theta * cumulative[-1])) + 1

    def shared(self) -> Self:
        return self.replace(n_features=None, theta=1)
