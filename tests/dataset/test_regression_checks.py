"""The checks for keys and target leakage, on regression targets and with groups."""

import numpy as np
import pandas as pd
import pytest
from helpers.studies import build_plan

from rbfkit import RbfkitError


def find_leaks(frame, **data):
    findings = build_plan(frame, data={"task": "regression"} | data).dataset.findings
    return [name for finding in findings if finding.kind == "leakage" for name in finding.columns]


def make_visits(patient_count=40, noise=0.1):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(patient_count), 6)
    y = rng.normal(0, 5, patient_count)[patient] + rng.normal(0, noise, len(patient))
    return pd.DataFrame({"patient": patient, "dose": rng.random(len(patient)), "y": y})


@pytest.mark.parametrize("response", [lambda x: x / 2, lambda x: 20 * np.sin(x / 12)])
def test_replicated_factor_is_a_feature(response):
    frame = pd.DataFrame(
        {"temperature": np.repeat(np.arange(20, 80, 2), 5), "pressure": np.tile(range(5), 30)}
    )
    noise = np.random.default_rng(0).normal(0, 0.2, 150)
    frame["y"] = response(frame.temperature) + 0.2 * frame.pressure + noise
    assert build_plan(frame).dataset.features.columns[0].name == "temperature"


def test_integer_sensor_reading_is_a_feature():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"reading": rng.integers(0, 256, 2000), "humidity": rng.random(2000)})
    frame["y"] = 0.1 * frame.reading + rng.normal(0, 0.02, 2000)
    assert build_plan(frame).dataset.features.columns[0].name == "reading"


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_group_attribute_is_neither_key_nor_leak(task):
    frame = make_visits(noise=0)
    frame["income"] = np.random.default_rng(1).integers(20_000, 90_000, 40)[frame.patient]
    frame["y"] = frame.y if task == "regression" else frame.y > 0
    assert find_leaks(frame, groups="patient", task=task) == []


@pytest.mark.parametrize(
    "frame",
    [
        make_visits().rename(columns={"patient": "unit"}),
        make_visits().assign(patient=lambda frame: "P" + frame.patient.astype(str)),
        make_visits(patient_count=12),
        make_visits(noise=1.5),
        make_visits().assign(y=lambda frame: np.sort(frame.y)),
    ],
    ids=["neutral name", "text", "few groups", "noisy", "sorted by target"],
)
def test_group_id_is_a_key(frame):
    with pytest.raises(RbfkitError, match=r"looks like a key.*a nearly constant target"):
        build_plan(frame)


def test_key_that_spans_groups_raises():
    frame = make_visits().assign(session=np.arange(240) // 3)
    with pytest.raises(RbfkitError, match="'patient' looks like a key: its values span groups"):
        build_plan(frame, data={"groups": "session"})


def test_feature_that_only_splits_target_at_median_is_not_a_leak():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"treated": np.arange(24) % 2, "dose": rng.random(24)})
    assert find_leaks(frame.assign(y=10 * frame.treated + rng.normal(size=24))) == []


@pytest.mark.parametrize("row_count", [24, 500])
def test_monotone_function_of_target_is_a_leak(row_count):
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(size=(row_count, 2)), columns=["x", "y"])
    assert find_leaks(frame.assign(log_y=np.log(frame.y))) == ["log_y"]


def test_column_filled_only_for_positive_amounts_is_a_leak():
    rng = np.random.default_rng(0)
    has_claim = rng.random(200) < 0.6
    frame = pd.DataFrame({"age": rng.random(200), "delay": np.where(has_claim, rng.random(200), np.nan)})
    assert find_leaks(frame.assign(y=has_claim * rng.lognormal(size=200))) == ["delay"]
