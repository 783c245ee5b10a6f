"""The fitting of the steps that follow the encoders.

To add a scaler, write its fitting function in a new module and list it here. A new `Step` that it returns
belongs in that module too: its `part_type` and `exported` give it storage and export.
"""

from collections.abc import Callable
from typing import Literal

from rbfkit.numerics.arrays import Matrix
from rbfkit.numerics.steps import Step
from rbfkit.preprocessing.transforms import extrapolation, logarithm, quantile, scale  # noqa: F401  # each has a step

# Each takes the encoded rows and the number of continuous features, and leaves the indicators unchanged.
SCALERS: dict[str, Callable[[Matrix, int], Step | None]] = {
    "standard": scale.fit_standard_scaler,
    "minmax": scale.fit_minmax_scaler,
    "quantile": quantile.fit_quantile_scaler,
    "none": lambda X, continuous_count: None,
}
type Scaling = Literal[*SCALERS]  # type: ignore[valid-type]
