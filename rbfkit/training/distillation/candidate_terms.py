"""The terms of a text column that a student may store under the five-row rule."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
import scipy

from rbfkit.data.disclosure import MIN_SUPPORT
from rbfkit.data.term_counts import TermCounts
from rbfkit.numerics.arrays import Array, Matrix
from rbfkit.preprocessing.text.vocabulary import Vocabulary

MAX_CANDIDATE_TERMS = 20_000


@dataclass(frozen=True)
class CandidateTerms:
    counts: TermCounts
    codes: Array  # (rows,): indices of the strings of `counts`, negative for a missing one
    vocabulary: Vocabulary
    group_bits: Array  # (terms, groups / 64): each term's groups of real rows, as a bit set
    row_checksums: Matrix  # (terms, groups): equal for two terms that a group has in the same rows

    @classmethod
    def from_codes(cls, counts: TermCounts, codes: Array, group_codes: Array) -> Self:
        """Find the terms with support in the real rows, which come first and have `group_codes`."""
        real_codes, groups = codes[: len(group_codes)], np.unique_inverse(group_codes).inverse_indices
        is_present = real_codes >= 0
        strings, _, indices, row_counts = np.unique_all(real_codes[is_present])
        vocabulary = Vocabulary.fit(counts, strings, row_counts, MIN_SUPPORT, MAX_CANDIDATE_TERMS)
        string_keys = np.random.default_rng(0).integers(1, 256, len(strings)).astype(float)
        membership = scipy.sparse.csr_array(
            (np.ones(len(indices)), (groups[is_present], indices)), (groups.max() + 1, len(strings))
        ).sign()
        key_sums = (membership * string_keys) @ vocabulary.transform(counts, strings).sign()
        pair_groups, pair_terms = key_sums.nonzero()
        bits = np.zeros((len(vocabulary.idf), 1 + groups.max() // 64), np.uint64)
        np.add.at(bits, (pair_terms, pair_groups // 64), 1 << (pair_groups % 64).astype(np.uint64))
        checksums = key_sums.T.tocsr().astype(np.int64).astype(np.uint8)  # modulo 256
        return cls(counts, codes, vocabulary, bits, checksums).select(_count_bits(bits) >= MIN_SUPPORT)

    def select(self, mask: Array) -> Self:
        packed = "".join(f"{term}\n" for term in compress(self.vocabulary.terms, mask)).encode()
        ngram_count = int(mask[: self.vocabulary.ngram_count].sum())
        idf = self.vocabulary.idf[mask]
        vocabulary = Vocabulary(np.frombuffer(packed, np.uint8), ngram_count, idf, MIN_SUPPORT)
        bits, checksums = self.group_bits[mask], self.row_checksums[mask]
        return replace(self, vocabulary=vocabulary, group_bits=bits, row_checksums=checksums)

    def compute_vectors(self) -> Matrix:
        """Return the sparse (rows, terms) vectors."""
        strings, indices = np.unique_inverse(self.codes)
        vectors = self.vocabulary.transform(self.counts, strings[strings >= 0])
        empty = scipy.sparse.csr_array((np.count_nonzero(strings < 0), vectors.shape[1]), dtype=np.float32)
        return scipy.sparse.vstack([empty, vectors], format="csr")[indices]

    def mask_separated_terms(self, order: Array) -> Array:
        """Keep each term of `order` whose rows differ from every kept term's in `MIN_SUPPORT` groups.

        Otherwise the difference between two coefficients would describe fewer rows than the rule allows.
        Equal coefficients would show which terms occur together. Large groups all have the frequent terms,
        so terms with similar groups are compared by their checksums. A collision can only drop a term.
        """
        support, bits = _count_bits(self.group_bits[order]), self.group_bits[order]
        checksums, is_kept = self.row_checksums[order].toarray(), np.zeros(len(order), bool)
        for index in range(len(order)):
            is_similar = is_kept[:index] & (np.abs(support[:index] - support[index]) < MIN_SUPPORT)
            differences = bits[:index].compress(is_similar, axis=0) ^ bits[index]
            similar = np.flatnonzero(is_similar)[_count_bits(differences) < MIN_SUPPORT]
            is_kept[index] = ((checksums[similar] != checksums[index]).sum(axis=1) >= MIN_SUPPORT).all()
        return np.isin(np.arange(len(self.group_bits)), order[is_kept])


def _count_bits(bit_sets: Array) -> Array:
    return np.asarray(np.einsum("ij->i", np.bitwise_count(bit_sets), dtype=np.int32))
