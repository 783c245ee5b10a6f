"""A row's largest contributions as text, with the row's values, or the words that mattered in its text."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rbfkit.data.features import Features
from rbfkit.data.words import Span
from rbfkit.inspection.explained_outputs import compute_output_support
from rbfkit.inspection.shapley import Contributions
from rbfkit.inspection.spec_formatting import format_column_value, format_terms
from rbfkit.inspection.task_formatting import format_effect
from rbfkit.inspection.word_effects import WordEffect, compute_word_effects
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array, to_dense

MIN_CONTRIBUTION_FRACTION = 1e-9  # of the row's largest contribution
MAX_REASON_WORDS = 3
MIN_EXPLAINED_FRACTION = 0.01  # of a contribution: if no word has that effect, none is quoted
# Of the largest effect in the direction of the contribution: for a word in that direction, and against it.
MIN_WORD_FRACTION, MIN_OPPOSING_FRACTION = 0.2, 0.5


@dataclass(frozen=True)
class Reason:
    column: str
    value: str
    contribution: float
    effect: str  # the contribution as text

    def __str__(self) -> str:
        return f"{self.column} is {self.value}: {self.effect}"


@dataclass(frozen=True)
class TextReason(Reason):
    """A reason whose `value` quotes words of a text column."""

    words: dict[str, float]  # their effects, in the units of `contribution`

    def __str__(self) -> str:
        return f"{self.column} has {self.value}: {self.effect}"


def select_reasons(
    model: Model, features: Features, contributions: Contributions, count: int, signs: Sequence[int]
) -> list[list[Reason]]:
    """Return each row's `count` largest reasons.

    They are for the output if the row's item in `signs` is 1, against it if −1, and either if 0.
    """
    reasons: list[dict[int, Reason]] = []
    text_rows = defaultdict(list)
    for row, sign in enumerate(signs):
        reasons.append(_select_row_reasons(model, features, contributions, row, count, sign))
        for column in reasons[row]:
            if model.columns[column].kind == "text":
                text_rows[column].append(row)
    for column, rows in text_rows.items():
        selected = features.take(np.array(rows))
        effects = compute_word_effects(model, selected, column, contributions.output_indices[rows])
        for row, string, words in zip(rows, selected.get_strings(column), effects, strict=True):
            reasons[row][column] = _add_words(reasons[row][column], string, words)
    return [list(by_column.values()) for by_column in reasons]


def _select_row_reasons(
    model: Model, features: Features, contributions: Contributions, row: int, count: int, sign: int
) -> dict[int, Reason]:
    effects, output = contributions.by_column[row], int(contributions.output_indices[row])
    row_values = to_dense(features.values[[row]])[0]
    strength: Array = sign * compute_output_support(model.task, effects, output) if sign else np.abs(effects)
    order = np.argsort(-strength, kind="stable")[:count]
    return {
        index: Reason(
            model.columns[index].name,
            format_column_value(features.columns[index], row_values[index]),
            float(effects[index]),
            format_effect(model, output, float(effects[index])),
        )
        for index in order[strength[order] > MIN_CONTRIBUTION_FRACTION * np.abs(effects).max()].tolist()
    }


def _add_words(reason: Reason, string: str, words: Sequence[WordEffect]) -> Reason:
    """Return `reason` with the `words` that act in its direction, if any, and any strong one against it."""
    supporting = [word for word in words if word.effect * reason.contribution > 0][:MAX_REASON_WORDS]
    if not supporting or supporting[0].word == string:
        return reason
    if (largest := abs(supporting[0].effect)) < MIN_EXPLAINED_FRACTION * abs(reason.contribution):
        return reason
    supporting = [word for word in supporting if abs(word.effect) >= MIN_WORD_FRACTION * largest]
    opposing = [word for word in words if word.effect * reason.contribution < 0][:1]
    opposing = [word for word in opposing if abs(word.effect) >= MIN_OPPOSING_FRACTION * largest]
    value = format_terms(_join_adjacent_words(string, [word.span for word in supporting]))
    if opposing:
        value += f", despite {format_terms([opposing[0].word])}"
    effects = {word.word: word.effect for word in supporting + opposing}
    return TextReason(reason.column, value, reason.contribution, reason.effect, effects)


def _join_adjacent_words(string: str, spans: Sequence[Span]) -> list[str]:
    """Return the text of `spans` in their order, with those that adjoin in `string` as one phrase."""
    phrases: list[Span] = []
    for start, stop in sorted(spans):
        if phrases and string[phrases[-1][1] : start] in ("", " ", "-"):
            start = phrases.pop()[0]
        phrases.append((start, stop))
    ordered = (phrase for start, _ in spans for phrase in phrases if phrase[0] <= start < phrase[1])
    return [string[start:stop] for start, stop in dict.fromkeys(ordered)]


def build_reason_columns(
    model: Model, features: Features, contributions: Contributions, count: int, decisions: Array | None
) -> dict[str, list[str]]:
    """Return the columns `reason_1` to `reason_<count>`, padded with empty strings.

    A row that has no label in `decisions` gets the reasons against the explained label.
    """
    signs = [1] * len(features) if decisions is None else np.where(decisions.any(axis=1), 1, -1).tolist()
    count = min(count, len(model.columns))
    reasons = select_reasons(model, features, contributions, count, signs)
    rows = [[*map(str, row_reasons), *[""] * count] for row_reasons in reasons]
    return {f"reason_{rank + 1}": [row[rank] for row in rows] for rank in range(count)}
