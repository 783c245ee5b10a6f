"""Synthetic rows on which an export is compared with its model, since a model file has no table."""

import unicodedata
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from rbfkit.data.columns import parse_features
from rbfkit.data.features import Column, Features
from rbfkit.data.missing_values import mask_new_rows
from rbfkit.data.table import Table
from rbfkit.export.missing_codes import list_missing_codes
from rbfkit.export.verification_text import sample_texts
from rbfkit.network.model import Model
from rbfkit.network.network import Network
from rbfkit.numerics.arrays import Array, to_dense
from rbfkit.preprocessing.encoders.difference import DifferenceEncoder
from rbfkit.preprocessing.metadata import FeatureKind

SAMPLE_ROW_COUNT = 200
MISSING_FRACTION = 0.03  # of the values that are missing, and of the categories that are unseen
MAX_MISMATCH_FRACTION = 0.02  # of the rows, whose decisions may change by rounding
RELATIVE_SCALE = 0.01  # the fraction of an outlying prediction that is added to its error's scale
MAX_FLOAT32 = 1e38  # numbers beyond the range of C's float compare as equal
MISSING_SPELLINGS = ("", " ", "nan", "NaN", "NA", "<NA>", "?", "n/a", "null")


@dataclass(frozen=True)
class VerificationData:
    values: Array  # (rows, columns) of float64: numbers and category codes, as C takes them
    raw_columns: list[Array]  # for ONNX and Python: the same numbers, and categories and text as strings
    expected: dict[str, Array]  # by the names of a program's results
    scales: Array | float  # (outputs,): the unit in which an error is measured

    @classmethod
    def from_model(cls, model: Model, coverage: float) -> Self:
        rng = np.random.default_rng(0)
        numbers = _sample_numbers(model, rng)
        values, masked = numbers.copy(), numbers.copy()
        raw_columns, columns = list[Array](), list(model.columns)
        for index, column in enumerate(model.columns):
            if column.kind == "numeric":
                raw_columns.append(np.ascontiguousarray(numbers[:, index]))
                masked[np.isin(numbers[:, index], list_missing_codes(column)), index] = np.nan
                continue
            strings = (
                _sample_text(model, index, rng) if column.kind == "text" else _sample_spellings(column, rng)
            )
            parsed = _parse_strings(strings, column)
            raw_columns.append(strings)
            values[:, index] = masked[:, index] = to_dense(parsed.values)[:, 0]
            columns[index] = column.copy_text_dictionary(parsed.columns[0])
        features = Features(masked, tuple(columns))
        expected = model.predict(features, coverage=coverage)
        if "interval" not in expected:
            return cls(values, raw_columns, expected, 1.0)
        expected["low"], expected["high"] = np.moveaxis(expected.pop("interval"), 2, 0)
        return cls(values, raw_columns, expected, _compute_spread(model, features, expected["predicted"]))

    def compute_max_error(self, results: dict[str, Array]) -> float:
        """Return the maximum error: absolute for a probability, and relative to `scales` for a number."""
        errors = []
        for name in self.expected:
            expected = self.expected[name].astype(float).clip(-MAX_FLOAT32, MAX_FLOAT32)
            actual = results[name].astype(float).clip(-MAX_FLOAT32, MAX_FLOAT32).reshape(expected.shape)
            if name == "decided":
                errors.append(float((actual != expected).any(axis=1).mean() > MAX_MISMATCH_FRACTION))
            else:
                scales = self.scales + RELATIVE_SCALE * np.abs(expected - np.median(expected, axis=0))
                errors.append(np.max(np.abs(actual - expected) / scales))
        return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


def _compute_spread(model: Model, features: Features, predicted: Array) -> Array:
    """Return the standard deviation of `predicted`, capped at that of the training targets.

    Without the cap, a few extrapolated rows would hide the errors on all the others.
    """
    target_stds = np.empty(predicted.shape[1])
    for part, indices in zip(model.parts, model.part_output_indices, strict=True):
        assert part.distribution
        target_stds[indices] = part.distribution.target_stds
    slopes = np.median(model.output_layer.predict_part("slope", model.compute_outputs(features)), axis=0)
    deviation = predicted.clip(-MAX_FLOAT32, MAX_FLOAT32).std(axis=0)
    spread = np.minimum(deviation, target_stds * slopes)
    magnitude = np.median(np.abs(predicted), axis=0)
    is_constant = spread <= 1e-12 * magnitude
    return np.asarray(np.where(is_constant, RELATIVE_SCALE * magnitude, spread) + 1e-250)


