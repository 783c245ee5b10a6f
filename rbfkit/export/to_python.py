"""The Python back end: one module that depends only on NumPy."""

import base64
import inspect
from typing import Any

import numpy as np

from rbfkit.data import term_counts, tokenization
from rbfkit.data.features import Column
from rbfkit.data.missing_values import get_missing_values
from rbfkit.data.number_parsing import NUMBER
from rbfkit.data.table import MISSING, MISSING_NUMBER
from rbfkit.export.graph import COMPARISONS, TEXT_OPS, ConstantPool, Op, cast_to_precision, sort_topologically
from rbfkit.export.program import Program
from rbfkit.export.rendering import render_template
from rbfkit.numerics.arrays import Array
from rbfkit.version import __version__

BASE64_LINE_LENGTH = 100
MAX_BLOCK_VALUES = 2**23  # the intermediate values of one block of rows
NUMPY_EXPRESSIONS = {
    "input": "values.astype(_REAL)",
    "constant": "{0}",
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "sum": "{0}.sum(axis=1, keepdims=True)",
    "max": "{0}.max(axis=1, keepdims=True)",
    "argmax": "{0}.argmax(axis=1)[:, None].astype(_REAL)",
    "gather": "{0}[:, {1}]",
    "concat": "np.hstack([{all}])",
    "matmul": "{0} @ {1}",
    "lookup": "{1}[{0}[:, 0].astype(int)]",
    "curves": "_interpolate({all})",
    "euclidean": "_compute_distances({all}, np.square)",
    "manhattan": "_compute_distances({all}, np.abs)",
    "terms": "_project_terms({0}, documents, {2}, {3}, {4}, {5}, {6}, {7})",
    "numbers": "_find_numbers({0}, documents, {2})",
}
PREAMBLE_TEMPLATE = '''"""A radial basis function network, exported by rbfkit {version}.

`columns`, a dict or a DataFrame, maps each name in COLUMNS to its values. None, NaN and "" are missing.
A number comes without its unit, a date as days since 1970, and a duration in seconds.
"""

import base64
import datetime
import decimal
import re
import unicodedata
{text_imports}
import numpy as np

# Each column's categories, or None if it is numeric{text_remark}.
COLUMNS = {{
{columns}}}
{constants}
MISSING_VALUES = {missing_values!a}  # declared in training; these are missing too
_REAL, _BLOCK_ROWS = np.{dtype}, {block}
_MISSING, _NUMBER = {missing!a}, {number!a}
_MISSING_NUMBER = {missing_number!a}
_BOOLEANS = {{"true": "1", "false": "0"}}
_EPOCH, _DAY = datetime.datetime(1970, 1, 1), datetime.timedelta(1)
'''
TEXT_IMPORTS = """from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import chain, pairwise
"""
SINGLE_LABEL_PREDICT = '''def predict(columns):
    """Return the class of each row."""
    return np.array(CLASSES)[_evaluate(columns, _compute_all)[1].argmax(axis=1)]
'''
MULTI_LABEL_PREDICT = '''def predict(columns):
    """Return the labels, (rows, labels), as 0 or 1."""
    return _evaluate(columns, _compute_all)[1].astype(int)
'''
PREDICT_PROBA = '''def predict_proba(columns):
    """Return the probabilities, (rows, classes), in the order of CLASSES."""
    return _evaluate(columns, _compute_first)[0]
'''
REGRESSOR_TEMPLATE = '''def predict(columns):
    """Return the predictions: (rows,), or (rows, targets) for several TARGETS."""
    return _evaluate(columns, _compute_first)[0]{index}


def predict_interval(columns):
    """Return the bounds `low` and `high`, which contain the fraction COVERAGE of the true values."""
    _, low, high = _evaluate(columns, _compute_all)
    return low{index}, high{index}
'''


