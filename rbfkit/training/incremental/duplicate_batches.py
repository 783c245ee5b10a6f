"""Detect rows that a model has already learned, from one digest per batch in its provenance."""

import hashlib
import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from rbfkit.data.columns import normalize_label
from rbfkit.data.disclosure import MIN_SUPPORT, has_support
from rbfkit.dataset.dataset import Dataset
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array, Matrix, has_distinct_values, issparse, iter_slices

BATCHES_KEY = "batches"  # in the provenance: a list of [row count, digest]
MAX_BATCHES = 1000
MIN_DISTINCT_ROWS = 20  # a batch of integers and categories with fewer can recur by chance
BLOCK_ROWS = 2048


def describe_batch(dataset: Dataset) -> dict[str, Any]:
    """Return the provenance entry of a model that has learned only `dataset`."""
    dataset = dataset.unscreened or dataset
    row_hashes = _hash_rows(dataset)
    entry = [len(dataset), _compute_digest(row_hashes.sum())]
    return {BATCHES_KEY: [entry] if _is_identifiable(dataset, row_hashes) else []}


def record_batch(model: Model, previous: Model, batch: Dataset) -> Model:
    """Return `model` with the digests of `previous` and of `batch`. The first and the latest are kept."""
    batches = [*previous.provenance.get(BATCHES_KEY, []), *describe_batch(batch)[BATCHES_KEY]]
    del batches[1 : max(1, len(batches) - MAX_BATCHES + 1)]
    return replace(model, provenance=model.provenance | {BATCHES_KEY: batches})


def count_repeated_rows(model: Model, batch: Dataset) -> int:
    """Return the size of a learned batch that `batch` equals, starts with or ends with, in any row order."""
    if BATCHES_KEY not in model.provenance:
        return len(batch) if _has_same_statistics(model, batch) else 0
    sums = np.cumulative_sum(_hash_rows(batch), include_initial=True)
    end_sums = np.array([sums, sums[-1] - sums[::-1]])  # of the first and of the last n rows
    repeated_count = 0
    for row_count, digest in model.provenance[BATCHES_KEY]:
        if row_count <= len(batch) and digest in map(_compute_digest, end_sums[:, row_count]):
            repeated_count = max(repeated_count, int(row_count))
    return repeated_count


def _has_same_statistics(model: Model, batch: Dataset) -> bool:
    """Format 2 has no digests, so compare the row count and the mean activation of each node."""
    network, features = model.networks[0], batch.features
    statistics = network.sufficient_statistics
    assert statistics
    if len(batch) != statistics.row_count or not _is_identifiable(batch, _hash_rows(batch)):
        return False
    node_count = len(network.nodes)
    weights = np.array([np.ones(len(batch)) / len(batch), batch.row_weights / batch.row_weights.sum()])
    means = np.zeros((2, node_count))
    for rows in iter_slices(len(batch), BLOCK_ROWS):
        means += weights[:, rows] @ network.build_design(features.take(rows)).compute_block()[:, :node_count]
    # `mean_activations` is exact unless rows were sampled; the factor's first row is under least squares.
    stored_mean = statistics.packed_factor[1 : 1 + node_count] / statistics.packed_factor[0]
    return bool(
        np.allclose(means[0], network.node_statistics.mean_activations[:node_count], rtol=1e-6, atol=0)
        or np.allclose(means[1], stored_mean, rtol=1e-6, atol=0)
    )


def _is_identifiable(dataset: Dataset, row_hashes: Array) -> bool:
    """Return whether a digest covers enough rows to reveal none, and no independent batch would match it."""
    if not has_distinct_values(row_hashes, MIN_SUPPORT) or not has_support(len(dataset), dataset.groups):
        return False
    if has_distinct_values(row_hashes, MIN_DISTINCT_ROWS):
        return True
    values = dataset.features.values
    values = np.r_[values.data if issparse(values) else values.ravel(), dataset.Y.ravel()]
    return len(np.unique(values[values % 1 > 0])) >= MIN_SUPPORT


def _compute_digest(hash_sum: np.uint64) -> str:
    return hashlib.sha256(str(hash_sum).encode()).hexdigest()[:16]


def _hash_rows(dataset: Dataset) -> Array:
    """Return a uint64 per row. Categories and classes enter by name, since their codes vary by batch."""
    columns, task = dataset.features.columns, dataset.task
    column_keys = _mix_bits(np.arange(1, len(columns) + 1, dtype=np.uint64)) | np.uint64(1)
    output_keys = np.array([_hash_name(label) for label in task.output_names], np.uint64) | np.uint64(1)
    name_hashes = {
        # The last entry is for UNSEEN_CODE, -1. 24 bits are exact in float32.
        index: np.array([*(_hash_name(name) % 2**24 for name in column.dictionary), -1])
        for index, column in enumerate(columns)
        if column.kind != "numeric"
    }
    hashes = []
    for rows in iter_slices(len(dataset), BLOCK_ROWS):
        values = dataset.features.values[rows].copy()
        for index, lookup in name_hashes.items():
            present = ~np.isnan(values[:, index])
            values[present, index] = lookup[values[present, index].astype(int)]
        target_hashes = _sum_value_hashes(dataset.Y[rows].astype(float), output_keys)
        hashes.append(_mix_bits(_sum_value_hashes(values, column_keys) + target_hashes))
    return np.concatenate(hashes)


def _hash_name(name: object) -> int:
    """Spellings that the readers treat as one, such as `1`, `1.0` and `true`, hash alike."""
    canonical = normalize_label(str(name))
    return zlib.crc32((canonical if isinstance(canonical, str) else str(float(canonical))).encode())


def _sum_value_hashes(values: Matrix, column_keys: Array) -> Array:
    """Sum the hashes of each row's values. A zero adds nothing, so sparse and dense input agree."""
    if issparse(values):
        value_hashes = _mix_bits(_get_float32_bits(values.data) * column_keys[values.indices])
        return np.asarray(np.diff(np.cumulative_sum(value_hashes, include_initial=True)[values.indptr]))
    return np.asarray(_mix_bits(_get_float32_bits(values) * column_keys).sum(axis=1))


def _get_float32_bits(values: Array) -> Array:
    """Round to float32, since CSV parsers differ in the last bit. NaN and -0.0 get one pattern each."""
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32) + np.float32(0)
    return np.where(np.isnan(rounded), np.uint32(2**32 - 1), rounded.view(np.uint32)).astype(np.uint64)


def _mix_bits(bits: Array) -> Array:
    """Apply the finalizer of SplitMix64 (Steele, Lea and Flood, 2014), which maps 0 to 0."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> 31))
