"""Contract checks for a basis function."""

from typing import get_args

import numpy as np
from scipy.spatial.distance import cdist

from rbfkit.components.contracts import Basis
from rbfkit.network.nodes import Distance
from rbfkit.numerics.arrays import Array
from rbfkit.registry.checked_calls import check_array
from rbfkit.testing.call_checks import CallChecker, check_calls, is_close
from rbfkit.testing.sample_datasets import make_rng

TYPICAL_R2 = np.geomspace(0.011, 23, 24).reshape(6, 4)


def check_basis(basis: Basis) -> None:
    # Only refinement uses float32, and its training rows are never as distant as a new row may be.
    cases = {
        "for ordinary distances": TYPICAL_R2,
        "for a row on a center, where r2 is 0": np.array([[0, 1e-30, 1e-9, 1]]),
        "for r2 in float32, as refinement passes it": np.array([[0, 1e-9, 1, 1e3, 1e9]], np.float32),
    }
    for scenario, r2 in cases.items():
        with check_calls(basis, scenario) as checker:
            check_array(basis, "its slope", checker.run("slope", r2, _evaluate_basis(checker, r2)), *r2.shape)
    with check_calls(basis, "for a row far from every center, where r2 is up to 1e200") as checker:
        _evaluate_basis(checker, np.array([[1e6, 1e30, 1e200]]))
    with check_calls(basis, "for ordinary distances") as checker:
        values = _evaluate_basis(checker, TYPICAL_R2)
        checker.check_rowwise("__call__", TYPICAL_R2, values)
        checker.require(
            is_close(_evaluate_basis(checker, TYPICAL_R2[:, 1:2]), values[:, 1:2]),
            "one node's output depends on the other nodes. Evaluate `r2` elementwise.",
        )
        if type(basis).slope is not Basis.slope:
            _check_slope(checker, values)
    with check_calls(basis, f"with `definite = {basis.definite!r}`") as checker:
        names = get_args(Distance.__value__)
        checker.require(set(basis.definite) <= set(names), f"`definite` must be a tuple of names in {names}.")
        for distance in basis.definite:
            _check_positive_definite(checker, distance)


def _evaluate_basis(checker: CallChecker, r2: Array) -> Array:
    return np.asarray(check_array(checker.component, "its outputs", checker.run("__call__", r2), *r2.shape))


def _check_slope(checker: CallChecker, values: Array) -> None:
    step = 1e-6 * TYPICAL_R2
    difference = _evaluate_basis(checker, TYPICAL_R2 + step) - _evaluate_basis(checker, TYPICAL_R2 - step)
    expected = difference / (2 * step)
    actual = checker.run("slope", TYPICAL_R2, values)
    excess = np.abs(actual - expected) - 1e-2 * np.abs(expected) - 1e-4 * np.abs(expected).max()
    worst = excess.argmax()
    checker.require(
        excess.max() <= 0,
        f"`slope` gives {actual.flat[worst]:.4g} at r2 = {TYPICAL_R2.flat[worst]:.4g}, where the derivative "
        f"in r2 (not in r) is {expected.flat[worst]:.4g}. Fix it, or remove it to use finite differences.",
    )


def _check_positive_definite(checker: CallChecker, distance: str) -> None:
    rng = make_rng()
    for dimension in (1, 3, 10, 40):
        points = rng.normal(size=(100, dimension))
        r2 = cdist(points, points, "cityblock" if distance == "manhattan" else distance) ** 2
        for width in (0.3, 1, 3):
            eigenvalues = np.linalg.eigvalsh(_evaluate_basis(checker, r2 / (r2.mean() * width**2)))
            checker.require(
                eigenvalues[0] >= -1e-8 * np.abs(eigenvalues).max(),
                f"its Gram matrix in {dimension} dimensions has the eigenvalue {eigenvalues[0]:.3g}, "
                f"so it is not positive definite in every dimension. Remove {distance!r} from `definite`.",
            )
