"""An update is validated against its model, in `partial_fit` and in `rbfkit update`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy
from helpers.studies import make_blobs, make_multilabel_table, run_command, run_expecting_error, write_study

import rbfkit

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")
VERSION_2 = Path(__file__).parents[1] / "formats" / "version_2"
SPEC = {"hidden_nodes": 12}


def make_amounts(row_count, seed, mean=20.0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=["a", "b"])
    return X, (mean + 5 * X.a + np.sin(X.b) + noise * rng.normal(size=row_count)).rename("y")


def fit_regressor(X, y):
    return rbfkit.RBFRegressor(SPEC, random_state=0).fit(X, y)


def fit_classifier(X, y, **settings):
    return rbfkit.RBFClassifier(SPEC | settings, random_state=0).fit(X, y)


def assert_rejected(estimator, X, y, message):
    """Assert that `rbfkit update` and `partial_fit` both fail and leave the model unchanged."""
    estimator.save("model.rbf")
    pd.concat([X, y], axis=1).to_csv("new.csv", index=False)
    error = run_expecting_error("update", "model.rbf", "new.csv")
    assert message in error
    assert "new.csv" in error
    assert not Path("model-updated.rbf").exists()
    model = estimator.model_
    with pytest.raises(rbfkit.RbfkitError, match=message):
        estimator.partial_fit(X, y)
    assert estimator.model_ is model


def assert_rejected_unless_forced(estimator, X, y, message):
    assert_rejected(estimator, X, y, message)
    expected_row_count = estimator.model_.networks[0].sufficient_statistics.row_count + len(X)
    run_command("update", "model.rbf", "new.csv", "--force", "--out", "forced.rbf")
    assert rbfkit.load("forced.rbf").model_.provenance["rows"] == expected_row_count
    assert estimator.partial_fit(X, y, force=True).model_.provenance["rows"] == expected_row_count


@pytest.mark.parametrize(
    ("mean", "noise", "factor", "offset"),
    [
        (20, 1, 1000, 0),
        (20, 1, 0.001, 0),
        (20, 1, 1.8, 32),
        (20, 1, 1, 273.15),
        (20, 1, 1.61, 0),
        (0, 1, 2.54, 0),
        (0, 1, -1, 0),
        (0, 10, 0.001, 0),
        (0, 10, 100, 0),
    ],
)
def test_target_in_other_units_is_rejected(mean, noise, factor, offset):
    X, y = make_amounts(60, 1, mean, noise)
    regressor = fit_regressor(*make_amounts(200, 0, mean, noise))
    assert_rejected_unless_forced(regressor, X, y * factor + offset, "another scale")


@pytest.mark.parametrize("sentinel", [-9999, -200, -99, 999])
@pytest.mark.parametrize("is_distilled", [False, True])
def test_one_sentinel_is_rejected_with_its_row(sentinel, is_distilled):
    X, y = make_amounts(200, 0)
    regressor = fit_regressor(X, y).distill(X, 8) if is_distilled else fit_regressor(X, y)
    X, y = make_amounts(50, 1)
    y[7] = sentinel
    assert_rejected_unless_forced(regressor, X, y, f"{sentinel} in row")


@pytest.mark.parametrize("noise", [0, 1, 10])
def test_drift_is_accepted(noise):
    regressor = fit_regressor(*make_amounts(200, 0, noise=noise))
    for step in range(1, 6):
        X, y = make_amounts(40, step, noise=2 * noise)
        regressor.partial_fit(X.assign(a=X.a + step / 2), 1.1 * y + 3.5 * step)
    assert regressor.model_.provenance["rows"] == 400


@pytest.mark.parametrize("distribution", ["student", "lognormal", "claims"])
def test_heavy_tails_are_accepted(distribution):
    rng = np.random.default_rng(0)
    X, y = make_amounts(2300, 0)
    y = {
        "student": y + rng.standard_t(2, len(y)),
        "lognormal": np.exp(X.a + 1.5 * rng.normal(size=len(y))),
        "claims": (rng.random(len(y)) < 0.1) * np.exp(7 + 1.5 * rng.normal(size=len(y))),
    }[distribution]
    regressor = fit_regressor(X[:300], y[:300])
    for start in range(300, 2300, 100):
        regressor.partial_fit(X[start : start + 100], y[start : start + 100])
    assert regressor.model_.provenance["rows"] == 2300


@pytest.mark.parametrize("form", ["same", "shuffled", "earlier update", "appended", "distilled"])
def test_repeated_rows_are_rejected(form):
    frame = make_blobs(200).assign(town=np.resize(["Ulm", "Bonn", None, "Kiel"], 200))
    frame.loc[3, "town"] = "Hof"
    X, y = frame.drop(columns="y"), frame.y
    classifier = fit_classifier(X[:100], y[:100])
    if form == "distilled":
        classifier = classifier.distill(X[:100], 8)
    classifier.partial_fit(X[100:150], y[100:150])
    shuffled = np.random.default_rng(0).permutation(100)
    rows = {"shuffled": shuffled, "earlier update": slice(100, 150), "appended": slice(200)}
    rows = rows.get(form, slice(100))
    assert_rejected_unless_forced(classifier, X.iloc[rows], y.iloc[rows], "already learned")


def test_training_file_of_a_study_is_rejected():
    X, y = make_amounts(60, 0)
    run_command("optimize", write_study(X.assign(y=y)), "--out", "out")
    assert "already learned 60" in run_expecting_error("update", "out/model.rbf", "data.csv")


@pytest.mark.parametrize("study", ["classes", "numbers"])
@pytest.mark.parametrize("name", ["model", "small"])
def test_format_2_model_rejects_its_training_file(study, name):
    model = VERSION_2 / study / f"{name}.rbf"
    table = pd.read_csv(VERSION_2 / "table.csv", dtype=str, keep_default_na=False)
    table[::-1].to_csv("reversed.csv", index=False)
    assert "already learned 40" in run_expecting_error("update", model, "reversed.csv")


def test_sparse_copy_of_dense_rows_is_rejected():
    X, y = make_amounts(60, 0)
    X = X.clip(lower=0).to_numpy()
    with pytest.raises(rbfkit.RbfkitError, match="already learned"):
        fit_regressor(X, y).partial_fit(scipy.sparse.csr_array(X), y)


def test_repeated_mini_batch_is_skipped_with_a_warning():
    X, y = make_amounts(20, 1)
    regressor = fit_regressor(*make_amounts(100, 0)).partial_fit(X, y)
    expected = regressor.predict(X)
    with pytest.warns(rbfkit.RbfkitWarning, match="skipped"):
        assert np.array_equal(regressor.partial_fit(X, y).predict(X), expected)


def test_replicates_and_chance_repeats_are_learned():
    X, y = make_amounts(60, 0)
    assert fit_regressor(X, y).partial_fit(X, y + 0.1).model_.provenance["rows"] == 120
    bits = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (10, 1))
    parity = bits.sum(axis=1) % 2
    assert fit_classifier(bits, parity).partial_fit(bits, parity).model_.provenance["rows"] == 80


def test_no_digest_is_stored_for_fewer_than_five_rows_or_groups():
    regressor = fit_regressor(*make_amounts(60, 0))
    regressor.partial_fit(*make_amounts(4, 1))
    regressor.partial_fit(*make_amounts(40, 2), groups=np.arange(40) % 4)
    regressor.partial_fit(*make_amounts(30, 3), groups=np.arange(30) % 5)
    assert [row_count for row_count, _ in regressor.model_.provenance["batches"]] == [60, 30]


def make_loans(row_count, seed, names=("no", "yes")):
    X, y = make_amounts(row_count, seed, mean=0, noise=3)
    return X, pd.Series(np.array(names)[(y > 0).astype(int)], name="y")


def test_class_without_costs_is_rejected_and_never_cheapest_when_forced():
    classifier = fit_classifier(*make_loans(200, 0), costs={"yes": {"no": 500}, "no": {"yes": 100}})
    X, y = make_loans(50, 1)
    with pytest.raises(rbfkit.RbfkitError, match="costs"):
        classifier.partial_fit(X, y, classes=["maybe", "no", "yes"])
    y[0] = "yse"
    assert_rejected_unless_forced(classifier, X, y, "none for the new class 'yse'")
    assert np.mean(classifier.predict(make_loans(500, 2)[0]) == "yse") < 0.01


@pytest.mark.parametrize("names", [("N", "Y"), ("no", "Y"), ("Y", "Y"), ("repaid", "default")])
def test_renamed_classes_are_rejected(names):
    assert_rejected(fit_classifier(*make_loans(200, 0)), *make_loans(50, 1, names), "Spell them as")


def test_update_accepts_disjoint_classes_when_declared():
    frame = make_blobs(120, classes=4)
    initial_rows, new_rows = frame[frame.y < "c"], frame[frame.y >= "c"]
    classifier = fit_classifier(initial_rows.drop(columns="y"), initial_rows.y)
    classifier.partial_fit(new_rows.drop(columns="y"), new_rows.y, classes=list("abcd"))
    assert classifier.classes_.tolist() == list("abcd")


def test_mistyped_class_without_costs_emits_a_warning():
    X, y = make_loans(50, 1, ("bad", "good"))
    y[0] = "godo"
    with pytest.warns(rbfkit.RbfkitWarning, match="typo of 'good'"):
        fit_classifier(*make_loans(200, 0, ("bad", "good"))).partial_fit(X, y)


def test_flipped_binary_labels_are_rejected():
    classifier = fit_classifier(*make_loans(200, 0, (0, 1)))
    assert_rejected_unless_forced(classifier, *make_loans(60, 1, (1, 0)), "seem swapped")


def test_two_swapped_classes_of_three_are_rejected():
    initial_rows, new_rows = make_blobs(150), make_blobs(90, seed=1)
    classifier = fit_classifier(initial_rows.drop(columns="y"), initial_rows.y)
    assert_rejected(
        classifier, new_rows.drop(columns="y"), new_rows.y.replace({"b": "c", "c": "b"}), "seem swapped"
    )


def test_inverted_label_is_rejected():
    initial_rows, new_rows = make_multilabel_table(200), make_multilabel_table(80, seed=1)
    classifier = fit_classifier(initial_rows.filter(like="x"), initial_rows[list("pqr")])
    Y = new_rows[list("pqr")].assign(q=1 - new_rows.q)
    assert_rejected_unless_forced(classifier, new_rows.filter(like="x"), Y, "'q' seems inverted")


def test_uninformative_labels_are_accepted():
    classifier = fit_classifier(*make_loans(200, 0))
    for seed in range(1, 20):
        classifier.partial_fit(make_loans(30, seed)[0], make_loans(30, seed + 100)[1])
    assert classifier.model_.provenance["rows"] == 770


def test_sentinel_within_the_spread_of_an_amount_is_rejected():
    X, y = make_amounts(260, 0)
    y = 4000 * y.clip(lower=0)
    regressor = fit_regressor(X[:200], y[:200])
    y[230] = -9999
    assert_rejected(regressor, X[200:], y[200:], "-9999 in row")
    run_command("update", "model.rbf", "new.csv", "--missing-value", "-9999")
    assert rbfkit.load("model-updated.rbf").model_.provenance["rows"] == 259


def test_sentinel_is_rejected_under_the_log_link():
    X, y = make_amounts(260, 0)
    regressor = rbfkit.RBFRegressor(SPEC | {"link": "log"}).fit(X[:200], np.exp(y[:200] / 5))
    assert_rejected(regressor, X[200:], np.exp(y[200:] / 5) / 1000, "another scale")
    assert_rejected(regressor, X[200:], np.exp(y[200:] / 5).mask(X.a[200:] > 1.5, -9999), "code -9999")


def test_missing_value_code_as_a_new_class_is_rejected():
    X, y = make_loans(50, 1)
    y[4] = "***"
    assert_rejected(fit_classifier(*make_loans(200, 0)), X, y, "missing-value code")


def test_update_reads_the_groups_column_of_training():
    X, y = make_amounts(120, 0)
    frame = X.assign(y=y, patient=[f"P{index // 6}" for index in range(120)])
    run_command("optimize", write_study(frame[:96], data={"groups": "patient"}), "--out", "out")
    frame[96:].to_csv("grouped.csv", index=False)
    frame[96:].drop(columns="patient").to_csv("ungrouped.csv", index=False)
    run_command("update", "out/model.rbf", "grouped.csv")
    assert len(rbfkit.load("model-updated.rbf").model_.provenance["batches"]) == 1  # four patients
    assert (
        "grouped by 'patient'"
        in run_command("update", "out/model.rbf", "ungrouped.csv", "--out", "b.rbf").stderr
    )


def test_update_much_larger_than_training_set_emits_warning():
    regressor = rbfkit.RBFRegressor(random_state=0).fit(*make_amounts(20, 0))
    with pytest.warns(rbfkit.RbfkitWarning, match="Fit it again on all rows"):
        regressor.partial_fit(*make_amounts(300, 1))


def test_batch_that_is_partly_in_other_units_is_rejected():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = 100 + 10 * X[:, 0] + rng.normal(size=600)
    estimator = rbfkit.RBFRegressor({"hidden_nodes": 8}, random_state=0).fit(X[:300], y[:300])
    y[500:] /= 1000
    with pytest.raises(rbfkit.RbfkitError, match="other units"):
        estimator.partial_fit(X[300:], y[300:])