def generate_python(program: Program, dtype: type[np.floating] = np.float64) -> str:
    """Return the module's source. Names are formatted with `ascii`, so that they remain string literals."""
    tables, results = ConstantPool("_T"), list(program.results.values())
    if program.is_classifier:
        constants = f"CLASSES = {np.array(program.outputs).tolist()!a}"
        predict = SINGLE_LABEL_PREDICT if program.is_single_label else MULTI_LABEL_PREDICT
        public = f"{predict}\n\n{PREDICT_PROBA}"
    else:
        constants = f"TARGETS = {list(program.outputs)!a}\nCOVERAGE = {float(program.coverage)}"
        public = REGRESSOR_TEMPLATE.format(index="[:, 0]" if len(program.outputs) == 1 else "")
    preamble = PREAMBLE_TEMPLATE.format(
        version=__version__,
        columns="".join(f"    {column.name!a}: {_format_type(column)},\n" for column in program.columns),
        text_imports=TEXT_IMPORTS if program.has_text else "",
        text_remark=", or `str` if it is text" if program.has_text else "",
        constants=constants,
        missing_values=get_missing_values(program.columns),
        missing=MISSING,
        missing_number=MISSING_NUMBER,
        number=NUMBER.pattern,
        dtype=dtype.__name__,
        block=max(1, MAX_BLOCK_VALUES // sum(op.width for op in sort_topologically(results))),
    )
    documents = ", documents" if program.has_text else ""
    compute_first = _emit_function(f"_compute_first(values{documents})", results[:1], tables, dtype)
    compute_all = _emit_function(f"_compute_all(values{documents})", results, tables, dtype)
    runtime = render_template("runtime.py.jinja", documents=documents)
    if program.has_text:
        sources = [
            f"{_get_tokenizer_source()}\n\nNGRAM_LENGTHS = {term_counts.NGRAM_LENGTHS}\n",
            *map(inspect.getsource, [term_counts.list_ngrams, term_counts.list_word_terms]),
        ]
        runtime += "\n\n" + render_template("text.py.jinja", tokenizer="\n\n".join(sources))
    arrays = "".join(_emit_table(name, array) for name, array in tables.arrays.items())
    return "\n\n".join([preamble, public, compute_first, compute_all, runtime, arrays])


def generate_text_encoder(program: Program) -> str:
    """Return the source of a module whose `encode_text` makes the text inputs of an ONNX export."""
    return render_template(
        "onnx_text.py.jinja",
        missing_values=ascii(get_missing_values(program.columns)),
        missing=ascii(MISSING),
        number=ascii(NUMBER.pattern),
        tokenizer=_get_tokenizer_source(),
    )


def execute_source(source: str) -> dict[str, Any]:
    """Execute a generated module, and return its namespace."""
    namespace: dict[str, Any] = {}
    exec(compile(source, "<exported model>", "exec"), namespace)
    return namespace


def _get_tokenizer_source() -> str:
    """Return the module `tokenization` after its imports, all of which an export has too."""
    return inspect.getsource(tokenization).partition("import unicodedata\n\n")[2]


def _format_type(column: Column) -> str:
    return "str" if column.kind == "text" else ascii(column.categories)


def _emit_function(signature: str, results: list[Op], tables: ConstantPool, dtype: type[np.floating]) -> str:
    lines = [f"def {signature}:"]
    for op in sort_topologically(results):
        operands = [f"x{arg.index}" for arg in op.args]
        for array in op.data:
            if op.kind == "constant" and op.width == 1:
                operands.append(f"_REAL({cast_to_precision(array, dtype)[0]})".replace("nan", "np.nan"))
            elif array.dtype.kind == "f":
                operands.append(tables.intern(cast_to_precision(array, dtype)))
            else:
                is_packed_text = op.kind in TEXT_OPS and array.dtype == np.uint8
                operands.append(tables.intern(array if is_packed_text else array.astype(np.int32)))
        template = NUMPY_EXPRESSIONS.get(op.kind, f"np.{op.kind}({{all}})")
        cast = ".astype(_REAL)" if op.kind in COMPARISONS else ""
        lines.append(f"    x{op.index} = {template.format(*operands, all=', '.join(operands))}{cast}")
    lines.append(f"    return [{', '.join(f'x{op.index}' for op in results)}]\n")
    return "\n".join(lines)


def _emit_table(name: str, array: Array) -> str:
    array = array.astype(array.dtype.newbyteorder("<"))
    text = base64.b64encode(array.tobytes()).decode()
    starts = range(0, len(text) or 1, BASE64_LINE_LENGTH)
    lines = "\n".join(f'    "{text[start : start + BASE64_LINE_LENGTH]}"' for start in starts)
    return f'{name} = _decode_array(\n{lines},\n    "{array.dtype.str}",\n    {array.shape},\n)\n'
