"""Static types and runtime signatures of the public API."""

import subprocess
import sys
from pathlib import Path

import rbfkit

PROGRAM = '''
from typing import Annotated, assert_type

import numpy as np

import rbfkit

X, y = np.eye(4), np.arange(4) % 2
spec = rbfkit.NetworkSpec(scale="none", clusterer={"name": "scc", "rho": 0.1}, spread="cluster", ridge=0)
net = rbfkit.RBFClassifier(spec, random_state=0).fit(X, y)
print(net.predict(X), net.predict_proba(X), net.decision_function(X), net.centers_)
tuned = rbfkit.RBFClassifierCV(random_state=0).fit(X, y)
tuned.save("model.rbf")
rbfkit.load("model.rbf").predict(X)

study = rbfkit.StudySpec(data={"path": "wine.csv", "target": "class"})
result = rbfkit.optimize(study, jobs=1)
assert_type(result.score.mean, float)
assert_type(result.model, rbfkit.RBFClassifier | rbfkit.RBFRegressor)
assert_type(spec.replace(clusterer=rbfkit.SCC(rho=0.1)), rbfkit.NetworkSpec)
space = rbfkit.Choose("scc", rbfkit.KHarmonicMeans.tuned(p=rbfkit.Range(2, 3.5, log=True)))

# Strict mode reports unused `ignore` comments, so mypy must detect both errors.
rbfkit.SCC(roh=0.1)  # type: ignore[call-arg]
rbfkit.optimise(study)  # type: ignore[attr-defined]


class Cauchy(rbfkit.Basis):
    """Heavy tails."""

    name = "cauchy"
    power: Annotated[float, rbfkit.Search(0.5, 4, log=True)] = 1.0

    def __call__(self, r2: rbfkit.Array) -> rbfkit.Array:
        return np.asarray((1 + r2) ** -self.power)


@rbfkit.hookimpl
def rbfkit_bases() -> list[type[rbfkit.Basis]]:
    return [Cauchy]
'''


def test_user_program_passes_strict_mypy(tmp_path, request):
    (tmp_path / "program.py").write_text(PROGRAM)
    # Suppress errors inside rbfkit, as mypy does for an installed package.
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nfollow_imports = silent\nmypy_path = {Path(rbfkit.__file__).parents[1]}\n"
    )
    cache_directory = request.config.cache.mkdir("mypy")
    command = [sys.executable, "-m", "mypy", "--strict", f"--cache-dir={cache_directory}", "program.py"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


def test_spec_signatures_list_fields_in_fresh_interpreter():
    program = "import inspect, rbfkit as r; print(*map(inspect.signature, [r.NetworkSpec, r.StudySpec]))"
    stdout = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert "hidden_nodes:" in stdout
    assert "validation:" in stdout
