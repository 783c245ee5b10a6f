"""The summary of its training rows from which a network can be updated without them."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from rbfkit.components.contracts import Arrays
from rbfkit.numerics.arrays import Array


@dataclass(frozen=True, kw_only=True)
class SufficientStatistics:
    """The loss on past rows plus the penalty, as |R W − P|², where W stacks the bias on the weights.

    For least squares that is exact up to a constant. Otherwise it is the Laplace approximation.
    In a small model R and P are empty between updates.
    """

    packed_factor: Array = field(default_factory=lambda: np.empty(0))  # R's upper triangle, row by row
    projected_targets: Array = field(default_factory=lambda: np.empty(0))  # P, (1 + columns, outputs)
    row_count: int
    weight_sum: float  # the sum of the rows' weights
    ridge: float | None = None  # if the penalty is only a ridge, which added nodes get too
    bias_shift: Array | float = 0.0  # what calibration, or the likelihood's mean offset, added to the bias
    noise_scales: Array | None = None  # (outputs,), of a Student-t likelihood, which reweights new rows
    amplitudes: Array | None = None  # of layers that share their weights, and so have one set of columns
    inverse_temperature: float | None = None  # from raw outputs to logits; None under least squares
    is_trend_first: bool = False  # whether the nodes fit the residuals of the bias and the linear term
    cluster_state: Arrays = field(default_factory=dict)  # what SCC needs to add nodes

    @property
    def cholesky_factor(self) -> Array:
        R = np.zeros((len(self.projected_targets),) * 2)
        R[np.triu_indices(len(R))] = self.packed_factor
        return R

    def with_system(self, R: Array, P: Array) -> Self:
        return replace(self, packed_factor=R[np.triu_indices(len(R))], projected_targets=P)

    def rescale_targets(self, scale: Array | float, offset: Array | float) -> Self:
        """Return the statistics for targets that are multiplied by `scale` and shifted by `offset`."""
        projected = self.projected_targets * scale
        projected[0] += self.packed_factor[0] * offset  # R's first column has no other entry
        rescaled = replace(self, projected_targets=projected)
        if self.noise_scales is None:
            return rescaled
        return replace(rescaled, bias_shift=self.bias_shift * scale, noise_scales=self.noise_scales * scale)
