"""The `init` and `schema` commands, which help to write a study file."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from rbfkit.cli import options
from rbfkit.errors import RbfkitError


def init(
    context: typer.Context,
    data: options.DataFile,
    target: options.Target = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The study file to write.")] = Path("study.yaml"),
    task: options.TaskName = None,
    target_bounds: options.TargetBounds = None,
    positive: options.Positive = None,
    weights: options.Weights = None,
    id: options.Id = None,
    groups: options.Groups = None,
    drop: options.Drop = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    text: options.Text = None,
    missing_values: options.MissingValues = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
) -> None:
    """Write the default search for a table as a commented study.

    Without --target, it takes an ARFF file's own target, a column named class, target or label, or a last
    column that is the only one of text.

    \b
    Example:
      rbfkit init data.csv --target class --out study.yaml
    """
    from rbfkit.cli.terminal import print_line, print_status, report_findings

    if out.exists() or out.is_symlink():
        raise RbfkitError(f"{out} already exists. Pass another path as --out.")
    print_status(f"Reading {data}", "dim")  # before the slow imports
    from rbfkit.api.inputs import STUDY_SUFFIXES, StudyRequest, prepare_study
    from rbfkit.files import write_atomically
    from rbfkit.scaffolding.study_template import guess_target, render_study_template

    if out.suffix.lower() not in (".yaml", ".yml"):
        raise RbfkitError(f"--out must be a path that ends in .yaml or .yml; got {out}.")
    if data.suffix.lower() in STUDY_SUFFIXES:
        raise RbfkitError(f"DATA must be a table, but {data} is a study file. Pass the data file.")
    data_settings, guess_message = options.get_data_settings(context), ""
    if not target:
        dialect = options.build_dialect(context)
        data_settings["target"], guess_message = guess_target(data, dialect, missing_values or ())
    if guess_message:
        print_status(f"{guess_message} If it is wrong, give --target.")
    prepared = prepare_study("optimize", StudyRequest({"data": {"path": data, **data_settings}}))
    report_findings(prepared.plan.dataset.findings)
    template = render_study_template(prepared.spec.table, prepared.plan, out.parent, guess_message)
    write_atomically(out, template)
    print_line(f"Wrote {out}. Run it with: rbfkit optimize {shlex.quote(str(out))}")


def print_schema(plugin: options.Plugin = None) -> None:
    """Print the study file's JSON Schema, for completion in editors.

    It includes the installed plugins.

    \b
    Example:
      rbfkit schema > study.schema.json
    and, as the study's first line:
      # yaml-language-server: $schema=study.schema.json
    """
    from rbfkit.cli.terminal import print_json, print_warning
    from rbfkit.registry.registry import load_installed_registry
    from rbfkit.scaffolding.schema import build_study_schema

    registry = load_installed_registry().with_files(plugin or [])
    print_json(build_study_schema(registry))
    for package, error in registry.load_errors.items():
        print_warning(f"The plugin {package} is left out, because it failed to load: {error}")
