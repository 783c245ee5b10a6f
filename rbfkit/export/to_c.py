"""The C back end: allocation-free C99 that includes only math.h. Names appear only in string literals."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rbfkit.errors import RbfkitError
from rbfkit.export.c_buffers import plan_buffers
from rbfkit.export.c_loops import C_HELPERS, C_INTEGER_TYPES, LoopEmitter
from rbfkit.export.c_text import TextEmitter
from rbfkit.export.program import Program
from rbfkit.numerics.arrays import Array, iter_slices
from rbfkit.version import __version__

type CType = Literal["float", "double"]

C_DTYPES: dict[CType, type[np.floating]] = {"float": np.float32, "double": np.float64}
MAX_LITERAL_BYTES = 4095  # the longest string literal that C99 guarantees
BANNER = f"/* A radial basis function network, exported by rbfkit {__version__}. */\n"
HEADER_TEMPLATE = """#ifndef {upper}_RBFKIT_H
#define {upper}_RBFKIT_H

#define {upper}_INPUTS {inputs}
#define {upper}_OUTPUTS {outputs}

/* The order of the values in `row`, and in every result. Text is UTF-8. */
static const char *const {prefix}_input_names[] = {input_names};
static const char *const {prefix}_output_names[] = {output_names};

/* For each input its categories, which end with a null pointer; or a null pointer, if it is a number. */
{categories}static const char *const *const {prefix}_categories[] = {category_arrays};
{text_inputs}
#ifdef __cplusplus
extern "C" {{
#endif

/* `row` has a value for each input: NAN if it is missing, and for a category its index, or -1 if it has none.
   A number comes without its unit, a date as days since 1970, and a duration in seconds.
   `out` gets the {first_result}. The functions keep no state, so threads may share them. */
{predict_declarations}
/* The same, and for each output {other_results}. */
{full_declarations}
#ifdef __cplusplus
}}
#endif

#endif
"""
TEXT_INPUTS_TEMPLATE = """
/* 1 for each text input. It has no categories, and the functions ignore its value in `row`. They read it at
   the same index of `texts`: a zero-terminated UTF-8 string of any length, or a null pointer if missing. */
static const char {prefix}_is_text[] = {flags};
"""


@dataclass(frozen=True)
class CFiles:
    source: str
    header: str
    full_function_names: dict[CType, str]  # by argument type, the function that returns every result
    table_bytes: int
    stack_bytes: int


@dataclass(frozen=True)
class _EntryPoints:
    """The two public functions whose arguments have one type."""

    c_type: CType
    predict_name: str
    full_name: str
    result_names: list[str]
    has_text: bool

    @classmethod
    def from_program(cls, program: Program, prefix: str, c_type: CType) -> _EntryPoints:
        suffix = "_double" if c_type == "double" else ""
        full_name = f"{prefix}_{'decide' if program.is_classifier else 'interval'}{suffix}"
        result_names = ["out", *list(program.results)[1:]]
        return cls(c_type, f"{prefix}_predict{suffix}", full_name, result_names, program.has_text)

    @property
    def input_parameters(self) -> str:
        return f"const {self.c_type} *row{', const char *const *texts' * self.has_text}"

    def format_call(self, row: str, *results: str) -> str:
        """Return a statement that calls the function that returns every result."""
        return f"{self.full_name}({', '.join([row, *['texts'] * self.has_text, *results])});"

    @property
    def predict_signature(self) -> str:
        return f"void {self.predict_name}({self.input_parameters}, {self.c_type} *out)"

    @property
    def full_signature(self) -> str:
        results = ", ".join(f"{self.c_type} *{name}" for name in self.result_names)
        return f"void {self.full_name}({self.input_parameters}, {results})"

    def define_functions(self, statements: list[str]) -> str:
        """Return both definitions. `statements` are the body of the function that returns every result."""
        body = "".join(f"    {statement}\n" for statement in statements)
        call = self.format_call("row", "out", *["0"] * (len(self.result_names) - 1))
        return f"{self.full_signature}\n{{\n{body}}}\n\n{self.predict_signature}\n{{\n    {call}\n}}\n"


def generate_c_files(program: Program, stem: str, precision: CType, with_wrappers: bool = False) -> CFiles:
    """Generate C whose entry points take `precision`. `with_wrappers` adds float wrappers for double ones."""
    if re.search(r"""["'\\?]""", stem) or not stem.isprintable():
        hint = "Choose a file name without quotes, backslashes, question marks or control characters."
        raise RbfkitError(f"C cannot include a header named {stem + '.h'!r}. {hint}")
    prefix = re.sub(r"\W", "_", stem, flags=re.ASCII)
    prefix = prefix if prefix[:1].isalpha() else f"model_{prefix}"
    entry_points = [_EntryPoints.from_program(program, prefix, precision)]
    results = dict(zip(entry_points[0].result_names, program.results.values(), strict=True))
    layout = plan_buffers(list(results.values()))
    emitter = LoopEmitter(layout, C_DTYPES[precision])
    text_emitter = TextEmitter(program.columns, layout, emitter) if program.has_text else None
    optional_names = list(results)[1:]

    def emit_stage(index: int, names: list[str]) -> list[str]:
        lines = [
            line for op in layout.stages[index] for line in (text_emitter or emitter).emit_statements(op)
        ]
        for name in names:
            width, offset = results[name].width, layout.offsets[results[name]]
            lines.append(f"for (long i = 0; i < {width}; i++) {name}[i] = w[{offset} + i];")
        return lines

    lines = [f"real w[{layout.size}];", *emit_stage(0, ["out"])]
    lines += [f"if (!{optional_names[0]}) return;", *emit_stage(1, optional_names)]
    functions, stack_values = [entry_points[0].define_functions(lines)], layout.size
    if with_wrappers:
        entry_points.append(_EntryPoints.from_program(program, prefix, "float"))
        functions.append(entry_points[1].define_functions(_build_float_wrapper(program, entry_points[0])))
        stack_values += len(program.columns) + len(results) * len(program.outputs)
    real_bytes = C_DTYPES[precision]().itemsize
    stack_bytes = stack_values * real_bytes
    if text_emitter:
        functions.insert(0, text_emitter.emit_functions())
        stack_bytes += text_emitter.get_stack_bytes(real_bytes)
    parts = [
        f'{BANNER}#include <math.h>\n\n#include "{stem}.h"\n',
        f"typedef {precision} real;\n",
        *(_emit_table(name, array, emitter) for name, array in emitter.tables.arrays.items()),
        *(text for name, text in C_HELPERS.items() if any(f"{name}(" in line for line in lines)),
        *functions,
    ]
    return CFiles(
        "\n".join(parts),
        BANNER + _emit_header(program, prefix, entry_points),
        {entry.c_type: entry.full_name for entry in entry_points},
        sum(array.nbytes for array in emitter.tables.arrays.values()),
        stack_bytes,
    )


