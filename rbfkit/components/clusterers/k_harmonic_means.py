"""K-harmonic means: q_ik = d_ik^(−p−2) / (Σ_j d_ij^(−p))², which minimizes Σ_i 1 / Σ_j d_ij^(−p)."""

from typing import Annotated

import numpy as np
from pydantic import Field

from rbfkit.components.clusterers.iterative import SoftClusterer
from rbfkit.numerics.arrays import Array
from rbfkit.settings import Search


class KHarmonicMeans(SoftClusterer):
    """Rows far from every center get the most weight. Choose it when centers start at random.

    This is k-harmonic means (Zhang, 2001), which Zainuddin and Lye apply to RBF networks. It also has the
    settings `per_class`, `init`, `iterations` and `rows_per_center` of `KMeans`.

    Parameters
    ----------
    p : float, default=2.8
        The exponent of the distance in the harmonic mean, at least 2.
    tolerance : float, default=1e-6
        The step at which iteration stops, in units of the rows' root mean square radius.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import KHarmonicMeans
    >>> X = np.array([[0.0], [1.0], [10.0]])
    >>> KHarmonicMeans().fit(X, np.ones((3, 1), bool), 1, np.random.default_rng(0))["centers"].round(3)
    array([[4.331]])
    """

    name = "k_harmonic_means"

    p: Annotated[float, Field(ge=2, le=8), Search(2, 3.5)] = 2.8
    """The power of the distance in the harmonic mean."""

    def compute_weights(self, ratios: Array, min_d2: Array) -> tuple[Array, float]:
        powers = np.log(ratios)  # NumPy's exp and log together are faster than its power
        powers *= self.p / 2
        np.exp(powers, out=powers)
        total = powers.sum(axis=0)
        cost = min_d2 ** (self.p / 2) / total
        powers *= ratios
        powers *= cost / (min_d2 * total)  # restores d_min^(p−2), which dividing by d_min removed
        return powers, float(cost.sum(dtype=np.float64))
