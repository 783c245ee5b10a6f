"""The words of a string as they are spelled, for explanations, and edits of a text column's strings.

A word can be several tokens, as `5.0L` is. In scripts without spaces, every two adjacent characters are one.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise

from rbfkit.data.features import Features, TextColumn
from rbfkit.data.tokenization import fold_character, split_tokens
from rbfkit.numerics.arrays import Array

type Span = tuple[int, int]

# These match the character classes of `_classify_character`.
WORD_PATTERN = re.compile(r"[a0](?:[a0]|_|'(?=a)|(?<=0)\.(?=0))*|\$_*|(?:u_*)+")
UNSPACED_CHARACTER_PATTERN = re.compile("u_*")


@cache
def _classify_character(character: str) -> str:
    """Return a letter (a), digit (0), unspaced letter (u), symbol ($), modifier (_), or `'`, `.` or space."""
    folded, category = fold_character(character), unicodedata.category(character)
    if character in "'’":
        return "'"
    if not folded or category[0] == "M":
        return "_"
    if not folded.strip(" .,"):
        return "." if folded in ".," else " "
    if folded[0] == " ":
        return "u" if category[0] == "L" else "$"
    return "0" if category == "Nd" else "a"


@lru_cache(2**16)
def fold_term(term: str) -> str:
    """Return the tokens of `term`, joined by spaces: the key that all of its spellings share."""
    return " ".join(split_tokens(term))


def iter_word_spans(string: str) -> Iterator[Span]:
    classes = "".join(map(_classify_character, string))
    for match in WORD_PATTERN.finditer(classes):
        if match[0][0] != "u" or match[0].count("u") == 1:
            yield match.span()
        else:
            characters = UNSPACED_CHARACTER_PATTERN.finditer(classes, *match.span())
            yield from ((first.start(), second.end()) for first, second in pairwise(characters))


def find_words(string: str) -> dict[str, list[Span]]:
    """Return the occurrences of each folded word, in the order of its first one."""
    spans = defaultdict(list)
    for start, stop in iter_word_spans(string):
        spans[fold_term(string[start:stop])].append((start, stop))
    return dict(spans)


def remove_spans(string: str, spans: Iterable[Span]) -> str:
    """Return `string` with a space for each of `spans`, which may overlap."""
    parts, position = [], 0
    for start, stop in sorted(spans):
        parts.append(string[position:start])
        position = max(position, stop)
    return " ".join([*parts, string[position:]]).strip()


def count_terms(strings: Sequence[str], group_codes: Array, min_groups: int) -> dict[str, int]:
    """Return the row count of each word and pair of words that occurs in at least `min_groups` groups.

    The keys are the terms' most frequent spellings, by descending row count.
    """
    row_counts, spellings = Counter[str](), Counter[str]()
    groups: dict[str, set[int]] = defaultdict(set)
    for string, group in zip(strings, group_codes.tolist(), strict=True):
        spans = list(iter_word_spans(string))
        spans += [(a, d) for (a, b), (c, d) in pairwise(spans) if string[b:c] in (" ", "-")]
        terms = [string[start:stop] for start, stop in spans]
        spellings.update(terms)
        row_counts.update(keys := dict.fromkeys(map(fold_term, terms)).keys())
        for key in keys:
            if len(members := groups[key]) < min_groups:
                members.add(group)
    top_spellings = {fold_term(term): term for term, _ in reversed(spellings.most_common())}
    return {
        top_spellings[key]: count for key, count in row_counts.most_common() if len(groups[key]) >= min_groups
    }


def join_tokens(term: str) -> str:
    """Return the folded `term` in a readable form: composed, and without spaces in unspaced scripts."""
    is_unspaced = set(map(_classify_character, term)) <= set("u_ ")
    return unicodedata.normalize("NFC", term.replace(" ", "") if is_unspaced else term)


def replace_strings(features: Features, column: int, strings: Sequence[str]) -> Features:
    """Return `features` with `strings`, one for each row, in the text column at index `column`."""
    columns, values, text_column = list(features.columns), features.values.copy(), features.columns[column]
    assert isinstance(text_column, TextColumn)
    columns[column], values[:, column] = text_column.encode_strings(strings)
    return Features(values, tuple(columns))
