"""The built-in basis functions of r², the squared distance from a center in units of its spread."""

import numpy as np

from rbfkit.components.contracts import Basis, Traced
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.exponential import compute_decay

SLOPE_EPSILON = 1e-6  # added to r², so that the slope is finite at r = 0
MAX_MATERN_RADIUS = 50  # bounds the polynomial factor where the exponential factor is negligible
MAX_EXPORTED_DECAY = 60.0  # exp(−60) is negligible in a sum, and is not subnormal in float32


class Gaussian(Basis):
    """exp(−r²). The usual choice, and the best where decision boundaries are smooth.

    This is the basis of You, Wu, Lee and Liu (2019). The form exp(−d² / 2b²) has the spread √2 b.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Gaussian
    >>> Gaussian()(np.array([[0.0, 1.0, 4.0]])).round(3)
    array([[1.   , 0.368, 0.018]])
    """

    name = "gaussian"
    definite = ("euclidean",)

    def __call__(self, r2: Array) -> Array:
        return compute_decay(r2)

    def slope(self, r2: Array, value: Array) -> Array:
        return -value

    def exported(self, r2: Traced) -> Traced:
        return np.exp(-np.minimum(r2, MAX_EXPORTED_DECAY))


class Laplacian(Basis):
    """exp(−r). Sharp at the center and slow to decay: choose it for rough boundaries and skewed features.

    This is the Matérn kernel with ν = 1/2 (Rasmussen and Williams, 2006, section 4.2.1).

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Laplacian
    >>> Laplacian()(np.array([[0.0, 1.0, 4.0]])).round(3)
    array([[1.   , 0.368, 0.135]])
    """

    name = "laplacian"
    definite = ("euclidean", "manhattan")

    def __call__(self, r2: Array) -> Array:
        return compute_decay(np.sqrt(r2))

    def slope(self, r2: Array, value: Array) -> Array:
        return np.asarray(-0.5 * value / np.sqrt(r2 + SLOPE_EPSILON))

    def exported(self, r2: Traced) -> Traced:
        return np.exp(-np.minimum(np.sqrt(r2), MAX_EXPORTED_DECAY))


class Matern32(Basis):
    """(1 + √3 r) exp(−√3 r). Between the Laplacian and the Gaussian: choose it for measured data.

    This is the Matérn kernel with ν = 3/2 (Rasmussen and Williams, 2006, equation 4.17).

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Matern32
    >>> Matern32()(np.array([[0.0, 1.0, 4.0]])).round(3)
    array([[1.   , 0.483, 0.14 ]])
    """

    name = "matern32"
    definite = ("euclidean",)

    def __call__(self, r2: Array) -> Array:
        r = np.sqrt(3 * r2)
        values = compute_decay(r)
        values *= np.add(r, 1, out=r).clip(0, MAX_MATERN_RADIUS, out=r)
        return values

    def slope(self, r2: Array, value: Array) -> Array:
        return np.asarray(-1.5 * value / (1 + np.sqrt(3 * r2)))

    def exported(self, r2: Traced) -> Traced:
        r = np.minimum(np.sqrt(3 * r2), MAX_EXPORTED_DECAY)
        return (1 + r) * np.exp(-r)


class Matern52(Basis):
    """(1 + √5 r + 5 r² / 3) exp(−√5 r). Twice differentiable: choose it for smooth simulations.

    This is the Matérn kernel with ν = 5/2 (Rasmussen and Williams, 2006, equation 4.17).

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Matern52
    >>> Matern52()(np.array([[0.0, 1.0, 4.0]])).round(3)
    array([[1.   , 0.524, 0.139]])
    """

    name = "matern52"
    definite = ("euclidean",)

    def __call__(self, r2: Array) -> Array:
        r = np.sqrt(5 * r2).clip(0, MAX_MATERN_RADIUS)
        return np.asarray(compute_decay(r) * (1 + r * (1 + r / 3)))

    def slope(self, r2: Array, value: Array) -> Array:
        r = np.sqrt(5 * r2)
        return np.asarray(-5 / 6 * value * (1 + r) / (1 + r * (1 + r / 3)))

    def exported(self, r2: Traced) -> Traced:
        r = np.minimum(np.sqrt(5 * r2), MAX_EXPORTED_DECAY)
        return (1 + r * (1 + r / 3)) * np.exp(-r)


class Multiquadric(Basis):
    """√(1 + r²). Grows with distance, so it never vanishes: choose it when the width is unknown.

    This is the basis of Hardy (1971). It is not positive definite, so it excludes `penalty: norm`.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import Multiquadric
    >>> Multiquadric()(np.array([[0.0, 3.0, 8.0]]))
    array([[1., 2., 3.]])
    """

    name = "multiquadric"

    def __call__(self, r2: Array) -> Array:
        return np.asarray(np.sqrt(1 + r2))

    def slope(self, r2: Array, value: Array) -> Array:
        return 0.5 / value

    def exported(self, r2: Traced) -> Traced:
        return np.sqrt(1 + r2)


class InverseMultiquadric(Basis):
    """1 / √(1 + r²). Smooth with heavy tails: choose it when some rows are far from every center.

    It is positive definite in every dimension (Micchelli, 1986).

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import InverseMultiquadric
    >>> InverseMultiquadric()(np.array([[0.0, 3.0, 15.0]]))
    array([[1.  , 0.5 , 0.25]])
    """

    name = "inverse_multiquadric"
    definite = ("euclidean",)

    def __call__(self, r2: Array) -> Array:
        return np.asarray(1 / np.sqrt(1 + r2))

    def slope(self, r2: Array, value: Array) -> Array:
        return np.asarray(-0.5 * value * value * value)

    def exported(self, r2: Traced) -> Traced:
        return 1 / np.sqrt(1 + r2)


class ThinPlate(Basis):
    """r² log r. The spline of least bending energy: choose it for a few features and smooth functions.

    This is the thin-plate spline of Duchon (1977), with the limit 0 at r = 0. It is not positive definite,
    so it excludes `penalty: norm`.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import ThinPlate
    >>> ThinPlate()(np.array([[0.25, 1.0, 4.0]])).round(3)
    array([[-0.173,  0.   ,  2.773]])
    """

    name = "thin_plate"

    def __call__(self, r2: Array) -> Array:
        return np.asarray(0.5 * r2 * np.log(np.maximum(r2, np.finfo(r2.dtype).tiny)))

    def slope(self, r2: Array, value: Array) -> Array:
        return np.asarray(0.5 * (np.log(r2 + SLOPE_EPSILON) + 1))

    def exported(self, r2: Traced) -> Traced:
        return 0.5 * r2 * np.log(np.maximum(r2, 1e-30))  # the floor is representable in float32
