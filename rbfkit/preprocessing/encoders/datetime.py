"""The yearly, weekly and daily cycles of date columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rbfkit.data.features import Column
from rbfkit.numerics.arrays import Array, Matrix
from rbfkit.preprocessing.encoders.base import Batch, BlockEncoder, FitInput

PERIOD_NAMES = {365.2425: "year", 7.0: "week", 1.0: "day"}  # by length in days
MIN_SPAN_PERIODS = 0.9  # the dates must span nearly a full period
MIN_PHASE_RANGE = 0.05  # and their phases must vary by this fraction of it


@dataclass(frozen=True)
class CycleEncoder(BlockEncoder):
    """The sine and cosine of one cycle of one date column."""

    part_type = "cycle"

    column: int
    period: float  # in days

    @classmethod
    def fit(cls, data: FitInput) -> Iterator[Self]:
        columns = data.train.features.columns
        for position, index in enumerate(data.numeric_columns.tolist()):
            if columns[index].quantity == "date":
                yield from (cls(index, period) for period in _find_periods(data.clipped_numbers[:, position]))

    def transform(self, batch: Batch) -> list[Matrix]:
        angle = batch.get_numbers([self.column]) * (2 * np.pi / self.period)
        return [np.sin(angle), np.cos(angle)]

    def backward(self, batch: Batch, gradient: Array, column_gradient: Array) -> None:
        sine, cosine = self.transform(batch)
        angle_gradient = gradient[:, :1] * cosine - gradient[:, 1:] * sine
        column_gradient[:, [self.column]] += angle_gradient * (2 * np.pi / self.period)

    def get_source_columns(self) -> Array:
        return np.full(2, self.column)

    def get_name_suffixes(self, columns: Sequence[Column]) -> list[str]:
        return [f": {PERIOD_NAMES[self.period]} {wave}" for wave in ("sine", "cosine")]


def _find_periods(days: Array) -> Iterator[float]:
    days = days[~np.isnan(days)]
    span = np.ptp(days) if len(days) else 0
    for period in PERIOD_NAMES:
        if span >= MIN_SPAN_PERIODS * period and np.ptp(days % period) > MIN_PHASE_RANGE * period:
            yield period
