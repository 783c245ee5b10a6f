"""Helpers that run one table through both the command line and the Python API."""

import html
import io
import json
import warnings
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

import rbfkit
from helpers.studies import run_command, run_expecting_error
from rbfkit.yaml_io import format_yaml

BASE_STUDY = {
    "network": {"hidden_nodes": 12},
    "validation": {"outer": 3},
    "search": {"small_nodes": 0},
    "baselines": [],
}


@dataclass
class StudyRun:
    summary: dict
    predictions: pd.DataFrame
    outputs: dict

    def is_reported(self, *phrases):
        """Return whether the outputs contain all `phrases`; assert that the outputs agree."""
        matches = {name: all(phrase in text for phrase in phrases) for name, text in self.outputs.items()}
        assert len(set(matches.values())) == 1, matches
        return all(matches.values())


def capture_warnings(function, *arguments, **options):
    """Call `function`, and return its result and the joined text of its RbfkitWarnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", rbfkit.RbfkitWarning)
        result = function(*arguments, **options)
    return result, " ".join(str(w.message) for w in caught if w.category is rbfkit.RbfkitWarning)


def _write_study(frame, blocks):
    frame.to_csv("data.csv", index=False)
    study = BASE_STUDY | blocks | {"data": {"target": "y"} | blocks.get("data", {})}
    Path("study.yaml").write_text(format_yaml(study | {"data": study["data"] | {"path": "data.csv"}}))
    return study


def run_study(frame, **blocks):
    """Run a study on `frame` from the command line and from Python, and assert that the scores agree."""
    study = _write_study(frame, blocks)
    command = run_command("optimize", "study.yaml", "--json")
    summary = json.loads(command.stdout)
    output_directory = Path(summary["folder"])
    result, warning_text = capture_warnings(rbfkit.optimize, study, frame, jobs=1)
    assert result.score.mean == pytest.approx(summary["score"]["mean"], abs=0.02)
    findings = json.loads(run_command("check", "study.yaml", "--json").stdout)["findings"]
    report = (output_directory / "report.html").read_text("utf-8")
    outputs = {
        "terminal": command.stderr,
        "check": " ".join(finding["message"] for finding in findings),
        "python": warning_text,
        "result.json": " ".join(summary["notes"] + summary["warnings"]),
        "report": html.unescape(report.partition('id="importance"')[0]),
    }
    return StudyRun(summary, pd.read_csv(output_directory / "predictions.csv"), outputs)


def assert_study_rejected(frame, match, **blocks):
    study = _write_study(frame, blocks)
    assert match in run_expecting_error("optimize", "study.yaml")
    assert match in run_expecting_error("check", "study.yaml")
    with pytest.raises(rbfkit.RbfkitError, match=match):
        rbfkit.optimize(study, frame, jobs=1)


def run_fit(table, *flags, network="hidden_nodes: 12"):
    """Run `rbfkit fit` on `table`, a frame or CSV text, and write `model.rbf`."""
    Path("train.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False), "utf-8")
    Path("network.yaml").write_text(network)
    return run_command("fit", "network.yaml", "train.csv", "--target", "y", "--out", "model.rbf", *flags)


def run_predict(table, *flags):
    """Run `rbfkit predict` with `model.rbf` on `table`, and return the predictions and stderr."""
    Path("new.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False), "utf-8")
    command = run_command("predict", "model.rbf", "new.csv", *flags)
    return pd.read_csv(io.StringIO(command.stdout)), command.stderr
