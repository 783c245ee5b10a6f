"""Contract checks for a reducer."""

import numpy as np

from rbfkit.components.contracts import Arrays, Projection, Reducer, Selector
from rbfkit.numerics.arrays import Array, Matrix
from rbfkit.registry.checked_calls import call_component, check_array
from rbfkit.testing.call_checks import CallChecker, check_calls, check_sparse_input, is_close
from rbfkit.testing.sample_datasets import SampleDataset, get_sample_datasets, make_rng


def check_reducer(reducer: Reducer) -> None:
    for index, sample in enumerate(get_sample_datasets()):
        with check_calls(reducer, sample.scenario) as checker:
            fitted, reduced = _run_reducer(checker, reducer, sample.X, sample.Y)
            checker.check_rowwise("transform", sample.X, reduced, fitted)
            if index == 0:
                _check_stateless(checker, sample, fitted, reduced)
            if index < 2:
                _check_shared(checker, reducer, sample, reduced)
    if reducer.sparse:
        check_sparse_input(reducer, lambda checker, X, Y: _run_reducer(checker, reducer, X, Y)[1])


def _run_reducer(checker: CallChecker, reducer: Reducer, X: Matrix, Y: Array) -> tuple[Arrays, Matrix]:
    """Return the results of `fit` and `transform`, after checking their shapes and values."""
    row_count, feature_count = X.shape
    fitted = checker.run("fit", X, Y, make_rng())
    if isinstance(reducer, Selector):
        order = check_array(reducer, "`order`", fitted.get("order"), None)
        checker.require(
            order.dtype.kind in "iu" and len(set(order) & set(range(feature_count))) == len(order),
            "`order` must contain distinct indices of features, such as `np.argsort(-scores)`.",
        )
    if isinstance(reducer, Projection):
        check_array(reducer, "`directions`", fitted.get("directions"), feature_count, None)
    reduced = check_array(reducer, "the new features", checker.run("transform", X, fitted), row_count, None)
    checker.require(
        reduced.shape[1] <= (reducer.n_features or np.inf),
        f"`transform` returned {reduced.shape[1]} features. Keep at most `n_features`.",
    )
    return fitted, reduced


def _check_stateless(checker: CallChecker, sample: SampleDataset, fitted: Arrays, reduced: Matrix) -> None:
    checker.run("fit", sample.X[:30, ::-1] * 2 + 1, sample.Y[:30], make_rng())
    checker.require(
        is_close(checker.run("transform", sample.X, fitted), reduced),
        "`transform` changed after a `fit` on other rows. Return all its state from `fit`: only "
        "the returned arrays are saved.",
    )


def _check_shared(checker: CallChecker, reducer: Reducer, sample: SampleDataset, reduced: Matrix) -> None:
    shared = call_component(reducer, reducer.shared)
    checker.require(isinstance(shared, Reducer), "`shared` must return a reducer: use `self.replace(...)`.")
    if shared != reducer:
        fitted = CallChecker(shared, checker.scenario).run("fit", sample.X, sample.Y, make_rng())
        checker.require(
            is_close(checker.run("transform", sample.X, fitted), reduced),
            f"`shared()` returned {shared!r}, whose `fit` gives different features. Make `shared` "
            "reset only the settings that `fit` does not read.",
        )
