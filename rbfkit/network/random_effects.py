"""Effects that no training row has observed, and that therefore keep their prior variance.

The encoders map an unseen category to no feature, and ramps and ranks are constant past the range. So the
networks' own posteriors cannot represent these effects.
"""

from dataclasses import dataclass

import numpy as np

from rbfkit.components.contracts import Traced
from rbfkit.data.features import Features
from rbfkit.numerics.arrays import Array, to_dense
from rbfkit.preprocessing.encoders.target_mean import look_up_codes, look_up_traced_codes

MAX_STEPS = 1e6  # keeps a variance finite in float32


@dataclass(frozen=True)
class CategoryEffect:
    """The random effect of a column's category. A category that training lacked has its prior variance."""

    column: int
    is_unseen: Array  # (2 + categories, 1), indexed by the category code less `MISSING_CODE`
    variances: Array  # (outputs,)

    def mask_rows(self, features: Features) -> Array:
        """Return (rows, 1): whether a row's category is unseen."""
        return look_up_codes(features.get_codes(self.column), self.is_unseen)

    def compute_variances(self, features: Features) -> Array:
        """Return (rows, outputs)."""
        return np.asarray(self.mask_rows(features) * self.variances)

    def exported(self, values: Traced) -> Traced:
        return look_up_traced_codes(values[:, [self.column]], self.is_unseen * self.variances)


@dataclass(frozen=True)
class RangeEffect:
    """The departure of numeric columns' effects from a straight line, past their training ranges.

    At u `steps` from the range its variance is 2u² / (1 + u) times `variances`: the effect is smooth nearby
    and a random walk further out.
    """

    columns: Array
    column_range: Array  # (2, columns)
    steps: Array  # (columns,)
    variances: Array  # (columns, outputs): of the change in the outputs over one step within the range

    def compute_variances(self, features: Features) -> Array:
        """Return (rows, outputs)."""
        return np.asarray(self._compute_from_numbers(to_dense(features.values[:, self.columns])))

    def exported(self, values: Traced) -> Traced:
        return self._compute_from_numbers(values[:, self.columns])

    def _compute_from_numbers(self, numbers: Traced) -> Traced:
        low, high = self.column_range
        excess = np.where(np.isnan(numbers), 0, np.maximum(low - numbers, numbers - high))
        u = (excess / self.steps).clip(0, MAX_STEPS)
        return (2 * u * u / (1 + u)) @ self.variances


type RandomEffect = CategoryEffect | RangeEffect
