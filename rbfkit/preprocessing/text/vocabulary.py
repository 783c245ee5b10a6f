"""Sublinear TF-IDF (Salton and Buckley, 1988) in two halves of equal norm: n-grams, and words and pairs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from rbfkit.data.term_counts import TermCounts
from rbfkit.numerics.arrays import Array, Matrix, iter_slices

BLOCK_STRINGS = 10_000


@dataclass(frozen=True)
class Vocabulary:
    packed_terms: Array  # the terms in UTF-8, each followed by a newline: the n-grams, then the word terms
    ngram_count: int
    idf: Array  # (terms,)
    min_term_rows: int  # the row count of the rarest term

    @classmethod
    def fit(
        cls, counts: TermCounts, strings: Array, row_counts: Array, min_rows: int, max_terms: int
    ) -> Self:
        """Select the most frequent terms of `strings`, which are indices that `row_counts` rows each have."""
        ngram_rows, word_rows = np.zeros(len(counts.ngrams)), np.zeros(len(counts.word_terms))
        for block in iter_slices(len(strings), BLOCK_STRINGS):
            words = counts.word_counts[strings[block]]
            word_rows += row_counts[block] @ words.sign()
            ngram_rows += row_counts[block] @ (words @ counts.ngrams_per_word).sign()
        halves, frequencies = [], []
        for terms, rows in (counts.ngrams, ngram_rows), (counts.word_terms, word_rows):
            frequent = np.flatnonzero(rows >= min_rows)
            selected = np.sort(frequent[np.argsort(-rows[frequent], kind="stable")[: max_terms // 2]])
            halves.append([terms[index] for index in selected])
            frequencies.append(rows[selected])
        term_rows = np.concatenate(frequencies)
        idf = (1 + np.log((1 + row_counts.sum()) / (1 + term_rows))).astype(np.float32)
        packed = "".join(f"{term}\n" for half in halves for term in half).encode()
        return cls(
            np.frombuffer(packed, np.uint8), len(halves[0]), idf, int(term_rows.min(initial=row_counts.sum()))
        )

    @cached_property
    def terms(self) -> list[str]:
        return self.packed_terms.tobytes().decode().split("\n")[:-1]

    @cached_property
    def _indices(self) -> list[dict[str, int]]:
        halves = self.terms[: self.ngram_count], self.terms[self.ngram_count :]
        return [{term: index for index, term in enumerate(half)} for half in halves]

    def transform(self, counts: TermCounts, strings: Array) -> Matrix:
        """Return the sparse (strings, terms) vectors. Terms outside the vocabulary are ignored."""
        words = counts.word_counts[strings]
        used = np.flatnonzero(np.bincount(words.indices, minlength=words.shape[1]))
        words, ngrams_per_word = words[:, used], counts.ngrams_per_word[used]
        ngram_indices, word_indices = self._indices
        to_ngrams = ngrams_per_word @ _build_selector(counts.ngrams, ngram_indices)
        to_words = _build_selector([counts.word_terms[index] for index in used], word_indices)
        halves = []
        for selector, idf in zip((to_ngrams, to_words), np.split(self.idf, [self.ngram_count]), strict=True):
            half = words @ selector
            half.data = (1 + np.log(half.data)) * idf[half.indices]
            norms = np.sqrt(2 * half.power(2).sum(axis=1))
            half.data /= np.repeat(norms, np.diff(half.indptr))
            halves.append(half)
        return scipy.sparse.hstack(halves, format="csr")


def _build_selector(terms: list[str], indices: dict[str, int]) -> Matrix:
    """Return the (terms, indices) matrix that has a 1 where a term is in `indices`."""
    columns = np.array([indices.get(term, -1) for term in terms], np.int32)
    is_known = columns >= 0
    ends = np.r_[0, np.cumsum(is_known)].astype(np.int32)
    ones = np.ones(ends[-1], np.float32)
    return scipy.sparse.csr_array((ones, columns[is_known], ends), shape=(len(terms), len(indices)))
