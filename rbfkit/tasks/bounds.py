"""The bounds of regression targets, to which predictions and quantiles are clipped."""

from collections.abc import Sequence

import numpy as np
import scipy

from rbfkit.numerics.arrays import Array

type Bounds = tuple[float | None, float | None]  # the lower and the upper bound; None is unbounded

UNBOUNDED: Bounds = (None, None)
MIN_INFERENCE_ROWS = 50


def infer_bounds(y: Array) -> Bounds:
    """Return the lower bound 0 if none of at least `MIN_INFERENCE_ROWS` observed values is negative."""
    is_nonnegative = np.count_nonzero(y >= 0) >= MIN_INFERENCE_ROWS and not (y < 0).any()
    return (0.0, None) if is_nonnegative else UNBOUNDED


def to_limits(bounds: Sequence[Bounds | None]) -> Array:
    """Return `bounds` as (2, targets), with infinities for None. No bounds give one unbounded column."""
    limits = np.array([pair or UNBOUNDED for pair in bounds or [None]], float)
    return np.where(np.isnan(limits), [-np.inf, np.inf], limits).T


def mask_out_of_bounds(Y: Array, bounds: Sequence[Bounds | None]) -> Array:
    """Return (rows, targets): whether each value is outside its target's bounds."""
    low, high = to_limits(bounds)
    return np.asarray((low > Y) | (high < Y))


def fit_clipping_offset(predicted: Array, y: Array, weights: Array, low: float, high: float) -> float:
    """Return the offset to add to `predicted` before clipping, so that clipping does not bias its total.

    Adding a constant and clipping is the Euclidean projection onto the bounded predictions with a given
    total. The offset removes only as much of the change from clipping as the total of `y` confirms.
    """

    def compute_total(offset: float) -> float:
        return float(weights @ (predicted + offset).clip(low, high))

    clipped_total = compute_total(0)
    total = np.median([weights @ predicted, weights @ y, clipped_total])
    if total == clipped_total:
        return 0.0
    # At this offset, every prediction is beyond all of `y`.
    limit = y.min() - predicted.max() if total < clipped_total else y.max() - predicted.min()
    if (compute_total(limit) - total) * (clipped_total - total) >= 0:  # `y` is constant
        return 0.0
    tolerance = 1e-9 * np.ptp(y) + 1e-300
    return float(
        scipy.optimize.brentq(lambda x: compute_total(x) - total, 0, limit, xtol=tolerance, disp=False)
    )
