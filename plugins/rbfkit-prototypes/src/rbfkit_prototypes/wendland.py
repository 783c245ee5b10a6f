"""The compactly supported functions of Wendland (1995).

Each is (1 − t)₊^(l + k) times a polynomial of degree k, for l = ⌊dimension / 2⌋ + k + 1.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

import rbfkit
from rbfkit import Array

RADIUS = 3  # in spreads; the default function then approximates exp(−r²) near the center


class Wendland(rbfkit.Basis):
    """Exactly 0 beyond three spreads. Choose it when a node must not affect distant rows."""

    # It is positive definite only up to `dimension` features, so it declares no `definite`.
    name = "wendland"

    smoothness: Literal[0, 1, 2] = 1
    """The function has twice this many continuous derivatives."""
    dimension: Annotated[int, Field(ge=1, le=1000), rbfkit.Search(1, 16, log=True)] = 3
    """The maximum feature count for which it is positive definite. A higher one makes it decay faster."""

    def __call__(self, r2: Array) -> Array:
        return np.asarray(self.exported(r2))

    def exported(self, r2: rbfkit.Traced) -> rbfkit.Traced:
        t = np.minimum(np.sqrt(r2) / RADIUS, 1)
        power = self.dimension // 2 + 2 * self.smoothness + 1
        linear = power if self.smoothness else 0
        square = (power**2 - 1) / 3 if self.smoothness == 2 else 0
        return (1 - t) ** power * (1 + t * (linear + t * square))
