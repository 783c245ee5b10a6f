"""The entry point of model export: option checks, code generation, verification and file output."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from rbfkit.data.findings import format_list
from rbfkit.errors import RbfkitError, format_suggestion
from rbfkit.export.program import Program, lower_model
from rbfkit.export.runtimes import RuntimeUnavailableError, run_c, run_onnx, run_python
from rbfkit.export.to_c import CType, generate_c_files
from rbfkit.export.to_python import generate_python
from rbfkit.export.verification_data import VerificationData
from rbfkit.files import OutputKind, check_output_path, write_atomically
from rbfkit.network.model import DEFAULT_COVERAGE, Model
from rbfkit.numerics.arrays import Array

SUFFIXES: dict[OutputKind, str] = {"onnx": ".onnx", "c": ".c", "python": ".py"}
PRECISIONS = ("auto", "float", "double")
AUTO_FLOAT_TOLERANCE = 1e-4  # the difference from the model up to which `auto` computes in float
EXPORT_TOLERANCE = 5e-3


@dataclass(frozen=True)
class Exported:
    """The result of an estimator's `export`: the files written, and their agreement with the model.

    Attributes
    ----------
    format : {"onnx", "c", "python"}
    files : dict of str to int
        The size in bytes of each file, by path.
    operations : int
        The arithmetic operations for one row's probabilities or predictions.
    precision : {"float", "double"}
        The type in which the export computes.
    table_bytes, stack_bytes : int or None
        For C, the sizes of the compiled constants and of the work arrays. Otherwise None.
    difference : float or None
        The maximum difference from the model on synthetic rows: absolute for a probability, and relative to
        the predictions' standard deviation for a number. None if no runtime or compiler is available.
    notes : list of str
        Remarks for the user of the export.

    Examples
    --------
    >>> from pathlib import Path
    >>> import numpy as np
    >>> import tempfile, rbfkit
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> model = rbfkit.RBFClassifier({"hidden_nodes": 4}, random_state=0).fit(X, X[:, 0] > 0)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     exported = model.export(Path(directory, "model.py"))
    >>> exported.format, exported.difference < 1e-6
    ('python', True)
    """

    format: str
    files: dict[str, int]
    operations: int
    precision: str
    table_bytes: int | None
    stack_bytes: int | None
    difference: float | None
    notes: list[str]


@dataclass(frozen=True)
class _PendingExport:
    files: dict[Path, bytes]
    runners: Sequence[Callable[[], dict[str, Array]]]  # each runs one entry point on the verification data
    precision: str = "double"
    table_bytes: int | None = None
    stack_bytes: int | None = None
    notes: list[str] = field(default_factory=list)


def resolve_format(path: Path | None, to: str | None) -> OutputKind:
    """Return the format `to`, or by default the format of the suffix of `path`."""
    by_suffix = next((name for name, suffix in SUFFIXES.items() if path and path.suffix == suffix), None)
    if to is not None and to not in SUFFIXES:
        raise RbfkitError(f"Unknown export format {to!r}. {format_suggestion(to, SUFFIXES)}")
    if not (kind := next((name for name in SUFFIXES if name == to), by_suffix)):
        raise RbfkitError("No export format is set. Pass a path that ends in .onnx, .c or .py, or `--to`.")
    if path and by_suffix != kind and (by_suffix or kind == "c" or path.suffix == ".rbf"):
        raise RbfkitError(f"{path} has the wrong suffix for the format {kind}. End it in {SUFFIXES[kind]}.")
    return kind


def list_output_paths(path: Path, to: str) -> list[Path]:
    return [path, path.with_suffix(".h")] if to == "c" else [path]


def export_model(
    model: Model,
    path: Path,
    to: str | None = None,
    with_rows: bool = False,
    coverage: float = DEFAULT_COVERAGE,
    precision: str = "auto",
) -> Exported:
    """Generate the export, verify it against `model` on synthetic rows, and only then write its files."""
    to = resolve_format(path, to)
    for file in list_output_paths(path, to):
        check_output_path(file, to)
    if precision not in PRECISIONS:
        raise RbfkitError(f"Unknown precision {precision!r}. {format_suggestion(precision, PRECISIONS)}")
    if precision == "float" and to != "c":
        raise RbfkitError(f"Only C supports precision='float'; got the format {to!r}. Omit `precision`.")
    if model.can_export_reveal_rows and not with_rows:
        raise RbfkitError(
            "This model contains training rows, which anyone with the export can read. Export "
            "the study's small.rbf, or allow it with --with-rows (in Python, `with_rows=True`)."
        )
    program, data = lower_model(model, coverage), VerificationData.from_model(model, coverage)
    if to == "c":
        export = _prepare_c(program, path, data, precision)
    else:
        export = _prepare_onnx(program, path, data) if to == "onnx" else _prepare_python(program, path, data)
    difference, notes = None, list(export.notes)
    try:
        difference = max(data.compute_max_error(run()) for run in export.runners)
    except RuntimeUnavailableError as reason:
        notes.append(f"The export was not checked, since {reason}.")
    if difference is not None and difference > EXPORT_TOLERANCE:
        hint = "Check any plugin's `exported`, or fit with a larger `ridge`."
        if export.precision == "float":
            hint = "Use the precision `double`."
        message = f"The export differs from the model by {difference:.2g}, so nothing was written."
        raise RbfkitError(f"{message} {hint}")
    if names := [column.name for column in model.columns if column.has_numeric_dates]:
        notes.append(
            f"The export takes {format_list(names)} as days since 1970, not as the numbers in the "
            "training table. Subtract 25569 from an Excel serial number."
        )
    for file, content in export.files.items():
        write_atomically(file, content)
    file_sizes = {str(file): len(content) for file, content in export.files.items()}
    c_sizes = export.table_bytes, export.stack_bytes
    return Exported(to, file_sizes, program.flop_count, export.precision, *c_sizes, difference, notes)


def _prepare_python(program: Program, path: Path, data: VerificationData) -> _PendingExport:
    source = generate_python(program)
    return _PendingExport({path: source.encode()}, [partial(run_python, program, source, data.raw_columns)])


def _prepare_onnx(program: Program, path: Path, data: VerificationData) -> _PendingExport:
    if not find_spec("onnx"):
        raise RbfkitError("Export to ONNX requires the package onnx. Install the extra `rbfkit[onnx]`.")
    from rbfkit.export.to_onnx import make_input_names, serialize_onnx

    content = serialize_onnx(program)
    notes = [
        f"The column {column.name!r} is the input {name!r}, since ONNX cannot give an input that name here."
        for column, name in zip(program.columns, make_input_names(program), strict=True)
        if name != column.name
    ]
    if text_names := [column.name for column in program.columns if column.kind == "text"]:
        notes.append(
            f"ONNX takes {format_list(text_names)} as tokens in UTF-8, not as strings. The file's metadata "
            "`text_encoder` is Python source whose `encode_text(strings)` makes such an input."
        )
    runners = [partial(run_onnx, program, content, data.raw_columns)]
    return _PendingExport({path: content}, runners, notes=notes)


def _prepare_c(program: Program, path: Path, data: VerificationData, precision: str) -> _PendingExport:
    """Generate C. A NumPy simulation selects the types, so that the files do not depend on a compiler."""
    if precision == "auto":
        is_float = _simulate_float_api(program, data, np.float32) <= AUTO_FLOAT_TOLERANCE
    else:
        is_float = precision == "float"
    with_wrappers = not is_float and _simulate_float_api(program, data, np.float64) <= EXPORT_TOLERANCE
    c_type: CType = "float" if is_float else "double"
    files = generate_c_files(program, path.stem, c_type, with_wrappers)
    source_path, header_path = list_output_paths(path, "c")
    contents = {source_path: files.source.encode(), header_path: files.header.encode()}
    run = partial(run_c, program, files, path.stem, data.values, data.raw_columns)
    runners = [partial(run, argument_type) for argument_type in files.full_function_names]
    notes = []
    if "float" not in files.full_function_names:
        notes.append(
            "A float has too few digits for this model's inputs or predictions, so the header declares only "
            f"functions that take double, such as {files.full_function_names['double']}."
        )
    return _PendingExport(contents, runners, c_type, files.table_bytes, files.stack_bytes, notes)


def _simulate_float_api(program: Program, data: VerificationData, dtype: type[np.floating]) -> float:
    """Return the difference from the model with float32 inputs and results, and arithmetic in `dtype`."""
    columns = [column if column.dtype == object else column.astype(np.float32) for column in data.raw_columns]
    with np.errstate(all="ignore"):
        results = run_python(program, generate_python(program, dtype), columns)
        return data.compute_max_error({name: result.astype(np.float32) for name, result in results.items()})
