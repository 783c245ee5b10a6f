"""The `update` command, which trains a saved model incrementally on new rows."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from rbfkit.cli import options
from rbfkit.cli.models import check_overwrite, open_model
from rbfkit.errors import RbfkitError


def update(
    context: Context,
    model: options.ModelFile,
    data: options.DataFile,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where to save it; by default a new <model>-updated.rbf.")
    ] = None,
    weights: options.WeightsOverride = None,
    force: Annotated[
        bool, Option("--force", help="Update although the rows are repeated or contradict the model.")
    ] = False,
    missing_values: options.MissingValues = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    plugin: options.Plugin = None,
    json: options.Json = False,
) -> None:
    """Learn from new labelled rows, without the old ones.

    The old model's file is left as it is.

    \b
    Example:
      rbfkit update small.rbf new.csv --out newer.rbf
    """
    path = out or Path(f"{model.stem}-updated.rbf")
    if out is None and path.exists():
        raise RbfkitError(f"{path} already exists. Pass another --out, or --out {path} to overwrite it.")
    check_overwrite(path, model, data, *(plugin or []))
    from rbfkit.api.updating import update_file
    from rbfkit.cli.terminal import print_json, print_line, print_warning, print_wrapped, report_findings
    from rbfkit.data.findings import format_list
    from rbfkit.inspection.spec_formatting import format_count

    old_model = open_model(model, plugin, missing_values)
    result, findings = update_file(old_model, data, options.build_dialect(context), path, weights, force)
    report_findings(findings)
    if result.holds_rows and not old_model.can_reveal_rows:
        print_warning(
            "The updated model can reveal training rows. Do not share it, or update with more rows at once."
        )
    if json:
        print_json(asdict(result))
        return
    nodes = format_count(result.hidden_nodes, "hidden node")
    if result.new_nodes:
        nodes += f" ({result.new_nodes:,} new)"
    rows = format_count(result.rows, "more row")
    print_line(f"Saved {path}: {nodes}, after {rows} ({result.total_rows:,} in all).")
    if result.new_classes:
        print_wrapped(f"New classes: {format_list(result.new_classes)}.")
    for column, categories in result.new_categories.items():
        print_wrapped(f"New categories of {column!r}: {format_list(categories)}.")
