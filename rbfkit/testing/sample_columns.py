"""Small columns, typical and degenerate, like those that an encoder receives from real data."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from rbfkit.numerics.arrays import Array

ROW_COUNT = 48


@dataclass(frozen=True)
class SampleColumn:
    scenario: str
    values: Array  # strings of shape (rows,), or numbers of shape (rows, 1)
    Y: Array  # (rows, targets)


@cache
def get_sample_columns(reads: str) -> tuple[SampleColumn, ...]:
    """Return columns of "strings" or "numbers", the typical one first."""
    rng = np.random.default_rng(0)
    classes = np.arange(ROW_COUNT) % 3
    Y = (classes[:, None] == np.arange(3)).astype(float)
    columns = _make_strings(classes, rng) if reads == "strings" else _make_numbers(classes, rng)
    typical = columns["on typical data"]
    columns |= {"on rows that are all equal": typical[[0] * 12], "on one row": typical[:1]}
    return (
        *(SampleColumn(scenario, values, Y[: len(values)]) for scenario, values in columns.items()),
        SampleColumn("with one constant target", typical, np.zeros((ROW_COUNT, 1))),
    )


def _make_strings(classes: Array, rng: np.random.Generator) -> dict[str, Array]:
    adjectives, nouns = np.array(["red", "Green", "pale blue"]), rng.choice(["cup", "bolt", "hat"], ROW_COUNT)
    parts = zip(adjectives[classes], nouns, rng.integers(1, 20, ROW_COUNT), strict=True)
    columns = {
        "on typical data": [f"{adjective} {noun}, {size} cm" for adjective, noun, size in parts],
        "on other scripts": ["東京の天気", "Ünïcödé café", "привет мир", "مرحبا", "🙂🙂", "a\tb\nc"],
        "on strings without words": ["-", "?!", "0", "1e999", "x"],
        "on a long string": ["word " * 2000 + "end", "word"],
    }
    return {scenario: np.array(strings, object) for scenario, strings in columns.items()}


def _make_numbers(classes: Array, rng: np.random.Generator) -> dict[str, Array]:
    typical = (3 * classes + rng.normal(size=ROW_COUNT))[:, None]
    return {
        "on typical data": typical,
        "on negative numbers and zeros": -classes[:, None].astype(float),
        "on numbers near 1e6": 1e6 + 1e3 * typical,
    }
