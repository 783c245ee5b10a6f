"""Descriptions of a text column among each node's rows, from the node's means of the column's features."""

from dataclasses import dataclass

import numpy as np

from rbfkit.data.words import find_words, replace_strings
from rbfkit.inspection.term_effects import TermFractions
from rbfkit.network.model import Model
from rbfkit.network.network import Network
from rbfkit.numerics.arrays import Array, to_dense

MAX_PROFILE_TERMS = 4
MIN_CONTRAST = 0.25
NUMBER_SUFFIX, MISSING_SUFFIX = ": number", "=?"  # of the names of a text encoder's features


@dataclass(frozen=True)
class TextProfile:
    """The terms that move a text column's features toward their means over a node's rows."""

    column: str
    terms: list[str]
    contrast: float  # the largest absolute z-score of those means among all training rows


@dataclass(frozen=True)
class TextDescriber:
    """Describes one text column in the nodes of one network. Its indices refer to the nodes' statistics."""

    column: str
    number_units: dict[int, str]  # by the index of each feature that is a number with a unit
    term_features: Array  # the indices of the features that are computed from terms
    terms: list[str]
    term_vectors: Array  # (terms, term features), larger for frequent terms

    @classmethod
    def from_network(
        cls, model: Model, network: Network, column: int, candidates: TermFractions
    ) -> TextDescriber:
        name, used = model.columns[column].name, network.node_statistics.feature_indices
        names = network.encoder.get_feature_names(model.columns)
        indices = np.flatnonzero(network.encoder.source_columns[used] == column).tolist()
        suffixes = {index: names[used[index]].removeprefix(name) for index in indices}
        units = {
            i: s.removeprefix(NUMBER_SUFFIX).strip()
            for i, s in suffixes.items()
            if s.startswith(NUMBER_SUFFIX)
        }
        features = np.array([i for i in indices if i not in units and suffixes[i] != MISSING_SUFFIX], int)
        terms = [term for term in candidates if not term[0].isdigit()]
        rows = replace_strings(
            model.background_features.take(np.zeros(len(terms) + 1, int)), column, ["", *terms]
        )
        X = to_dense(network.encoder(rows))[:, used[features]]
        vectors = (X[1:] - X[0]) * np.array([candidates[term] ** 0.25 for term in terms])[:, None]
        return cls(name, {index: unit for index, unit in units.items() if unit}, features, terms, vectors)

    def describe_node(self, contrasts: Array, stds: Array) -> TextProfile | None:
        """Return the profile of a node with these z-scores, or None if its text is like that of all rows."""
        contrasts, stds = contrasts[self.term_features], stds[self.term_features]
        scores = self.term_vectors @ (contrasts * np.abs(contrasts) / stds)
        terms, listed_words = list[str](), set[str]()
        for index in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0)]:
            if listed_words.isdisjoint(words := find_words(self.terms[index])):
                terms.append(self.terms[index])
                listed_words.update(words)
            if len(terms) == MAX_PROFILE_TERMS:
                break
        contrast = float(np.abs(contrasts).max(initial=0))
        return TextProfile(self.column, terms, contrast) if terms and contrast >= MIN_CONTRAST else None
