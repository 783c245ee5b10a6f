"""The Parquet reader, which restores the index and the categorical columns from pandas metadata."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from rbfkit.data import limits
from rbfkit.data.findings import Finding, format_list
from rbfkit.data.table import Table, convert_frame, normalize_name


def read_parquet(data: bytes, source: str, requested_columns: Collection[str]) -> Table:
    """Return all columns except the index levels that are not in `requested_columns`."""
    file = parquet.ParquetFile(pa.BufferReader(data))
    metadata = file.metadata
    limits.check_size(source, metadata.num_rows * metadata.num_columns, limits.MAX_TABLE_VALUES, "cells")
    batches, byte_count = [], 0
    for batch in file.iter_batches(4096):  # the declared sizes omit the expansion of repeated values
        byte_count += batch.nbytes
        limits.check_size(source, byte_count, limits.MAX_FILE_BYTES, "unpacked bytes")
        batches.append(batch)
    stored = pa.Table.from_batches(batches, file.schema_arrow)
    frame = stored.to_pandas(ignore_metadata=True, integer_object_nulls=True)

    pandas_metadata = file.schema_arrow.pandas_metadata or {}
    names = set(map(normalize_name, requested_columns))
    for column in pandas_metadata.get("columns", ()):  # Arrow restores only string categories
        if column["pandas_type"] == "categorical" and (name := column.get("field_name")) in frame:
            frame[name] = frame[name].astype("category")
    index_names = []
    for level in pandas_metadata.get("index_columns", ()):
        if isinstance(level, str):
            if level in frame and normalize_name(level) not in names:
                index_names.append(level)
        elif level["name"] and normalize_name(str(level["name"])) in names and level["name"] not in frame:
            frame[level["name"]] = level["start"] + level["step"] * np.arange(len(frame))  # a RangeIndex
    table = convert_frame(frame.drop(columns=index_names), source)
    if not index_names:
        return table
    listing = format_list(index_names)
    message = f"Left out {listing}, which {source} declares as its pandas index. `keep` makes it a feature."
    return replace(table, findings=(*table.findings, Finding("left_out", message, tuple(index_names))))
