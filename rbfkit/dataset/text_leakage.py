"""Detects a text column that states the target: a word for each class, or the target's value as a number."""

import numpy as np

from rbfkit.data.features import TextColumn
from rbfkit.data.term_counts import TermCounts
from rbfkit.dataset.leakage import MAX_LEAK_IMPURITY, MIN_ROWS
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.base import Task

MIN_MATCH_FRACTION, MAX_CHANCE_MATCH_FRACTION = 0.9, 0.5
MAX_CHECKED_OUTPUTS = 100


def find_stated_target(column: TextColumn, feature: Array, task: Task, Y: Array) -> str | None:
    """Return what in the strings gives `Y` away, or None. A string that repeats counts once."""
    present = np.flatnonzero(~np.isnan(feature))
    codes, first = np.unique(feature[present].astype(np.int64), return_index=True)
    if len(codes) < 2 * MIN_ROWS:
        return None
    Y = Y[present[first]]
    if task.kind == "regression":
        is_stated = any(_contains_values(column.term_counts, codes, y) for y in Y.T)
        return "the target's value" if is_stated else None
    term = _find_class_term(column.term_counts, codes, Y, task.has_independent_outputs)
    return term and f"words that give the target away, such as {term!r}"


def _contains_values(counts: TermCounts, codes: Array, y: Array) -> bool:
    """Return whether nearly every string has its own row's `y` among its numbers, but not another row's."""

    def compute_match_fraction(values: Array) -> float:
        by_string = np.full(counts.word_counts.shape[0], np.nan)
        by_string[codes] = np.abs(values)  # a token has no sign
        is_match = np.isclose(counts.numbers, by_string[counts.number_strings], rtol=5e-3, atol=0)
        return len(np.unique(counts.number_strings[is_match])) / len(codes)

    shuffled = np.random.default_rng(0).permutation(y)
    is_stated = compute_match_fraction(y) >= MIN_MATCH_FRACTION
    return is_stated and compute_match_fraction(shuffled) <= MAX_CHANCE_MATCH_FRACTION


def _find_class_term(counts: TermCounts, codes: Array, Y: Array, is_multilabel: bool) -> str | None:
    """Return a term if single terms separate a label, or all classes but one, with almost no error."""
    presence = (counts.word_counts[codes] > 0).T.astype(np.float32)  # (terms, strings)
    if not presence.nnz:
        return None
    Y = Y[:, np.argsort(-Y.sum(axis=0), kind="stable")[:MAX_CHECKED_OUTPUTS]]
    sizes, term_sizes = Y.sum(axis=0), presence.sum(axis=1)
    terms, errors = np.zeros((2, len(sizes)), np.int64)
    for index, y in enumerate(Y.T):
        mismatches = term_sizes + sizes[index] - 2 * (presence @ y.astype(np.float32))
        terms[index], errors[index] = mismatches.argmin(), mismatches.min()
    baselines = np.minimum(sizes, len(codes) - sizes)  # the errors without any term
    is_separated = (baselines >= MIN_ROWS) & (errors <= MAX_LEAK_IMPURITY * baselines)
    # The class with the most errors may be the one that has none of the others' terms.
    is_complete = errors.sum() - errors.max() <= MAX_LEAK_IMPURITY * (len(codes) - sizes.max())
    if is_separated.any() and (is_multilabel or is_complete):
        return counts.word_terms[int(terms[is_separated.argmax()])]
    return None
