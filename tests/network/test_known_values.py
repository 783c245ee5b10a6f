"""Known parameters and outputs of networks with self-constructing clustering (SCC)."""

import numpy as np
from sklearn.datasets import load_iris

import rbfkit


def make_scc_classifier(rho, v0):
    spec = rbfkit.NetworkSpec(scale="none", clusterer=rbfkit.SCC(rho=rho, v0=v0), spread="cluster", ridge=0)
    return rbfkit.RBFClassifier(spec, random_state=0)


def test_scc_network_reproduces_published_example():
    x1 = [0.30, 0.70, 0.50, 0.35, 0.19, 0.78, 0.62, 0.24, 0.29, 0.40, 0.28, 0.24]
    x2 = [0.60, 0.35, 0.52, 0.38, 0.89, 0.20, 0.25, 0.81, 0.89, 0.65, 0.48, 0.89]
    classifier = make_scc_classifier(0, 0.001).fit(
        np.column_stack([x1, x2]), [1, 2, 1, 1, 3, 2, 2, 3, 3, 1, 1, 3]
    )
    tolerances = {"atol": 6e-5, "rtol": 0}
    np.testing.assert_allclose(
        classifier.centers_, [[0.366, 0.526], [0.70, 0.2667], [0.24, 0.87]], **tolerances
    )
    np.testing.assert_allclose(
        classifier.spreads_, [[0.0892, 0.1063], [0.081, 0.0774], [0.0418, 0.041]], **tolerances
    )
    np.testing.assert_allclose(classifier.bias_, [-0.4205, -0.8462, 0.2666], **tolerances)
    expected_weights = [[5.2052, -1.9008, -1.0529], [-0.5638, 6.0551, -0.2795], [-4.6414, -4.1543, 1.3324]]
    np.testing.assert_allclose(classifier.weights_.T, expected_weights, **tolerances)
    np.testing.assert_allclose(
        classifier.decision_function([[0.4, 0.5]]), [[3.8193, -1.3054, -3.5139]], **tolerances
    )


def test_scc_network_reproduces_known_iris_outputs():
    X, y = load_iris(return_X_y=True)
    X[[34, 37]] = [4.9, 3.1, 1.5, 0.1]  # the UCI values; scikit-learn has Fisher's
    classifier = make_scc_classifier(0.1, 0.5).fit(X, y)
    assert classifier.n_hidden_nodes_ == 10
    np.testing.assert_allclose(
        classifier.decision_function(X[:1]), [[1.28031, -1.13714, -1.14317]], atol=6e-6
    )
