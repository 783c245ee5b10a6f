"""Synthetic strings for the background rows, in place of those that too few rows share to be stored.

The rare strings are sorted by their effect on the outputs, and split into equal bins. A bin's string consists
of words and pairs with support, each from a random row of the bin. Of several such strings, the one whose
effect is nearest to the bin's mean is kept. Only predictions are used, so this suits any encoder.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from rbfkit.data.disclosure import MIN_SUPPORT, find_rare_categories, has_support
from rbfkit.data.features import UNSEEN_CODE, Features
from rbfkit.data.term_counts import list_word_terms
from rbfkit.data.tokenization import parse_number, split_tokens
from rbfkit.data.words import replace_strings
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array, sample_rows

MAX_SAMPLE_ROWS, MAX_TOKENS = 1024, 200
CANDIDATES_PER_BIN, MAX_DRAWS = 8, 8  # a position is skipped after so many draws of terms without support


def fill_rare_strings(
    model: Model, background: Features, train: Features, group_codes: Array, rng: Generator
) -> Features:
    """Return `background` with a synthetic string for each `UNSEEN_CODE` in a text column that is used."""
    for column in np.intersect1d(model.find_used_columns(), train.find_columns("text")).tolist():
        slots = rng.permutation(np.flatnonzero(background.values[:, column] == UNSEEN_CODE))
        if not len(slots):
            continue
        reference = background.take(
            np.argsort(model.compute_outputs(background)[:, 0])[[len(background) // 2]]
        )
        synthetic = _synthesize_strings(model, reference, train, group_codes, column, len(slots), rng)
        strings = np.array(background.get_strings(column), object)
        strings[slots] = np.resize(np.array(synthetic or [""], object), len(slots))
        background = replace_strings(background, column, strings.tolist())
    return background


def _synthesize_strings(
    model: Model,
    reference: Features,
    train: Features,
    group_codes: Array,
    column: int,
    max_count: int,
    rng: Generator,
) -> list[str]:
    """Return at most `max_count` strings that act like the rare ones of `train` in the row `reference`."""

    def compute_outputs(strings: Sequence[str]) -> Array:
        return model.compute_outputs(
            replace_strings(reference.take(np.zeros(len(strings), int)), column, strings)
        )

    rows = sample_rows(len(train), MAX_SAMPLE_ROWS, rng)
    sample, groups, dictionary = train.take(rows), group_codes[rows], train.columns[column].dictionary
    strings, codes = sample.get_strings(column), sample.get_codes(column)
    rare_rows = np.flatnonzero(
        (codes >= 0) & find_rare_categories(codes, groups, len(dictionary))[codes.clip(0)]
    )
    if not has_support(len(rare_rows), groups[rare_rows]):
        return []
    tokens = [split_tokens(string)[:MAX_TOKENS] for string in strings]
    forbidden = {*dictionary, *(" ".join(tokens[row]) for row in rare_rows)}
    terms = _find_supported_terms(tokens, groups)
    tokens = [[token if token in terms else _round_number(token) for token in row] for row in tokens]
    terms = _find_supported_terms(tokens, groups)
    outputs = compute_outputs([strings[row] for row in rare_rows])
    scales = np.where(outputs.std(axis=0) > 0, outputs.std(axis=0), 1)
    principal_axis = np.linalg.svd((outputs - outputs.mean(axis=0)) / scales, full_matrices=False)[0][:, 0]
    bin_count = min(max_count, len(np.unique(groups[rare_rows])) // MIN_SUPPORT)
    bins, candidates = np.array_split(np.argsort(principal_axis, kind="stable"), bin_count), []
    for members in (rare_rows[indices] for indices in bins):
        sources = [
            tokens[row] for row in (members if has_support(len(members), groups[members]) else rare_rows)
        ]
        drawn = (_draw_string(sources, terms, rng) for _ in range(CANDIDATES_PER_BIN))
        candidates += [string for string in drawn if string not in forbidden]
    if not any(candidates):
        return []
    candidate_outputs, selected = compute_outputs(candidates), []
    residual = np.zeros(len(scales))  # of the earlier bins, which the next compensates for
    means = np.array([outputs[indices].mean(axis=0) for indices in bins])
    for mean in means[np.argsort(-np.square((means - outputs.mean(axis=0)) / scales).sum(axis=1))]:
        errors = mean + residual / 2 - candidate_outputs
        best = int(np.square(errors / scales).sum(axis=1).argmin())
        residual += mean - candidate_outputs[best]
        selected.append(candidates[best])
    return selected


def _find_supported_terms(tokens: Sequence[list[str]], group_codes: Array) -> set[str]:
    """Return the words and pairs in the rows `tokens` that occur in at least `MIN_SUPPORT` groups."""
    terms_by_group: dict[int, set[str]] = defaultdict(set)
    for row_tokens, group in zip(tokens, group_codes.tolist(), strict=True):
        terms_by_group[group].update(list_word_terms(row_tokens))
    support = Counter(term for terms in terms_by_group.values() for term in terms)
    return {term for term, count in support.items() if count >= MIN_SUPPORT}


def _round_number(token: str) -> str:
    """Return a number with one significant digit, so that it may have support, and a word unchanged."""
    number = parse_number(token)
    return token if number is None else np.format_float_positional(float(f"{number:.1g}"), trim="-")


def _draw_string(sources: Sequence[list[str]], terms: set[str], rng: Generator) -> str:
    """Return a string of the median length. Each of its `terms` has the same position in a random source."""
    length, parts, position = int(np.median(list(map(len, sources)))), [], 0
    draws = rng.integers(len(sources), size=(length, MAX_DRAWS)).tolist()
    while position < length:
        pairs = (sources[row][position : position + 2] for row in draws[position])
        term = next((t for pair in pairs for t in (" ".join(pair), *pair[:1]) if t in terms), "")
        parts.append(term)
        position += 1 + term.count(" ")
    return " ".join(filter(None, parts))
