"""The `export` command, which writes a model as ONNX, C or Python."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from rbfkit.cli import options
from rbfkit.cli.models import check_overwrite, open_model
from rbfkit.errors import RbfkitError
from rbfkit.formatting import format_file_size


def export(
    model: options.ModelFile,
    to: Annotated[
        str | None, Option(metavar="FORMAT", help="onnx, c or python; by default as --out ends.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="By default a new file here, named after the model.")
    ] = None,
    with_rows: Annotated[
        bool, Option("--with-rows", help="Export a model although its centres are training rows.")
    ] = False,
    coverage: options.Coverage = None,
    precision: Annotated[
        str, Option(metavar="NAME", help="What C computes in: float, double, or auto for what suffices.")
    ] = "auto",
    plugin: options.Plugin = None,
    json: options.Json = False,
) -> None:
    """Write a model as ONNX, as C, or as one Python file.

    \b
    Examples:
      rbfkit export small.rbf --to onnx
      rbfkit export small.rbf --to c --out model.c
    """
    from rbfkit.cli.terminal import print_json, print_line, print_warning
    from rbfkit.export.exporter import SUFFIXES, export_model, list_output_paths, resolve_format
    from rbfkit.network.model import DEFAULT_COVERAGE

    to = resolve_format(out, to)
    path = out or Path(model.stem + SUFFIXES[to])
    for file in list_output_paths(path, to):
        check_overwrite(file, model, *(plugin or []))
        if out is None and file.exists():
            raise RbfkitError(f"{file} already exists. Pass another --out, or --out {path} to overwrite it.")
    coverage = DEFAULT_COVERAGE if coverage is None else coverage
    exported = export_model(open_model(model, plugin), path, to, with_rows, coverage, precision)
    for note in exported.notes:
        print_warning(note)
    if json:
        print_json(asdict(exported))
        return
    files = (f"{file} ({format_file_size(size)})" for file, size in exported.files.items())
    print_line(f"Wrote {' and '.join(files)}.")
    print_line(f"A row takes about {exported.operations:,} operations, in {exported.precision}.")
    if exported.table_bytes is not None and exported.stack_bytes is not None:
        tables, stack = format_file_size(exported.table_bytes), format_file_size(exported.stack_bytes)
        print_line(f"Compiled, it has {tables} of tables beside its code, and takes about {stack} of stack.")
    if (error := exported.difference) is not None:
        print_line(f"Checked against the model on made-up rows: the largest difference is {error:.1g}.")
