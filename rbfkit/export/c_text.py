"""The C statements for the operations on text, and the functions that they call."""

from collections.abc import Sequence

import numpy as np

from rbfkit.data import tokenization
from rbfkit.data.features import Column
from rbfkit.data.missing_values import get_missing_values, get_numeric_codes
from rbfkit.export.c_buffers import BufferLayout
from rbfkit.export.c_characters import Alphabet, build_missing_tables, get_max_folded_length
from rbfkit.export.c_loops import C_INTEGER_TYPES, LoopEmitter
from rbfkit.export.graph import TEXT_OPS, Op
from rbfkit.export.rendering import render_template
from rbfkit.export.text_ops import NumberSearch, TermProjection, read_text_op
from rbfkit.numerics.arrays import Array

MAX_COUNTED_TERMS = 256  # a string with more distinct terms of one vocabulary half is read in several passes


class TextEmitter:
    """Emits the statements that read `texts`, and adds their tables to those of `loops`."""

    def __init__(self, columns: Sequence[Column], layout: BufferLayout, loops: LoopEmitter) -> None:
        self._columns, self._offsets, self._loops = columns, layout.offsets, loops
        self._readers = {op: read_text_op(op) for op in layout.offsets if op.kind in TEXT_OPS}
        self._projections = [
            reader for reader in self._readers.values() if isinstance(reader, TermProjection)
        ]
        joined = ["".join(reader.patterns) for reader in self._readers.values()]
        self._alphabet = Alphabet(joined)
        max_length = max(map(len, joined), default=0) + 1
        self._index_dtype = np.promote_types(np.min_scalar_type(max_length), np.uint16)

    def get_stack_bytes(self, real_bytes: int) -> int:
        """Return the size of the arrays in which terms are counted."""
        return MAX_COUNTED_TERMS * (self._index_dtype.itemsize + real_bytes) if self._projections else 0

    def emit_statements(self, op: Op) -> list[str]:
        """Return the statements that compute `op` into its buffer."""
        offset = self._offsets[op]
        if op.kind == "input":
            indices = [index for index, column in enumerate(self._columns) if column.kind == "text"]
            flags = [f"w[{offset + index}] = is_missing(texts[{index}]) ? NAN : 0;" for index in indices]
            return [*self._loops.emit_statements(op), *flags]
        if not (reader := self._readers.get(op)):
            return self._loops.emit_statements(op)
        text = f'isnan(w[{self._offsets[op.args[0]]}]) ? "" : texts[{reader.column}]'
        if isinstance(reader, NumberSearch):
            return [f"find_numbers({text}, {self._add_patterns(reader.patterns)}, w + {offset});"]
        return [
            "{",
            f"    static const term_table table = {{{self._add_projection(reader)}}};",
            f"    project_terms({text}, &table, w + {offset});",
            "}",
        ]

    def emit_functions(self) -> str:
        """Return the types and functions that the statements use."""
        missing_values = get_missing_values(self._columns)
        tables = build_missing_tables(missing_values)
        if self._readers:
            tables |= self._alphabet.build_folding_tables()
        return render_template(
            "text.c.jinja",
            **{name: self._loops.add_table(array) for name, array in tables.items()},
            sizes={name: len(array) for name, array in tables.items()},
            missing_codes=get_numeric_codes(missing_values).tolist(),
            has_terms=bool(self._projections),
            has_numbers=len(self._projections) < len(self._readers),
            symbol_type=C_INTEGER_TYPES[self._alphabet.dtype.name],
            index_type=C_INTEGER_TYPES[self._index_dtype.name],
            max_cursors=max(map(_count_cursors, self._projections), default=0),
            max_folded_length=get_max_folded_length(),
            max_counted_terms=MAX_COUNTED_TERMS,
            tokenization=tokenization,
            f=self._loops.suffix,
        )

    def _add_patterns(self, patterns: Sequence[str]) -> str:
        """Return the arguments `symbols, starts, count`."""
        symbols = np.array([*self._alphabet.encode("".join(patterns)), 0], self._alphabet.dtype)
        starts = self._add_indices(np.cumsum([0, *map(len, patterns)]))
        return f"{self._loops.tables.intern(symbols)}, {starts}, {len(patterns)}"

    def _add_indices(self, indices: Array) -> str:
        return self._loops.tables.intern(indices.astype(self._index_dtype))

    def _add_projection(self, projection: TermProjection) -> str:
        """Return the fields of a `term_table`, whose terms are sorted by pattern."""
        patterns, add_table = projection.patterns, self._loops.add_table
        order = sorted(range(len(patterns)), key=patterns.__getitem__)
        fields = [
            self._add_patterns([patterns[index] for index in order]),
            add_table(projection.idf[order]),
            add_table(projection.coefficients[order]),
            projection.coefficients.shape[1],
        ]
        if projection.components.size:
            rows = np.zeros(len(patterns), np.int64)
            rows[projection.component_terms] = 1 + np.arange(len(projection.components))
            fields += [self._add_indices(rows[order]), add_table(projection.components)]
        else:
            fields += [0, 0]
        return ", ".join(map(str, [*fields, projection.components.shape[1]]))


def _count_cursors(projection: TermProjection) -> int:
    """Return a bound on the partial matches at one position. That of a word term starts at a space."""
    return max(
        len(pattern) if projection.is_ngrams else pattern.count(" ") for pattern in projection.patterns
    )