def _build_float_wrapper(program: Program, wrapped: _EntryPoints) -> list[str]:
    """Return statements that convert `row` to double, call `wrapped`, and convert its results to float."""
    input_count, output_count, names = len(program.columns), len(program.outputs), wrapped.result_names
    optional_results = (f"{names[1]} ? results[{index}] : 0" for index in range(1, len(names)))
    stores = [
        f"for (long i = 0; i < {output_count}; i++) {name}[i] = (float)results[{index}][i];"
        for index, name in enumerate(names)
    ]
    return [
        f"double inputs[{input_count}], results[{len(names)}][{output_count}];",
        f"for (long i = 0; i < {input_count}; i++) inputs[i] = (double)row[i];",
        wrapped.format_call("inputs", "results[0]", *optional_results),
        stores[0],
        f"if (!{names[1]}) return;",
        *stores[1:],
    ]


def _emit_header(program: Program, prefix: str, entry_points: list[_EntryPoints]) -> str:
    category_arrays, categories = [], ""
    for index, column in enumerate(program.columns):
        category_arrays.append(f"{prefix}_categories_{index}" if column.kind == "categorical" else "0")
        if column.kind == "categorical":
            names = _format_initializer([*map(_format_string_literal, column.dictionary), "0"])
            categories += f"static const char *const {category_arrays[-1]}[] = {names};\n"
    interval = f"the ends of its {program.coverage * 100:g}% interval"
    flags = _format_initializer(str(int(column.kind == "text")) for column in program.columns)
    return HEADER_TEMPLATE.format(
        prefix=prefix,
        upper=prefix.upper(),
        inputs=len(program.columns),
        outputs=len(program.outputs),
        input_names=_format_initializer(_format_string_literal(column.name) for column in program.columns),
        output_names=_format_initializer(_format_string_literal(str(name)) for name in program.outputs),
        categories=categories,
        category_arrays=_format_initializer(category_arrays),
        text_inputs=TEXT_INPUTS_TEMPLATE.format(prefix=prefix, flags=flags) if program.has_text else "",
        first_result="probabilities" if program.is_classifier else "predictions",
        other_results="1 if the model decides for it, else 0" if program.is_classifier else interval,
        predict_declarations="".join(f"{entry.predict_signature};\n" for entry in entry_points),
        full_declarations="".join(f"{entry.full_signature};\n" for entry in entry_points),
    )


def _emit_table(name: str, array: Array, emitter: LoopEmitter) -> str:
    lines = (", ".join(map(emitter.format_literal, array[block])) for block in iter_slices(len(array), 8))
    c_type = C_INTEGER_TYPES.get(array.dtype.name, "real")
    return f"static const {c_type} {name}[{len(array)}] = {_format_initializer(lines)};\n"


def _format_initializer(items: Iterable[str]) -> str:
    return "{\n" + "".join(f"    {item},\n" for item in items) + "}"


def _format_string_literal(text: str) -> str:
    """Return a C string literal. Bytes that could end it, or form a trigraph or comment, are escaped."""
    data = text.encode(errors="replace")
    if len(data) > MAX_LITERAL_BYTES:
        return "(const char[]){" + "".join(f"'\\{byte:03o}', " for byte in data) + "0}"
    characters = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?*' else f"\\{byte:03o}" for byte in data
    )
    return f'"{"".join(characters)}"'
