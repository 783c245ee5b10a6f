"""Plugins with deferred annotations, `type` aliases, type parameters and lazy imports."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from rbfkit.registry.hashing import hash_code

requires_lazy_imports = pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports need Python 3.15")

TYPED_PLUGIN = """
import dataclasses
import xml.dom.minidom
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import numpy as np
import rbfkit

if TYPE_CHECKING:
    from numpy.typing import NDArray

type Power = Annotated[float, rbfkit.Search(0.5, 4)]
type Tree = float | list[Tree]
type Matrix[T] = NDArray[T]

@dataclasses.dataclass
class Offset[T: float]:
    value: T
    history: NDArray | None = None

def apply[**P, *Ts, R: NDArray](function: Callable[P, R], *arguments: *Ts, tree: Tree = 0.0) -> R:
    return function(*arguments)

def get_node_type() -> np.missing_attribute:
    return (lambda: xml.dom.minidom.Node.ELEMENT_NODE)()

class Typed(rbfkit.Basis):
    name = "typed"
    power: Power = 1.0

    def __call__(self, r2: NDArray) -> Matrix[float]:
        return apply(np.power, Offset[float](1.0).value + r2, -self.power * get_node_type())
"""
LAZY_PLUGIN = """
lazy import colorsys
lazy import xml.dom.minidom
lazy import missing_package
lazy from fractions import Fraction
import rbfkit

class Typed(rbfkit.Basis):
    name = "typed"

    def __call__(self, r2):
        try:
            return missing_package.evaluate(r2)
        except ImportError:
            return float(Fraction(1)) / (xml.dom.minidom.Node.ELEMENT_NODE + r2)

    def convert_color(self):
        return colorsys.rgb_to_hsv(0, 0, 0)
"""
HOOK = """
@rbfkit.hookimpl
def rbfkit_bases():
    return [Typed]
"""
STUDY = """
import warnings
import numpy as np
import rbfkit

warnings.filterwarnings("error", "A worker could not start")
X = np.random.default_rng(0).normal(size=(40, 2))
study = dict(network=dict(basis="typed", hidden_nodes=4), validation=dict(outer=2), {settings})
print(rbfkit.optimize(study, X, X[:, 0] > 0, jobs={jobs}, out="out").summary.fingerprint)
"""
BASELINES = """
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

class Baseline(GaussianNB):
    pass

baselines = [Baseline(), make_pipeline(FunctionTransformer(lambda X: 2 * X), GaussianNB())]
"""
PLUGINS = [
    pytest.param(TYPED_PLUGIN, id="typed"),
    pytest.param(LAZY_PLUGIN, id="lazy", marks=requires_lazy_imports),
]


def run_script(source, hash_seed=0):
    environment = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
    process = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, env=environment)
    assert process.returncode == 0, process.stderr
    return process.stdout


def define_component(source):
    namespace = {"__name__": "notebook"}
    exec(source.replace('name = "typed"', ""), namespace)  # without a name, other tests cannot find it
    return namespace["Typed"]


@pytest.mark.parametrize("source", PLUGINS)
def test_plugin_file_runs_in_workers(source):
    Path("plugin.py").write_text(source + HOOK)
    run_script(STUDY.format(settings='plugins=["plugin.py"], baselines=[]', jobs=2))
    assert Path("out/model.rbf").is_file()


@pytest.mark.parametrize("source", PLUGINS)
def test_script_with_component_and_baselines_runs_in_workers_and_resumes(source):
    first, second = (
        run_script(source + BASELINES + STUDY.format(settings="baselines=baselines", jobs=2), hash_seed)
        for hash_seed in (1, 2)
    )
    assert first == second


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Search(0.5, 4)", "Search(0.5, 8)"),
        ("float | list[Tree]", "int | list[Tree]"),
        ("= NDArray[T]", "= list[T]"),
        ("Offset[T: float]", "Offset[T: complex]"),
        ("Offset[T: float]", "Offset[T: float = float]"),
        ("R: NDArray", "R: float"),
    ],
)
def test_edited_alias_or_type_parameter_changes_hash(old, new):
    sources = TYPED_PLUGIN, TYPED_PLUGIN, TYPED_PLUGIN.replace(old, new)
    original, repeated, edited = (hash_code(define_component(source)) for source in sources)
    assert original == repeated != edited


def test_edited_baseline_changes_hash():
    def hash_baselines(source):
        namespace = {"__name__": "notebook"}
        exec(source, namespace)
        return hash_code(namespace["baselines"])

    edits = [("2 * X", "3 * X"), ("Baseline()", "Baseline(var_smoothing=1)"), ("pass", "fit = print")]
    assert hash_baselines(BASELINES) == hash_baselines(BASELINES)
    assert hash_baselines(BASELINES) not in {hash_baselines(BASELINES.replace(*edit)) for edit in edits}


@requires_lazy_imports
def test_hash_is_unchanged_by_first_use_of_lazy_import():
    component = define_component(LAZY_PLUGIN)
    expected = hash_code(component)
    assert component()(1.0) == 0.5
    assert hash_code(component) == expected
