"""The numbers inside strings, as one feature for each common unit: `390.0HP 5.0L` has hp and l."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from rbfkit.data.disclosure import MIN_SUPPORT
from rbfkit.data.term_counts import TermCounts
from rbfkit.numerics.arrays import Array

MIN_UNIT_FRACTION = 0.25  # of the rows
MAX_UNITS = 8


@dataclass(frozen=True)
class NumberExtractor:
    """A feature is the first number before its unit. The unit "" takes those before no other unit."""

    units: tuple[str, ...]
    fill_values: Array  # (units,), for a string without such a number
    bounds: Array  # (2, units)

    @classmethod
    def fit(cls, counts: TermCounts, strings: Array, row_counts: Array) -> Self:
        """Fit to `strings`, which are indices that `row_counts` rows each have."""
        rows_by_string = dict(zip(strings.tolist(), row_counts.tolist(), strict=True))
        unit_rows = Counter[str]()
        for string, unit in set(zip(counts.number_strings.tolist(), counts.number_units, strict=True)):
            if unit and not unit[0].isdigit():
                unit_rows[unit] += rows_by_string.get(string, 0)
        min_rows = max(MIN_UNIT_FRACTION * row_counts.sum(), 2 * MIN_SUPPORT)
        common = sorted((-rows, unit) for unit, rows in unit_rows.items() if rows >= min_rows)
        units = (*(unit for _, unit in common[:MAX_UNITS]), "")
        numbers = np.repeat(_extract_numbers(counts, units)[strings], row_counts, axis=0)
        if np.count_nonzero(~np.isnan(numbers[:, -1])) < min_rows:
            units = units[:-1]
        statistics = np.empty((3, len(units)))
        for index in range(len(units)):
            values = np.sort(numbers[~np.isnan(numbers[:, index]), index])
            low, high = (
                values[MIN_SUPPORT - 1],
                values[-MIN_SUPPORT],
            )  # a code or a typo must not set the scale
            statistics[:, index] = values.clip(low, high).mean(), 2 * low - high, 2 * high - low
        return cls(units, statistics[0], statistics[1:])

    def transform(self, counts: TermCounts, strings: Array) -> Array:
        """Return (strings, units)."""
        numbers = _extract_numbers(counts, self.units)[strings]
        return np.where(np.isnan(numbers), self.fill_values, numbers.clip(*self.bounds))


def _extract_numbers(counts: TermCounts, units: tuple[str, ...]) -> Array:
    """Return (all strings, units), with NaN where a string has no such number."""
    numbers = np.full((counts.word_counts.shape[0], len(units)), np.nan)
    is_unclaimed = np.ones(len(counts.numbers), bool)
    for index, unit in enumerate(units):
        matches = counts.number_units == unit if unit else is_unclaimed.copy()
        is_unclaimed &= ~matches
        strings, first = np.unique(counts.number_strings[matches], return_index=True)
        numbers[strings, index] = counts.numbers[matches][first]
    return numbers
