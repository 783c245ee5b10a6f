"""Text columns, as a ridge prediction of the targets, a truncated SVD, and the numbers in the strings.

The prediction is target encoding for text, and is cross-fitted likewise. The SVD of the TF-IDF vectors is
latent semantic analysis (Deerwester et al., 1990); it lets the network combine topics with other columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from rbfkit.components.contracts import ColumnEncoder, Traced
from rbfkit.data.disclosure import MIN_SUPPORT
from rbfkit.data.features import Column, Features, TextColumn
from rbfkit.data.term_counts import TermCounts
from rbfkit.numerics.arrays import Array, Matrix, iter_slices
from rbfkit.preprocessing.encoders.base import Batch, BlockEncoder, FitInput
from rbfkit.preprocessing.metadata import FeatureKind
from rbfkit.preprocessing.text.numbers import NumberExtractor
from rbfkit.preprocessing.text.ridge import TermMatrix, cross_fit_ridge
from rbfkit.preprocessing.text.vocabulary import BLOCK_STRINGS, Vocabulary

MIN_TERM_ROWS, MAX_TERMS = 2, 60_000
COMPONENT_COUNT, MAX_COMPONENT_TERMS, MAX_COMPONENT_STRINGS = 30, 5000, 10_000


@dataclass(frozen=True)
class TextEncoder(BlockEncoder):
    """The features are the predictions, the components, the numbers, and any flag for a missing value."""

    part_type = "text"

    column: int
    vocabulary: Vocabulary
    coefficients: Array  # (terms, targets)
    intercepts: Array  # (targets,), with which the predictions of the training rows have the mean 0
    component_terms: Array  # the indices of the terms that the components use
    components: Array  # (component terms, components)
    numbers: NumberExtractor
    has_missing_flag: bool

    @classmethod
    def fit(cls, data: FitInput) -> Iterator[Self]:
        for column in data.train.features.find_columns("text").tolist():
            if isinstance(data.encoders.get(column), ColumnEncoder):
                continue
            encoder = cls._get_fit(data, column)[0]
            # Scaled like other columns, the components would dominate any distance that is not learned.
            without_components = replace(
                encoder, component_terms=np.empty(0, int), components=np.empty((0, 0))
            )
            yield encoder if data.expand else without_components

    @classmethod
    def _get_fit(cls, data: FitInput, column: int) -> tuple[Self, Array]:
        min_rows = max(MIN_TERM_ROWS, data.min_category_rows)
        fit: tuple[Self, Array] = data.run_cached(
            f"text {column} {min_rows}", lambda: cls._fit_column(data, column, min_rows)
        )
        return fit

    @classmethod
    def _fit_column(cls, data: FitInput, column: int, min_rows: int) -> tuple[Self, Array]:
        """Return the encoder, and the out-of-fold predictions of the training rows."""
        counts, strings, selector = _factorize_strings(data.train.features, column)
        row_counts = np.bincount(selector.indices, minlength=len(strings))
        vocabulary = Vocabulary.fit(counts, strings, row_counts, min_rows, MAX_TERMS)
        blocks = (
            vocabulary.transform(counts, strings[block])
            for block in iter_slices(len(strings) or 1, BLOCK_STRINGS)
        )
        vectors = scipy.sparse.vstack(list(blocks), format="csr")
        fit = cross_fit_ridge(TermMatrix(vectors, selector), data.targets, data.train)
        terms = np.sort(np.argsort(vocabulary.idf, kind="stable")[:MAX_COMPONENT_TERMS])
        step = 1 + len(strings) // MAX_COMPONENT_STRINGS
        components = _fit_components(vectors[::step][:, terms], row_counts[::step])
        numbers = NumberExtractor.fit(counts, strings, row_counts)
        has_missing = bool(row_counts.sum() < len(data.train))
        encoder = cls(
            column, vocabulary, fit.coefficients, fit.intercepts, terms, components, numbers, has_missing
        )
        return encoder, fit.out_of_fold

    def transform(self, batch: Batch) -> list[Matrix]:
        counts, strings, selector = _factorize_strings(batch.features, self.column)
        projections = []
        for block in iter_slices(len(strings) or 1, BLOCK_STRINGS):
            vectors = self.vocabulary.transform(counts, strings[block]).astype(float)
            projections.append(
                np.hstack([vectors @ self.coefficients, vectors[:, self.component_terms] @ self.components])
            )
        intercepts = np.pad(self.intercepts, (0, self.components.shape[1]))
        is_missing = np.diff(selector.indptr)[:, None] == 0
        numbers = np.where(
            is_missing, self.numbers.fill_values, selector @ self.numbers.transform(counts, strings)
        )
        return [
            selector @ np.vstack(projections) + intercepts,
            numbers,
            is_missing[:, : int(self.has_missing_flag)],
        ]

    def exported(self, batch: Batch) -> list[Traced]:
        """Record the operations of export/text_ops.py: one per half of the vocabulary, and the numbers."""
        value, vocabulary, numbers = batch.get_values([self.column]), self.vocabulary, self.numbers
        intercepts = np.pad(self.intercepts, (0, self.components.shape[1]))
        ngrams, word_terms = np.split(np.arange(len(vocabulary.idf)), [vocabulary.ngram_count])
        halves = []
        for terms in ngrams, word_terms:
            if len(terms):
                is_in_half = np.isin(self.component_terms, terms)
                data = (
                    _pack_strings([vocabulary.terms[index] for index in terms]),
                    np.array([terms is ngrams]),
                    vocabulary.idf[terms],
                    self.coefficients[terms],
                    self.component_terms[is_in_half] - terms[0],
                    self.components[is_in_half],
                )
                halves.append(value.apply_op("terms", len(intercepts), np.array([self.column]), *data))
        blocks = [sum(halves, intercepts) if halves else np.where(np.isnan(value), intercepts, intercepts)]
        if numbers.units:
            found = value.apply_op(
                "numbers", len(numbers.units), np.array([self.column]), _pack_strings(numbers.units)
            )
            blocks.append(np.where(np.isnan(found), numbers.fill_values, found.clip(*numbers.bounds)))
        return [*blocks, np.isnan(value)] if self.has_missing_flag else blocks

    def cross_fit(self, features: Array, data: FitInput) -> None:
        features[:, : len(self.intercepts)] = self._get_fit(data, self.column)[1]

    def can_reveal_rows(self, train: Features, min_category_rows: int) -> bool:
        return bool(len(self.vocabulary.idf) and self.vocabulary.min_term_rows < MIN_SUPPORT)

    def get_source_columns(self) -> Array:
        return np.full(len(self.get_feature_kinds()), self.column)

    def get_feature_kinds(self) -> Array:
        counts = (
            len(self.intercepts),
            self.components.shape[1],
            len(self.numbers.units) + self.has_missing_flag,
        )
        return np.repeat([FeatureKind.DERIVED, FeatureKind.CODE, FeatureKind.DERIVED], counts)

    def get_name_suffixes(self, columns: Sequence[Column]) -> list[str]:
        return [
            *(f": text score {index + 1}" for index in range(len(self.intercepts))),
            *(f": topic {index + 1}" for index in range(self.components.shape[1])),
            *(f": number {unit}".rstrip() for unit in self.numbers.units),
            *["=?"] * self.has_missing_flag,
        ]


def _factorize_strings(features: Features, column: int) -> tuple[TermCounts, Array, Matrix]:
    """Return the dictionary's terms, the codes that occur, and their (rows, codes) indicator matrix."""
    text_column, codes = features.columns[column], features.get_codes(column)
    assert isinstance(text_column, TextColumn)
    strings, indices = np.unique(codes[codes >= 0], return_inverse=True)
    row_starts = np.r_[0, np.cumsum(codes >= 0)]
    ones = np.ones(len(indices), np.float32)
    return (
        text_column.term_counts,
        strings,
        scipy.sparse.csr_array((ones, indices, row_starts), (len(codes), len(strings))),
    )


def _pack_strings(strings: Sequence[str]) -> Array:
    return np.frombuffer("".join(f"{string}\n" for string in strings).encode(), np.uint8)


def _fit_components(vectors: Matrix, row_counts: Array) -> Array:
    """Return (terms, components): the leading right singular vectors of the rows (Halko et al., 2011)."""
    from sklearn.utils.extmath import randomized_svd

    if not (count := min(COMPONENT_COUNT, *vectors.shape)) or not vectors.nnz:
        return np.zeros((vectors.shape[1], 0), np.float32)
    weighted = scipy.sparse.diags_array(np.sqrt(row_counts, dtype=np.float32)) @ vectors
    _, singular_values, directions = randomized_svd(weighted, count, n_iter=2, random_state=0)
    return np.ascontiguousarray(directions[singular_values > 1e-3 * singular_values[0]].T)
