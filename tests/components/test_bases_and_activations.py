"""Bases, activations and calibration."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.datasets import make_classification
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss

import rbfkit
from rbfkit.numerics.exponential import use_compiled_decay

R = np.array([0.0, 0.3, 1.0, 2.5])
FORMULAS = {
    rbfkit.Gaussian: np.exp(-(R**2)),
    rbfkit.Laplacian: np.exp(-R),
    rbfkit.Multiquadric: np.sqrt(1 + R**2),
    rbfkit.InverseMultiquadric: 1 / np.sqrt(1 + R**2),
    rbfkit.ThinPlate: np.array([0, *(R[1:] ** 2 * np.log(R[1:]))]),
}


@pytest.mark.parametrize("component_type", FORMULAS)
def test_basis_and_slope_match_formula(component_type):
    basis, r2 = component_type(), R[1:] ** 2
    np.testing.assert_allclose(basis(R**2), FORMULAS[component_type])
    finite_difference = (basis(r2 + 1e-6) - basis(r2 - 1e-6)) / 2e-6
    np.testing.assert_allclose(basis.slope(r2, basis(r2)), finite_difference, rtol=1e-4)
    np.testing.assert_allclose(rbfkit.Basis.slope(basis, r2, basis(r2)), finite_difference, rtol=1e-3)


def test_compiled_exponential_matches_numpy_within_rounding():
    r2 = np.concatenate([[0, 1e300, np.inf], np.geomspace(1e-20, 400, 50_000)])
    expected = rbfkit.Gaussian()(r2)
    with use_compiled_decay(True):
        actual = rbfkit.Gaussian()(r2)
    assert actual[0] == 1 and not np.array_equal(actual, expected)
    assert (np.abs(actual / expected - 1) <= np.finfo(float).eps * (3 + r2.clip(0, 300))).all()
    np.testing.assert_array_equal(rbfkit.Gaussian()(r2), expected)


def test_compet_recovers_softmax_temperature():
    rng = np.random.default_rng(0)
    outputs = rng.normal(size=(20_000, 4))
    Y = rng.multinomial(1, softmax(1.7 * outputs, axis=1)).astype(bool)
    assert rbfkit.Compet().fit(outputs, Y, np.ones(len(Y)))["sharpness"] == pytest.approx(1.7, rel=0.03)


def test_sigmoid_recovers_slope_and_intercept_per_label():
    rng = np.random.default_rng(0)
    outputs, slopes, intercepts = rng.normal(size=(20_000, 3)), [1, 2, 4], [-2, 0, 1]
    fitted = rbfkit.Sigmoid().fit(
        outputs, rng.random(outputs.shape) < expit(outputs * slopes + intercepts), np.ones(20_000)
    )
    np.testing.assert_allclose([fitted["slope"], fitted["intercept"]], [slopes, intercepts], atol=0.15)


def test_sigmoid_learns_mutually_exclusive_labels():
    rng = np.random.default_rng(0)
    Y = np.eye(4, dtype=bool)[rng.integers(4, size=4000)]
    outputs = 2.0 * Y - 1 + rng.normal(size=Y.shape) + rng.normal(size=(4000, 1))
    fitted = rbfkit.Sigmoid().fit(outputs[:2000], Y[:2000], np.ones(2000))
    error_rate = np.mean(rbfkit.Sigmoid().decide(outputs[2000:], fitted) != Y[2000:])
    assert error_rate < 0.7 * min(
        np.mean((outputs >= threshold) != Y) for threshold in np.linspace(-1, 2, 13)
    )


def test_hardlims_is_positive_from_zero_inclusive():
    outputs = np.array([[0.0, -1e-9, 2], [-1, -1, -1]])
    assert rbfkit.Hardlims().decide(outputs, {}).tolist() == [[True, False, True], [False] * 3]


@pytest.mark.parametrize("component_type", [rbfkit.Compet, rbfkit.Hardlims, rbfkit.Softmax, rbfkit.Sigmoid])
def test_probabilities_stay_in_open_interval_on_separable_data(component_type):
    Y = np.eye(3, dtype=bool)[np.arange(30) % 3]
    fitted = component_type().fit(2.0 * Y - 1, Y, np.ones(30))
    p = component_type().probabilities(np.array([[1e12, -1e12, 0], [1, -1, -1]]), fitted)
    assert ((p > 0) & (p < 1)).all()
    assert p[1, 0] > 0.8


def test_softmax_is_calibrated_when_network_overfits():
    X, y = make_classification(1500, 30, n_informative=3, flip_y=0.3, random_state=0)
    spec = {"reducers": [{"name": "learned_metric", "rounds": 4}], "refine": 300, "decay": 0.001}
    losses = {}
    for name in ("compet", "softmax"):
        estimator = rbfkit.RBFClassifier(spec | {"activation": name}, random_state=0).fit(X[:300], y[:300])
        losses[name] = log_loss(y[300:], estimator.predict_proba(X[300:]))
    assert losses["softmax"] < min(np.log(2), 0.7 * losses["compet"])


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("metric", ["f1_macro", "balanced_accuracy"])
def test_metric_tuning_improves_decisions_without_changing_probabilities(metric, multilabel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    scores = X + rng.logistic(size=X.shape) - 3
    y = (scores > 0).astype(int) if multilabel else np.column_stack([0 * X[:, 0], scores]).argmax(axis=1)

    def compute_metric(predicted):
        if metric == "f1_macro":
            return f1_score(y[1500:], predicted, average="macro")
        return balanced_accuracy_score(y[1500:].ravel(), predicted.ravel())

    untuned, tuned = (
        rbfkit.RBFClassifier(
            {"activation": {"name": "sigmoid" if multilabel else "softmax", "maximize": objective}},
            random_state=0,
        ).fit(X[:1500], y[:1500])
        for objective in ("accuracy", metric)
    )
    assert compute_metric(tuned.predict(X[1500:])) > compute_metric(untuned.predict(X[1500:])) + 0.04
    p = untuned.predict_proba(X)
    np.testing.assert_array_equal(tuned.predict_proba(X), p)
    np.testing.assert_array_equal(untuned.predict(X), p >= 0.5 if multilabel else p.argmax(axis=1))
