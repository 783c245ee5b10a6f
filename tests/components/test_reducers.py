"""Feature selectors and projections."""

import numpy as np
import pytest
import scipy.linalg
from helpers import reference_implementations as reference
from sklearn.decomposition import PCA
from sklearn.metrics import mutual_info_score

import rbfkit

SUPERVISED_SELECTORS = [rbfkit.Pearson, rbfkit.InformationGain, rbfkit.MutualInformation]


def fit_reducer(reducer, X, y):
    return reducer.fit(X, reference.encode_one_hot(y) if y.ndim == 1 else y, np.random.default_rng(0))


def test_pearson_score_is_maximum_correlation_over_classes():
    X, y = reference.make_blob_arrays(features=6, gap=0.5)
    expected = [max(abs(np.corrcoef(x, y == c)[0, 1]) for c in range(3)) for x in X.T]
    fitted = fit_reducer(rbfkit.Pearson(), X, y)
    np.testing.assert_allclose(fitted["scores"], expected)
    assert set(rbfkit.Pearson(threshold=0.3).select_indices(fitted)) == set(
        np.flatnonzero(np.array(expected) >= 0.3)
    )
    assert len(rbfkit.Pearson(threshold=1).select_indices(fitted)) == 1


def test_information_gain_matches_mutual_information():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    X = np.column_stack(
        [np.where(rng.random(300) < p, y, rng.integers(5, size=300)) for p in (0, 0.9, 0.5, 0.1)]
    )
    gains = np.array([mutual_info_score(x, y) / np.log(2) for x in X.T])
    fitted = fit_reducer(rbfkit.InformationGain(), X.astype(float), y)
    np.testing.assert_allclose(fitted["scores"], gains, atol=1e-9)
    gain_fraction = gains[1] / gains.sum()
    assert list(rbfkit.InformationGain(theta=gain_fraction - 0.01).select_indices(fitted)) == [1]
    assert list(rbfkit.InformationGain(theta=gain_fraction + 0.01).select_indices(fitted)) == [1, 2]


@pytest.mark.parametrize(("row_count", "feature_count"), [(2000, 500), (600, 6400)])
def test_mutual_information_selects_xor_pair(row_count, feature_count):
    X = np.random.default_rng(1).normal(size=(row_count, feature_count))
    y = (X[:, 17] > 0) ^ (X[:, 333] > 0)
    reducer = rbfkit.MutualInformation(n_features=2)
    assert set(reducer.select_indices(fit_reducer(reducer, X, y))) == {17, 333}


def test_mutual_information_prefers_complementary_to_redundant_feature():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 30))
    y = np.where(X[:, 0] > 0.6, 1, (X[:, 0] > 0) ^ (X[:, 5] > 0))
    X[:, 1] = X[:, 0] + 0.01 * rng.normal(size=600)
    assert set(fit_reducer(rbfkit.InformationGain(), X, y)["order"][:2]) != {0, 5}
    selected = set(
        rbfkit.MutualInformation(n_features=2).select_indices(fit_reducer(rbfkit.MutualInformation(), X, y))
    )
    assert selected in ({0, 5}, {1, 5})


@pytest.mark.parametrize("selector_type", SUPERVISED_SELECTORS)
@pytest.mark.parametrize("strategy", ["binary_relevance", "label_powerset"])
def test_multilabel_selection_finds_feature_of_each_label(selector_type, strategy):
    X = np.random.default_rng(0).normal(size=(400, 20))
    reducer = selector_type(n_features=3, multilabel=strategy)
    assert set(reducer.select_indices(fit_reducer(reducer, X, X[:, [3, 8, 15]] > 0.3))) == {3, 8, 15}


def compute_scatter_matrices(X, y):
    """Return the within-class and total scatter matrices, divided by the row count."""
    within = sum(np.cov(X[y == c].T, bias=True) * np.mean(y == c) for c in np.unique(y))
    return within, np.cov(X.T, bias=True)


def test_lda_solves_generalized_eigenproblem_with_unit_within_class_variance():
    X, y = reference.make_blob_arrays(120, 6, 4)
    G = fit_reducer(rbfkit.LDA(), X, y)["directions"]
    within, total = compute_scatter_matrices(X, y)
    eigenvalues = scipy.linalg.eigvalsh(total - within, total)[::-1][:3]
    assert G.shape == (6, 3)
    np.testing.assert_allclose(np.diag(G.T @ (total - within) @ G) / np.diag(G.T @ total @ G), eigenvalues)
    np.testing.assert_allclose(G.T @ within @ G, np.eye(3), atol=1e-9)


def test_lda_with_more_features_than_rows_classifies_new_rows():
    X, y = reference.make_blob_arrays(120, 2000, gap=0.5)
    estimator = rbfkit.RBFClassifier({"reducers": ["lda"], "hidden_nodes": 3}, random_state=0).fit(
        X[:60], y[:60]
    )
    assert estimator.centers_.shape[1] == 2
    assert estimator.score(X[60:], y[60:]) > 0.9


@pytest.mark.parametrize(
    ("X", "y", "direction_count"),
    [
        ([[0], [1], [1]], [0, 1, 1], 1),
        ([[0, 0], [1, 2], [2, 4], [3, 6], [5, 10], [7, 14]], [0, 0, 1, 1, 2, 2], 1),
        ([[0], [1], [0], [1]], [0, 0, 1, 1], 1),
    ],
)
def test_lda_output_dimension_is_capped_by_rank(X, y, direction_count):
    reducer = rbfkit.LDA(n_features=5)
    X = np.array(X, float)
    reduced = reducer.transform(X, fit_reducer(reducer, X, np.array(y)))
    assert reduced.shape == (len(X), direction_count)
    assert np.isfinite(reduced).all()


@pytest.mark.parametrize("strategy", ["binary_relevance", "label_powerset"])
def test_multilabel_lda_spans_informative_features(strategy):
    X = np.random.default_rng(0).normal(size=(2000, 8))
    G = fit_reducer(rbfkit.LDA(multilabel=strategy), X, X[:, :2] > 0)["directions"][:, :2]
    assert np.linalg.norm(G[2:]) < 0.15 * np.linalg.norm(G[:2])


@pytest.mark.parametrize("feature_count", [5, 200])
def test_pca_matches_scikit_learn(feature_count):
    X, y = reference.make_blob_arrays(60, feature_count)
    directions = fit_reducer(rbfkit.PCA(), X, y)["directions"][:, :2]
    np.testing.assert_allclose(
        np.abs(PCA(2, svd_solver="full").fit(X).components_ @ directions), np.eye(2), atol=1e-8
    )


def test_relevance_downweights_noise_features():
    X = np.random.default_rng(0).normal(size=(400, 8))
    scales = fit_reducer(rbfkit.Relevance(), X, X[:, 2] ** 2 + X[:, 6] ** 2 > 1.4)["scales"]
    assert scales[[2, 6]].min() > 3 * np.delete(scales, [2, 6]).max()


def test_learned_metric_recovers_oblique_direction():
    X = np.random.default_rng(0).normal(size=(400, 8))
    direction = np.ones(8) / np.sqrt(8)
    fitted = fit_reducer(rbfkit.LearnedMetric(rounds=3), X, np.abs(X @ direction) > 0.7)
    assert abs(fitted["axes"][:, 0] @ direction) > 0.98
    assert fitted["scales"][1] < 0.3
