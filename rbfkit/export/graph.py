"""The intermediate representation of an export: a graph of operations, each with `width` values per row.

| kind | result |
|---|---|
| `input` | the row: numbers, category codes, and NaN for missing values. Other text is any number |
| `constant` | `data[0]`, the same for every row |
| `ELEMENTWISE` | as in NumPy, with booleans as 1 or 0. An argument of width 1 is broadcast |
| `sum`, `max`, `argmax` | one number |
| `gather`, `concat` | `x[data[0]]`; the concatenated arguments |
| `matmul` | `x @ data[0]` |
| `lookup` | the row `int(x)` of `data[0]` |
| `curves` | each `x[j]` interpolated on the knots `starts[j]:starts[j + 1]`; `data` is (xs, ys, starts) |
| `euclidean`, `manhattan` | for each node Σ w (x − c)² or Σ w abs(x − c). `data` is (c, w) |
| `TEXT_OPS` | features of the string in the column `data[0]`, whose value is `x`; see text_ops.py |

The centers `c` are (features, nodes), and the weights `w` have the same shape or (features, 1).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from rbfkit.numerics.arrays import Array

COMPARISONS = ("less", "less_equal", "equal", "isnan")
FUNCTIONS = ("absolute", "sqrt", "exp", "log", "sin", "cos", "tanh")
ARITHMETIC = ("add", "subtract", "multiply", "divide", "power", "minimum", "maximum")
ELEMENTWISE = (*ARITHMETIC, *FUNCTIONS, *COMPARISONS, "where")
REDUCTIONS = ("sum", "max", "argmax")
DISTANCES = ("euclidean", "manhattan")
TEXT_OPS = ("terms", "numbers")


@dataclass(frozen=True, eq=False)
class Op:
    index: int  # greater than the index of every argument
    kind: str
    width: int
    args: tuple[Op, ...]
    data: tuple[Array, ...]

    @property
    def has_constant_operand(self) -> bool:
        """Whether this is arithmetic between an operand of the same width and a constant."""
        is_arithmetic = self.kind in ARITHMETIC
        return is_arithmetic and self.args[1].kind == "constant" and self.args[0].width == self.width

    @property
    def flop_count(self) -> int:
        """The arithmetic operations per row. A call such as `exp` counts as one, and text as none."""
        if self.kind in DISTANCES:
            return 4 * self.data[0].size
        if self.kind == "matmul":
            return 2 * self.data[0].size
        if self.kind == "curves":
            return int((6 + np.ceil(np.log2(np.diff(self.data[2])))).sum())
        if self.kind in REDUCTIONS:
            return self.args[0].width
        return self.width if self.kind in ELEMENTWISE else 0


class Graph:
    """Creates each distinct operation once (hash consing), which eliminates common subexpressions."""

    def __init__(self) -> None:
        self._ops_by_key: dict[object, Op] = {}

    def add_op(self, kind: str, width: int, args: Iterable[Op] = (), data: Iterable[Array] = ()) -> Op:
        op = Op(len(self._ops_by_key), kind, width, tuple(args), tuple(map(np.ascontiguousarray, data)))
        return self._ops_by_key.setdefault((kind, width, op.args, *map(hash_array, op.data)), op)


class ConstantPool:
    """The named arrays of an exported file. Equal arrays are stored once."""

    def __init__(self, prefix: str) -> None:
        self.arrays: dict[str, Array] = {}
        self._names: dict[bytes, str] = {}
        self._prefix = prefix

    def intern(self, array: Array) -> str:
        """Add `array` to the pool, and return its name."""
        name = self._names.setdefault(hash_array(array), f"{self._prefix}{len(self._names)}")
        self.arrays[name] = array
        return name


def hash_array(array: Array) -> bytes:
    return sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes()).digest()


def sort_topologically(results: Iterable[Op]) -> list[Op]:
    """Return `results` and all their dependencies, each after its arguments."""
    visited, pending = set[Op](), list(results)
    while pending:
        if (op := pending.pop()) not in visited:
            visited.add(op)
            pending += op.args
    return sorted(visited, key=lambda op: op.index)


def infer_bounds(op: Op) -> Array:
    """Return lower and upper bounds, (2, width), by interval arithmetic. An unknown bound is infinite."""
    bounds = np.array([[-np.inf], [np.inf]])
    if op.kind == "constant":
        bounds = op.data[0][None]
    elif op.kind in ("minimum", "maximum"):
        bounds = getattr(np, op.kind)(*map(infer_bounds, op.args))
    elif op.kind in ("subtract", "multiply") and op.has_constant_operand:
        with np.errstate(invalid="ignore", over="ignore"):  # ∞ × 0 gives NaN, which bounds nothing
            bounds = np.sort(getattr(np, op.kind)(*map(infer_bounds, op.args)), axis=0)
    elif op.kind in COMPARISONS:
        bounds = np.array([[0.0], [1.0]])
    elif op.kind == "gather":
        bounds = infer_bounds(op.args[0])[:, op.data[0]]
    elif op.kind == "concat":
        bounds = np.hstack(list(map(infer_bounds, op.args)))
    elif op.kind == "curves":
        _, ys, starts = op.data
        bounds = np.array([ufunc.reduceat(ys, starts[:-1]) for ufunc in (np.minimum, np.maximum)])
    return np.broadcast_to(bounds, (2, op.width))


def cast_to_precision(array: Array, dtype: type[np.floating]) -> Array:
    """Return `array` as `dtype`. For float32, clip values that would overflow and flush subnormals to 0."""
    if dtype is np.float32:
        array = np.where(np.abs(array) < 1e-37, 0, array.clip(-1e30, 1e30))
    return array.astype(dtype)
