"""Tracing of NumPy code, through the `__array_ufunc__` and `__array_function__` protocols."""

from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rbfkit.export.graph import ELEMENTWISE, Graph, Op, infer_bounds
from rbfkit.numerics.arrays import Array

IDENTITY_ELEMENTS = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1, "power": 1}
MAX_FOLDED_MAGNITUDE = 4  # up to this |x|, (x − c) @ M can become x @ M − c @ M without cancellation
MAX_GATHER_SEGMENTS = 8  # a gather is pushed through a concat if it splits into at most this many segments

# The NumPy functions that are rewritten in terms of the graph's operations.
NUMPY_REWRITES: dict[str, Callable[..., Any]] = {
    "negative": lambda x: x * -1,
    "square": lambda x: x * x,
    "log1p": lambda x: np.log(1 + x),
    "greater": lambda a, b: np.less(b, a),
    "greater_equal": lambda a, b: np.less_equal(b, a),
    "not_equal": lambda a, b: 1 - np.equal(a, b),
    "invert": lambda x: 1 - x,
    "bitwise_and": np.multiply,
    "bitwise_or": np.maximum,
    "matmul": lambda x, matrix: _trace_matmul(x, matrix),
    "where": lambda *arguments: _trace_elementwise("where", arguments),
    "clip": lambda x, low, high: x.clip(low, high),
    "hstack": lambda parts: _trace_hstack(parts),
    "sum": lambda x, **options: x.sum(**options),
    "max": lambda x, **options: x.max(**options),
    "min": lambda x, **options: x.min(**options),
    "argmax": lambda x, **options: x.argmax(**options),
}


class Tracer(NDArrayOperatorsMixin):
    """A symbolic (rows, width) array, which records each NumPy operation on it in `graph`."""

    def __init__(self, graph: Graph, op: Op) -> None:
        self.graph, self.op = graph, op

    @property
    def shape(self) -> tuple[None, int]:
        return None, self.op.width

    def apply_op(self, kind: str, width: int, *data: Array) -> Tracer:
        return Tracer(self.graph, self.graph.add_op(kind, width, [self.op], data))

    def clip(self, low: Any, high: Any) -> Tracer:
        floored = self if low is None else _trace_elementwise("maximum", [self, low])
        return floored if high is None else _trace_elementwise("minimum", [floored, high])

    def min(self, axis: int | None = None, keepdims: bool = False) -> Any:
        return -(-self).max(axis, keepdims)

    def _reduce_columns(self, kind: str, axis: int | None = None, keepdims: bool = False) -> Tracer:
        if axis not in (1, -1) or not keepdims:
            raise TypeError(f"`{kind}` can be exported only with `axis=1, keepdims=True`")
        return self.apply_op(kind, 1)

    sum = partialmethod(_reduce_columns, "sum")
    max = partialmethod(_reduce_columns, "max")
    argmax = partialmethod(_reduce_columns, "argmax")

    def __getitem__(self, key: Any) -> Tracer:
        is_pair = isinstance(key, tuple) and len(key) == 2
        has_all_rows = is_pair and isinstance(key[0], slice) and key[0] == slice(None)
        if not has_all_rows or (indices := np.arange(self.op.width)[key[1]]).ndim != 1:
            raise TypeError("only `x[:, columns]`, with a slice or a list of columns, can be exported")
        return self._gather_columns(self.op, indices)

    def _gather_columns(self, op: Op, indices: Array) -> Tracer:
        """Return the columns `indices` of `op`. The gather moves upstream, so that fewer are computed."""
        if np.array_equal(indices, np.arange(op.width)):
            return Tracer(self.graph, op)
        if op.kind == "gather":
            return self._gather_columns(op.args[0], op.data[0][indices])
        if op.has_constant_operand and 0 < len(indices) < op.width:
            constants = np.broadcast_to(op.args[1].data[0], op.width)[indices]
            return _trace_elementwise(op.kind, [self._gather_columns(op.args[0], indices), constants])
        if op.kind == "concat" and len(indices):
            starts = np.cumsum([0, *(part.width for part in op.args)])
            sources = np.searchsorted(starts, indices, "right") - 1
            splits = np.flatnonzero(np.diff(sources)) + 1
            if len(splits) < MAX_GATHER_SEGMENTS:
                runs = zip(sources[np.r_[0, splits]], np.split(indices, splits), strict=True)
                return _trace_hstack([self._gather_columns(op.args[i], run - starts[i]) for i, run in runs])
        return Tracer(self.graph, op).apply_op("gather", len(indices), indices)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        in_place = list(options) == ["out"] and options["out"][0] is self  # as in `x *= 2`
        if method != "__call__" or (options and not in_place):
            raise TypeError(f"`np.{ufunc.__name__}` can be exported only as a direct call without options")
        if ufunc.__name__ in ELEMENTWISE:
            return _trace_elementwise(ufunc.__name__, inputs)
        return self.__array_function__(ufunc, (), inputs, {})

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function.__name__ not in NUMPY_REWRITES:
            raise TypeError(f"`np.{function.__name__}` cannot be exported")
        return NUMPY_REWRITES[function.__name__](*arguments, **options)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise TypeError("`np.asarray`, like any call that needs concrete values, cannot be exported")

    def __bool__(self) -> bool:
        raise TypeError("an `if` on traced values cannot be exported, but `np.where` can")


