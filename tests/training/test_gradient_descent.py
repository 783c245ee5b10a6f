"""Analytic gradients of the refinement objective, and warnings about unused solver settings."""

import numpy as np
import pytest
from helpers import reference_implementations as reference
from scipy.optimize import approx_fprime

import rbfkit
from rbfkit.numerics.distances import augment_rows
from rbfkit.registry.builtin import rbfkit_bases
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.multilabel import MultiLabel
from rbfkit.tasks.regression import Regression
from rbfkit.training.solvers.gradient_descent import RefinementObjective

SHAPES = {
    "centers": (4, 3), "feature": (3,), "node": (4, 1), "pair": (4, 3),
    "weights": (4, 2), "bias": (2,), "linear": (3, 2),
}  # fmt: skip


@pytest.mark.parametrize("basis", rbfkit_bases())
@pytest.mark.parametrize(
    "task", [Multiclass((), ()), MultiLabel((), ()), Regression(())], ids=lambda t: t.name
)
def test_gradients_agree_with_finite_differences(task, basis):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(9, 3)), rng.dirichlet(np.ones(9))
    targets = 2 * np.eye(2)[:, np.arange(9) % 2] - 1
    parameters = {name: 0.3 * rng.normal(size=shape) for name, shape in SHAPES.items()}
    objective = RefinementObjective(task, basis(), rng.normal(size=(4, 3)) - 1, 0.2, 0.1)

    def compute_loss(flat_values, name):
        perturbed = parameters | {name: flat_values.reshape(SHAPES[name])}
        precisions = np.exp(
            objective.initial_log_precisions + perturbed["feature"] + perturbed["node"] + perturbed["pair"]
        )
        hidden = basis()((precisions * (X[:, None] - perturbed["centers"]) ** 2).sum(axis=2))
        logits = hidden @ perturbed["weights"] + X @ perturbed["linear"] + perturbed["bias"]
        penalty = 0.2 * (np.sum(perturbed["weights"] ** 2) + np.sum(perturbed["linear"] ** 2)) + 0.1 * np.sum(
            perturbed["pair"] ** 2
        )
        return weights @ task.compute_loss(logits.T, targets) + penalty / 2

    for name, gradient in objective.compute_gradients(
        parameters, (augment_rows(X, True), X[:, : len(parameters["linear"])]), targets, weights
    ).items():
        expected = approx_fprime(parameters[name].ravel(), compute_loss, 1e-7, name)
        np.testing.assert_allclose(gradient.ravel(), expected, atol=2e-5, err_msg=name)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"refine": 5, "ridge": 0.1}, "`ridge: 0.1` is not used with `refine`"),
        ({"refine": 5, "penalty": "norm"}, "`penalty: norm` is not used with `refine`"),
        ({"decay": 0.5}, "`decay: 0.5` is not used without `refine`"),
        ({"ridge": 0, "penalty": "norm"}, "`penalty: norm` is not used with `ridge: 0`"),
    ],
)
def test_unused_solver_setting_emits_warning(settings, message):
    with pytest.warns(rbfkit.RbfkitWarning, match=message):
        rbfkit.RBFClassifier(settings).fit(*reference.make_blob_arrays())
