"""The effect of each word in a row's text, by occlusion: how the prediction changes without it.

The row is predicted again without the word, so the effect covers all that any encoder makes of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rbfkit.data.features import Features
from rbfkit.data.words import Span, find_words, remove_spans
from rbfkit.inspection.explained_outputs import build_contrasts, get_contrasts
from rbfkit.inspection.term_effects import estimate_term_effects, find_used_text_columns, predict_with_strings
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array, iter_slices

MAX_TESTED_WORDS = 24  # of a string, which keeps the time linear in its length
BLOCK_ROWS = 256


@dataclass(frozen=True)
class WordEffect:
    word: str  # as the row first spells it
    span: Span  # of that occurrence
    effect: float  # the explained output with the word, minus that without any occurrence of it


def compute_word_effects(
    model: Model, rows: Features, column: int, output_indices: Array
) -> list[list[WordEffect]]:
    """Return the effects of each row's words on its output in `output_indices`, the largest first.

    In a long string, only the words that have the largest effects in a typical row are tested.
    """
    strings, effects = rows.get_strings(column), list[list[WordEffect]]()
    typical_effects: dict[str, Array] = {}
    for block in iter_slices(len(rows), BLOCK_ROWS):
        row_words, indices = list(map(find_words, strings[block])), output_indices[block]
        contrasts = get_contrasts(model, indices)
        keys = (key for words in row_words if len(words) > MAX_TESTED_WORDS for key in words)
        if new_keys := [key for key in dict.fromkeys(keys) if key not in typical_effects]:
            typical_effects.update(zip(new_keys, estimate_term_effects(model, column, new_keys), strict=True))
        tested = [
            _select_words(words, typical_effects, contrast)
            for words, contrast in zip(row_words, contrasts, strict=True)
        ]
        effects += _measure_removals(model, rows.take(block), column, tested, indices)
    return effects


def _select_words(
    words: dict[str, list[Span]], typical_effects: dict[str, Array], contrast: Array
) -> list[list[Span]]:
    """Return the occurrences of at most `MAX_TESTED_WORDS` of a row's `words`."""
    occurrences = list(words.values())
    if len(words) <= MAX_TESTED_WORDS:
        return occurrences
    sizes = np.abs(np.array([typical_effects[key] for key in words]) @ contrast)
    sizes *= 1 + np.log(list(map(len, occurrences)))
    return [occurrences[index] for index in np.argsort(-sizes, kind="stable")[:MAX_TESTED_WORDS]]


def _measure_removals(
    model: Model, rows: Features, column: int, tested: Sequence[list[list[Span]]], output_indices: Array
) -> list[list[WordEffect]]:
    """Return the effect of removing each list of spans in `tested`, which has an item for each row."""
    strings = rows.get_strings(column)
    removals = [(row, spans) for row, words in enumerate(tested) for spans in words]
    edits = [*enumerate(strings), *((row, remove_spans(strings[row], spans)) for row, spans in removals)]
    indices = output_indices[[row for row, _ in edits]]
    raw = (predict_with_strings(model, rows, column, edits) * get_contrasts(model, indices)).sum(axis=1)
    outputs = model.output_layer.apply_inverse_link(raw, indices).tolist()
    effects: list[list[WordEffect]] = [[] for _ in strings]
    for (row, (span, *_)), output in zip(removals, outputs[len(rows) :], strict=True):
        effects[row].append(WordEffect(strings[row][slice(*span)], span, outputs[row] - output))
    return [sorted(words, key=lambda word: -abs(word.effect)) for words in effects]


def build_word_table(model: Model, rows: Features, output: object) -> pd.DataFrame:
    """Return the word effects on `output`, or on each row's predicted one, for all text columns in use."""
    indices = build_contrasts(model, model.compute_outputs(rows), output)[0]
    names = model.task.output_names
    records = [
        (
            row,
            model.columns[column].name,
            names[1 if model.task.is_binary else indices[row]],
            word.word,
            word.effect,
        )
        for column in find_used_text_columns(model)
        for row, words in enumerate(compute_word_effects(model, rows, column, indices))
        for word in words
    ]
    table = pd.DataFrame(records, columns=["row", "column", "output", "word", "effect"])
    return table.astype({"row": int, "effect": float}).sort_values("row", kind="stable", ignore_index=True)
