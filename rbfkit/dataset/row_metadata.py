"""Reads the columns that are not features: groups, folds, row order, ids and weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rbfkit.data.datetime_parsing import parse_time_keys
from rbfkit.data.findings import Finding
from rbfkit.data.table import Table, to_trimmed_strings
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.groups import merge_spellings, read_group_ids
from rbfkit.dataset.numeric_dates import compute_date_sort_keys
from rbfkit.dataset.row_selection import read_row_ids
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array


def attach_row_metadata(dataset: Dataset, tables: Sequence[Table], columns: dict[str, str]) -> Dataset:
    """Return `dataset` with its per-row metadata, from the training table and any test table in `tables`.

    `columns` maps each setting to its column.
    """
    if name := columns.get("groups"):
        dataset, ids = _read_partition(dataset, tables, "groups", name)
        dataset = replace(dataset, groups=np.unique(ids, return_inverse=True)[1])
    if name := columns.get("fold_column"):
        dataset, ids = _read_partition(dataset, tables, "fold_column", name)
        dataset = replace(dataset, fold_labels=ids)
    if name := columns.get("order_by"):
        dataset = replace(dataset, time_ranks=np.unique(_read_times(tables, name), return_inverse=True)[1])
    if name := columns.get("id"):
        dataset = replace(dataset, ids=np.concatenate([read_row_ids(table, name) for table in tables]))
    if any(table.weights is not None for table in tables):
        weights = [np.ones(len(table)) if table.weights is None else table.weights for table in tables]
        dataset = replace(dataset, weights=np.concatenate(weights))
    return dataset


def _read_partition(dataset: Dataset, tables: Sequence[Table], key: str, name: str) -> tuple[Dataset, Array]:
    """Return `dataset` with a finding if spellings were merged, and each row's group id or fold name."""
    parts = [read_group_ids(table, table.resolve_name(name, f"`{key}` names")) for table in tables]
    spellings = np.concatenate(parts)
    ids = merge_spellings(spellings)
    if merged_count := len(np.unique(ids[ids != spellings])):
        message = f"Ids in {name!r} whose spellings differ by case or spaces were merged: {merged_count:,}."
        dataset = replace(dataset, findings=(*dataset.findings, Finding("column_type", message, (name,))))
    return dataset, ids


def _read_times(tables: Sequence[Table], name: str) -> Array:
    names = [table.resolve_name(name, "`order_by` names") for table in tables]
    parts = list(map(parse_time_keys, tables, names, strict=True))
    if len({part.dtype.kind == "M" for part in parts}) > 1:
        raise RbfkitError(f"{name!r} has dates in one file and numbers in the other. Use one type.")
    # One date format must apply to both files, so they are parsed again as one column.
    chunks = [to_trimmed_strings(table.get_column(n)) for table, n in zip(tables, names, strict=True)]
    source = " and ".join(table.source for table in tables)
    line_numbers = np.concatenate([table.line_numbers for table in tables])
    values = pa.chunked_array(chunks).combine_chunks()
    combined = Table(source, {name: values}, line_numbers, tables[0].line_unit)
    if parts[0].dtype.kind != "M":
        return compute_date_sort_keys(combined, name, np.concatenate(parts))
    return parts[0] if len(tables) == 1 else parse_time_keys(combined, name)
