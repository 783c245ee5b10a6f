"""Execution of an export on the verification data. Each `run_*` returns the program's results by name."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from rbfkit.export.program import Program
from rbfkit.export.to_c import C_DTYPES, CFiles, CType
from rbfkit.export.to_python import execute_source
from rbfkit.numerics.arrays import Array

C_DRIVER_TEMPLATE = """#include <stdio.h>
#include <string.h>

void {function}(const {c_type} *, {types});

static char strings[{string_bytes}];

int main(void)
{{
    static {c_type} row[{inputs}], results[{results}][{outputs}];
    static const char *texts[{inputs}];
    const char *next = strings;
    FILE *rows = fopen("rows", "rb"), *input = fopen("strings", "rb"), *output = fopen("results", "wb");
    if (!rows || !input || !output || !fread(strings, sizeof strings, 1, input)) return 1;
    while (fread(row, sizeof row, 1, rows)) {{
        for (long i = 0; i < {inputs}; i++) texts[i] = next, next += strlen(next) + 1;
        {function}(row, {arguments});
        fwrite(results, sizeof results, 1, output);
    }}
    return fclose(output);
}}
"""


class RuntimeUnavailableError(Exception):
    """The compiler or runtime that an export needs is missing or failed."""


def run_python(program: Program, source: str, raw_columns: list[Array]) -> dict[str, Array]:
    module = execute_source(source)
    columns = dict(zip((column.name for column in program.columns), raw_columns, strict=True))
    predicted = module["predict"](columns)
    if program.is_classifier:
        decisions = _to_decision_matrix(program, predicted)
        return {"probabilities": module["predict_proba"](columns), "decided": decisions}
    low, high = module["predict_interval"](columns)
    return {"predicted": predicted, "low": low, "high": high}


def run_onnx(program: Program, content: bytes, raw_columns: list[Array]) -> dict[str, Array]:
    try:
        import onnxruntime
    except ImportError:
        raise RuntimeUnavailableError("onnxruntime is not installed") from None
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    inputs = dict(zip((tensor.name for tensor in session.get_inputs()), raw_columns, strict=True))
    if program.has_text:
        encode_text = execute_source(session.get_modelmeta().custom_metadata_map["text_encoder"])[
            "encode_text"
        ]
        for name, column in zip(inputs, program.columns, strict=True):
            if column.kind == "text":
                inputs[name] = encode_text(inputs[name])
    output_names = [tensor.name for tensor in session.get_outputs()]
    results = dict(zip(output_names, session.run(None, inputs), strict=True))
    if program.is_classifier:
        results["decided"] = _to_decision_matrix(program, results.pop("predicted"))
    return results


def run_c(
    program: Program, files: CFiles, stem: str, values: Array, raw_columns: list[Array], c_type: CType
) -> dict[str, Array]:
    """Call the entry point whose arguments have `c_type`. `values` are rounded to it, as a caller's are."""
    compiler = next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None)
    if not compiler:
        raise RuntimeUnavailableError("there is no C compiler")
    result_count = len(program.results)
    strings = "".join(
        f"{raw_column[row] if column.kind == 'text' else ''}\0"
        for row in range(len(values))
        for column, raw_column in zip(program.columns, raw_columns, strict=True)
    ).encode()
    driver = C_DRIVER_TEMPLATE.format(
        function=files.full_function_names[c_type],
        c_type=c_type,
        types=", ".join(["const char *const *"] * program.has_text + [f"{c_type} *"] * result_count),
        string_bytes=len(strings),
        inputs=len(program.columns),
        results=result_count,
        outputs=len(program.outputs),
        arguments=", ".join(["texts"] * program.has_text + [f"results[{i}]" for i in range(result_count)]),
    )
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for file, text in {"model.c": files.source, f"{stem}.h": files.header, "driver.c": driver}.items():
            (directory / file).write_text(text, "utf-8")
        values.astype(C_DTYPES[c_type]).tofile(directory / "rows")
        (directory / "strings").write_bytes(strings)
        _run_command([compiler, "-std=c99", "model.c", "driver.c", "-o", "driver", "-lm"], directory)
        _run_command([str(directory / "driver")], directory)
        results = np.fromfile(directory / "results", C_DTYPES[c_type]).reshape(len(values), result_count, -1)
    return dict(zip(program.results, results.swapaxes(0, 1), strict=True))


def _run_command(command: list[str], directory: Path) -> None:
    name = Path(command[0]).name
    try:
        process = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise RuntimeUnavailableError(f"{name} did not start ({error.strerror})") from error
    if process.returncode:
        raise RuntimeUnavailableError(f"{name} failed ({process.stderr.strip()[:300] or process.returncode})")


def _to_decision_matrix(program: Program, predicted: Array) -> Array:
    return predicted[:, None] == np.array(program.outputs) if program.is_single_label else predicted
