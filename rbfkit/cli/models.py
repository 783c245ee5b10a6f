"""The `fit`, `predict`, `evaluate` and `inspect` commands."""

import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from rbfkit.cli import options
from rbfkit.errors import RbfkitError

if TYPE_CHECKING:
    from rbfkit.network.model import Model

STUDY_FILES = {"model.rbf", "small.rbf", "network.yaml"}
STUDY_FILES |= {"predictions.csv", "trials.csv", "result.json", "study.json"}


def fit(
    context: Context,
    network: Annotated[Path, Argument(metavar="NETWORK", help="A network's settings, as in network.yaml.")],
    data: options.DataFile,
    target: options.Target = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where to save the model; by default a new model.rbf.")
    ] = None,
    task: options.TaskName = None,
    target_bounds: options.TargetBounds = None,
    positive: options.Positive = None,
    weights: options.Weights = None,
    groups: options.Groups = None,
    drop: options.Drop = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    text: options.Text = None,
    missing_values: options.MissingValues = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Decides every random choice.")] = 0,
    jobs: options.Jobs = None,
    plugin: options.Plugin = None,
    json: options.Json = False,
) -> None:
    """Fit one network with given settings, and save it.

    \b
    Example:
      rbfkit fit network.yaml data.csv --target class --out model.rbf
    """
    from rbfkit.cli.terminal import print_json, print_line, print_status, print_warning, report_findings

    if out is None and Path("model.rbf").exists():
        raise RbfkitError("model.rbf already exists. Pass another --out, or --out model.rbf to overwrite it.")
    out = out or Path("model.rbf")
    check_overwrite(out, network, data)
    print_status(f"Fitting {network} to {data}", "dim")
    from rbfkit.api.fitting import fit_file

    data_settings = options.get_data_settings(context)
    model, dataset = fit_file(network, {"path": data, **data_settings}, out, plugin or [], seed, jobs)
    report_findings(dataset.findings)
    for note in model.notes:
        print_warning(note)
    if json:
        counts = {"rows": len(dataset), "hidden_nodes": model.node_count}
        print_json({"model": str(out), **counts, "left_out": dataset.excluded_columns})
    else:
        print_line(f"Saved {out}: {model.node_count:,} hidden nodes, fitted on {len(dataset):,} rows.")


def predict(
    context: Context,
    model: options.ModelFile,
    data: options.DataFile,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here, not to standard output.")] = None,
    id: options.Id = None,
    reasons: Annotated[
        int, Option(min=0, metavar="N", help="Add so many columns that most decided each row, in words.")
    ] = 0,
    output: options.OutputName = None,
    distance: Annotated[
        bool, Option("--distance", help="Add a column that is above 1 for rows unlike the training rows.")
    ] = False,
    quantile: Annotated[
        list[float] | None, Option(metavar="P", help="Add this quantile, such as 0.95. May be repeated.")
    ] = None,
    coverage: options.Coverage = None,
    force: options.Force = False,
    missing_values: options.MissingValues = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    plugin: options.Plugin = None,
    json: options.Json = False,
) -> None:
    """Predict new rows as CSV: classes and probabilities, or numbers and intervals.

    \b
    Examples:
      rbfkit predict model.rbf new.csv --out predictions.csv
      rbfkit predict small.rbf new.csv --id customer --reasons 3
      rbfkit predict model.rbf new.csv --quantile 0.5 --quantile 0.95
    """
    from rbfkit.api.models import PredictionOptions, predict_file
    from rbfkit.data.csv_writer import format_csv
    from rbfkit.files import check_output_path, write_atomically

    check_overwrite(out, model, data)
    if out:
        check_output_path(out, "predictions")
    loaded_model = open_model(model, plugin, missing_values)
    dialect = options.build_dialect(context)
    extras = PredictionOptions(id, distance, reasons, output, tuple(quantile or ()))
    table, findings = predict_file(loaded_model, data, dialect, extras, force, coverage)
    if findings or (not out and sys.stdout.isatty()):  # rich is slow to import
        from rbfkit.cli.terminal import print_line, report_findings

        report_findings(findings)
    content = table.to_json(orient="records", double_precision=15) + "\n" if json else format_csv(table)
    if out:
        write_atomically(out, content)
    elif sys.stdout.isatty():  # a terminal would interpret control characters in class names
        print_line(content.removesuffix("\n"))
    else:
        sys.stdout.buffer.write(content.encode())


