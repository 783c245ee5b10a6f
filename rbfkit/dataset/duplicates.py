"""Detects duplicate rows, which inflate a score if they fall on both sides of a split.

Equal rows are duplicates if chance cannot explain them: the product of their values' frequencies, times the
row count, is far below 1. In a table of a few categories it is not, and equal rows are separate observations.
Text is compared regardless of case and spacing, and a long text alone makes its rows duplicates.
"""

import unicodedata
from itertools import pairwise

import numpy as np
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components

from rbfkit.data.features import Features
from rbfkit.data.text_detection import WORD
from rbfkit.numerics.arrays import Array, Matrix, make_strided_slice

MAX_EXPECTED_MATCHES = 0.05  # of a duplicate: the equal rows expected by chance
MAX_P_VALUE = 1e-3  # of the number of duplicates, under chance
MIN_LONG_TEXT_WORDS = 8
MAX_SAMPLE_ROWS = 500
# Long strings that repeat more than this are categories or boilerplate, from which a model must learn.
MAX_MEDIAN_COPIES, MAX_COPY_FRACTION = 10, 0.05


def find_duplicate_rows(features: Features) -> Array | None:
    """Return a code for each row that equal rows and rows with the same long text share, or None."""
    X = normalize_text_codes(features)
    duplicates = find_duplicates(X)
    for index in features.find_columns("text").tolist():
        if (copies := _find_text_copies(X[:, index], features.columns[index].dictionary)) is not None:
            joined = join_duplicates_with_groups(copies, duplicates)
            duplicates = duplicates if joined is None else joined
    return duplicates


def normalize_text_codes(features: Features) -> Matrix:
    """Return the values, in which strings that differ only in case or spacing have the code of the first."""
    if not (text_indices := features.find_columns("text").tolist()):
        return features.values
    X = features.values.copy()
    for index in text_indices:
        first_codes: dict[str, int] = {}
        keys = (unicodedata.normalize("NFKC", s).casefold() for s in features.columns[index].dictionary)
        codes = np.array([first_codes.setdefault("".join(key.split()), i) for i, key in enumerate(keys)])
        is_present = X[:, index] >= 0
        X[is_present, index] = codes[X[is_present, index].astype(np.int64)]
    return X


def _find_text_copies(feature: Array, dictionary: tuple[str, ...]) -> Array | None:
    """Return a code for each row that only rows with the same long string share, or None."""

    def is_long(code: float) -> bool:
        return len(WORD.findall(dictionary[int(code)])) >= MIN_LONG_TEXT_WORDS

    codes, first, inverse, counts = np.unique(
        feature, return_index=True, return_inverse=True, return_counts=True
    )
    max_copies = max(MAX_MEDIAN_COPIES, MAX_COPY_FRACTION * len(feature))
    is_copied = (codes >= 0) & (counts > 1) & (counts <= max_copies)
    if not is_copied.any() or np.median(counts) > MAX_MEDIAN_COPIES:
        return None
    # Among short strings that mostly repeat, such as lists of tags, a long one is a category too.
    present = feature[feature >= 0]
    sample = present[make_strided_slice(len(present), MAX_SAMPLE_ROWS)]
    if 2 * len(codes) <= len(present) and 2 * sum(map(is_long, sample)) <= len(sample):
        return None
    is_copied[is_copied] = list(map(is_long, codes[is_copied]))
    if not is_copied.any():
        return None
    representatives = np.where(is_copied[inverse], first[inverse], np.arange(len(feature)))
    return np.unique(representatives, return_inverse=True)[1]


def factorize_rows(X: Matrix) -> Array:
    """Return a code for each row, from 0, that equal rows share. Rows are compared by a 64-bit hash."""
    keys = np.random.default_rng(0).integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1
    if sparse.issparse(X):
        cumulative = np.concatenate([np.zeros(1, np.uint64), _hash_values(X.data, keys[X.indices]).cumsum()])
        hashes = np.diff(cumulative[X.indptr])
    else:
        parts = np.array_split(X, 1 + X.size // 2**16)
        hashes = np.concatenate([_hash_values(part, keys).sum(axis=1) for part in parts])
    return np.unique(hashes, return_inverse=True)[1]


def _hash_values(values: Array, keys: Array) -> Array:
    bits = (np.where(np.isnan(values), np.inf, values) + 0.0).view(np.uint64)  # −0 + 0 is 0
    for _ in range(2):
        bits ^= bits >> np.uint64(32)  # mixes the float's high bits into the low ones
        bits *= keys
    return bits


def find_duplicates(X: Matrix) -> Array | None:
    """Return a code for each row, from 0, that only duplicates share, or None if there are none."""
    codes = factorize_rows(X)
    if codes.max(initial=-1) + 1 == len(codes):
        return None
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    expected_matches = len(codes) * np.exp(_compute_log_frequencies(X[first]))
    is_rare = expected_matches < MAX_EXPECTED_MATCHES
    is_repeated = is_rare & (counts > 1)
    # Among many rare rows, the number of chance matches has a Poisson distribution.
    match_count = counts[is_repeated].sum() - is_repeated.sum()
    if not match_count or special.pdtrc(match_count - 1, expected_matches[is_rare].sum() / 2) > MAX_P_VALUE:
        return None
    representatives = np.where(is_repeated[codes], first[codes], np.arange(len(codes)))
    return np.unique(representatives, return_inverse=True)[1]


def join_duplicates_with_groups(duplicates: Array, groups: Array | None) -> Array | None:
    """Return codes of the rows that must share a fold, or None if duplicates would merge too many groups."""
    if groups is None:
        return duplicates
    duplicate_nodes = groups.max() + 1 + duplicates  # the graph is bipartite: groups, then sets of duplicates
    size = duplicate_nodes.max() + 1
    graph = sparse.coo_array((np.ones(len(duplicates)), (groups, duplicate_nodes)), (size, size))
    units = connected_components(graph, directed=False)[1][groups]
    max_unit_size = max(len(units) / 4, 2 * int(np.bincount(groups).max()))
    return None if np.bincount(units).max() > max_unit_size else units


def _compute_log_frequencies(X: Matrix) -> Array:
    """Return each row's sum, over the columns, of the log frequency of its value."""
    row_count = X.shape[0]
    if not sparse.issparse(X):
        total, partitions = np.zeros(row_count), set()
        for values in X.T:
            _, first, codes, counts = np.unique(
                values, return_index=True, return_inverse=True, return_counts=True
            )
            # A recoding of an earlier column, such as the name of a code, makes no row rarer.
            if (partition := hash(first[codes].tobytes())) not in partitions or len(first) == row_count:
                partitions.add(partition)
                total += np.log(counts / row_count)[codes]
        return total
    X = X.tocsc()
    zero_terms = np.log(np.maximum(row_count - np.diff(X.indptr), 1) / row_count)
    total = np.full(row_count, zero_terms.sum())
    for (start, stop), zero_term in zip(pairwise(X.indptr), zero_terms, strict=True):
        _, codes, counts = np.unique(X.data[start:stop], return_inverse=True, return_counts=True)
        total[X.indices[start:stop]] += np.log(counts / row_count)[codes] - zero_term
    return total
