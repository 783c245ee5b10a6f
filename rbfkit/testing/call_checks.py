"""Calls of a component's methods, checked for determinism, numeric warnings and modified arguments."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from rbfkit.components.contracts import Arrays, Component
from rbfkit.numerics.arrays import Array, Matrix, issparse, to_dense
from rbfkit.registry.checked_calls import ComponentError, call_component, fit_component
from rbfkit.testing.sample_datasets import get_sample_datasets
from rbfkit.warning_filters import preserve_warning_filters


class ContractError(AssertionError):
    """A component violates the contract of its base class."""


@dataclass(frozen=True)
class CallChecker:
    """Runs the methods of `component`, and names `scenario` in each `ContractError`."""

    component: Component
    scenario: str

    def require(self, condition: object, message: str) -> None:
        if not condition:
            raise ContractError(f"{self.component!r}, {self.scenario}: {message}")

    def run(self, method: str, *arguments: Any) -> Any:
        """Return the method's result, after checking that a second call with equal arguments repeats it."""
        result, repeated = (self._run_once(method, arguments) for _ in range(2))
        self.require(
            is_identical(result, repeated),
            f"two equal calls of `{method}` gave different results. Keep no state between calls, and draw "
            "random numbers only from the `rng` passed to `fit`.",
        )
        return result

    def _run_once(self, method: str, arguments: tuple[Any, ...]) -> Any:
        passed = copy.deepcopy(arguments)
        invoke: Callable[..., Any] = fit_component if method == "fit" else call_component
        with (
            preserve_warning_filters(),
            warnings.catch_warnings(record=True, action="always") as caught,
            np.errstate(all="warn", under="ignore"),
        ):
            result = invoke(self.component, getattr(self.component, method), *passed)
        for warning in caught:
            self.require(
                not issubclass(warning.category, RuntimeWarning),
                f"`{method}` emitted RuntimeWarning: {warning.message} ({warning.filename}, line "
                f"{warning.lineno}). Guard that step against zero, empty or huge values.",
            )
        for before, after in zip(arguments, passed, strict=True):
            self.require(
                isinstance(before, np.random.Generator) or is_identical(before, after),
                f"`{method}` wrote to an argument, which other trials share. Work on a copy.",
            )
        return result

    def check_rowwise(self, method: str, X: Matrix, expected: Matrix, *fitted: Arrays) -> None:
        """Check that `method` maps subsets of the rows of `X` to the same rows of `expected`."""
        hint = ", and return what is learned from all rows from `fit`" if fitted else ""
        for rows in (np.array([X.shape[0] - 1]), np.arange(X.shape[0])[::-2]):
            self.require(
                is_close(self.run(method, X[rows], *fitted), expected[rows]),
                f"the result of `{method}` for a row depends on other rows. Use only that row{hint}.",
            )


@contextmanager
def check_calls(component: Component, scenario: str) -> Iterator[CallChecker]:
    """Yield a `CallChecker`, and convert any `ComponentError` to a `ContractError`."""
    try:
        yield CallChecker(component, scenario)
    except ComponentError as error:
        raise ContractError(f"{component!r}, {scenario}: {error}") from error.__cause__


def is_identical(a: Any, b: Any) -> bool:
    if isinstance(a, Mapping):
        return a.keys() == b.keys() and all(is_identical(a[key], b[key]) for key in a)
    if issparse(a) or (isinstance(a, np.ndarray) and a.dtype.kind == "f"):
        return np.array_equal(to_dense(a), to_dense(b), equal_nan=True)
    return not isinstance(a, np.ndarray) or np.array_equal(a, b)


def is_close(a: Matrix, b: Matrix, tolerance: float = 1e-7) -> bool:
    """Return whether `a` equals `b` within `tolerance` times the largest absolute value of `b`."""
    x, y = (np.asarray(to_dense(matrix), float) for matrix in (a, b))
    return x.shape == y.shape and bool(np.abs(x - y).max() <= tolerance * np.abs(y).max())


def check_sparse_input(component: Component, compute: Callable[[CallChecker, Matrix, Array], Matrix]) -> None:
    """Check that `compute(checker, X, Y)` gives the same result for a CSR `X` as for a dense one."""
    sample = get_sample_datasets()[0]
    X = np.where(np.abs(sample.X) > 2, sample.X, 0)
    sparse_X = scipy.sparse.csr_array(X)
    with check_calls(component, "on sparse rows, which `sparse = True` accepts") as checker:
        checker.require(
            is_close(compute(checker, sparse_X, sample.Y), compute(checker, X, sample.Y), 1e-2),
            "its results differ between sparse and dense `X`. Make them equal, or remove `sparse = True`.",
        )