def evaluate(
    context: Context,
    model: options.ModelFile,
    data: options.DataFile,
    weights: options.WeightsOverride = None,
    coverage: options.Coverage = None,
    force: options.Force = False,
    missing_values: options.MissingValues = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    plugin: options.Plugin = None,
    json: options.Json = False,
) -> None:
    """Score a model on labelled rows that it has not seen.

    \b
    Example:
      rbfkit evaluate model.rbf labelled.csv
    """
    from rbfkit.api.models import evaluate_file
    from rbfkit.cli.scores import print_evaluation
    from rbfkit.cli.terminal import report_findings

    loaded_model = open_model(model, plugin, missing_values)
    dialect = options.build_dialect(context)
    evaluation, findings = evaluate_file(loaded_model, data, dialect, weights, force, coverage)
    report_findings(findings)
    print_evaluation(evaluation, loaded_model.task, json)


def inspect(
    context: Context,
    model: options.ModelFile,
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="A table with a row to explain.", show_default=False)
    ] = None,
    row: Annotated[
        int | None, Option(min=0, metavar="N", help="That row, counted from 0 as `predict` does.")
    ] = None,
    nodes: Annotated[
        int | None, Option(min=1, metavar="N", help="Nodes to show: 12, all in JSON, or 3 for a row.")
    ] = None,
    features: Annotated[
        int | None, Option(min=1, metavar="N", help="Columns for each node or row: 6, or 100 in JSON.")
    ] = None,
    output: options.OutputName = None,
    missing_values: options.MissingValues = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    plugin: options.Plugin = None,
    json: options.Json = False,
) -> None:
    """Show a model's nodes as prototypes, or the reasons for a row's prediction.

    \b
    Examples:
      rbfkit inspect model.rbf
      rbfkit inspect model.rbf new.csv --row 17
    """
    if (data is None) != (row is None):
        raise RbfkitError("DATA and --row must be passed together: `inspect model.rbf new.csv --row 0`.")
    from rbfkit.cli.inspect_output import print_model_view, print_row_view
    from rbfkit.cli.terminal import print_json
    from rbfkit.inspection.views import build_model_view, build_row_view

    loaded_model = open_model(model, plugin, missing_values)
    features = features or (100 if json else 6)
    if data is None or row is None:
        node_count = nodes or (loaded_model.node_count if json else 12)
        model_view = build_model_view(loaded_model, node_count, features)
        return print_json(asdict(model_view)) if json else print_model_view(model_view)
    dialect = options.build_dialect(context)
    row_view = build_row_view(loaded_model, data, dialect, row, nodes or 3, features, output)
    return print_json(asdict(row_view)) if json else print_row_view(row_view)


def open_model(path: Path, plugin: options.Plugin, missing_values: options.MissingValues = None) -> Model:
    """Load the model at `path`, and add `missing_values` to the values that it reads as missing."""
    from rbfkit.data.missing_values import add_missing_values
    from rbfkit.network.model_file import load_model
    from rbfkit.registry.registry import load_installed_registry

    model = load_model(path, load_installed_registry().with_files(plugin or []))
    if not missing_values:
        return model
    values = [value.strip() for value in missing_values]
    return replace(model, columns=add_missing_values(model.columns, values))


def check_overwrite(out: Path | None, *inputs: Path) -> None:
    """Raise RbfkitError if `out` is one of `inputs`, or a result file in a study's output directory."""
    if out and out.is_file() and any(path.exists() and out.samefile(path) for path in inputs):
        raise RbfkitError(f"--out {out} would overwrite an input. Choose another file.")
    if out and out.name in STUDY_FILES and (out.parent / "study.json").is_file():
        raise RbfkitError(f"--out {out} belongs to the study in its directory. Choose another file.")
