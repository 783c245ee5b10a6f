"""Minimum support of five rows: no row or value can be recovered from a small model's files."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.studies import run_command, write_study
from scipy import sparse

import rbfkit
from rbfkit.data.disclosure import MIN_SUPPORT, microaggregate
from rbfkit.network.model_file import serialize_model
from rbfkit.network.nodes import Nodes
from rbfkit.training.partition import cap_group_weights, enforce_node_support

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")
VERSION_2 = Path(__file__).parents[1] / "formats" / "version_2"
TEACHER_SPEC = {"clusterer": "random", "hidden_nodes": 10_000, "penalty": "norm"}
SENSITIVE_COLUMNS = ["income", "savings", "y"]  # no two rows share a value in these


def make_people(row_count=200, seed=0):
    """Return a table with a flag only in row 17, an address only in row 7 and an outlier income in row 3."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame(
        {
            "income": rng.normal(50_000, 12_000, row_count),
            "savings": rng.lognormal(9, 1, row_count),
            "city": rng.choice(["Lyon", "Nice", "Paris"], row_count),
            "flag": 0.0,
        }
    )
    people["y"] = (
        1000 + people["income"] / 10 + 900 * (people["city"] == "Nice") + rng.normal(0, 99, row_count)
    )
    people.loc[17, "flag"] = 1
    people.loc[7, "city"] = "user17@example.org"
    people.loc[3, "income"] = 9.87e8
    return people


def fit_student(people, groups=None):
    X = people.drop(columns="y")
    teacher = rbfkit.RBFRegressor(TEACHER_SPEC, random_state=0).fit(X, people["y"], groups=groups)
    return teacher.distill(X, hidden_nodes=16, groups=groups)


def read_stored_numbers(model):
    """Return all numbers in the arrays and the header of the serialized model."""
    archive = zipfile.ZipFile(io.BytesIO(serialize_model(model)))
    numbers = []
    json.loads(archive.read("header.json"), parse_float=lambda text: numbers.append(float(text)))
    arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")]
    return np.concatenate([numbers, *(array.ravel() for array in arrays)])


def find_stored_values(model, values):
    stored = read_stored_numbers(model)
    return [value for value in np.ravel(values) if (np.abs(stored - value) < 1e-11 * abs(value)).any()]


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("rows_per_group", [1, 6])
def test_every_microaggregated_value_is_shared_by_five_groups(is_sparse, rows_per_group):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(size=240), rng.poisson(2, 240), np.repeat(rng.normal(size=40), 6)])
    groups = np.arange(240) // rows_per_group
    masked = microaggregate(sparse.csr_array(X), groups).toarray() if is_sparse else microaggregate(X, groups)
    for source, column in zip(X.T, masked.T, strict=True):
        assert pd.Series(groups).groupby(column).nunique().min() >= MIN_SUPPORT
        assert pd.Series(source).corr(pd.Series(column), method="spearman") > 0.9


def test_microaggregation_removes_isolated_values():
    X = np.column_stack([np.zeros(50), np.arange(50) % 3, np.arange(50.0), np.arange(50.0)])
    changed = X.copy()
    changed[49] = 1, 7, 1e9, np.nan
    masked = microaggregate(changed, None)
    assert masked.max(axis=0).tolist() == [0, 2, 42, 42]


@pytest.mark.parametrize("group_count", [5, 12, 120])
def test_node_weight_of_any_group_is_at_most_one_fifth(group_count):
    rng = np.random.default_rng(0)
    groups = np.arange(120) % group_count
    Z = rng.normal(size=(group_count, 3))[groups] + 0.01 * rng.normal(size=(120, 3))
    nodes = Nodes(Z[:20], np.ones((20, 1)), "euclidean")
    assignments = enforce_node_support(nodes, Z, nodes.compute_r2(Z).argmin(axis=1), groups)
    weights = cap_group_weights(assignments, groups, rng.exponential(size=120))
    by_group = pd.Series(weights).groupby([assignments, groups]).sum()
    assert (by_group / by_group.groupby(level=0).transform("sum")).max() < 1 / MIN_SUPPORT + 1e-9


