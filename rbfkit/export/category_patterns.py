"""RE2 patterns for the spellings of a category, since ONNX has no operator that normalizes a string.

They mirror how `rbfkit.data.columns` reads a categorical value. Export verification compares the two.
"""

import re
import unicodedata
from collections import Counter
from decimal import Decimal
from typing import NamedTuple

from rbfkit.data.columns import normalize_label
from rbfkit.data.features import Column
from rbfkit.data.number_parsing import NUMBER
from rbfkit.data.table import MISSING

WHITESPACE = r"[\s\pZ\x0b\x1c-\x1f\x85]"  # what `str.split` splits on
QUOTES, END_PUNCTUATION = "\"'“”‘’", ".,;:!"  # which `normalize_label` ignores around a name
TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)(?: (\d\d:\d\d:\d\d)(?:\.0+)?)?")
SPECIAL_CHARACTER = re.compile(r"[^\w\x80-\U0010ffff]")
BOOLEAN_NAMES = {Decimal(1): "true", Decimal(0): "false"}
MAX_EXPONENT = 30  # of a number whose positional notation is matched too


class CategoryPattern(NamedTuple):
    regex: str
    is_tolerant: bool  # whether case, enclosing quotes and trailing punctuation are ignored


def build_category_patterns(categories: tuple[str, ...]) -> list[CategoryPattern]:
    """Return one pattern per category. No string matches two of them."""
    keys = [_get_key(name) for name in categories]
    key_counts = Counter(keys)
    return [
        CategoryPattern(_build_exact_pattern(name), is_tolerant=False)
        if key_counts[key] > 1 or not _strip_punctuation(name)
        else CategoryPattern(_build_tolerant_pattern(name, key), is_tolerant=True)
        for name, key in zip(categories, keys, strict=True)
    ]


def build_missing_patterns(column: Column) -> tuple[str, list[str]]:
    """Return the pattern of a missing value, and the patterns of the categories that take precedence over it.

    `None` counts as missing, because onnxruntime converts a Python None to that string.
    """
    declared = (
        _build_number_pattern(Decimal(value)) if NUMBER.fullmatch(value) else _build_text_pattern(value)
        for value in column.missing_values
    )
    pattern = f"{MISSING}|None"
    categories = column.dictionary
    exceptions = [_build_text_pattern(name) for name in categories if re.fullmatch(pattern, name)]
    return "|".join([pattern, *(f"(?i:{value})" for value in declared)]), exceptions


def join_patterns(patterns: list[str]) -> str:
    """Return a pattern that matches any of `patterns`, with optional whitespace around it."""
    return f"{WHITESPACE}*(?:{'|'.join(patterns)}){WHITESPACE}*"


def join_category_patterns(patterns: list[CategoryPattern]) -> str:
    """Return a pattern that matches any spelling of any of these categories."""
    alternatives = [pattern.regex for pattern in patterns if not pattern.is_tolerant]
    if tolerant := "|".join(pattern.regex for pattern in patterns if pattern.is_tolerant):
        alternatives.append(f"[{QUOTES} ]*(?i:{tolerant})[{END_PUNCTUATION} ]*[{QUOTES} ]*")
    return join_patterns(alternatives)


def _get_key(name: str) -> Decimal | str | tuple[str, str]:
    """Return the value that all spellings of `name` share."""
    if timestamp := TIMESTAMP.fullmatch(name):
        return timestamp[1], timestamp[2] or "00:00:00"
    return normalize_label(name)


def _strip_punctuation(name: str) -> str:
    """Return `name` as `normalize_label` strips it. A name that becomes empty must match exactly."""
    return name.strip(f"{QUOTES} ").rstrip(f"{END_PUNCTUATION} ")


def _build_exact_pattern(name: str) -> str:
    """Match a name such as `Paris` beside `paris`, where case or number format distinguishes categories."""
    if name in BOOLEAN_NAMES.values():
        return f"(?i:{name})"
    if re.fullmatch(r"-?[0-9]+", name):
        return rf"{name}(?:\.0)?"
    return _build_text_pattern(name)


def _build_tolerant_pattern(name: str, key: Decimal | str | tuple[str, str]) -> str:
    if isinstance(key, tuple):
        date, time = key
        pattern = rf"{date}(?:[t ]{time}(?:\.0+)?){'?' if time == '00:00:00' else ''}"
    elif isinstance(key, Decimal):
        pattern = _build_number_pattern(key) + (f"|{BOOLEAN_NAMES[key]}" if key in BOOLEAN_NAMES else "")
    else:  # RE2 folds case one character at a time, so `ß` and `ss` need a pattern each
        stripped = _strip_punctuation(name)
        pattern = _build_text_pattern(key, key if len(stripped) == len(key) else stripped)
        if key.endswith(tuple(QUOTES)):  # `normalize_label` keeps a final quote only before punctuation
            pattern = f"(?:{pattern}) *[{END_PUNCTUATION}]"
    return pattern


def _build_number_pattern(number: Decimal) -> str:
    """Match `number` in positional and in normalized scientific notation, with any padding zeros."""
    if not number:
        return r"[-+]?(?:0+\.?0*|\.0+)(?:e[-+]?\d+)?"

    def build_digits_pattern(digits: str) -> str:
        integer, _, fraction = digits.partition(".")
        fraction = fraction.rstrip("0")
        return f"0*{integer.lstrip('0')}" + (rf"\.{fraction}0*" if fraction else r"(?:\.0*)?")

    mantissa, exponent = f"{number.copy_abs():e}".split("e")
    exponent_sign = "-" if int(exponent) < 0 else r"\+?"
    notations = [f"{build_digits_pattern(mantissa)}e{exponent_sign}0*{abs(int(exponent))}"]
    if abs(int(exponent)) <= MAX_EXPONENT:
        notations.append(build_digits_pattern(f"{number.copy_abs():f}"))
    sign = "-" if number < 0 else r"\+?"
    return f"{sign}(?:{'|'.join(notations)})"


def _build_text_pattern(*texts: str) -> str:
    """Match any of `texts`."""
    composed = sorted({unicodedata.normalize("NFC", text) for text in texts})
    return "|".join("".join(map(_build_character_pattern, text)) for text in composed)


def _build_character_pattern(character: str) -> str:
    """A space matches any run of whitespace, and an accented letter also its decomposed form."""
    if character == " ":
        return f"{WHITESPACE}+"
    forms = dict.fromkeys([character, unicodedata.normalize("NFD", character)])
    escaped = [SPECIAL_CHARACTER.sub(lambda match: rf"\x{ord(match[0]):02x}", form) for form in forms]
    return escaped[0] if len(escaped) == 1 else f"(?:{'|'.join(escaped)})"
