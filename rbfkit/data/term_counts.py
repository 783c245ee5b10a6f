"""The terms of distinct strings: words, pairs of words, and character n-grams within words.

They depend on each string alone, so all folds and networks share one count.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import scipy

from rbfkit.data.tokenization import parse_number, split_tokens
from rbfkit.numerics.arrays import Array, Matrix

NGRAM_LENGTHS = (3, 4)


def list_ngrams(word: str) -> list[str]:
    """Return the n-grams of `word` between two spaces, which mark its ends."""
    padded = f" {word} "
    return [padded[start : start + n] for n in NGRAM_LENGTHS for start in range(len(padded) - n + 1)]


def list_word_terms(tokens: Sequence[str]) -> list[str]:
    return [*tokens, *map(" ".join, pairwise(tokens))]


@dataclass(frozen=True)
class TermCounts:
    word_terms: list[str]  # words, and pairs of words joined by a space
    word_counts: Matrix  # (strings, word terms)
    ngrams: list[str]
    ngrams_per_word: Matrix  # (word terms, n-grams); a pair has none
    # Every number in the strings, in order, with its string's index and the token after it, or "".
    numbers: Array
    number_strings: Array
    number_units: Array

    @classmethod
    def from_strings(cls, strings: Sequence[str]) -> Self:
        numbers: list[tuple[float, int, str]] = []

        def analyze_string(index: int) -> list[str]:
            tokens = split_tokens(strings[index])
            for token, unit in pairwise([*tokens, ""]):
                if token[0] <= "9" and (number := parse_number(token)) is not None:
                    numbers.append((number, index, unit))
            return list_word_terms(tokens)

        word_terms, word_counts = _count_terms(range(len(strings)), analyze_string)
        ngrams, ngrams_per_word = _count_terms(
            word_terms, lambda term: [] if " " in term else list_ngrams(term)
        )
        values, indices, units = np.array(numbers, object).reshape(-1, 3).T
        return cls(
            word_terms, word_counts, ngrams, ngrams_per_word, values.astype(float), indices.astype(int), units
        )


def _count_terms(
    documents: Sequence[Any], analyze: Callable[[Any], Iterable[str]]
) -> tuple[list[str], Matrix]:
    """Return the sorted terms, and their counts in each of the `documents`."""
    from sklearn.feature_extraction.text import CountVectorizer  # a model without text does not need it

    # The extra document has the term "", since the vectorizer rejects an empty vocabulary.
    vectorizer = CountVectorizer(
        analyzer=lambda item: [""] if item is None else analyze(item), dtype=np.float32
    )
    counts = scipy.sparse.csr_array(vectorizer.fit_transform([*documents, None]))
    return sorted(vectorizer.vocabulary_)[1:], counts[:-1, 1:]