def test_small_model_stores_no_value_of_a_single_row():
    people = make_people()
    undistilled = rbfkit.RBFRegressor({"hidden_nodes": 8, "expand": True}, random_state=0)
    undistilled.fit(people.drop(columns="y"), people["y"])
    assert find_stored_values(
        undistilled.model_, people[SENSITIVE_COLUMNS]
    )  # positive control for find_stored_values
    student = fit_student(people)
    assert not student.holds_rows_
    assert not find_stored_values(student.model_, people[SENSITIVE_COLUMNS])
    assert max(column.high for column in student.model_.columns) < 1e6  # not even a fifth of the outlier
    assert b"user17" not in serialize_model(student.model_)


def test_flag_of_one_row_has_no_parameter_and_no_gram_factor_is_stored():
    people = make_people()
    student = fit_student(people)
    assert np.array_equal(student.predict(people.assign(flag=1)), student.predict(people.assign(flag=0)))
    assert student.model_.columns[3].high == 0
    assert not student.model_.background[:, 3].any()
    assert not student.model_.networks[0].sufficient_statistics.packed_factor.size


def test_high_dimensional_table_gives_small_file_without_rows():
    X = np.random.default_rng(0).normal(size=(30, 60))
    teacher = rbfkit.RBFClassifier(TEACHER_SPEC, random_state=0).fit(X, X[:, 0] > 0)
    model = teacher.distill(X).model_
    assert not find_stored_values(model, X)
    assert len(serialize_model(model)) < 150_000


def test_model_with_disclosive_gram_factor_reports_rows_and_exports_only_with_rows(tmp_path):
    people = make_people().drop(index=3)
    X = people[["income", "flag"]].assign(income=people["income"] / 1e4)
    regressor = rbfkit.RBFRegressor({"hidden_nodes": 1, "scale": "none", "ridge": 0}).fit(X, people["y"])
    network = regressor.model_.networks[0]
    cholesky_factor = network.sufficient_statistics.cholesky_factor
    scales = network.terms[1].scales
    income, flag = (cholesky_factor.T @ cholesky_factor)[-1, -2:] / scales
    assert income / flag == pytest.approx(X.loc[17, "income"])
    assert regressor.holds_rows_
    with pytest.raises(rbfkit.RbfkitError, match="with-rows"):  # its posterior has that factor
        regressor.export(tmp_path / "model.py")
    assert regressor.export(tmp_path / "model.py", with_rows=True).difference < 1e-9


def test_minimum_support_counts_groups_instead_of_rows():
    subjects = make_people(48)
    visits = subjects.loc[subjects.index.repeat(6)]
    student = fit_student(visits.reset_index(drop=True), groups=visits.index)
    assert not student.holds_rows_
    assert not find_stored_values(student.model_, subjects[SENSITIVE_COLUMNS])
    assert b"user17" not in serialize_model(student.model_)
    assert student.prototypes()[["deviation_income", "deviation_savings"]].max(axis=1).min() > 1
    assert np.array_equal(student.predict(subjects.assign(flag=1)), student.predict(subjects.assign(flag=0)))


def test_small_model_of_under_five_groups_reports_holding_rows():
    assert fit_student(make_people(40), groups=np.arange(40) % 4).holds_rows_


def test_study_of_a_small_network_drops_rare_names_from_all_shareable_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = write_study(make_people(90), network={"hidden_nodes": 4}, search={"small_nodes": 8})
    run_command("optimize", name, "--out", "run")
    run_command("export", "run/small.rbf", "--out", "model.c")
    assert b"user17" in Path("run/model.rbf").read_bytes()
    for path in ("run/small.rbf", "model.c", "model.h"):
        assert b"user17" not in Path(path).read_bytes()
    assert "holds no training row" in run_command("inspect", "run/small.rbf").stdout


