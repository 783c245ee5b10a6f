"""The base of a classifier's activation layer and a regressor's link layer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from rbfkit.components.contracts import Arrays
from rbfkit.numerics.arrays import Array

LOGITS_PER_OUTPUT = 4.0  # typical of least squares on ±1, so refined and other networks can be averaged
SHIFT_KEY = "shift"  # the name of a fitted array that is added to the raw outputs


@dataclass(frozen=True)
class OutputLayer(ABC):
    """Maps raw outputs, (rows, outputs), to the parts of a prediction."""

    fitted: Arrays
    prediction_parts: ClassVar[tuple[str, ...]]

    @property
    @abstractmethod
    def needs_held_out(self) -> bool:
        """Whether `fit` requires outputs for rows that the networks were not fitted to."""

    @abstractmethod
    def fit(self, outputs: Array, Y: Array, weights: Array) -> Arrays: ...

    @abstractmethod
    def predict_part(self, part: str, outputs: Array) -> Array: ...

    @property
    def inverse_temperature(self) -> float:
        """The approximate number of logits per unit of raw output."""
        return float(np.mean(self.fitted.get("sharpness", LOGITS_PER_OUTPUT)))

    def apply_inverse_link(self, raw: Array, outputs: Array) -> Array:
        """Map `raw`, (rows, ...), to the scale of contributions. `outputs` has each row's output index."""
        return raw

    def calibrate(self, outputs: Array, Y: Array, weights: Array) -> Self:
        return replace(self, fitted=self.fit(outputs, Y, weights))

    def split_shift(self) -> tuple[Self, Array | float]:
        """Return the layer without its shift, and the shift.

        Moving the shift into the bias keeps the raw outputs consistent with the decisions.
        """
        fitted = {name: array for name, array in self.fitted.items() if name != SHIFT_KEY}
        return replace(self, fitted=fitted), self.fitted.get(SHIFT_KEY, 0.0)
