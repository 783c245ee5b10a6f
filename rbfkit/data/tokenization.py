"""The tokens of a string, in any script. Characters are folded one by one, as an export can do too."""

import re
import unicodedata

NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*")
TOKEN = re.compile(rf"{NUMBER.pattern}|[^ 0-9.,]+")
ACCENTS = range(0x300, 0x370)  # the combining marks of Latin, Greek and Cyrillic letters
# Scripts without spaces between words: Thai and Lao, Myanmar, Khmer, kana, and the Han ideographs.
UNSPACED_RANGES = ((0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3040, 0x9FFF), (0x20000, 0x3FFFF))
ROMAN_NUMERALS = {"ii": "2", "iii": "3", "iv": "4", "vi": "6", "vii": "7", "viii": "8", "ix": "9"}
FINAL_ROMAN_NUMERALS = {"i": "1", "v": "5"}  # words in other positions
MAX_NUMBER_LENGTH = 15  # a longer run of digits is a code


def fold_character(character: str) -> str:
    """Return `character` without case or accent: a space if it separates tokens, or padded if it is one."""
    parts = []
    for part in unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold()):
        category, code = unicodedata.category(part), ord(part)
        if category == "Nd":
            parts.append(str(unicodedata.digit(part)))
        elif code in ACCENTS or category == "Cf" or part in "'’\ufe0f":
            continue
        elif part == "%" or category in ("So", "Sc"):
            parts.append(f" {part} ")
        elif part in ".," or category[0] in "LMN":
            parts.append(f" {part} " if any(low <= code <= high for low, high in UNSPACED_RANGES) else part)
        else:
            parts.append(" ")
    return "".join(parts)


class _FoldingTable(dict[int, str]):
    def __missing__(self, code: int) -> str:
        return self.setdefault(code, fold_character(chr(code)))


_FOLDING_TABLE = _FoldingTable()


def split_tokens(string: str) -> list[str]:
    """Return the folded words, numbers and symbols: `Café II, 5.0L` gives cafe, 2, 5.0 and l."""
    tokens = [ROMAN_NUMERALS.get(token, token) for token in TOKEN.findall(string.translate(_FOLDING_TABLE))]
    if len(tokens) > 1:
        tokens[-1] = FINAL_ROMAN_NUMERALS.get(tokens[-1], tokens[-1])
    return tokens


def parse_number(token: str) -> float | None:
    """Return the value of a number token. Its last mark is decimal, unless it groups three digits."""
    if token[0] not in "0123456789" or len(token) > MAX_NUMBER_LENGTH:
        return None
    groups = re.split("[.,]", token)
    is_integer = len(groups) == 1 or (len(groups[-1]) == 3 and (token[-4] == "," or token.count(".") > 1))
    return float("".join(groups) if is_integer else f"{''.join(groups[:-1])}.{groups[-1]}")
