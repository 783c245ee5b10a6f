"""`rbfkit plugins`, `rbfkit plugins new`, the bundled plugins and the generated component reference."""

import ast
import json
import runpy
import tomllib
from pathlib import Path

import pytest
from helpers.plugin_sources import CAUCHY

import rbfkit
from rbfkit.registry.registry import load_builtin_registry

ROOT = Path(__file__).parents[2]


def test_listing_shows_every_component_within_80_columns(command):
    Path("my_basis.py").write_text(CAUCHY)
    listing = command("plugins", "--plugin", "my_basis.py").stdout
    assert max(map(len, listing.splitlines())) <= 80
    for entry in load_builtin_registry().entries:
        assert f"  {entry.component.name}  (rbfkit {rbfkit.__version__})" in listing
    cauchy_lines = listing[listing.index("  cauchy  (my_basis.py") :].splitlines()
    assert cauchy_lines[1:3] == [
        "    Heavy tails: choose it when some rows lie far from every centre.",
        "    power: 1.0  (a number; tune: 0.5 to 4, log)",
    ]


def test_json_listing_describes_components_and_settings(command):
    Path("my_basis.py").write_text(CAUCHY)
    components = json.loads(command("plugins", "--json", "--plugin", "my_basis.py").stdout)["components"]
    (cauchy,) = (component for component in components if component["name"] == "cauchy")
    assert (cauchy["kind"], cauchy["package"]) == ("basis", "my_basis.py")
    assert cauchy["settings"][0]["tune"] == {"low": 0.5, "high": 4, "log": True}
    for component in (component for component in components if component["package"] == "rbfkit"):
        assert component["help"]
        assert all(setting["help"] for setting in component["settings"]), component["name"]


@pytest.mark.parametrize("kind", ["clusterer", "basis", "reducer", "activation"])
def test_generated_package_passes_its_tests(command, install, kind):
    command("plugins", "new", f"New-{kind}", "--kind", kind)
    directory = Path(f"New-{kind}")
    module = f"rbfkit_new_{kind}"
    project = tomllib.loads((directory / "pyproject.toml").read_text())["project"]
    assert list(project["entry-points"]["rbfkit"].values()) == [module]
    install(project["name"], (directory / "src" / module / "__init__.py").read_text())
    tests = runpy.run_path(f"{directory}/tests/test_new_{kind}.py")
    tests["test_contract"]()
    tests["test_a_network_with_it_learns"]()
    assert f"new_{kind}" in command("check", directory / "study.yaml").stdout


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mine", "already exists"),
        ("kmeans", "taken by rbfkit"),
        ("2nd", "led by a letter"),
        ("none", "reserved"),
    ],
)
def test_new_rejects_invalid_name_and_writes_nothing(command, name, message):
    Path("mine").mkdir()
    Path("mine/README.md").write_text("my own")
    assert message in command("plugins", "new", name, code=2).stderr
    assert [path.as_posix() for path in sorted(Path().rglob("*"))] == ["mine", "mine/README.md"]
    assert Path("mine/README.md").read_text() == "my own"


def test_bundled_plugins_use_only_public_names():
    files = list(ROOT.glob("plugins/*/*/**/*.py"))
    used_names = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_text()))):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "rbfkit":
            used_names.add(node.attr)
        elif isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "rbfkit":
            used_names |= {f"{node.module}.{alias.name}".removeprefix("rbfkit.") for alias in node.names}
        elif isinstance(node, ast.Import):
            used_names |= {alias.name for alias in node.names if alias.name.startswith("rbfkit.")}
    assert "hookimpl" in used_names
    assert used_names <= set(rbfkit.__all__)


def test_plugin_guide_contains_valid_cauchy_plugin(command):
    assert CAUCHY in (ROOT / "docs/plugins.md").read_text(encoding="utf-8")
    Path("my_basis.py").write_text(CAUCHY)
    spec = rbfkit.StudySpec(plugins=["my_basis.py"])
    rbfkit.testing.check_component(spec.load_registry().find(rbfkit.Basis, "cauchy").component)


def test_components_page_is_up_to_date():
    page = runpy.run_path(f"{ROOT}/docs/components.py")["render_page"]()
    assert page == (ROOT / "docs/components.md").read_text(encoding="utf-8"), "Run: python docs/components.py"


def test_bundled_plugins_are_discovered_and_compared_with_builtins(command):
    pytest.importorskip("rbfkit_prototypes", reason="install the packages in plugins/")
    pytest.importorskip("rbfkit_multilabel", reason="install the packages in plugins/")
    components = json.loads(command("plugins", "--json").stdout)["components"]
    kinds = {
        component["kind"]
        for component in components
        if component["package"] in ("rbfkit-prototypes", "rbfkit-multilabel")
    }
    assert kinds == {"clusterer", "basis", "reducer", "activation"}
    compared = json.loads(command("check", ROOT / "studies/plugins.yaml", "--json").stdout)[0]["compare"]
    assert {"lvq", "wendland", "relieff"} < compared["network"].keys()
