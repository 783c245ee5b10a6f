"""Synthetic strings: the start of one training string, joined to the end of another.

A teacher has fitted the rare terms of its training strings, so its outputs on these are too confident. A
splice separates the terms of a string from its row, and so isolates their effects.
"""

import numpy as np
from numpy.random import Generator

from rbfkit.data.disclosure import count_support
from rbfkit.data.features import Features, TextColumn, concatenate_features
from rbfkit.numerics.arrays import Array

MAX_SPLICED_ROWS, SPLICED_PER_REAL_ROW = 2000, 1.5
SWAP_PROBABILITY = 0.5  # that a copy takes another row's string


def append_spliced_rows(
    real: Features, group_codes: Array, effort: float, rng: Generator
) -> tuple[Features, Array]:
    """Return `real` followed by copies with other strings, and each copy's index in `real`."""
    columns = real.find_columns("text")
    if not len(columns):
        return real, np.empty(0, np.int64)
    count = int(min(SPLICED_PER_REAL_ROW * len(real), effort * MAX_SPLICED_ROWS))
    sources = np.resize(rng.permutation(len(real)), count)
    values = real.values[sources]
    for column in columns:
        is_swapped = rng.random(count) < SWAP_PROBABILITY
        values[is_swapped, column] = rng.choice(real.values[:, column], is_swapped.sum())
    copies = splice_singletons(real.with_values(values), real, group_codes, rng)
    return concatenate_features([real, copies]), sources


def splice_singletons(rows: Features, real: Features, group_codes: Array, rng: Generator) -> Features:
    """Return `rows` with a splice for each string that only one group of `real` has.

    Such strings are as frequent as new strings are in new rows (Good, 1953). `rows` must have the
    dictionaries of `real`; the result has its own.
    """
    values, columns = rows.values.copy(), list(rows.columns)
    for index, column in enumerate(columns):
        if not isinstance(column, TextColumn):
            continue
        codes, strings = real.get_codes(index), rows.get_strings(index)
        support = count_support(codes[codes >= 0], group_codes[codes >= 0], len(column.dictionary))
        singletons = np.flatnonzero(support == 1)
        for row in np.flatnonzero(np.isin(rows.get_codes(index), singletons)):
            partner = column.dictionary[singletons[rng.integers(len(singletons))]]
            strings[row] = _splice_strings(strings[row], partner, rng.uniform(0.25, 0.75))
        columns[index], values[:, index] = column.encode_strings(strings)
    return Features(values, tuple(columns), rows.dialect, rows.findings)


def _splice_strings(first: str, second: str, fraction: float) -> str:
    """Return about the first `fraction` of `first`, and the remaining fraction of `second`."""
    start, end = first[: _find_cut(first, fraction)], second[_find_cut(second, fraction) :]
    separator = " " if " " in first or " " in second else ""
    return f"{start}{separator}{end.lstrip()}".strip()


def _find_cut(string: str, fraction: float) -> int:
    """Return the index of the next space from `fraction` of `string`, or else of its last space, if any."""
    start = int(fraction * len(string))
    index = string.find(" ", start)
    if index < 0:
        index = string.rfind(" ")
    return index if index >= 0 else start
