"""Plugins support the same features as built-in components, in this process and in workers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from helpers.plugin_sources import CAUCHY, write_study

import rbfkit


def test_plugin_file_is_tuned_refined_saved_and_reported(command, iris):
    Path("my_basis.py").write_text(CAUCHY)
    network = "{basis: {name: cauchy, power: tune}, hidden_nodes: 4, refine: 20}"
    command("optimize", write_study(network, "plugins: [my_basis.py]"), "--jobs", 1, "--out", "out")
    powers = pd.read_csv("out/trials.csv")["params_basis.power"]
    assert powers.between(0.5, 4).all()
    assert powers.nunique() > 4
    assert json.loads(Path("out/result.json").read_text())["final"]["network"]["basis"]["name"] == "cauchy"
    assert "cauchy" in Path("out/report.html").read_text()
    predicted = command("predict", "out/model.rbf", "iris.csv", "--plugin", "my_basis.py").stdout
    assert predicted.splitlines()[1].startswith("0,setosa")
    assert "cauchy" in command("inspect", "out/model.rbf", "--plugin", "my_basis.py").stdout


def test_refinement_works_without_analytic_derivative(iris):
    class BasisWithoutDerivative(rbfkit.Basis):
        name = "slopeless"

        def __call__(self, r2):
            return np.exp(-r2)

    X, y = iris.drop(columns="species"), iris["species"]

    def fit_centers(basis, refine):
        spec = rbfkit.NetworkSpec(basis=basis, hidden_nodes=1, refine=refine)
        return rbfkit.RBFClassifier(spec, random_state=0).fit(X, y).centers_

    refined_centers = fit_centers(BasisWithoutDerivative(), 60)
    assert np.abs(refined_centers - fit_centers(BasisWithoutDerivative(), 0)).max() > 0.3
    np.testing.assert_allclose(refined_centers, fit_centers(rbfkit.Gaussian(), 60), atol=0.05)


def test_trials_reuse_cached_plugin_fits(iris):
    fit_calls = []

    class CountingSelector(rbfkit.Selector):
        name = "counted"

        def fit(self, X, Y, rng):
            fit_calls.append("reducer")
            return {"order": np.arange(X.shape[1])}

    class CountingClusterer(rbfkit.Clusterer):
        name = "tallied"

        def fit(self, X, Y, n_nodes, rng):
            fit_calls.append("clusterer")
            return {"centers": rng.permutation(X)[:n_nodes]}

    network = {
        "reducers": [CountingSelector.tuned(n_features=rbfkit.Choose(2, 4))],
        "clusterer": CountingClusterer(),
        "width": rbfkit.Choose(0.5, 1, 2),
    }
    estimator = rbfkit.RBFClassifierCV(network, {"prune": False}, cv=2, random_state=0)
    assert len(estimator.fit(iris.drop(columns="species"), iris["species"]).trials_) == 6
    # Two inner folds and the refit; one clustering for each count of features.
    assert (fit_calls.count("reducer"), fit_calls.count("clusterer")) == (2 + 1, 2 * 2 + 1)


PROCESS_COUNT = 3  # two workers, and the parent, which evaluates the final model
# The first worker blocks until the second has created its marker file, so that each runs a job.
BARRIER_SOURCE = """
def wait_at_barrier(prefix):
    Path(f"{prefix}-{os.getpid()}.mark").touch()
    deadline = time.monotonic() + 120
    while os.environ["BARRIER"] and time.monotonic() < deadline:
        if len(list(Path().glob(f"{prefix}-*.mark"))) >= 2:
            break
        time.sleep(0.05)
"""
IMPORTS_SOURCE = """from __future__ import annotations
import os, time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal
import rbfkit
"""
PLUGIN_SOURCE = """
Shape = Literal["round", "flat"]

@dataclass
class Offset:
    size: float = 1

class FromFile(rbfkit.Basis):
    name = "from_file"
    power: Annotated[float, rbfkit.Search(0.5, 4)] = 1.0
    shape: Shape = "round"

    def __call__(self, r2: rbfkit.Array) -> rbfkit.Array:
        wait_at_barrier("file")
        return (Offset().size + r2) ** -self.power

@rbfkit.hookimpl
def rbfkit_bases():
    return [FromFile]
"""
SCRIPT_SOURCE = """
class FromScript(rbfkit.Clusterer):
    name = "from_script"
    shrink: Annotated[float, rbfkit.Search(0.5, 1)] = 1.0

    def fit(self, X, Y, n_nodes, rng):
        Path(f"script-{os.getpid()}.mark").touch()
        return {"centers": self.shrink * rng.permutation(X)[:n_nodes]}

study = rbfkit.StudySpec(
    data={"builtin": "iris"},
    network={"clusterer": FromScript.tuned(shrink="tune"), "basis": {"name": "from_file", "power": "tune"}},
    validation={"outer": 2, "inner": 2},
    search={"trials": 2},
    plugins=["mine.py"],
)
parallel = rbfkit.optimize(study, jobs=2)
os.environ["BARRIER"] = ""
assert parallel.predictions.equals(rbfkit.optimize(study, jobs=1).predictions)
parallel.model.save("model.rbf")
assert rbfkit.load("model.rbf", plugins=["mine.py"]).spec == parallel.model.spec
"""


def test_inline_script_component_and_plugin_file_run_in_workers(tmp_path):
    (tmp_path / "mine.py").write_text(IMPORTS_SOURCE + BARRIER_SOURCE + PLUGIN_SOURCE)
    process = subprocess.run(
        [sys.executable, "-c", IMPORTS_SOURCE + SCRIPT_SOURCE],
        cwd=tmp_path,
        env=os.environ | {"BARRIER": "1"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert (
        len(list(tmp_path.glob("file-*.mark"))) == len(list(tmp_path.glob("script-*.mark"))) == PROCESS_COUNT
    )


def test_plugin_flag_file_runs_in_workers(command, iris, monkeypatch):
    monkeypatch.setenv("BARRIER", "1")
    Path("mine.py").write_text(IMPORTS_SOURCE + BARRIER_SOURCE + PLUGIN_SOURCE)
    study = write_study("{basis: {name: from_file, shape: tune}}")
    command("optimize", study, "--plugin", "mine.py", "--jobs", 2)
    assert len(list(Path().glob("file-*.mark"))) == PROCESS_COUNT
