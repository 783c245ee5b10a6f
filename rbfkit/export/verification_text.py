"""Synthetic strings for the verification of a text column, made of the terms of the model's vocabularies."""

import unicodedata

import numpy as np
from numpy.random import Generator

from rbfkit.network.model import Model
from rbfkit.preprocessing.encoders.text import TextEncoder

SEPARATORS = (" ", " ", " ", " ", "  ", ", ", ". ", "-", "\t", "\u3000", "")
ODD_TOKENS = (
    "II", "iv", "Ⅸ", "I", "V", "x", "1,5", "190,120", "1.234.567", "３．５", "٤٢", "7.", "1234567890123456",
    "Café", "STRASSE", "ﬁn", "it’s", "co\u00adop", "50%", "€", "👍🏽", "東京", "ภาษา", "한글", "Ωμέγα",
)  # fmt: skip
FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
ODD_TOKEN_FRACTION = 0.1
MEAN_TERM_COUNT, LONG_TERM_COUNT = 8, 1000
MAX_LENGTH = 10_000  # in characters, well within the limit on a text value


def sample_texts(model: Model, column: int, count: int, rng: Generator) -> list[str]:
    """Return strings of terms and of numbers with units, in several spellings. The last one is long."""
    networks = [network for part in model.parts for network in part.networks]
    networks += [part.distribution.network for part in model.parts if part.distribution]
    encoders = [
        encoder
        for network in networks
        for encoder in network.encoder.encoders
        if isinstance(encoder, TextEncoder) and encoder.column == column
    ]
    texts = []
    for term_count in [*rng.geometric(1 / MEAN_TERM_COUNT, count - 1), LONG_TERM_COUNT]:
        pieces = list(rng.choice(ODD_TOKENS, 1 + rng.binomial(term_count, ODD_TOKEN_FRACTION)))
        if encoders:
            pieces += _sample_pieces(encoders[rng.integers(len(encoders))], term_count, rng)
        separators = rng.choice(SEPARATORS, len(pieces))
        text = "".join(pieces[index] + separators[index] for index in rng.permutation(len(pieces)))
        text = text[:MAX_LENGTH]
        spellings = text, text.upper(), unicodedata.normalize("NFC", text).title(), text.translate(FULL_WIDTH)
        texts.append(spellings[rng.integers(len(spellings))])
    return texts


def _sample_pieces(encoder: TextEncoder, term_count: int, rng: Generator) -> list[str]:
    """Return terms, in proportion to their frequencies in training, and a number for most units."""
    terms, numbers, pieces = encoder.vocabulary.terms, encoder.numbers, []
    if terms:
        frequencies = np.exp(-encoder.vocabulary.idf.astype(float))
        pieces = [
            terms[index] for index in rng.choice(len(terms), term_count, p=frequencies / frequencies.sum())
        ]
    for unit, low, high in zip(numbers.units, *numbers.bounds, strict=True):
        if rng.random() < 0.8:
            pieces.append(f" {abs(rng.uniform(low, high)):{rng.choice(['.0f', ',.0f', '.2f'])}}{unit} ")
    return pieces
