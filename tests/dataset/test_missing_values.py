"""`missing_values`, and the detection of undeclared missing-value codes."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy
from helpers.studies import run_command, run_expecting_error

import rbfkit
from rbfkit.api.inputs import StudyRequest, prepare_study
from rbfkit.data.frames import build_features
from rbfkit.data.sentinels import find_sentinels
from rbfkit.dataset.load import load_dataset
from rbfkit.dataset.spec import DataSpec
from rbfkit.errors import RbfkitError, RbfkitWarning

SENTINEL_ROWS = [5, 37, 60]
MISSING_VALUE_FLAGS = ["--missing-value", "***", "--missing-value", "-9999"]


def make_frame(row_count=80):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(row_count, 2)).round(3), columns=["a", "b"])
    return frame.assign(level=(20 + 3 * frame.a + frame.b + rng.normal(0, 0.3, row_count)).round(3))


def set_values(frame, name, value, rows=SENTINEL_ROWS):
    frame = frame.astype({name: object}) if isinstance(value, str) else frame.copy()
    frame.loc[rows, name] = value
    return frame


def load_frame(frame, target="level", **settings):
    return load_dataset(DataSpec(target=target, **settings), table=frame)


def get_findings(dataset, kind):
    return [finding for finding in dataset.findings if finding.kind == kind]


@pytest.fixture
def model_path(tmp_path, monkeypatch):
    """A model that was trained with both kinds of missing value, in the working directory."""
    monkeypatch.chdir(tmp_path)
    set_values(set_values(make_frame(), "level", -9999), "a", "***", [1, 2]).to_csv("train.csv", index=False)
    (tmp_path / "network.yaml").write_text("hidden_nodes: 8\n")
    run_command("fit", "network.yaml", "train.csv", "--target", "level", *MISSING_VALUE_FLAGS)
    return tmp_path / "model.rbf"


@pytest.mark.parametrize("code", [-9999, -200, 999, -999.9, -999.25, 32767, 1e20])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_target_sentinel_stops_study_and_names_rows(code, dtype):
    with pytest.raises(RbfkitError, match=r"rows 5, 37, 60, column 'level'.*`missing_values`.*`keep`"):
        load_frame(set_values(make_frame(), "level", code).astype(dtype))


def test_declared_code_drops_rows_and_keep_retains_them():
    frame = set_values(make_frame(), "level", -999.9).astype("float32")
    assert set(range(80)) - set(load_frame(frame, missing_values=-999.9).row_indices) == set(SENTINEL_ROWS)
    assert len(load_frame(frame, keep="level")) == 80


def test_sentinel_in_second_target_stops_study():
    with pytest.raises(RbfkitError, match="column 'b': -9999"):
        load_frame(set_values(make_frame(), "b", -9999), target=["level", "b"])


def test_sentinel_in_two_row_test_file_stops_study(write):
    test_path = write("a,b,level\n0,0,20\n1,1,-9999\n")
    with pytest.raises(RbfkitError, match="line 3, column 'level'"):
        load_frame(make_frame(), test=test_path)
    assert load_frame(make_frame(), test=test_path, missing_values=[-9999]).is_test.sum() == 1


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([*range(2, 1500, 3), -200], [-200]),
        ([*range(18, 90), -1, -1], [-1]),
        ([*range(50), -9999, -8888, 9999], [-9999, -8888, 9999]),
        ([*range(50), *[-9999] * 500], [-9999]),
        ([*range(50), 1e6, -9999], [-9999]),
        ([*range(-1, 50), -1], []),
        ([*range(9, 1000, 10)], []),
        ([0, 1, 2, 5, 10, 1000, 1000], []),
        ([-1, 0, 1], []),
    ],
)
def test_find_sentinels_returns_expected_codes(values, expected):
    assert find_sentinels(np.array(values, float)) == expected


def test_heavy_tails_have_no_sentinels():
    rng = np.random.default_rng(0)
    for _ in range(100):
        assert not find_sentinels((100 * rng.lognormal(0, 2, 300)).round())
        assert not find_sentinels((1000 * rng.standard_t(2, 300)).round())


def test_check_names_target_outlier(write):
    path = write(set_values(make_frame(), "level", 20417.3, [5]).to_csv(index=False))
    result = run_command("check", path, "--target", "level")
    output = " ".join(result.stdout.split())
    assert "line 7, column 'level'" in output
    assert "no extreme outliers" not in output


def test_feature_sentinel_warns_unless_kept():
    frame = set_values(make_frame(), "a", -200, list(range(30)))
    (finding,) = get_findings(load_frame(frame), "feature_sentinels")
    assert "-200 in 'a' (30 of 80)" in finding.message
    assert not get_findings(load_frame(frame, keep="a"), "feature_sentinels")


@pytest.mark.parametrize(
    ("classes", "label"),
    [(["0", "1"], "NA"), (["0", "1"], "-9999"), (["benign", "malignant"], "NA"), (["a", "b"], "#N/A")],
)
def test_missing_looking_class_stops_study(classes, label):
    frame = set_values(make_frame().assign(level=classes * 40), "level", label)
    with pytest.raises(RbfkitError, match=f"rows 5, 37, 60.*{label}.*missing_values"):
        load_frame(frame)
    assert load_frame(frame, missing_values=label).task.classes == tuple(classes)
    assert label in load_frame(frame, keep="level").task.classes


def test_na_beside_region_codes_is_a_class():
    frame = set_values(make_frame().assign(level=["EU", "APAC"] * 40), "level", "NA")
    assert "NA" in load_frame(frame).task.classes


def test_estimator_warns_of_target_sentinel():
    frame = set_values(make_frame(), "level", -9999)
    with pytest.warns(RbfkitWarning, match="rows 5, 37, 60, column 'level': -9999"):
        rbfkit.RBFRegressor({"hidden_nodes": 5}).fit(frame[["a", "b"]], frame.level)


def test_array_study_applies_missing_values():
    frame = set_values(set_values(make_frame(), "level", -9999), "a", -9999, [0])
    X, y = frame[["a", "b"]].to_numpy(), frame.level.to_numpy()
    with pytest.raises(RbfkitError, match="y, rows 5, 37, 60"):
        prepare_study("optimize", StudyRequest({}, X=X, y=y))
    study = {"data": {"missing_values": [-9999]}}
    dataset = prepare_study("optimize", StudyRequest(study, X=X, y=y, groups=np.arange(80) // 2)).plan.dataset
    np.testing.assert_array_equal(dataset.Y[:, 0], np.delete(y, SENTINEL_ROWS))
    assert np.isnan(dataset.features.values[0, 0])
    assert X[0, 0] == -9999


@pytest.mark.parametrize("name", ["a", "level"])
def test_undeclared_marker_hints_at_missing_values(name):
    with pytest.raises(RbfkitError, match=r"row 5.*'\*\*\*'.*`missing_values` \(--missing-value\)"):
        load_frame(set_values(make_frame(), name, "***"))


@pytest.mark.parametrize("suffix", ["csv", "semicolon.csv", "xlsx", "parquet", "arff"])
def test_every_reader_applies_missing_values(tmp_path, suffix):
    frame = set_values(set_values(make_frame(), "level", -9999), "b", -9999, [0])
    path = tmp_path / f"t.{suffix}"
    frame["color"] = ["red", "***", "blue", "red"] * 20
    if suffix == "xlsx":
        frame.to_excel(path, index=False)
    elif suffix == "parquet":
        frame.astype({"color": "category"}).to_parquet(path)
    elif suffix == "arff":
        header = "".join(f"@attribute {name} numeric\n" for name in ["a", "b", "level"])
        rows = frame.to_csv(index=False, header=False)
        path.write_text(f"@relation t\n{header}@attribute color {{red,blue,***}}\n@data\n{rows}")
    else:
        frame.to_csv(path, index=False, **({} if suffix == "csv" else {"sep": ";", "decimal": ","}))
    dataset = load_dataset(DataSpec(path=path, target="level", missing_values=["***", -9999]))
    assert len(dataset) == 77
    assert dataset.features.columns[2].categories == ("blue", "red")
    np.testing.assert_array_equal(np.isnan(dataset.features.values[:2]), [[0, 1, 0], [0, 0, 1]])


def test_sparse_features_apply_missing_values(load):
    dataset = load("1 1:0.5 2:-9999\n0 1:1.5 2:3\n1 2:4.5\n0 1:2\n", target=None, missing_values=-9999)
    assert np.isnan(dataset.features.values.toarray()).sum() == 1
    features = build_features(scipy.sparse.csr_array([[-9999.0, 0]]), dataset.features.columns)
    np.testing.assert_array_equal(features.values.toarray(), [[np.nan, 0]])


def test_positive_code_does_not_apply_to_ids_and_groups():
    frame = make_frame().assign(patient=np.arange(80) // 2 + 980)
    assert load_frame(frame, groups="patient", missing_values=999).groups.max() == 39


def test_flags_add_to_study_missing_values(write):
    write(set_values(set_values(make_frame(), "level", -9999), "a", "***").to_csv(index=False))
    study = write("data: {path: t.csv, target: level, missing_values: ['***']}", "study.yaml")
    assert "-9999" in run_expecting_error("check", study)
    assert json.loads(run_command("check", study, "--missing-value", "-9999", "--json").stdout)["rows"] == 77


def test_init_writes_missing_values(write, tmp_path):
    path = write(set_values(make_frame(), "a", "***").assign(level=["x", "y"] * 40).to_csv(index=False))
    run_command("init", path, "--out", tmp_path / "study.yaml", *MISSING_VALUE_FLAGS)
    overview = json.loads(run_command("check", tmp_path / "study.yaml", "--json").stdout)
    assert overview["columns"][0]["gaps"] == 3


def test_predict_applies_stored_missing_values(model_path, write):
    result = run_command("predict", model_path, write("a,b\n,1\n***,1\n-9999.0,1\n"))
    assert len({line.partition(",")[2] for line in result.stdout.splitlines()[1:]}) == 1
    result_with_flag = run_command(
        "predict", model_path, write("a,b\n,1\nERR,1\n-9999.0,1\n"), "--missing-value", "err"
    )
    assert result_with_flag.stdout == result.stdout


@pytest.mark.filterwarnings("ignore::rbfkit.errors.RbfkitWarning")
def test_loaded_and_distilled_estimators_apply_stored_missing_values(model_path):
    loaded = rbfkit.load(model_path)
    for estimator in (loaded, loaded.distill(make_frame()[["a", "b"]], 5)):
        expected = estimator.predict([[np.nan, 1.0]])
        for X in ([[-9999, 1]], pd.DataFrame({"a": [-9999.0], "b": [1]}), [{"b": 1, "a": "***"}]):
            np.testing.assert_array_equal(estimator.predict(X), expected)


@pytest.mark.filterwarnings("ignore::rbfkit.errors.RbfkitWarning")
def test_partial_fit_drops_rows_with_stored_missing_values(model_path):
    frame = set_values(make_frame(200), "level", -9999, [150]).iloc[100:]
    updated, expected = (
        rbfkit.load(model_path).partial_fit(rows[["a", "b"]], rows.level) for rows in (frame, frame.drop(150))
    )
    np.testing.assert_allclose(updated.weights_, expected.weights_)


def test_evaluate_applies_stored_codes_and_rejects_others(model_path, write):
    run_command("evaluate", model_path, "train.csv")
    path = write(set_values(make_frame(), "level", -200).to_csv(index=False))
    assert "lines 7, 39, 62" in run_expecting_error("evaluate", model_path, path)
    run_command("evaluate", model_path, path, "--missing-value", "-200")
    run_command("evaluate", model_path, path, "--force")


def test_update_applies_stored_missing_values(model_path, write):
    path = write(set_values(make_frame(200), "level", -9999, [150]).iloc[100:].to_csv(index=False))
    assert '"rows": 99' in run_command("update", model_path, path, "--out", "new.rbf", "--json").stdout
    assert rbfkit.load("new.rbf").model_.columns[0].missing_values == ("***", "-9999")