def test_update_from_the_file_alone_learns_and_stores_no_new_row(tmp_path):
    fit_student(make_people()).save(tmp_path / "small.rbf")
    new_rows, test = make_people(200, seed=1), make_people(500, seed=2).drop(index=3)
    for people in (new_rows, test):
        people["y"] += 150
    student = rbfkit.load(tmp_path / "small.rbf")
    bias_before = (test["y"] - student.predict(test)).mean()
    student.partial_fit(new_rows.drop(columns="y"), new_rows["y"], force=True)
    assert 0.3 < (test["y"] - student.predict(test)).mean() / bias_before < 0.7  # half the rows are new
    assert not student.holds_rows_
    assert not find_stored_values(student.model_, new_rows[SENSITIVE_COLUMNS])
    assert not student.model_.networks[0].sufficient_statistics.packed_factor.size


@pytest.mark.parametrize(("row_count", "group_count"), [(4, 4), (12, 2)])
def test_update_with_under_five_groups_marks_the_model_as_holding_rows(row_count, group_count):
    student = fit_student(make_people())
    new_rows = make_people(40, seed=1)[20 : 20 + row_count]
    student.partial_fit(new_rows.drop(columns="y"), new_rows["y"], groups=np.arange(row_count) % group_count)
    assert student.holds_rows_


@pytest.mark.parametrize("study", ["classes", "numbers"])
def test_small_model_of_format_2_is_reported_and_can_be_replaced(study):
    assert "0.2.0" in run_command("inspect", VERSION_2 / study / "small.rbf").stdout
    legacy_model = rbfkit.load(VERSION_2 / study / "small.rbf")
    assert legacy_model.holds_rows_
    assert not legacy_model.distill(pd.read_csv(VERSION_2 / "table.csv")).holds_rows_


def test_duplicate_rows_count_once():
    people = make_people(40)
    student = fit_student(people.loc[people.index.repeat(5)].reset_index(drop=True))
    assert not find_stored_values(student.model_, people[SENSITIVE_COLUMNS])
    duplicates = make_people(40, seed=1).loc[[20] * 5].assign(savings=987_654.321)
    student.partial_fit(duplicates.drop(columns="y"), duplicates["y"], force=True)
    assert student.holds_rows_


@pytest.mark.parametrize("kind", ["class", "label", "target"])
def test_output_supported_by_one_row_does_not_reveal_its_features(kind):
    rng = np.random.default_rng(0)
    X, probes = rng.integers(2, size=(120, 30)).astype(float), rng.integers(2, size=(2000, 30)).astype(float)
    y = np.column_stack([X[:, 0], np.arange(120) == 9])
    y = {"class": np.where(y[:, 1], 2, y[:, 0]), "label": y.astype(int), "target": 777.123 * y}[kind]
    estimator_class = rbfkit.RBFRegressor if kind == "target" else rbfkit.RBFClassifier
    teacher = estimator_class(TEACHER_SPEC | {"ridge": 0.01}, random_state=0).fit(X, y)

    def count_recovered_flags(estimator):
        outputs = estimator.predict(probes) if kind == "target" else estimator.predict_log_proba(probes)
        effects = (probes - probes.mean(axis=0)).T @ outputs[:, -1]
        return np.count_nonzero((effects > 0) == X[9])

    assert count_recovered_flags(teacher) >= 27
    assert count_recovered_flags(teacher.distill(X, hidden_nodes=8)) <= 21  # 15 by chance


def test_category_means_do_not_add_up_to_the_target_of_a_rare_category():
    people = make_people(301).drop(columns="flag").assign(city=[f"city {n // 6}" for n in range(301)])
    (encoder,) = fit_student(people).model_.networks[0].encoder.encoders
    means, log_counts = encoder.table.T
    assert means @ (np.exp(log_counts) + 5) == pytest.approx(0, abs=1e-6)
