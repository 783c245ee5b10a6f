"""Decides from a column's name and strings, never from the target, whether their spelling carries meaning.

Text is phrases, strings that share words or stems, or numbers among words. Other strings are categories.
"""

import re
import string
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

MAX_CATEGORY_COUNT = 40  # up to this cardinality, only phrases that rarely repeat are text
MIN_PHRASE_COUNT = 10
MIN_PHRASE_WORDS = 3
MAX_MARKER_COUNT = 12  # up to this many distinct words among numbers are typos or missing-value markers
MAX_SAMPLE_STRINGS, MAX_SAMPLE_LENGTH = 2000, 200
STEM_LENGTH = 5  # in characters, of which a space at either end of the word is one
MIN_SHARED_STEM_FRACTION = 0.45  # of the strings
MIN_TEMPLATE_FRACTION = 0.9  # a word in this fraction of the strings does not distinguish them: `level 12`
MAX_UNIT_COUNT = 5

_HAN = "\u3400-\u9fff\U00020000-\U0003ffff"
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff"  # Thai, Lao, Myanmar, Khmer and kana
# Scripts without spaces are cut into pieces of a typical word's length.
WORD = re.compile(rf"[{_HAN}]{{1,2}}|[{_UNSPACED}]{{1,4}}|(?<!\w)[^\W\d_][^\s{_HAN}{_UNSPACED}]*")
LETTER_RUN = re.compile(rf"[^\s\d{re.escape(string.punctuation)}]+")
HAN_BIGRAM = re.compile(rf"(?=([{_HAN}]{{2}}))")
UNIT = re.compile(r"(?<![\w-])\d[\d.,]*\s?(?!(?:st|nd|rd|th)\b)([^\W\d_]{2,})\b")
PLAIN_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*")
IDENTIFIER = re.compile(
    r"""(?aix)
    \S+@\S+\.\w+ | [^<>]*<\S+@\S+>      # an e-mail address
    | (\w+://|www\.|/|[a-z]:\\)\S+      # a URL or a path
    | (?=.*\d)[-{}\da-f:]{12,}          # a UUID or a hash
    | (?=.*\d{3})[-\w./#:+=]+           # ORD-2024-0017
    | [a-z]+\W+(0\d{2,}|\d{5,})         # Invoice 00017
    | ([a-z]+\W+){2,3}\d{6,}            # Invoice no. 1334046
    | (?=.*\d)([a-z]+_[a-z\d]{10,}|[a-z\d+/=]{20,})  # a random key: cus_DnTtuaPV4e9EDx
    | [a-z]{2}\d\d(\ \w{4}){3,}(\ \w{1,3})?          # an IBAN
    """
)
PERSON_COLUMN = re.compile(
    r"(.*(first|last|middle|given|family|sur|full)|person|customer|client|patient|employee|student|member|"
    r"passenger|contact|user|vor|nach)names?|姓名|氏名"
)
ROLE_COLUMN = re.compile(
    r".*(person|cust|customer|client|patient|employee|student|member|passenger|contact|user|author|reviewer|"
    r"owner|driver|applicant|candidate|manager|doctor|agent|salesrep|guest|holder|recipient|sender)(names?)?"
    r"|.*ed(by|to)"
)
HONORIFIC = re.compile(r"(\D+, )?(Mrs?|Ms|Miss|Dr)\b\.? \D+")
NAME_WORDS = re.compile(r"[^\W\d]+([-'’.,]? ?\b[^\W\d]+){1,4}\.?")
PERSON_NAME = re.compile(r"(\w{1,4}\. )?[^\W\d]+,?( \w\.?)? [^\W\d]+([-'’][^\W\d]+)?")