def _sample_numbers(model: Model, rng: Generator) -> Array:
    """Return synthetic values, (rows, columns). Only the numeric columns are meaningful."""
    background: Array = model.background_features.values
    values = background[rng.integers(len(background), size=SAMPLE_ROW_COUNT)]
    for rows, network in zip(np.array_split(values, len(model.networks)), model.networks, strict=True):
        _fill_from_nodes(rows, network, rng)
    # Integer columns stay integer, since float32 represents them exactly up to 2**24.
    is_integer = (np.nan_to_num(background) % 1 == 0).all(axis=0) & background.any(axis=0)
    values[:, is_integer] = values[:, is_integer].round()
    values = values.clip(-1e30, 1e30)
    for numbers, column in zip(values.T, model.columns, strict=True):
        rows = (rng.random(SAMPLE_ROW_COUNT) < MISSING_FRACTION).nonzero()[0]
        codes = list_missing_codes(column)
        numbers[rows] = rng.choice(np.append(codes, np.nan), len(rows)) if len(codes) else np.nan
    return values


def _fill_from_nodes(rows: Array, network: Network, rng: Generator) -> None:
    """Overwrite the numeric columns of `rows` that `network` uses.

    Even rows interpolate between the means of two nodes, which keeps linear dependence between columns, as
    between a start and an end time. Odd rows add independent noise to one node's mean, to reach the tails.
    """
    statistics, encoder = network.node_statistics, network.encoder
    first, second = rng.integers(len(statistics.mean), size=(2, len(rows)))
    features = rng.normal(statistics.mean[first], statistics.deviation[first])
    start, end = statistics.mean[first], statistics.mean[second]
    features[::2] = (start + rng.random((len(rows), 1)) * (end - start))[::2]
    is_numeric = encoder.feature_kinds[statistics.feature_indices] == FeatureKind.VALUE
    rows[:, encoder.source_columns[statistics.feature_indices[is_numeric]]] = features[:, is_numeric]
    # Imputed values shift the means of two columns, but not the mean of their difference.
    for part, block in encoder.continuous_blocks:
        if isinstance(part, DifferenceEncoder):
            for feature, (minuend, subtrahend) in enumerate(part.pairs, block.start):
                for index in np.flatnonzero(statistics.feature_indices == feature):
                    rows[:, minuend] = rows[:, subtrahend] + features[:, index]


def _sample_spellings(column: Column, rng: Generator) -> Array:
    """Return (rows,) strings: categories in several spellings, missing values and an unseen category."""
    categories = column.dictionary
    unseen = max(categories, key=len, default="") + " unseen"
    missing_spellings = [*MISSING_SPELLINGS, *column.missing_values]
    strings = np.full(SAMPLE_ROW_COUNT, unseen, object)
    for row, draw in enumerate(rng.random(SAMPLE_ROW_COUNT)):
        if draw < 2 * MISSING_FRACTION:
            strings[row] = missing_spellings[rng.integers(len(missing_spellings))]
        elif draw >= 3 * MISSING_FRACTION and categories:
            spellings = _list_spellings(categories[rng.integers(len(categories))])
            strings[row] = spellings[rng.integers(len(spellings))]
    return strings


def _sample_text(model: Model, index: int, rng: Generator) -> Array:
    """Return (rows,) strings for the text column `index`, with each spelling of a missing value."""
    missing = [*MISSING_SPELLINGS, *model.columns[index].missing_values][: SAMPLE_ROW_COUNT // 4]
    strings = [*missing, *sample_texts(model, index, SAMPLE_ROW_COUNT - len(missing), rng)]
    return rng.permutation(np.array(strings, object))


def _list_spellings(name: str) -> list[str]:
    spellings = [name, f"{name} ", f"\t{name.replace(' ', '  ')}", unicodedata.normalize("NFD", name)]
    if name.isascii():
        spellings += [name.upper(), name.swapcase()]
    if name.isascii() and name.removeprefix("-").isdecimal():
        spellings.append(f"{name}.0")
    # ONNX cannot distinguish the string "None" from a Python None, and reads both as missing.
    return [spelling for spelling in spellings if spelling != "None" or name == "None"]


def _parse_strings(strings: Array, column: Column) -> Features:
    """Return the codes that `rbfkit predict` reads from `strings`."""
    arrays = {column.name: pa.array(strings, pa.string())}
    table = Table("Export verification", arrays, np.arange(len(strings)))
    return parse_features(mask_new_rows(table, [column]), [column])
