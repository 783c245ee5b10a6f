"""Lloyd's k-means."""

from typing import Annotated

import numpy as np
from pydantic import Field

from rbfkit.components.clusterers.iterative import IterativeClusterer
from rbfkit.numerics.arrays import Array, Matrix
from rbfkit.numerics.distances import find_nearest_centers, sum_by_cluster

OVERRELAXATION_FACTOR = 1.8  # any factor below 2 still decreases the inertia; this one halves the iterations


class KMeans(IterativeClusterer):
    """Each center is the mean of the rows nearest to it. The fastest good choice, and the default.

    This is Lloyd's algorithm (Lloyd, 1982), seeded by greedy k-means++ (Arthur and Vassilvitskii, 2007).
    Large problems with a nonzero `tolerance` need no exact fixed point, so their steps are over-relaxed.

    Parameters
    ----------
    per_class : bool, default=False
        Whether training clusters each class separately.
    init : {"k-means++", "random"}, default="k-means++"
        How the initial centers are sampled from the rows.
    iterations : int, default=100
        The maximum number of updates.
    rows_per_center : int, default=100
        The rows are subsampled to the larger of 10,000 and this number times `n_nodes`.
    tolerance : float, default=0.005
        The relative decrease of the inertia at which iteration stops.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import KMeans
    >>> X = np.array([[0.0], [1.0], [10.0], [11.0]])
    >>> fitted = KMeans().fit(X, np.ones((4, 1), bool), 2, np.random.default_rng(0))
    >>> np.sort(fitted["centers"].ravel())
    array([ 0.5, 10.5])
    """

    name = "kmeans"

    tolerance: Annotated[float, Field(ge=0)] = 5e-3
    """Stop when an update lowers the sum of squared distances by less than this fraction."""

    def optimize_centers(self, X: Matrix, augmented: Matrix, centers: Array) -> Array:
        relaxation = OVERRELAXATION_FACTOR if self.tolerance and augmented.dtype == np.float32 else 1.0
        previous_inertia = np.inf
        for iteration in range(self.iterations):
            labels, inertia = find_nearest_centers(augmented, centers)
            sizes = np.bincount(labels, minlength=len(centers))
            nonempty = sizes > 0
            means = sum_by_cluster(X, labels, len(centers))[nonempty] / sizes[nonempty, None]
            step = means - centers[nonempty]
            inertia -= sizes[nonempty] @ np.einsum("ij,ij->i", step, step)  # the inertia about the means
            if not step.any() or (self.tolerance and previous_inertia - inertia <= self.tolerance * inertia):
                break
            previous_inertia = inertia
            centers = means + (relaxation - 1) * step if iteration else means
        return means
