"""The interface of a solver, with its input and its result."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from rbfkit.gp.kernel import Kernel
from rbfkit.network.design import DesignMatrix
from rbfkit.network.sufficient_statistics import SufficientStatistics
from rbfkit.network.terms import Term
from rbfkit.numerics.arrays import Array, Matrix
from rbfkit.training.context import FitContext
from rbfkit.training.spec import NetworkSpec


@dataclass(frozen=True)
class SolverInput:
    spec: NetworkSpec
    design: DesignMatrix  # of the training rows
    targets: Array  # (rows, outputs), encoded by the task
    context: FitContext
    key: str  # the cache key of the design and the targets
    kernel: Kernel | None = None  # the terms' kernel, if it was learned

    @property
    def row_weights(self) -> Array:
        return self.context.train.row_weights

    def get_factorization[Result](self, factorize: Callable[[], Result]) -> Result:
        """Return `factorize()`, cached if `ridge` is a number, since trials can then differ in it alone."""
        if self.spec.ridge == "auto":
            return factorize()
        return self.context.run_cached(f"{self.key}/{self.spec.penalty}", factorize)


@dataclass(frozen=True)
class Prior:
    """The Gaussian prior and the noise under which a solver's weights are the most probable ones."""

    ridge: float  # the penalty on the radial weights, where a row of weight 1 has a squared error of 1
    linear_ridge: float
    is_norm: bool = False  # whether the radial penalty is the function's norm, and not the weights'
    amplitudes: Array | None = None  # of layers that share their weights
    bias_precision: float = 0.0  # in the units of `amplitudes`, as is `group_variance`
    group_variance: float = 0.0
    noise_variances: Array | None = None  # (outputs,), of a row of weight 1, if the solver has learned them
    row_weights: Array | None = None  # if the likelihood has reweighted the rows


@dataclass(frozen=True)
class Solution:
    terms: tuple[Term, ...]
    weights: Array  # (design columns, outputs)
    bias: Array
    prior: Prior
    compute_statistics: Callable[[], SufficientStatistics]  # called only for a final model
    leverage: float = 0.0  # the effective degrees of freedom per row
    compute_outputs: Callable[[Matrix], Array] | None = None  # a fast path for held-out rows


class Solver(ABC):
    ignored_reason: ClassVar[str] = "without `refine`"  # completes the note "`setting: value` is not used"
    ignored_settings: ClassVar[tuple[str, ...]] = ("decay",)

    @abstractmethod
    def can_solve(self, problem: SolverInput) -> bool: ...

    @abstractmethod
    def solve(self, problem: SolverInput) -> Solution: ...
