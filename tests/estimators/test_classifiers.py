"""The classifiers: scikit-learn's contract, parameter routing, splitters and input types."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris, make_multilabel_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import rbfkit
from rbfkit import Choose, NetworkSpec, Range, RBFClassifier, RBFClassifierCV, RbfkitError

X, y = load_iris(return_X_y=True)
PERMUTATION = np.random.default_rng(0).permutation(len(y))
X, y = X[PERMUTATION], y[PERMUTATION]
EXPECTED_FAILED_CHECKS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "Weights enter the output solve, not the clusterer."
    for kind in ("dense", "sparse")
}


def make_cv_classifier(**settings):
    space = {"width": Range(0.5, 2), "hidden_nodes": 10, "activation": "softmax"}
    return RBFClassifierCV(space, {"trials": 3}, random_state=0, **settings)


@parametrize_with_checks(
    [RBFClassifier(), RBFClassifierCV(search={"trials": 2})],
    expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS,
)
def test_scikit_learn_estimator_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("spec", [None, {"hidden_nodes": 8}, NetworkSpec(hidden_nodes=8)])
def test_grid_search_sets_component_parameters_through_pipeline(spec):
    grid = {"clusterer": ["k_harmonic_means"], "clusterer__p": [2.5, 3.0], "reducers": ["pca"]}
    grid = {f"rbfclassifier__spec__{key}": values for key, values in grid.items()}
    grid["rbfclassifier__spec__reducers__0__n_features"] = np.array([3])
    classifier = RBFClassifier(spec, random_state=0)
    grid_search = GridSearchCV(
        make_pipeline(StandardScaler(), classifier), grid, cv=2, error_score="raise"
    ).fit(X, y)
    best = grid_search.best_estimator_[-1]
    assert (
        best.model_.settings["clusterer"]["p"]
        == grid_search.best_params_["rbfclassifier__spec__clusterer__p"]
    )
    assert best.centers_.shape[1] == 3
    assert classifier.spec == spec
    assert classifier.get_params()["spec__clusterer__per_class"] is False


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_conflicting_settings_fail_only_their_grid_point():
    grid = {"spec__penalty": ["norm"], "spec__spread": ["global", "cluster"]}
    with pytest.warns(FitFailedWarning, match="one shared spread"):
        grid_search = GridSearchCV(RBFClassifier(), grid, cv=2).fit(X, y)
    assert grid_search.best_params_["spec__spread"] == "global"


@pytest.mark.parametrize(
    ("name", "message"),
    [("spec__widht", "spec.widht: .*'width'"), ("spec__basis__x", "spec.basis.x"), ("n_jobs__x", "n_jobs")],
)
def test_misspelled_nested_parameter_is_rejected(name, message):
    with pytest.raises(RbfkitError, match=message):
        RBFClassifier().set_params(**{name: 1})


def test_nested_parameters_update_search_and_search_space():
    classifier = make_cv_classifier().set_params(
        search__trials=2, network__basis=Choose("laplacian"), network__width__high=0.6
    )
    classifier = clone(classifier).fit(X, y)
    assert len(classifier.trials_) == 2
    assert classifier.best_spec_.basis.name == "laplacian"
    assert classifier.trials_["params_width"].between(0.5, 0.6).all()


@pytest.mark.parametrize(("class_count", "auc_scorer"), [(2, "roc_auc"), (3, "roc_auc_ovr")])
def test_auc_and_log_loss_scorers_accept_classifier(class_count, auc_scorer):
    names = np.array(["b", "a", "c"])[np.minimum(y, class_count - 1)]
    scores = cross_validate(
        make_cv_classifier(), X, names, cv=2, scoring=[auc_scorer, "neg_log_loss"], error_score="raise"
    )
    assert scores[f"test_{auc_scorer}"].min() > 0.95
    assert scores["test_neg_log_loss"].min() > -0.6


def test_groups_and_weights_are_routed():
    groups, weights = np.arange(len(y)) % 6, np.where(y == 2, 0.0, 1.0)
    with sklearn.config_context(enable_metadata_routing=True):
        classifier = make_cv_classifier(cv=GroupKFold(2)).set_fit_request(sample_weight=True)
        pipeline = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            classifier.set_score_request(sample_weight=True),
        ).set_score_request(sample_weight=True)
        params = {"groups": groups, "sample_weight": weights}
        cv_results = cross_validate(
            pipeline, X, y, cv=GroupKFold(2), params=params, return_estimator=True, error_score="raise"
        )
    assert cv_results["test_score"].min() > 0.95  # the third class has no weight in the score either
    assert set(cv_results["estimator"][0].predict(X)) == {0, 1}


def test_groups_are_not_split_across_inner_folds():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 4)
    rows, labels = rng.normal(size=(40, 8))[groups], rng.integers(2, size=40)[groups]
    classifier = RBFClassifierCV(
        {"hidden_nodes": 40, "width": Range(0.2, 0.4)}, {"trials": 2}, random_state=0
    )
    assert classifier.fit(rows, labels).best_score_ > 0.9
    assert classifier.fit(rows, labels, groups=groups.astype(str)).best_score_ < 0.75


@pytest.mark.parametrize(
    "cv",
    [
        None,
        ShuffleSplit(1, test_size=0.3, random_state=0),
        ShuffleSplit(3, test_size=0.5, random_state=0),
        RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
        TimeSeriesSplit(2),
        PredefinedSplit(np.arange(150) % 3 - 1),
        [(np.arange(150) < 100, np.arange(150) >= 100)],
        [(np.r_[:100, :50].tolist(), list(range(100, 150)))],
    ],
)
def test_cv_accepts_splitters_and_index_lists(cv):
    weights = (np.arange(len(y)) % 7 > 0) * 2.0
    classifier = make_cv_classifier(cv=cv).set_params(search__average=2).fit(X, y, sample_weight=weights)
    assert 0.8 < classifier.best_score_ <= 1
    assert classifier.score(X, y) > 0.9


def test_only_the_splitters_test_rows_are_scored():
    corrupted_labels = np.r_[y[:120], (y[120:] + 1) % 3]
    classifier = make_cv_classifier(cv=[(np.arange(100), np.arange(120, 150))]).set_params(
        network__activation="compet"
    )
    assert classifier.fit(X, corrupted_labels).best_score_ < 0.2


def test_leave_one_out_uses_one_fold_per_row():
    assert make_cv_classifier(cv=LeaveOneOut()).fit(X[:15], y[:15]).trials_["folds"].max() == 15


@pytest.mark.parametrize("cv", [1, [], "three"])
def test_cv_without_splits_is_rejected(cv):
    with pytest.raises(ValueError, match=r"split|cv"):
        make_cv_classifier(cv=cv).fit(X, y)


def test_frame_with_text_and_missing_values_is_matched_by_name(tmp_path):
    frame = pd.DataFrame({"x0": X[:, 2], "x1": np.where(X[:, 3] > 1.7, "wide", "narrow")})
    frame.loc[::9, "x0"], frame.loc[::11, "x1"] = np.nan, None
    classifier = RBFClassifier(random_state=0).fit(frame, pd.Series(y, name="kind"))
    classifier.save(tmp_path / "model.rbf")
    assert classifier.feature_names_in_.tolist() == ["x0", "x1"]
    assert classifier.model_.task.columns == ("kind",)
    assert classifier.score(frame, y) > 0.85
    for restored in (classifier, pickle.loads(pickle.dumps(classifier)), rbfkit.load(tmp_path / "model.rbf")):
        reordered = frame[["x1", "x0"]].assign(extra=1)
        np.testing.assert_array_equal(restored.predict_proba(reordered), classifier.predict_proba(frame))
    assert classifier.predict(pd.DataFrame({"x1": ["unseen"], "x0": [1.4]})).tolist() == [0]
    with pytest.raises(RbfkitError, match="x1"):
        classifier.predict(frame[["x0"]])


def test_numeric_table_types_give_identical_outputs():
    frame = pd.DataFrame(X, columns=list("abcd"))
    classifier = RBFClassifier(random_state=0).fit(frame, y)
    for table in (frame, frame[list("dcba")], frame.astype("Float64"), X.tolist(), sparse.coo_matrix(X)):
        np.testing.assert_allclose(
            classifier.decision_function(table), classifier.decision_function(X), atol=1e-9
        )


@pytest.mark.parametrize(
    "labels",
    [y == 0, y * 10.0, pd.Series(y, dtype="Int64"), pd.Categorical(np.array(["z", "007", " a"])[y])],
)
def test_labels_keep_their_type(labels):
    predicted = RBFClassifier(random_state=0).fit(X, labels).predict(X)
    assert predicted.dtype == np.asarray(labels).dtype
    assert np.mean(predicted == np.asarray(labels)) > 0.9


@pytest.mark.parametrize("label_count", [2, 4])
@pytest.mark.parametrize(
    "to_container", [np.asarray, sparse.csr_array, lambda Y: pd.DataFrame(Y).add_prefix("tag")]
)
def test_multilabel_targets_are_accepted_in_any_container(to_container, label_count):
    rows, Y = make_multilabel_classification(120, 10, n_classes=label_count, n_labels=1, random_state=0)
    classifier = RBFClassifierCV({"width": "tune"}, {"trials": 2}, cv=KFold(2), random_state=0)
    classifier.fit(sparse.csr_array(rows), to_container(Y))
    assert classifier.predict_proba(rows).shape == classifier.decision_function(rows).shape == Y.shape
    assert np.mean(classifier.predict(rows) == Y) > 0.8


@pytest.mark.parametrize("label_count", [2, 4])
@pytest.mark.parametrize("to_container", [np.asarray, lambda Y: pd.DataFrame(Y).add_prefix("tag")])
def test_multilabel_scorers_accept_classifier(to_container, label_count):
    rows, Y = make_multilabel_classification(120, 10, n_classes=label_count, n_labels=1, random_state=0)
    classifier = RBFClassifier(random_state=0)
    scores = cross_validate(
        classifier, rows, to_container(Y), cv=2, scoring=["roc_auc", "f1_micro"], error_score="raise"
    )
    assert scores["test_roc_auc"].min() > 0.7
    assert cross_val_predict(classifier, rows, to_container(Y), cv=2, method="predict_proba").shape == Y.shape


def test_transform_is_the_hidden_layer_of_every_member():
    members = [{"weight": 2, "network": {"hidden_nodes": 4}}, {"network": {"reducers": "lda"}}]
    classifier = RBFClassifier({"members": members}, random_state=0).set_output(transform="pandas")
    hidden = classifier.fit_transform(pd.DataFrame(X, index=PERMUTATION), y)
    assert hidden.columns.tolist() == classifier.get_feature_names_out().tolist()
    assert hidden.index.tolist() == PERMUTATION.tolist()
    assert len(classifier.centers_) == hidden.shape[1] == classifier.n_hidden_nodes_
    np.testing.assert_allclose(
        hidden.to_numpy() @ classifier.weights_ + classifier.bias_, classifier.decision_function(X)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": y[1:]}, "150 rows, and y has 149"),
        ({"y": X[:, 0]}, "continuous"),
        ({"y": y, "groups": y[1:]}, "groups has 149"),
        ({"y": y, "groups": np.where(y, y, np.nan)}, "groups, row 9"),
        ({"y": y, "sample_weight": -y}, "negative"),
        ({"y": y, "sample_weight": y == 0}, "one class"),
    ],
)
def test_invalid_fit_arguments_are_rejected(arguments, message):
    with pytest.raises(RbfkitError, match=message):
        RBFClassifier().fit(X, **arguments)


def test_binary_decision_function_is_half_the_output_difference():
    spec = NetworkSpec(
        scale="none", clusterer={"name": "scc", "rho": 0.1, "v0": 0.5}, spread="cluster", ridge=0
    )
    classifier = RBFClassifier(spec, random_state=0).fit(X, y == 1)
    outputs = classifier.transform(X) @ classifier.weights_ + classifier.bias_
    np.testing.assert_allclose(
        classifier.decision_function(X), (outputs[:, 1] - outputs[:, 0]) / 2, atol=1e-8
    )
    assert classifier.score(X, y == 1) > 0.9
