"""The ONNX back end: a model in double precision, with only standard operators."""

import json
import math
from itertools import starmap
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from rbfkit.data.features import UNSEEN_CODE, Column
from rbfkit.errors import RbfkitError
from rbfkit.export.category_patterns import (
    CategoryPattern,
    build_category_patterns,
    build_missing_patterns,
    join_category_patterns,
    join_patterns,
)
from rbfkit.export.graph import TEXT_OPS, ConstantPool, Op, sort_topologically
from rbfkit.export.onnx_text import emit_text_op
from rbfkit.export.program import Program
from rbfkit.export.text_ops import read_text_op
from rbfkit.export.to_python import generate_text_encoder
from rbfkit.numerics.arrays import Array
from rbfkit.version import __version__

OPSETS, IR_VERSION = {"": 20, "ai.onnx.ml": 2}, 9
MAX_MODEL_BYTES = 2**31 - 2**24  # protobuf's limit, minus a margin for the operators
MAX_REGEX_LENGTH = 6000  # in characters; keeps RE2's automaton within its memory limit

DOUBLE, INT64, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING
OPERATORS = {kind: kind.capitalize() for kind in ("add", "sqrt", "exp", "log", "sin", "cos", "tanh")} | {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "minimum": "Min",
    "maximum": "Max",
    "absolute": "Abs",
    "matmul": "MatMul",
}
COMPARISON_OPERATORS = {"less": "Less", "less_equal": "LessOrEqual", "equal": "Equal", "isnan": "IsNaN"}


def make_input_names(program: Program) -> list[str]:
    """Return the column names. One that is empty or equals an output's name gets trailing underscores."""
    names = [column.name for column in program.columns]
    outputs = ["predicted", *program.results.keys() - {"decided"}]
    for index, name in enumerate(names):
        if not name or name in outputs:
            while not name or name in outputs or name in names:
                name += "_"
            names[index] = name
    return names


def serialize_onnx(program: Program) -> bytes:
    columns = dict(zip(make_input_names(program), program.columns, strict=True))
    builder, tensors = _OnnxBuilder(list(columns)), dict[Op, str]()
    for op in sort_topologically(program.results.values()):
        if op.kind == "input":
            tensors[op] = builder.add_node("Concat", *starmap(builder.encode_input, columns.items()), axis=1)
        elif op.kind in TEXT_OPS:
            reader = read_text_op(op)
            tokens = builder.add_node("Cast", list(columns)[reader.column], to=TensorProto.INT32)
            tensors[op] = emit_text_op(builder.add_node, reader, tokens)
        else:
            tensors[op] = builder.emit_op(op, [tensors[arg] for arg in op.args])
    outputs = _add_outputs(program, builder, {name: tensors[op] for name, op in program.results.items()})
    if (size := sum(array.nbytes for array in builder.tables.arrays.values())) > MAX_MODEL_BYTES:
        raise RbfkitError(f"The model has {size:,} bytes, over ONNX's limit of 2 GB. Use fewer hidden nodes.")
    inputs = list(starmap(_declare_input, columns.items()))
    arrays = [numpy_helper.from_array(array, name) for name, array in builder.tables.arrays.items()]
    model = helper.make_model(
        helper.make_graph(builder.nodes, "rbfkit", inputs, outputs, arrays),
        opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="rbfkit",
        producer_version=__version__,
    )
    categories = {
        name: column.categories
        for name, column in columns.items()
        if column.kind == "categorical" and column.categories
    }
    properties = {"outputs": np.array(program.outputs).tolist(), "categories": categories}
    if not program.is_classifier:
        properties["coverage"] = float(program.coverage)
    metadata = {key: json.dumps(value) for key, value in properties.items()}
    if program.has_text:
        metadata["text_encoder"] = generate_text_encoder(program)
    helper.set_model_props(model, metadata)
    return bytes(model.SerializeToString())


def _declare_input(name: str, column: Column) -> Any:
    if column.kind == "text":
        return helper.make_tensor_value_info(name, TensorProto.UINT8, ["rows", None])
    return helper.make_tensor_value_info(name, DOUBLE if column.kind == "numeric" else STRING, ["rows"])