def _trace_elementwise(kind: str, arguments: Sequence[Any]) -> Tracer:
    """Record an elementwise operation, unless its last argument is its identity element."""
    tracers = [argument for argument in arguments if isinstance(argument, Tracer)]
    graph, max_width = tracers[0].graph, max(tracer.op.width for tracer in tracers)
    args = [a.op if isinstance(a, Tracer) else _add_constant(graph, a, max_width) for a in arguments]
    (width,) = np.broadcast_shapes(*((arg.width,) for arg in args))
    if args[-1].kind == "constant" and args[-1].data[0].tolist() == [IDENTITY_ELEMENTS.get(kind)]:
        return tracers[0]
    return Tracer(graph, graph.add_op(kind, width, args))


def _add_constant(graph: Graph, constant: Any, width: int) -> Op:
    values = np.atleast_2d(np.asarray(constant, float))
    if values.shape[:-1] != (1,) or np.isnan(values).any():
        raise TypeError("an exported constant must be a scalar or have one value per column, without NaN")
    values = np.nan_to_num(values[0], posinf=1e300, neginf=-1e300)
    if len(values) == width and (values == values[0]).all():
        values = values[:1]
    return graph.add_op("constant", len(values), data=[values])


def _trace_matmul(x: Tracer, matrix: Any) -> Tracer:
    """Record `x @ matrix`, folding any constant scale or offset of `x` into the product."""
    matrix = np.asarray(matrix, float)
    if not isinstance(x, Tracer) or matrix.ndim != 2 or len(matrix) != x.op.width:
        raise TypeError("`@` can be exported only as `x @ matrix`, with a row of the matrix for each column")
    if (op := x.op).has_constant_operand:
        source, constant = Tracer(x.graph, op.args[0]), op.args[1].data[0]
        if op.kind == "multiply":
            return _trace_matmul(source, constant[:, None] * matrix)
        if op.kind == "subtract" and (np.abs(infer_bounds(source.op)) <= MAX_FOLDED_MAGNITUDE).all():
            offsets = np.broadcast_to(constant, op.width) @ matrix
            return _trace_elementwise("subtract", [_trace_matmul(source, matrix), offsets])
    return x.apply_op("matmul", matrix.shape[1], matrix)


def _trace_hstack(parts: Sequence[Tracer]) -> Tracer:
    """Record a concatenation, flattening nested ones and dropping empty parts."""
    if not all(isinstance(part, Tracer) for part in parts):
        raise TypeError("`np.hstack` can be exported only for traced arrays, not for constants")
    graph = parts[0].graph
    ops = [op for p in parts for op in (p.op.args if p.op.kind == "concat" else [p.op]) if op.width]
    width = sum(op.width for op in ops)
    return Tracer(graph, ops[0] if len(ops) == 1 else graph.add_op("concat", width, ops))
