"""The covariance matrix of all rows as a linear operator with bounded memory.

The radial part is divided into square tiles on and below the diagonal, each quantized to 16 bits over its
range. Tiles that fit in `MAX_CACHE_BYTES` are cached, and the others are recomputed for each product.
"""

import numpy as np

from rbfkit.gp.kernel import Kernel, ScaledInputs
from rbfkit.numerics.arrays import Array, iter_slices
from rbfkit.numerics.compiled import compile_lazily
from rbfkit.numerics.threads import map_row_blocks

TILE_ROWS = 512
MAX_CACHE_BYTES = 1100 * 2**20  # for the tiles and the preconditioner; enough for all tiles of 32,000 rows
QUANTIZATION_LEVELS = 2**16 - 1

QuantizedTile = tuple[Array, float, float]  # codes, offset and step: value = offset + step * code


class TiledKernelOperator:
    def __init__(self, kernel: Kernel, inputs: ScaledInputs, thread_count: int, reserved_bytes: int) -> None:
        self._kernel, self._inputs, self._thread_count = kernel, inputs, thread_count
        self._cache: dict[tuple[int, int], QuantizedTile] = {}
        self._cached_row_count = int(np.sqrt(max(MAX_CACHE_BYTES - reserved_bytes, 0)))
        # Quantization adds a matrix with eigenvalues up to 2 √rows times an element's error of step / √12.
        prior_variance = float(kernel.compute_radial(inputs[:1], inputs[:1])[0, 0])
        self.min_noise_variance = 1.5 * np.sqrt(len(inputs)) * prior_variance / QUANTIZATION_LEVELS

    def matmul(self, vectors: Array) -> Array:
        """Return K @ `vectors`, of shape (rows, outputs). The result is independent of the thread count."""
        linear, vectors32 = self._inputs.linear_features, vectors.astype(np.float32)

        def multiply_strip(rows: slice) -> Array:
            product = np.zeros(vectors32[: rows.stop].shape)
            for columns in iter_slices(len(product), TILE_ROWS):
                codes, offset, step = self._get_tile(rows.start, columns.start)
                tile = codes.astype(np.float32)
                product[rows] += step * (tile @ vectors32[columns]) + offset * vectors[columns].sum(axis=0)
                if columns != rows:  # the transposed tile, above the diagonal
                    product[columns] += step * (tile.T @ vectors32[rows]) + offset * vectors[rows].sum(axis=0)
            return product

        total = (linear @ (linear.T @ vectors32)).astype(float)
        for product in map_row_blocks(multiply_strip, len(linear), TILE_ROWS, self._thread_count):
            total[: len(product)] += product
        return np.asarray(total)

    def _get_tile(self, row: int, column: int) -> QuantizedTile:
        if (row, column) in self._cache:
            return self._cache[row, column]
        A, B = self._inputs[row : row + TILE_ROWS], self._inputs[column : column + TILE_ROWS]
        values = self._kernel.compute_radial(A, B)
        offset = float(values.min())
        step = max(float(values.max()) - offset, 1e-20) / (QUANTIZATION_LEVELS - 1)
        codes = np.empty(values.shape, np.uint16)
        _quantize_values(values.reshape(-1), np.float32(offset), np.float32(1 / step), codes.reshape(-1))
        if row < self._cached_row_count:
            self._cache[row, column] = codes, offset, step
        return codes, offset, step


@compile_lazily
def _quantize_values(values: Array, offset: np.float32, factor: np.float32, codes: Array) -> None:
    for i in range(len(values)):
        codes[i] = np.int32((values[i] - offset) * factor + np.float32(0.5))
