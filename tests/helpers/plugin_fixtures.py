import gc
import importlib
import sys

import pytest
from sklearn.datasets import load_iris
from typer.testing import CliRunner

from rbfkit.cli import terminal
from rbfkit.cli.app import app
from rbfkit.registry.registry import load_installed_registry


@pytest.fixture
def command(tmp_path, monkeypatch):
    """A function that runs `rbfkit` at 80 columns in an empty directory and asserts its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(terminal.stdout_console, "_width", 80)

    def run_command(*arguments, code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run_command


@pytest.fixture
def iris(tmp_path):
    bunch = load_iris(as_frame=True)
    frame = bunch.data.assign(species=bunch.target_names[bunch.target]).iloc[::2]
    frame.to_csv(tmp_path / "iris.csv", index=False)
    return frame


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A function that simulates an editable install of a one-module package; a second call replaces it."""
    modules = set()
    site_directory = tmp_path / "site"
    site_directory.mkdir()
    monkeypatch.syspath_prepend(site_directory)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def install_package(package, source):
        module = package.replace("-", "_")
        dist_info = site_directory / f"{module}-1.0.dist-info"
        dist_info.mkdir(exist_ok=True)
        (dist_info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (dist_info / "entry_points.txt").write_text(f"[rbfkit]\n{module} = {module}\n")
        (dist_info / "direct_url.json").write_text('{"dir_info": {"editable": true}}')
        (site_directory / f"{module}.py").write_text(source)
        modules.add(module)
        sys.modules.pop(module, None)
        importlib.invalidate_caches()
        load_installed_registry.cache_clear()

    yield install_package
    for module in modules:
        sys.modules.pop(module, None)
    load_installed_registry.cache_clear()
    gc.collect()  # Otherwise the registry would find their classes, as it finds classes defined in a script.
