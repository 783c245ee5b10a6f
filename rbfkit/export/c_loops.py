"""The C statements for each operation.

Inner loops have fixed lengths and no chain of dependent sums, so compilers vectorize them at -O2.
"""

import numpy as np

from rbfkit.export.c_buffers import BufferLayout
from rbfkit.export.graph import DISTANCES, ConstantPool, Op, cast_to_precision
from rbfkit.numerics.arrays import Array

SIMD_LANE_COUNT = 4  # a loop is split into a multiple of this length and a remainder
FEATURES_PER_PASS = 4  # in one loop over the nodes
C_INTEGER_TYPES = {"uint8": "unsigned char", "uint16": "unsigned short", "uint32": "unsigned long"}
C_EXPRESSIONS = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "divide": "({0} / {1})",
    "power": "pow{f}({0}, {1})",
    "minimum": "minimum({0}, {1})",
    "maximum": "maximum({0}, {1})",
    "absolute": "fabs{f}({0})",
    **{name: name + "{f}({0})" for name in ("sqrt", "exp", "log", "sin", "cos", "tanh")},
    "less": "(real)({0} < {1})",
    "less_equal": "(real)({0} <= {1})",
    "equal": "(real)({0} == {1})",
    "isnan": "(real)(isnan({0}) != 0)",
    "where": "({0} != 0 ? {1} : {2})",
}
C_HELPERS = {
    "minimum": "static inline real minimum(real a, real b) { return a < b ? a : b; }\n",
    "maximum": "static inline real maximum(real a, real b) { return a > b ? a : b; }\n",
    "square": "static inline real square(real a) { return a * a; }\n",
    "argmax": """static long argmax(const real *x, long count)
{
    long best = 0;
    for (long i = 1; i < count; i++) best = x[i] > x[best] ? i : best;
    return best;
}
""",
    "dot": """static real dot(const real *a, const real *b, long count)
{
    real sums[4] = {0}, tail = 0;
    const long split = count - count % 8;
    for (long i = 0; i < split; i += 8)
        for (int k = 0; k < 4; k++) sums[k] += a[i + k] * b[i + k] + a[i + k + 4] * b[i + k + 4];
    for (long k = 0; k < count % 8; k++) tail += a[split + k] * b[split + k];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]) + tail;
}
""",
    "interpolate": """static real interpolate(real x, const real *xs, const real *ys, long count)
{
    long low = 0;
    if (x >= xs[count - 1]) return ys[count - 1];
    if (x < xs[0]) return ys[0];
    for (long length = count - 1; length > 1; length -= length >> 1) {
        const long middle = low + (length >> 1);
        low = xs[middle] <= x ? middle : low;
    }
    return ys[low] + (x - xs[low]) / (xs[low + 1] - xs[low]) * (ys[low + 1] - ys[low]);
}
""",
}


