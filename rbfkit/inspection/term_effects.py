"""The influential terms of a text column: how predictions change when a term is added to typical rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rbfkit.data.disclosure import MIN_SUPPORT, get_group_codes
from rbfkit.data.features import Features
from rbfkit.data.words import count_terms, find_words, fold_term, join_tokens, remove_spans, replace_strings
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array, iter_slices, make_strided_slice
from rbfkit.preprocessing.encoders.text import TextEncoder
from rbfkit.tasks.multiclass import Multiclass

type TermFractions = dict[str, float]  # the fraction of the rows that have each term, in descending order

MAX_COUNTED_ROWS, MAX_COUNTED_CHARACTERS = 10_000, 1_000_000
MAX_CANDIDATE_TERMS, MAX_MEASURED_TERMS = 1500, 240
MEASURED_PER_LISTED_TERM = 3
MIN_OVERLAP_RATIO = 1.5  # of a term's effect to that of a listed term with which it shares a word
MIN_EFFECT_FRACTION = 0.02  # of the largest effect
BLOCK_STRINGS = 4096
TERM_COUNT = 6  # in each direction


@dataclass(frozen=True)
class TermEffects:
    column: str
    terms: list[str]
    fractions: Array  # (terms,)
    predictions: Array  # (terms, outputs): the mean probability or prediction of typical rows with the term
    effects: Array  # (terms, outputs): its difference from that without the term

    def select_terms(self, output: int, count: int) -> list[int]:
        """Return the indices of the `count` most influential terms of each sign, by descending effect."""
        effects, selected = self.effects[:, output], []
        is_large = np.abs(effects) >= MIN_EFFECT_FRACTION * np.abs(effects).max(initial=0)
        for sign in (1, -1):
            influence = sign * is_large * _compute_influence(self.effects, self.fractions)[:, output]
            listed: dict[int, set[str]] = {}
            for index in np.argsort(-influence, kind="stable")[: np.count_nonzero(influence > 0)].tolist():
                words = set(find_words(self.terms[index]))
                overlapping = [other for other, other_words in listed.items() if words & other_words]
                if all(effects[index] / effects[other] >= MIN_OVERLAP_RATIO for other in overlapping):
                    listed[index] = words
            selected += list(listed)[:count]
        return sorted(selected, key=lambda index: -effects[index])


def find_frequent_terms(
    rows: Features, column: int, groups: Array | None = None, min_support: int = MIN_SUPPORT
) -> TermFractions:
    """Return the most frequent words and pairs of `rows` that have `min_support` rows, or groups."""
    strings = rows.get_strings(column)
    max_rows = MAX_COUNTED_CHARACTERS * len(strings) // max(1, sum(map(len, strings)))
    sample = make_strided_slice(len(strings), int(np.clip(max_rows, 1, MAX_COUNTED_ROWS)))
    counts = count_terms(strings[sample], get_group_codes(len(strings), groups)[sample], min_support)
    row_count = len(strings[sample])
    return {term: count / row_count for term, count in list(counts.items())[:MAX_CANDIDATE_TERMS]}


def find_stored_terms(model: Model, column: int) -> TermFractions:
    """Return the most frequent terms of the model's vocabulary or, without one, of its background rows."""
    for encoder in (encoder for network in model.networks for encoder in network.encoder.encoders):
        if isinstance(encoder, TextEncoder) and encoder.column == column and len(encoder.vocabulary.idf):
            vocabulary, start = encoder.vocabulary, encoder.vocabulary.ngram_count
            idf = vocabulary.idf[start:].astype(float)  # 1 + log((1 + all rows) / (1 + the term's rows))
            row_counts = (1 + vocabulary.min_term_rows) * np.exp(vocabulary.idf.max() - idf) - 1
            count = min(MAX_CANDIDATE_TERMS, np.count_nonzero(row_counts.round() >= MIN_SUPPORT))
            order = np.argsort(idf, kind="stable")[:count]
            return {join_tokens(vocabulary.terms[start + i]): float(np.exp(1 - idf[i])) for i in order}
    return find_frequent_terms(model.background_features, column, min_support=1)


def find_used_text_columns(model: Model) -> list[int]:
    return [index for index in model.find_used_columns().tolist() if model.columns[index].kind == "text"]