def _add_outputs(program: Program, builder: _OnnxBuilder, results: dict[str, str]) -> list[Any]:
    """Add the graph's outputs for the tensors `results`, and return their type declarations."""
    node, add_output = builder.add_node, builder.add_output
    shape: list[str | int] = ["rows", len(program.outputs)]
    if not program.is_classifier:
        if len(program.outputs) == 1:
            shape = ["rows"]
            results = {name: node("Squeeze", tensor, np.array([1])) for name, tensor in results.items()}
        return [add_output(name, tensor, DOUBLE, shape) for name, tensor in results.items()]
    if program.is_single_label:
        classes = np.array(program.outputs)
        indices = node("ArgMax", results["decided"], axis=1, keepdims=0)
        element_type = STRING if classes.dtype.kind == "U" else helper.np_dtype_to_tensor_dtype(classes.dtype)
        predicted = add_output("predicted", node("Gather", classes, indices), element_type, ["rows"])
    else:
        predicted = add_output("predicted", node("Cast", results["decided"], to=INT64), INT64, shape)
    return [predicted, add_output("probabilities", results["probabilities"], DOUBLE, shape)]


class _OnnxBuilder:
    def __init__(self, inputs: list[str]) -> None:
        self._prefix = "_"
        while any(name.startswith(self._prefix) for name in inputs):
            self._prefix += "_"
        self.nodes: list[Any] = []
        self.tables = ConstantPool(f"{self._prefix}table")

    def add_node(self, operator: str, *inputs: str | Array | float, **attributes: Any) -> str:
        """Add a node, and return its output's name. An input that is not a name becomes a constant."""
        names = [x if isinstance(x, str) else self.tables.intern(np.asarray(x)) for x in inputs]
        name = f"{self._prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def add_output(self, name: str, value: str, element_type: int, shape: list[str | int]) -> Any:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        return helper.make_tensor_value_info(name, element_type, shape)

    def encode_input(self, name: str, column: Column) -> str:
        """Return the input `name` as a (rows, 1) tensor of numbers or category codes, or 0 for text."""
        if column.kind == "text":
            first_bytes = self.add_node(
                "Cast", self.add_node("Gather", name, np.array([0]), axis=1), to=DOUBLE
            )
            return self.add_node("Where", self.add_node("Equal", first_bytes, 0.0), np.nan, 0.0)
        values = name if column.kind == "numeric" else self._encode_categories(name, column)
        return self.add_node("Unsqueeze", values, np.array([1]))

    def _encode_categories(self, strings: str, column: Column) -> str:
        """Return a (rows,) tensor with each string's category code, `UNSEEN_CODE`, or NaN.

        A hash table finds exact names. Each other distinct string goes through regular expressions.
        """
        node, categories = self.add_node, column.dictionary
        exact_codes = node(
            "LabelEncoder",
            strings,
            domain="ai.onnx.ml",
            keys_strings=["", *categories],
            values_int64s=[int(UNSEEN_CODE), *range(len(categories))],
            default_int64=int(UNSEEN_CODE),
        )
        is_exact = node("LessOrEqual", np.array(0), exact_codes)
        unmatched = node("Where", is_exact, np.array([""]), strings)
        distinct, inverse = (f"{self._prefix}{len(self.nodes)}{part}" for part in ("distinct", "inverse"))
        self.nodes.append(helper.make_node("Unique", [unmatched], [distinct, "", inverse]))
        missing_pattern, exceptions = build_missing_patterns(column)
        is_missing = node("RegexFullMatch", distinct, pattern=join_patterns([missing_pattern]))
        if exceptions:
            is_exception = node("RegexFullMatch", distinct, pattern=join_patterns(exceptions))
            is_missing = node("And", is_missing, node("Not", is_exception))
        codes = node("Where", is_missing, np.nan, self._match_spellings(distinct, categories))
        return node("Where", is_exact, node("Cast", exact_codes, to=DOUBLE), node("Gather", codes, inverse))

    def _match_spellings(self, strings: str, categories: tuple[str, ...]) -> str:
        """Return a tensor with each string's category code, or `UNSEEN_CODE`.

        A match yields only true or false. So the categories are laid out in rows of equal length, and a code
        is the sum of the offset of the row that matches and the index of the column that matches.
        """
        patterns = build_category_patterns(categories)
        codes = self.tables.intern(np.array(UNSEEN_CODE))
        max_length = max((len(pattern.regex) for pattern in patterns), default=1)
        side = max(1, min(math.isqrt(len(patterns)) + 1, MAX_REGEX_LENGTH // max_length))

        def emit_where(group: list[CategoryPattern], value: str | float, default: str) -> str:
            is_match = self.add_node("RegexFullMatch", strings, pattern=join_category_patterns(group))
            return self.add_node("Where", is_match, value, default)

        for start in range(0, len(patterns), side**2):
            square, column_index = patterns[start : start + side**2], self.tables.intern(np.array(0.0))
            for index in range(1, min(side, len(square))):
                column_index = emit_where(square[index::side], float(index), column_index)
            for offset in range(0, len(square), side):
                code = self.add_node("Add", column_index, float(start + offset))
                codes = emit_where(square[offset : offset + side], code, codes)
        return codes

    def emit_op(self, op: Op, args: list[str]) -> str:
        node = self.add_node
        if op.kind in OPERATORS:
            return node(OPERATORS[op.kind], *args, *op.data)
        if op.kind in COMPARISON_OPERATORS:
            return node("Cast", node(COMPARISON_OPERATORS[op.kind], *args), to=DOUBLE)
        match op.kind:
            case "constant":
                return self.tables.intern(op.data[0])
            case "where":
                return node("Where", node("Cast", args[0], to=TensorProto.BOOL), *args[1:])
            case "sum" | "max":
                return node(f"Reduce{op.kind.capitalize()}", args[0], np.array([1]))
            case "argmax":
                return node("Cast", node("ArgMax", args[0], axis=1), to=DOUBLE)
            case "gather":
                return node("Gather", args[0], op.data[0], axis=1)
            case "concat":
                return node("Concat", *args, axis=1)
            case "lookup":
                indices = node("Cast", node("Squeeze", args[0], np.array([1])), to=INT64)
                return node("Gather", op.data[0], indices)
            case "curves":
                return self._emit_interpolation(args[0], *op.data)
            case "euclidean":
                return self._emit_euclidean(args[0], *op.data)
        assert op.kind == "manhattan"
        return self._emit_manhattan(args[0], *op.data)

    def _emit_interpolation(self, x: str, xs: Array, ys: Array, starts: Array) -> str:
        """Interpolate all curves at once, after a binary search for the segment that contains `x`."""
        node, first, last = self.add_node, starts[:-1], starts[1:] - 1
        clipped = node("Min", node("Max", x, xs[first]), xs[last])
        knot: str | Array = first
        for power in reversed(range(int((last - first).max()).bit_length())):
            candidate = node("Min", node("Add", knot, np.array(2**power)), last - 1)
            knot = node("Where", node("LessOrEqual", node("Gather", xs, candidate), clipped), candidate, knot)
        ends = knot, node("Add", knot, np.array(1))
        left, right, low, high = (node("Gather", table, end) for table in (xs, ys) for end in ends)
        fraction = node("Div", node("Sub", clipped, left), node("Max", node("Sub", right, left), 1e-300))
        interpolated = node("Add", low, node("Mul", fraction, node("Sub", high, low)))
        return node("Where", node("Less", x, xs[last]), interpolated, ys[last])

    def _emit_euclidean(self, x: str, centers: Array, weights: Array) -> str:
        """Compute Σ w x² − 2 Σ w c x + Σ w c², relative to the centers' mean to minimize cancellation."""
        node, origin = self.add_node, centers.mean(axis=1)
        x, centers = node("Sub", x, origin), centers - origin[:, None]
        cross = node("MatMul", x, node("Mul", centers, -2 * weights))
        row_norms = node("MatMul", node("Mul", x, x), weights)
        center_norms = (weights * centers**2).sum(axis=0) * (1 - 1e-14)  # so that x = c gives exactly 0
        return node("Max", node("Add", node("Add", cross, row_norms), center_norms), 0.0)

    def _emit_manhattan(self, x: str, centers: Array, weights: Array) -> str:
        """Accumulate one feature per `Scan` iteration, to avoid a (rows, features, nodes) tensor."""
        node, prefix = self.add_node, f"{self._prefix}{len(self.nodes)}"
        total, value, center, weight = (prefix + name for name in ("total", "value", "center", "weight"))
        delta, distance, term, updated = (prefix + name for name in ("delta", "distance", "term", "updated"))
        steps = [
            helper.make_node("Sub", [value, center], [delta]),
            helper.make_node("Abs", [delta], [distance]),
            helper.make_node("Mul", [distance, weight], [term]),
            helper.make_node("Add", [total, term], [updated]),
        ]
        ranks = {total: 2, value: 2, center: 1, weight: 1, updated: 2}
        typed = [helper.make_tensor_value_info(name, DOUBLE, [None] * rank) for name, rank in ranks.items()]
        body = helper.make_graph(steps, "feature", typed[:-1], typed[-1:])
        by_feature = node("Unsqueeze", node("Transpose", x), np.array([2]))
        zeros = node("Mul", node("Gather", x, np.array([0]), axis=1), np.zeros(centers.shape[1]))
        return node("Scan", zeros, by_feature, centers, weights, body=body, num_scan_inputs=3)
