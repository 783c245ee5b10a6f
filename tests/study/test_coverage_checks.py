"""The warning about coverage that is far from its nominal value."""

import html
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.interfaces import run_fit
from helpers.studies import FIXED_NETWORK, build_plan, run_command, write_study
from scipy import stats

from rbfkit.study import fold_evaluation
from rbfkit.study.coverage_checks import (
    SIGNIFICANCE_LEVEL,
    check_coverage,
    count_effective_rows,
    is_coverage_far,
)


def make_table(row_count=100, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, row_count)
    return pd.DataFrame({"x": x, "y": x + noise * rng.normal(size=row_count)})


def evaluate_table(frame, *flags):
    frame.to_csv("new.csv", index=False)
    return run_command("evaluate", "model.rbf", "new.csv", *flags).stderr


@pytest.mark.parametrize("row_count", [10, 40, 200, 5000])
def test_false_alarm_rate_is_below_significance_level(row_count):
    counts = np.arange(row_count + 1)
    is_far = [is_coverage_far(count / row_count, 0.9, row_count, SIGNIFICANCE_LEVEL) for count in counts]
    assert 0 < stats.binom.pmf(counts, row_count, 0.9) @ is_far < SIGNIFICANCE_LEVEL


@pytest.mark.parametrize(
    ("coverage", "nominal", "row_count", "expected"),
    [
        (0.8, 0.9, 40, False),
        (1.0, 0.9, 40, False),
        (0.7, 0.9, 40, True),
        (0.86, 0.9, 1e6, False),
        (0.84, 0.9, 1e6, True),
        (0.999, 0.9, 300, True),
        (0.96, 0.99, 1e4, True),
        (0.44, 0.5, 1e4, False),
    ],
)
def test_difference_must_be_significant_and_large(coverage, nominal, row_count, expected):
    assert is_coverage_far(coverage, nominal, row_count, SIGNIFICANCE_LEVEL) == expected


def test_effective_rows_account_for_weights_and_correlated_groups():
    groups, weights = np.repeat(np.arange(10), 20), np.ones(200)
    assert count_effective_rows(groups < 7, weights, None) == pytest.approx(200)
    assert count_effective_rows(groups < 7, 1.0 + 1e9 * (groups == 0), None) == pytest.approx(20)
    assert count_effective_rows(groups < 7, weights, groups) == pytest.approx(10)
    assert count_effective_rows(np.arange(200) % 10 < 7, weights, groups) == pytest.approx(200)
    assert count_effective_rows(groups < 7, weights, 0 * groups) == pytest.approx(1)


def test_evaluate_warns_only_if_noise_differs_from_training():
    run_fit(make_table(300))
    assert "intervals" not in evaluate_table(make_table(300, seed=1))
    assert "90% prediction intervals held only" in evaluate_table(make_table(300, 3.0, seed=1))
    assert "wider than necessary" in evaluate_table(make_table(300, 0.2, seed=1))
    assert "50% prediction intervals held only" in evaluate_table(make_table(300, 3.0), "--coverage", 0.5)


@pytest.mark.parametrize(("lower_bound", "warning_count"), [(0, 0), (-1, 1)])
def test_zeros_at_lower_bound_do_not_count_as_excess_coverage(lower_bound, warning_count):
    frame = make_table(1000).assign(y=lambda table: table["y"].clip(0))
    data = build_plan(frame).dataset
    interval = np.tile([lower_bound, frame["y"].quantile(0.97)], (1000, 1, 1))
    assert len(check_coverage("The model", 0.9, [0.97], data, interval)) == warning_count


def test_evaluate_counts_misses_of_one_group_once():
    run_fit(make_table(300).assign(site=np.arange(300) // 10), "--groups", "site")
    frame = make_table(300, 0.2, seed=1).assign(site=np.arange(300) // 50)
    frame["y"] += 5 * (frame["site"] < 2)
    assert "intervals" not in evaluate_table(frame)
    assert "held only 66.7%" in evaluate_table(frame.drop(columns="site"))


def test_evaluate_names_only_miscalibrated_target():
    run_fit(make_table(300).assign(z=make_table(300)["y"] * 100), "--target", "z")
    stderr = evaluate_table(make_table(300, seed=1).assign(z=make_table(300, 3.0, seed=1)["y"] * 100))
    assert "% of 'z', so they understate" in stderr and "'y'" not in stderr


def test_study_reports_and_warns_of_small_model_coverage(monkeypatch):
    def fit_narrow_model(search, tuned, *_, **__):
        distribution = tuned.model.distribution
        narrow = replace(distribution, error_quantiles=distribution.error_quantiles / 4)
        return replace(tuned.model, distribution=narrow)

    monkeypatch.setattr(fold_evaluation, "fit_small_model", fit_narrow_model)
    study = write_study(make_table(), network=FIXED_NETWORK, search={})
    output = run_command("optimize", study, "--out", "run", "--jobs", 1)
    summary = json.loads(Path("run/result.json").read_bytes())
    coverage, width = (summary["small"]["metrics"][name]["mean"] for name in ("coverage", "interval_width"))
    assert coverage < 0.5 < 0.8 < summary["metrics"]["coverage"]["mean"]
    assert f"the small model's held {coverage:.1%} of the rows; mean width {width:.4f}" in output.stdout
    (warning,) = summary["warnings"]
    assert warning.startswith(f"The small model's 90% prediction intervals held only {coverage:.1%}")
    opening = html.unescape(Path("run/report.html").read_text("utf-8")).partition('id="residuals"')[0]
    assert warning in output.stderr and warning in opening.partition('id="files"')[0]
    assert f"{width:.4f}" in opening.partition("small.rbf")[2]