class LoopEmitter:
    """Emits statements on the work array `w`, and collects the constant tables that they read."""

    def __init__(self, layout: BufferLayout, dtype: type[np.floating]) -> None:
        self.tables = ConstantPool("table")
        self._offsets, self._dtype = layout.offsets, dtype
        self.suffix = "f" if dtype is np.float32 else ""

    def format_literal(self, value: np.generic) -> str:
        if np.isnan(value):
            return "NAN"
        return str(value) + (self.suffix if isinstance(value, np.floating) else "")

    def emit_statements(self, op: Op) -> list[str]:
        """Return the statements that compute `op` into its buffer."""
        offset = self._offsets[op]
        if op.kind == "input":
            return _emit_simd_loops(op.width, f"w[{offset} + i] = row[i];")
        if op.kind == "concat":
            lines = []
            for part in op.args:
                lines += _emit_simd_loops(part.width, f"w[{offset} + i] = {self._emit_operand(part)};")
                offset += part.width
            return lines
        if op.kind == "gather" or op.kind in C_EXPRESSIONS:
            return _emit_simd_loops(op.width, f"w[{offset} + i] = {self._emit_expression(op)};")
        if op.kind == "sum":
            accumulation = f"w[{offset}] += {self._emit_operand(op.args[0])};"
            return [f"w[{offset}] = 0;", _emit_loop(0, op.args[0].width, accumulation)]
        if op.kind in DISTANCES:
            return self._emit_distances(op)
        return [_emit_loop(0, op.width, f"w[{offset} + i] = {self._emit_call(op)};")]

    def _emit_call(self, op: Op) -> str:
        source, count = self._offsets[op.args[0]], op.args[0].width
        match op.kind:
            case "max":
                return f"w[{source} + argmax(w + {source}, {count})]"
            case "argmax":
                return f"(real)argmax(w + {source}, {count})"
            case "matmul":
                return f"dot(w + {source}, {self.add_table(op.data[0].T)} + i * {count}, {count})"
            case "lookup":
                return f"{self.add_table(op.data[0])}[(long)w[{source}] * {op.width} + i]"
        assert op.kind == "curves"
        xs, ys, starts = map(self.add_table, op.data)
        knots = f"{xs} + {starts}[i], {ys} + {starts}[i], (long)({starts}[i + 1] - {starts}[i])"
        return f"interpolate(w[{source} + i], {knots})"

    def _emit_distances(self, op: Op) -> list[str]:
        """Return loops over the nodes, each of which accumulates up to `FEATURES_PER_PASS` features."""
        offset, source = self._offsets[op], self._offsets[op.args[0]]
        centers, weights = self.add_table(op.data[0]), op.data[1]
        function = "square" if op.kind == "euclidean" else f"fabs{self.suffix}"

        def format_term(k: int) -> str:
            index = f"(f + {k}) * {op.width} + i"
            term = f"{function}(x{k} - {centers}[{index}])"
            if (weights == 1).all():
                return term
            return f"{self.add_table(weights)}[{index if weights.shape[1] > 1 else f'f + {k}'}] * {term}"

        lines = _emit_simd_loops(op.width, f"w[{offset} + i] = 0;")
        for start, stop in _split_range(op.args[0].width, FEATURES_PER_PASS):
            step = min(FEATURES_PER_PASS, stop - start)
            loads = ", ".join(f"x{k} = w[{source + k} + f]" for k in range(step))
            accumulation = f"w[{offset} + i] += {' + '.join(map(format_term, range(step)))};"
            lines += [f"for (long f = {start}; f < {stop}; f += {step}) {{", f"    const real {loads};"]
            lines += [*(f"    {line}" for line in _emit_simd_loops(op.width, accumulation)), "}"]
        return lines

    def _emit_operand(self, op: Op) -> str:
        """Return the C expression for element `i` of `op`."""
        if op in self._offsets:
            return f"w[{self._offsets[op]}{' + i' * (op.width > 1)}]"
        if op.kind != "constant":
            return self._emit_expression(op)
        if op.width > 1:
            return f"{self.add_table(op.data[0])}[i]"
        return self.format_literal(cast_to_precision(op.data[0], self._dtype)[0])

    def _emit_expression(self, op: Op) -> str:
        if op.kind != "gather":
            return C_EXPRESSIONS[op.kind].format(*map(self._emit_operand, op.args), f=self.suffix)
        source, indices = self._offsets[op.args[0]], op.data[0]
        if (np.diff(indices) == 1).all():
            return f"w[{source + indices[0]} + i]"
        return f"w[{source} + {self.add_table(indices)}[i]]"

    def add_table(self, array: Array) -> str:
        if array.dtype.kind == "f":
            return self.tables.intern(cast_to_precision(array, self._dtype).ravel())
        return self.tables.intern(array.astype(np.min_scalar_type(array.max())))


def _emit_loop(start: int, stop: int, statement: str) -> str:
    return f"for (long i = {start}; i < {stop}; i++) {statement}"


def _emit_simd_loops(count: int, statement: str) -> list[str]:
    ranges = _split_range(count, SIMD_LANE_COUNT if count > 4 * SIMD_LANE_COUNT else 1)
    return [_emit_loop(start, stop, statement) for start, stop in ranges]


def _split_range(count: int, step: int) -> list[tuple[int, int]]:
    """Split `range(count)` into a multiple of `step` and a remainder, and return the nonempty parts."""
    split = count - count % step
    return [(start, stop) for start, stop in ((0, split), (split, count)) if start < stop]
