"""Fuzzy c-means: q_ik = (d_ik^(−2/(m−1)) / Σ_j d_ij^(−2/(m−1)))^m."""

from typing import Annotated

import numpy as np
from pydantic import Field

from rbfkit.components.clusterers.iterative import SoftClusterer
from rbfkit.numerics.arrays import Array
from rbfkit.settings import Search


class FuzzyCMeans(SoftClusterer):
    """Every row contributes to every center. Choose it for overlapping clusters in a few features.

    This is fuzzy c-means (Bezdek, 1981). It also has the settings `per_class`, `init`, `iterations` and
    `rows_per_center` of `KMeans`.

    Parameters
    ----------
    m : float, default=2.0
        The fuzziness exponent, above 1.
    tolerance : float, default=1e-6
        The step at which iteration stops, in units of the rows' root mean square radius.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import FuzzyCMeans
    >>> X = np.array([[0.0], [1.0], [10.0], [11.0]])
    >>> fitted = FuzzyCMeans().fit(X, np.ones((4, 1), bool), 2, np.random.default_rng(0))
    >>> np.sort(fitted["centers"].ravel()).round(1)
    array([ 0.5, 10.5])
    """

    name = "fuzzy_cmeans"

    m: Annotated[float, Field(gt=1, le=10), Search(1.1, 3)] = 2.0
    """The fuzziness. Near 1 it is k-means; with many features, high values merge the centers."""

    def compute_weights(self, ratios: Array, min_d2: Array) -> tuple[Array, float]:
        if self.m != 2:
            ratios **= 1 / (self.m - 1)
        normalizers = 1 / ratios.sum(axis=0)
        ratios *= normalizers
        ratios **= self.m
        return ratios, float(np.sum(min_d2 * normalizers ** (self.m - 1), dtype=np.float64))
