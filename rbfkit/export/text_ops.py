"""The operations that read a text column's string, which `TextEncoder.exported` records.

The token string of a value has a space before each token and at its end: ` cafe 2 `. Every term and unit is a
substring of it, so the C and ONNX back ends only match patterns.
"""

from dataclasses import dataclass
from typing import Self

from rbfkit.export.graph import Op
from rbfkit.numerics.arrays import Array


@dataclass(frozen=True)
class TermProjection:
    """A `terms` operation: one half of the TF-IDF vector, times `coefficients` and then `components`."""

    column: int
    is_ngrams: bool  # otherwise the terms are words and pairs of words
    terms: list[str]
    idf: Array  # (terms,)
    coefficients: Array  # (terms, targets)
    component_terms: Array  # the indices of the terms that have a row in `components`
    components: Array  # (component terms, components)

    @classmethod
    def from_op(cls, op: Op) -> Self:
        column, packed_terms, is_ngrams, *arrays = op.data
        return cls(column.item(), is_ngrams.item(), _unpack_strings(packed_terms), *arrays)

    @property
    def patterns(self) -> list[str]:
        """For each term, the substring whose occurrences in the token string, with overlaps, count it."""
        return self.terms if self.is_ngrams else [f" {term} " for term in self.terms]


@dataclass(frozen=True)
class NumberSearch:
    """A `numbers` operation: the first number before each unit, or NaN."""

    column: int
    units: list[str]

    @classmethod
    def from_op(cls, op: Op) -> Self:
        column, packed_units = op.data
        return cls(column.item(), _unpack_strings(packed_units))

    @property
    def patterns(self) -> list[str]:
        """For each unit, what follows the space after its number. A number takes the first that matches."""
        return [unit and f"{unit} " for unit in self.units]


def read_text_op(op: Op) -> TermProjection | NumberSearch:
    return TermProjection.from_op(op) if op.kind == "terms" else NumberSearch.from_op(op)


def _unpack_strings(packed: Array) -> list[str]:
    return packed.tobytes().decode().split("\n")[:-1]
