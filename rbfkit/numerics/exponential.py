"""exp(−x), which dominates the run time of a hidden layer.

Without AVX-512, NumPy does not vectorize float64 exponentials, and a compiled loop is several times faster.
Importing numba takes longer than most predictions, so the caller enables the loop.
"""

from contextvars import ContextVar, Token
from math import log

import numpy as np

from rbfkit.numerics.arrays import Array
from rbfkit.numerics.compiled import compile_lazily

MAX_DECAY_EXPONENT = 300.0  # avoids subnormal results, on which arithmetic is slow
LOG_2 = log(2)

_is_jit_enabled = ContextVar("is_jit_enabled", default=False)


def use_compiled_decay(enabled: bool) -> Token[bool]:
    """Set whether `compute_decay` uses the compiled loop in this thread. Results differ only by rounding."""
    return _is_jit_enabled.set(enabled)  # a context manager, which restores the previous value


def compute_decay(exponent: Array) -> Array:
    """Return exp(−exponent), for exponents ≥ 0."""
    is_float32 = exponent.dtype == np.float32  # which only training uses
    if is_float32 or _is_jit_enabled.get():
        values = np.empty(exponent.shape, exponent.dtype)
        compute = _compute_decay_float32 if is_float32 else _compute_decay_float64
        compute(exponent.reshape(-1), values.reshape(-1))
        return values
    values = exponent.clip(0, MAX_DECAY_EXPONENT)
    return np.asarray(np.exp(np.negative(values, out=values), out=values))


@compile_lazily
def _compute_decay_float32(exponents: Array, values: Array) -> None:
    """Write exp(−x) to `values`, to within 3e-7, in arithmetic that vectorizes.

    It uses scaling and squaring: the Taylor series of exp(−x / 32) − 1, then five squarings.
    """
    one, two = np.float32(1), np.float32(2)
    for i in range(len(values)):
        y = (exponents[i] if exponents[i] < np.float32(20) else np.float32(20)) * np.float32(-1 / 32)
        e = np.float32(1 / 6) + y * (np.float32(1 / 24) + y * np.float32(1 / 120))
        e = y * (one + y * (np.float32(1 / 2) + y * e))
        for _ in range(3):
            e *= two + e
        square = (one + e) * (one + e)
        values[i] = square * square


@compile_lazily
def _compute_decay_float64(exponents: Array, values: Array) -> None:
    """Write exp(−x) to `values`, to within rounding.

    Range reduction (Cody and Waite, 1980) gives 2⁻ᵏ exp(y) with |y| ≤ log(2) / 2. exp(y) is the [6/6] Padé
    approximant, and 2⁻ᵏ is built from its IEEE 754 exponent bits.
    """
    for i in range(len(values)):
        x = MAX_DECAY_EXPONENT if exponents[i] > MAX_DECAY_EXPONENT else exponents[i]
        k = np.int32(x * (1 / LOG_2) + 0.5)
        y = k * LOG_2 - x
        square = y * y
        even = 1 + square * (5 / 44 + square * (1 / 792 + square * (1 / 665280)))
        odd = y * (1 / 2 + square * (1 / 66 + square * (1 / 15840)))
        values[i] = (1 + 2 * odd / (even - odd)) * np.int64((1023 - k) << 52).view(np.float64)
