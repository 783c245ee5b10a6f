"""Linear discriminant analysis: the directions G that maximize trace((GᵀS_bG)(GᵀS_tG)⁻¹)."""

from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from rbfkit.components.contracts import Arrays, Projection
from rbfkit.components.reducers.pca import compute_principal_axes, normalize_signs
from rbfkit.components.reducers.supervised import Supervised, build_class_indicators
from rbfkit.numerics.arrays import Array, Matrix
from rbfkit.settings import Search


class LDA(Supervised, Projection):
    """Projects on the directions that separate the class means. Choose it when classes are compact.

    This is Fisher's linear discriminant analysis, in the form of You, Wu, Lee and Liu (2019, section 3.2).
    There are at most classes − 1 directions per task, scaled to unit within-class variance.

    Parameters
    ----------
    n_features : int or None, default=None
        The number of directions to keep. If None, all.
    shrinkage : float, default=0.0
        The fraction of each feature's variance that is added to the total scatter matrix.
    multilabel : {"binary_relevance", "label_powerset"}, default="binary_relevance"
        See `Supervised`.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import LDA
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 4))
    >>> Y = np.column_stack([X[:, 2] < 0, X[:, 2] >= 0])
    >>> LDA().transform(X, LDA().fit(X, Y, rng)).shape
    (200, 1)
    """

    name = "lda"

    shrinkage: Annotated[float, Field(ge=0), Search(1e-4, 10, log=True)] = 0.0
    """Adds this fraction of each feature's variance to the scatter; it helps with few rows per feature."""

    def fit(self, X: Matrix, Y: Array, rng: Generator) -> Arrays:
        X, tasks = X - X.mean(axis=0), self.tasks(Y)
        deviations = X.std(axis=0)
        deviations[deviations == 0] = np.inf
        # Whitening S_t within its range handles collinear features, and more features than rows.
        variances, axes = compute_principal_axes(X / deviations)
        whitening = axes / np.sqrt(variances + self.shrinkage) / deviations[:, None]
        indicators = build_class_indicators(tasks)
        # S_b = MᵀM for these scaled class means M, averaged over the labels under binary relevance.
        means = (indicators @ X) @ whitening / np.sqrt(indicators.sum(axis=1) * tasks.size)[:, None]
        between, rotation = compute_principal_axes(means * np.sqrt(len(means)))
        count = min(np.count_nonzero(between > 1e-12), indicators.shape[0] - tasks.shape[1])
        if not count:  # the class means coincide
            return {"directions": whitening[:, :1]}
        # With more features than rows a class collapses to a point, and has no variance to scale by.
        within = np.maximum(1 - between[:count], 1e-3)
        return {"directions": normalize_signs(whitening @ rotation[:, :count] / np.sqrt(within), X)}