def compute_term_effects(
    model: Model, column: int, candidates: TermFractions, count: int = TERM_COUNT
) -> TermEffects:
    """Return the effects of enough of the `candidates` to list `count` in each direction for each output."""
    terms, fractions = list(candidates), np.array(list(candidates.values()))
    influence = _compute_influence(estimate_term_effects(model, column, terms), fractions)
    ranks = np.argsort(np.hstack([influence, -influence]), axis=0, kind="stable")
    depth = max(count, min(MEASURED_PER_LISTED_TERM * count, MAX_MEASURED_TERMS // ranks.shape[1]))
    measured = np.unique(ranks[:depth])
    terms, layer = [terms[index] for index in measured], model.output_layer
    raw = _predict_insertions(model, model.background_features, column, terms)
    predictions = (
        layer.predict_part(layer.prediction_parts[-1], raw.reshape(-1, raw.shape[-1])) if terms else raw
    )
    before, after = np.average(predictions.reshape(raw.shape), axis=2, weights=model.background_weights)
    return TermEffects(model.columns[column].name, terms, fractions[measured], after, after - before)


def estimate_term_effects(model: Model, column: int, terms: Sequence[str]) -> Array:
    """Return (terms, outputs): the change in the raw outputs of the most typical background row with text."""
    background = model.background_features
    outputs = model.compute_outputs(background)
    distances = np.abs(outputs - outputs.mean(axis=0)) @ (1 / np.maximum(outputs.std(axis=0), 1e-12))
    row = np.lexsort((distances, background.get_codes(column) < 0))[:1]
    before, after = _predict_insertions(model, background.take(row), column, terms)
    return np.asarray((after - before)[:, 0])


def predict_with_strings(
    model: Model, rows: Features, column: int, edits: Sequence[tuple[int, str]]
) -> Array:
    """Return the raw outputs, (edits, outputs). An edit is an index into `rows` and its new string."""
    indices = {edit: index for index, edit in enumerate(dict.fromkeys(edits))}
    distinct, outputs = list(indices), [np.empty((0, len(model.task.output_names)))]
    for block in iter_slices(len(distinct), BLOCK_STRINGS):
        row_indices, strings = zip(*distinct[block], strict=True)
        outputs.append(
            model.compute_outputs(replace_strings(rows.take(np.array(row_indices)), column, strings))
        )
    return np.concatenate(outputs)[[indices[edit] for edit in edits]]


def _predict_insertions(model: Model, rows: Features, column: int, terms: Sequence[str]) -> Array:
    """Return the raw outputs, (2, terms, rows, outputs): without a term's words, then with the term."""
    strings = rows.get_strings(column)
    row_words, before, after = list(map(find_words, strings)), [], []
    for term in terms:
        keys = [*find_words(term), *fold_term(term).split()]
        # An encoder reads the first number with each unit, which a number without one must not displace.
        is_in_front = any(map(str.isalpha, term))
        for row, words in enumerate(row_words):
            string = remove_spans(strings[row], (span for key in keys for span in words.get(key, ())))
            before.append((row, string))
            after.append((row, f"{term} {string}" if is_in_front else f"{string} {term}"))
    outputs = predict_with_strings(model, rows, column, before + after)
    return outputs.reshape(2, len(terms), len(rows), outputs.shape[1])


def _compute_influence(effects: Array, fractions: Array) -> Array:
    """Return each effect, (terms, outputs), times the standard deviation of its term's presence."""
    return np.asarray(effects * np.sqrt(fractions * (1 - fractions))[:, None])


def build_term_table(model: Model, column_effects: Sequence[TermEffects], count: int) -> pd.DataFrame:
    """Return `count` terms in each direction for each column and output, or the positive class of two."""
    task, names = model.task, model.task.output_names
    outputs = (
        [task.positive_index or 0] if isinstance(task, Multiclass) and task.is_binary else range(len(names))
    )
    records = [
        (item.column, names[output], item.terms[index], item.fractions[index], item.effects[index, output])
        for item in column_effects
        for output in outputs
        for index in item.select_terms(output, count)
    ]
    return pd.DataFrame(records, columns=["column", "output", "term", "fraction", "effect"])
