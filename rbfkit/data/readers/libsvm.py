"""The reader of LIBSVM's `label index:value ...` lines, based on scikit-learn's parser."""

import io
import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy

from rbfkit.data import limits
from rbfkit.data.table import Table
from rbfkit.errors import RbfkitError

# Comments and all-zero rows may precede the first row with an index:value pair.
LIBSVM_START = re.compile(
    rb"(?:\s*+(?:#[^\n]*+|[-+.\d]++[ \t\r]*+\n))*+\s*+"
    rb"(?:[-+.,\deE]++[ \t]++)?(?:qid:\d++[ \t]++)?(?:\d++:[-+.\deE]++[ \t]*+)++(?:[#\r\n]|\Z)"
)
LABEL_COLUMN = "label"


def read_libsvm(data: bytes, source: str, expected_columns: Sequence[str]) -> Table:
    """Return a sparse table with features named by index. Absent `expected_columns` are all zeros."""
    lines = data.splitlines()
    if (parsed := _try_parse_lines(lines)) is None:
        index = bisect_left(range(len(lines)), True, key=lambda i: _try_parse_lines(lines[: i + 1]) is None)
        raise RbfkitError(
            f"{source}, line {index + 1}: this is not valid LIBSVM. Write a number for the label, then "
            f"index:value pairs in increasing order. It reads {lines[index].decode()[:80]!r}."
        )
    X, labels = parsed
    width = max([X.shape[1], *(int(name) + 1 for name in expected_columns if name.isdecimal())])
    limits.check_size(source, width - 1, limits.MAX_COLUMNS, "columns")
    limits.check_size(source, X.nnz, limits.MAX_TABLE_VALUES, "cells")
    X.resize((X.shape[0], width))
    X = scipy.sparse.csc_array(X)
    first = 0 if X.indptr[1] or "0" in expected_columns else 1
    features = {str(index): X[:, index : index + 1] for index in range(first, width)}
    targets = _build_target_columns(labels, source, expected_columns)
    line_numbers = np.flatnonzero([bool(line.partition(b"#")[0].strip()) for line in lines]) + 1
    target = LABEL_COLUMN if LABEL_COLUMN in targets else tuple(targets)
    return Table(source, features | targets, line_numbers, target=target)


def _try_parse_lines(lines: Sequence[bytes]) -> Any:
    """Return the sparse features and each row's labels, or None if a line is invalid."""
    from sklearn.datasets import load_svmlight_file

    try:  # zero_based="auto" would shift the columns of a file that lacks feature 0
        return load_svmlight_file(io.BytesIO(b"\n".join(lines)), multilabel=True, zero_based=True)
    except ValueError, OverflowError:
        return None


def _build_target_columns(
    labels: Sequence[tuple[float, ...]], source: str, expected_columns: Sequence[str]
) -> dict[str, Any]:
    """Return the column `label`, or for multi-label data one 0/1 column `label_<n>` per label."""
    matches = (re.fullmatch(rf"{LABEL_COLUMN}_(\d+)", name) for name in expected_columns)
    expected_labels = {float(match[1]) for match in matches if match}
    if not expected_labels and all(len(row) <= 1 for row in labels):
        return {LABEL_COLUMN: pa.array([row[0] if row else None for row in labels], pa.float64())}
    all_labels = sorted(expected_labels.union(*labels))
    limits.check_size(source, len(all_labels) * len(labels), limits.MAX_TABLE_VALUES, "cells")
    return {f"{LABEL_COLUMN}_{n:.15g}": pa.array([int(n in row) for row in labels]) for n in all_labels}
