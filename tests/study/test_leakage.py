"""No fitted step depends on the test rows of its fold."""

import numpy as np
import pandas as pd
import pytest
from helpers.studies import make_blobs, make_multilabel_table, make_study

import rbfkit

FOLD_COLUMN_VALIDATION = {"fold_column": "part", "inner": 2}
SUPERVISED_NETWORK = {
    "reducers": {"choose": [["mutual_information", "lda"], ["pearson"], ["information_gain", "relevance"]]},
    "clusterer": "scc",
    "hidden_nodes": {"low": 3, "high": 9},
    "width": "tune",
}


def predict_out_of_fold(frame, **blocks):
    """Return the out-of-fold predictions of the first fold (rows 0 to 29) and of the other folds."""
    frame = frame.assign(part=np.arange(len(frame)) // 30)
    predictions = rbfkit.optimize(
        make_study(validation=FOLD_COLUMN_VALIDATION, **blocks), frame, jobs=1
    ).predictions
    predictions = predictions.drop(columns=predictions.filter(regex="^true").columns)
    in_first_fold = predictions["fold"].astype(str) == "0"
    return predictions[in_first_fold], predictions[~in_first_fold]


@pytest.mark.parametrize(
    "blocks",
    [
        {
            "network": SUPERVISED_NETWORK | {"activation": {"name": "softmax", "maximize": "f1_macro"}},
            "search": {"trials": 5, "average": 3, "metric": "f1_macro"},
        },
        {"network": None, "search": {"trials": 3}},
    ],
    ids=["supervised", "default search"],
)
def test_fold_labels_do_not_affect_its_predictions(blocks):
    frame = make_blobs()
    before, other_folds_before = predict_out_of_fold(frame, **blocks)
    frame.loc[:29, "y"] = ["A new class", "c", "c", "c", "z"] * 6
    after, other_folds_after = predict_out_of_fold(frame, **blocks)
    pd.testing.assert_frame_equal(after[before.columns], before, check_exact=True)
    assert not np.allclose(other_folds_before["p_a"], other_folds_after["p_a"])


@pytest.mark.parametrize(
    "network", [SUPERVISED_NETWORK | {"activation": {"name": "sigmoid", "maximize": "f1_macro"}}, None]
)
def test_fold_label_sets_do_not_affect_its_predictions(network):
    frame = make_multilabel_table()
    blocks = {"target": list("pqr"), "search": {"trials": 3, "average": 2}}
    before, other_folds_before = predict_out_of_fold(frame, network=network, **blocks)
    frame.loc[:29, list("pqr")] = 1 - frame.loc[:29, list("pqr")]
    after, other_folds_after = predict_out_of_fold(frame, network=network, **blocks)
    pd.testing.assert_frame_equal(after, before, check_exact=True)
    assert not np.allclose(other_folds_before["p_p"], other_folds_after["p_p"])


def test_row_features_do_not_affect_other_predictions_in_fold():
    frame = make_blobs().assign(colour=["red", "blue", "green", "red"] * 15)
    frame.loc[[5, 40], "x0"] = np.nan
    before, _ = predict_out_of_fold(frame)
    frame.loc[0, ["x0", "colour"]] = 1e6, "amber"
    after, _ = predict_out_of_fold(frame)
    pd.testing.assert_frame_equal(after[1:], before[1:], rtol=1e-9)


def test_shuffled_labels_score_at_chance_with_many_features():
    frame = make_blobs(rows=120, classes=2, features=400)
    frame["y"] = np.random.default_rng(0).permutation(frame["y"])
    network = {
        "reducers": [{"name": "pearson", "n_features": {"low": 5, "high": 40}}, "lda"],
        "width": "tune",
    }
    result = rbfkit.optimize(make_study(network=network, search={"trials": 12}), frame, jobs=1)
    assert abs(result.score.mean - 0.5) < 0.12
    assert result.score.low < 0.5 < result.score.high