def is_text_column(name: str, row_counts: Mapping[str, int]) -> bool:
    """Return whether the column `name` is text. `row_counts` has the rows of each distinct string."""
    is_low_cardinality = len(row_counts) <= MAX_CATEGORY_COUNT
    is_repetitive = 2 * len(row_counts) <= sum(row_counts.values())
    if len(row_counts) < MIN_PHRASE_COUNT or (is_low_cardinality and is_repetitive):
        return False
    step = 1 + len(row_counts) // MAX_SAMPLE_STRINGS
    sample = [value[:MAX_SAMPLE_LENGTH] for value in sorted(row_counts)[::step]]
    if not is_low_cardinality and _has_numbers_and_words(row_counts):
        return True
    if _is_majority(map(IDENTIFIER.fullmatch, sample)) or _has_personal_names(name, sample):
        return False
    folded = [value.casefold() for value in sample]
    if _has_phrases(folded):
        return True
    return not is_low_cardinality and (_has_shared_stems(folded) or _has_shared_units(folded))


def has_many_words(strings: Iterable[str]) -> bool:
    """Return whether too many distinct `strings` lack a digit for them to be errors in a numeric column."""
    return sum(not re.search(r"\d", value) for value in strings) > MAX_MARKER_COUNT


def _is_majority(values: Iterable[object]) -> bool:
    flags = list(map(bool, values))
    return 2 * sum(flags) > len(flags)


def _has_numbers_and_words(row_counts: Mapping[str, int]) -> bool:
    """Return whether most rows are numbers and the others vary, as in `2019`, `Brut`, `Reserve`."""
    number_rows = sum(count for value, count in row_counts.items() if PLAIN_NUMBER.fullmatch(value))
    return 2 * number_rows > sum(row_counts.values()) and has_many_words(row_counts)


def _has_personal_names(name: str, strings: Sequence[str]) -> bool:
    """A person's name is an identifier. Under `name` or a role such as `owner`, the values' form counts."""
    compact_name = re.sub(r"[\W_]", "", name.casefold())
    if PERSON_COLUMN.fullmatch(compact_name) or _is_majority(map(HONORIFIC.fullmatch, strings)):
        return True
    if ROLE_COLUMN.fullmatch(compact_name):
        name_count = sum(bool(NAME_WORDS.fullmatch(value)) and _is_capitalized(value) for value in strings)
    elif compact_name in ("name", "names"):  # products have this header too
        name_count = sum(bool(PERSON_NAME.fullmatch(value)) and value.istitle() for value in strings)
    else:
        return False
    return name_count >= 0.8 * len(strings)


def _is_capitalized(value: str) -> bool:
    return all(word[0].isupper() for word in value.split())


def _has_phrases(strings: Sequence[str]) -> bool:
    word_sets = [set(WORD.findall(value)) for value in strings]
    counts = Counter(word for words in word_sets for word in words)
    template = {word for word, count in counts.items() if count >= MIN_TEMPLATE_FRACTION * len(strings)}
    return _is_majority(len(words) >= MIN_PHRASE_WORDS and len(words - template) > 1 for words in word_sets)


def _has_shared_stems(strings: Sequence[str]) -> bool:
    stem_sets = list(map(_extract_stems, strings))
    counts = Counter(stem for stems in stem_sets for stem in stems)
    shared = {stem for stem, count in counts.items() if 1 < count < MIN_TEMPLATE_FRACTION * len(strings)}
    return sum(not shared.isdisjoint(stems) for stems in stem_sets) >= MIN_SHARED_STEM_FRACTION * len(strings)


def _extract_stems(value: str) -> set[str]:
    """Return the character n-grams within the words of `value`, and its pairs of Han characters."""
    words = [f" {word} " for word in LETTER_RUN.findall(value)]
    stems = {word[i : i + STEM_LENGTH] for word in words for i in range(len(word) - STEM_LENGTH + 1)}
    return stems.union(HAN_BIGRAM.findall(value))


def _has_shared_units(strings: Sequence[str]) -> bool:
    """Return whether most strings have a number before one of a few units, as `90 min` and `2 Seasons` do."""
    unit_sets = [set(UNIT.findall(value)) for value in strings]
    common = dict(Counter(unit for units in unit_sets for unit in sorted(units)).most_common(MAX_UNIT_COUNT))
    return _is_majority(units & common.keys() for units in unit_sets)
