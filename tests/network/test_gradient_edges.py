"""At the edge of the training range, `gradient` is the one-sided slope from inside."""

import numpy as np
import pytest

import rbfkit

STEP = 1e-5
SPECS = {
    "ramps": {"expand": True},
    "quantile": {"scale": "quantile"},
    "manhattan": {"distance": "manhattan", "clusterer": "random", "hidden_nodes": 40},
}


def make_grid():
    """Return (X, y) on a grid whose values are inexact in binary, so that scaling rounds them."""
    X = np.array(np.meshgrid(*[np.linspace(0.1, 2.3, 6)] * 3)).reshape(3, -1).T
    return X, 2 * X[:, 0] + X[:, 1] ** 2 - X[:, 2]


def compute_one_sided_slopes(regressor, row, direction):
    return (regressor.predict(row + direction * STEP * np.eye(3)) - regressor.predict([row])) / (
        direction * STEP
    )


@pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)
def test_gradient_at_range_edges_is_the_inside_slope(spec):
    X, y = make_grid()
    regressor = rbfkit.RBFRegressor({"hidden_nodes": 12} | spec, random_state=0).fit(X, y)
    for row, direction in [(X.max(axis=0), -1), (X.min(axis=0), 1)]:
        assert regressor.gradient([row])[0] == pytest.approx(
            compute_one_sided_slopes(regressor, row, direction), abs=1e-2
        )


def test_gradient_at_interior_knots_is_the_right_slope():
    X, y = make_grid()
    regressor = rbfkit.RBFRegressor({"hidden_nodes": 12, "expand": True}, random_state=0).fit(X, y)
    for knot in np.unique(X)[1:-1]:
        row = np.full(3, knot)
        assert regressor.gradient([row])[0] == pytest.approx(
            compute_one_sided_slopes(regressor, row, 1), abs=1e-2
        )


@pytest.mark.filterwarnings("ignore:Some cells lie far")
def test_gradient_at_clipping_bound_is_the_inside_slope_and_zero_beyond():
    X, y = make_grid()
    row = X.max(axis=0)
    X[np.argmax(X[:, 0]), 0] = 1e6
    regressor = rbfkit.RBFRegressor({"hidden_nodes": 12, "expand": True}, random_state=0).fit(X, y)
    assert regressor.model_.networks[0].encoder.numeric.bounds[1, 0] == row[0]
    assert regressor.gradient([row])[0] == pytest.approx(
        compute_one_sided_slopes(regressor, row, -1), abs=1e-2
    )
    assert regressor.gradient([row + 0.1])[0, 0] == 0


def test_gradient_of_small_model_at_range_edges_is_the_inside_slope():
    X, y = make_grid()
    teacher = rbfkit.RBFRegressor({"hidden_nodes": 20, "expand": True}, random_state=0).fit(X, y)
    student = teacher.distill(X, 8)
    for row, direction in [(X.max(axis=0), -1), (X.min(axis=0), 1)]:
        expected = compute_one_sided_slopes(student, row, direction)
        assert student.gradient([row])[0] == pytest.approx(expected, abs=1e-2)
