"""A small model's predictive distribution."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rbfkit

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.RbfkitWarning")
FORMAT_2_DIRECTORY = Path(__file__).parents[1] / "formats" / "version_2"
PROCESS_SPEC = {"learn": 20, "clusterer": "random", "hidden_nodes": 200, "link": "identity"}
JOB_EFFECTS = np.random.default_rng(5).normal(size=15)


def compute_coverage(estimator, X, y, weights=None):
    low, high = estimator.predict_interval(X)
    return np.average((low <= y) & (y <= high), weights=weights, axis=0)


def make_jobs(row_count, seed):
    """Return a table with a trend in `years`, and its target with and without the effect of `job`."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(len(JOB_EFFECTS), size=row_count)
    X = pd.DataFrame({"years": rng.uniform(size=row_count), "x": rng.uniform(size=row_count)})
    base = (4 * X.years + np.sin(5 * X.x) + 0.2 * rng.normal(size=row_count)).to_numpy()
    return X.assign(job=[f"job {code}" for code in codes]), base + JOB_EFFECTS[codes], base


@pytest.fixture(scope="module")
def student():
    X, y, _ = make_jobs(500, 0)
    X.loc[:2, "job"] = "rare"
    return rbfkit.RBFRegressor({"hidden_nodes": 30}, random_state=0).fit(X, y).distill(X, hidden_nodes=12)


@pytest.mark.parametrize("seed", range(2))
def test_intervals_cover_noise_free_function(seed):
    X = np.random.default_rng(seed).uniform(size=(2120, 3))
    y = np.sin(4 * X[:, 0]) * X[:, 1] + X[:, 2] ** 2
    student = rbfkit.RBFRegressor(PROCESS_SPEC, random_state=0).fit(X[:120], y[:120]).distill(X[:120])
    assert 0.85 < compute_coverage(student, X[120:], y[120:]) < 0.95


def test_intervals_stds_quantiles_and_novelty_agree(student):
    X, y, _ = make_jobs(2000, 1)
    predicted, stds = student.predict(X, return_std=True)
    posterior_stds = student.predict_posterior_std(X)
    assert 0.85 < compute_coverage(student, X, y) < 0.95
    assert np.std((y - predicted) / stds) == pytest.approx(1, abs=0.15)
    assert (
        pytest.approx(np.array(student.predict_interval(X))) == student.predict_quantiles(X, [0.05, 0.95]).T
    )
    assert (posterior_stds < stds).all()
    assert np.corrcoef(student.distance(X).distance, posterior_stds)[0, 1] == pytest.approx(1)
    assert np.mean(student.distance(X).distance < 1) > 0.95
    assert student.model_.distribution.coverage_radius is None


def test_intervals_cover_unseen_and_rare_categories(student):
    X, _, base = make_jobs(2000, 1)
    y = base + np.random.default_rng(2).choice(JOB_EFFECTS, 2000)
    assert compute_coverage(student, X.assign(job="new"), y) > 0.8
    assert np.array_equal(*(student.predict_interval(X.assign(job=job)) for job in ("rare", "new")))


@pytest.mark.parametrize("years", [-0.25, 1.25])
def test_intervals_cover_past_range(student, years):
    X, y, _ = make_jobs(1000, 1)
    assert compute_coverage(student, X.assign(years=years), y + 4 * (years - X.years)) > 0.8
    stds = [student.predict_posterior_std(X.assign(x=x)).mean() for x in (0.5, 1.25, 1.5)]
    assert stds == sorted(stds)
    assert student.distance(X.assign(x=1.5)).distance.min() > 1


@pytest.mark.parametrize("suffix", ["c", "onnx", "py"])
def test_intervals_are_exported_without_rows(student, suffix, tmp_path):
    exported = student.export(tmp_path / f"small.{suffix}")
    assert exported.difference is None or exported.difference < 1e-4
    assert exported.precision == ("float" if suffix == "c" else "double")


def test_posterior_is_largest_in_gap():
    x = np.r_[np.linspace(0, 1, 40), np.linspace(4, 5, 40)][:, None]
    student = rbfkit.RBFRegressor(PROCESS_SPEC, random_state=0).fit(x, np.sin(3 * x[:, 0])).distill(x)
    left, gap, right = student.predict_posterior_std([[0.5], [2.5], [4.5]])
    assert gap > 5 * max(left, right)


def test_intervals_follow_row_weights():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3600, 2))
    weights = np.where(X[:, 0] > 0.5, 20, 1)
    y = np.sin(5 * X[:, 1]) * X[:, 0].clip(0, None) + 0.1 * rng.normal(size=3600)
    teacher = rbfkit.RBFRegressor({"hidden_nodes": 50}, random_state=0).fit(X[:600], y[:600], weights[:600])
    student = teacher.distill(X[:600], hidden_nodes=3, sample_weight=weights[:600])
    assert 0.85 < compute_coverage(student, X[600:], y[600:], weights[600:]) < 0.95


def test_intervals_cover_new_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(1100), 5)
    X = rng.uniform(-2, 2, (1100, 3))[groups] + 0.02 * rng.normal(size=(5500, 3))
    y = np.sin(X[:, 0]) * X[:, 1] + 0.3 * rng.normal(size=1100)[groups] + 0.05 * rng.normal(size=5500)
    teacher = rbfkit.RBFRegressor({"hidden_nodes": 20}, random_state=0).fit(
        X[:500], y[:500], groups=groups[:500]
    )
    assert 0.85 < compute_coverage(teacher.distill(X[:500], hidden_nodes=8), X[500:], y[500:]) < 0.95


def test_intervals_cover_with_sparse_rows_and_two_targets():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2400, 6)) * (rng.random((2400, 6)) < 0.4)
    Y = X[:, :2] * [1, 100] + rng.normal(size=(2400, 2)) * [0.1, 20]
    X = sparse.csr_array(X)
    student = (
        rbfkit.RBFRegressor({"hidden_nodes": 10}, random_state=0).fit(X[:400], Y[:400]).distill(X[:400], 6)
    )
    assert compute_coverage(student, X[400:], Y[400:]) == pytest.approx([0.9, 0.9], abs=0.05)


@pytest.mark.parametrize("name", ["model.rbf", "small.rbf"])
def test_student_of_format_2_model_has_posterior(name):
    teacher, X = (
        rbfkit.load(FORMAT_2_DIRECTORY / "numbers" / name),
        pd.read_csv(FORMAT_2_DIRECTORY / "table.csv"),
    )
    student = teacher.distill(X)
    assert compute_coverage(student, X, X.mass) > 0.85
    assert student.predict_posterior_std(X.assign(length=10)).min() > student.predict_posterior_std(X).mean()
