"""`classes_` and every per-class column follow NumPy's sort order, as scikit-learn's scorers assume."""

import numpy as np
import pytest
from helpers.studies import make_blobs, run_command, write_study
from sklearn.metrics import get_scorer

import rbfkit

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")


def make_table(class_count):
    frame = make_blobs(90, classes=class_count, gap=6)
    return frame.drop(columns="y"), frame.y.map({"a": "9", "b": "10", "c": "100"})


@pytest.mark.parametrize("source", ["file", "study", "distilled", "partial_fit"])
@pytest.mark.parametrize("class_count", [2, 3])
def test_numeric_text_classes_are_sorted_as_text(source, class_count, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = make_table(class_count)
    if source == "partial_fit":
        classifier, is_first = rbfkit.RBFClassifier(random_state=0), y == "10"
        classifier.partial_fit(X[is_first], y[is_first], classes=["9", "10"])
        classifier.partial_fit(X[~is_first], y[~is_first])
    elif source == "study":
        classifier = rbfkit.optimize(write_study(X.assign(y=y)), jobs=1).model
    else:
        X.assign(y=y).to_csv("data.csv", index=False)
        (tmp_path / "network.yaml").write_text("hidden_nodes: 6")
        run_command("fit", "network.yaml", "data.csv", "--target", "y", "--out", "model.rbf")
        classifier = rbfkit.load("model.rbf")
        classifier = classifier.distill(X, 6) if source == "distilled" else classifier

    assert classifier.classes_.tolist() == np.unique(y).tolist()
    assert get_scorer("roc_auc_ovr" if class_count > 2 else "roc_auc")(classifier, X, y) > 0.99
    assert classifier.score(X, y) > 0.95
    predicted, decision = classifier.predict(X), classifier.decision_function(X)
    raw_outputs = classifier.transform(X) @ classifier.weights_ + classifier.bias_
    for columns in (classifier.predict_proba(X), classifier.predict_log_proba(X), raw_outputs):
        assert np.array_equal(classifier.classes_[columns.argmax(axis=1)], predicted)
    expected = decision if class_count == 2 else decision.max(axis=1)
    assert classifier.contributions(X[:6]).sum(axis=1).to_numpy() == pytest.approx(expected[:6], abs=1e-4)
