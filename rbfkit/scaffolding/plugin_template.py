"""Generate a plugin package from the Jinja templates in `templates/`."""

import keyword
import re
import shutil
from pathlib import Path

import jinja2

from rbfkit.components.contracts import HOOK_BY_KIND
from rbfkit.errors import RbfkitError
from rbfkit.files import write_atomically
from rbfkit.registry.registry import load_installed_registry

REFERENCE_COMPONENTS = {
    "clusterer": "kmeans",
    "basis": "gaussian",
    "reducer": "pearson",
    "activation": "softmax",
    "encoder": "text",
}


def create_plugin_package(directory: Path, kind: str) -> list[Path]:
    """Write a package to the new `directory`, which also names the component, and return its files."""
    name = re.sub(r"^rbfkit_", "", directory.name.lower().replace("-", "_"))
    title = "".join(part.capitalize() for part in name.split("_"))
    # In a study file, `tune` and `null` would not be read as names.
    is_reserved = name in ("tune", "null") or keyword.iskeyword(title)
    if is_reserved or not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        problem = "is a reserved word" if is_reserved else "must be letters, digits, - and _, led by a letter"
        raise RbfkitError(f"The name {directory.name!r} {problem}. Choose another, such as my-{kind}.")
    if directory.exists() or directory.is_symlink():
        raise RbfkitError(f"{directory} already exists. Choose another name, or remove it.")
    for entry in load_installed_registry().entries:
        has_same_name = entry.component.kind == kind and entry.component.name == name
        if has_same_name or entry.component.__module__.partition(".")[0] == f"rbfkit_{name}":
            raise RbfkitError(f"The name {name!r} is already taken by {entry.package}. Choose another.")

    loader = jinja2.PackageLoader("rbfkit.scaffolding")
    jinja = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    variables = {
        "name": name,
        "title": title if title != "Generator" else "MyGenerator",  # the templates import NumPy's
        "kind": kind,
        "package": f"rbfkit-{name.replace('_', '-')}",
        "hook": next(hook for base, hook in HOOK_BY_KIND.items() if base.kind == kind),
        "rival": REFERENCE_COMPONENTS[kind],
    }
    files = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        "study.yaml": "study.yaml",
        f"src/rbfkit_{name}/__init__.py": f"{kind}.py",
        f"tests/test_{name}.py": "test.py",
    }
    if kind == "encoder":  # no built-in table has strings
        files["data.csv"] = "data.csv"
    try:
        for file, template in files.items():
            write_atomically(directory / file, jinja.get_template(f"{template}.jinja").render(variables))
    except RbfkitError:
        shutil.rmtree(directory, ignore_errors=True)  # a partial package would block a retry
        raise
    return [directory / file for file in files]
