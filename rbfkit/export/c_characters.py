"""The character tables of a C export with text. They are generated from Python's Unicode database."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import compress, pairwise

import numpy as np

from rbfkit.data.number_parsing import NUMBER
from rbfkit.data.tokenization import fold_character
from rbfkit.numerics.arrays import Array

HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)  # the C decomposes these arithmetically, before it folds
UNKNOWN_LETTER = "?"  # no folded character equals it
PLANE_SIZE = 0x10000
# The nonempty strings that `rbfkit.data.table.MISSING` matches: exactly, and regardless of case.
EXACT_MISSING_SPELLINGS, CASELESS_MISSING_SPELLINGS = (
    ("?", "NA", "<NA>", "NaT"),
    ("#n/a", "n/a", "nan", "null"),
)


class Alphabet:
    """Maps folded characters to symbols: ASCII to itself, and the others in `patterns` to 128 and above."""

    def __init__(self, patterns: Iterable[str]) -> None:
        characters = sorted(character for character in set("".join(patterns)) if not character.isascii())
        self._symbols = {chr(code): code for code in range(128)} | {
            c: i for i, c in enumerate(characters, 128)
        }
        self.dtype = np.min_scalar_type(len(self._symbols) - 1)

    def encode(self, string: str) -> list[int]:
        return [self._symbols.get(character, ord(UNKNOWN_LETTER)) for character in string]

    def build_folding_tables(self) -> dict[str, Array]:
        """Return `fold_character` for every code point, as ranges that fold alike.

        `range_starts` has the low 16 bits of each range's first code point, and `plane_starts` each plane's
        first range. A range's value is twice an offset into the zero-terminated `folded_strings`, plus 1 if
        the string's one symbol increases with the code point.
        """
        strings, string_indices = _fold_all_characters()
        known = "".join(map(re.escape, self._symbols))
        reduced = re.sub(" +", " ", re.sub(f"[^{known}]+", UNKNOWN_LETTER, "\0".join(strings))).split("\0")
        distinct: dict[str, int] = {}
        indices = np.array([distinct.setdefault(string, len(distinct)) for string in reduced])[string_indices]
        encoded = [tuple(self.encode(string)) for string in distinct]
        is_start = np.diff(indices, prepend=-1) != 0
        is_start[::PLANE_SIZE] = True
        ranges: list[tuple[int, tuple[int, ...], bool]] = []
        for start, stop in pairwise([*np.flatnonzero(is_start).tolist(), len(indices)]):
            symbols = encoded[indices[start]]
            if start % PLANE_SIZE and stop == start + 1 and len(symbols) == 1:
                first, first_symbols, is_increasing = ranges[-1]
                if (is_increasing or first == start - 1) and first_symbols == (symbols[0] - start + first,):
                    ranges[-1] = first, first_symbols, True
                    continue
            ranges.append((start, symbols, False))
        offsets, folded = dict[tuple[int, ...], int](), list[int]()
        for _, symbols, _ in ranges:
            if offsets.setdefault(symbols, len(folded)) == len(folded):
                folded += [*symbols, 0]
        starts = np.array([start for start, _, _ in ranges])
        return {
            "plane_starts": starts.searchsorted(np.arange(0, len(indices) + 1, PLANE_SIZE)),
            "range_starts": starts % PLANE_SIZE,
            "range_values": np.array([2 * offsets[symbols] + flag for _, symbols, flag in ranges]),
            "folded_strings": np.array(folded),
        }


def get_max_folded_length() -> int:
    """Return the most symbols to which a character folds. A Hangul syllable folds to at most three."""
    return max(map(len, _fold_all_characters()[0]))


def build_missing_tables(missing_values: Sequence[str]) -> dict[str, Array]:
    """Return the whitespace, and an automaton for each spelling of a missing value that is not a number.

    The automaton of spelling `k` starts in state 0 and accepts in state `spelling_lengths[k]`. Its edges are
    `edge_starts[k]:edge_starts[k + 1]`, and each reads a code point from `edge_sources` to `edge_targets`.
    """
    declared = [value.casefold() for value in missing_values if value and not NUMBER.fullmatch(value)]
    spellings = [*EXACT_MISSING_SPELLINGS, *CASELESS_MISSING_SPELLINGS, *declared]
    edges, edge_starts = list[tuple[int, int, int]](), [0]
    for index, spelling in enumerate(spellings):
        foldings = {character: character for character in spelling}
        if index >= len(EXACT_MISSING_SPELLINGS):
            foldings |= _list_case_foldings()
        for character, folded in foldings.items():
            states = (state for state in range(len(spelling)) if spelling.startswith(folded, state))
            edges += [(state, ord(character), state + len(folded)) for state in states]
        edge_starts.append(len(edges))
    sources, codes, targets = np.array(edges).T
    return {
        "whitespace": np.array([ord(character) for character in filter(str.isspace, _list_characters())]),
        "spelling_lengths": np.array(list(map(len, spellings))),
        "edge_starts": np.array(edge_starts),
        "edge_sources": sources,
        "edge_codes": codes,
        "edge_targets": targets,
    }


@cache
def _list_characters() -> str:
    """Return every assigned character. The other code points separate tokens."""
    characters = np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    is_assigned = (category not in ("Cn", "Co", "Cs") for category in map(unicodedata.category, characters))
    return "".join(compress(characters, is_assigned))


@cache
def _list_case_foldings() -> dict[str, str]:
    return {
        character: folded for character in _list_characters() if (folded := character.casefold()) != character
    }


@cache
def _fold_all_characters() -> tuple[list[str], Array]:
    """Return folded strings, and the index of each code point's string."""
    characters = [character for character in _list_characters() if ord(character) not in HANGUL_SYLLABLES]
    indices = np.zeros(sys.maxunicode + 1, np.int32)
    indices[list(map(ord, characters))] = np.arange(1, len(characters) + 1)
    return [" ", *map(fold_character, characters)], indices
