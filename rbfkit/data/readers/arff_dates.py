"""Parsing of Java's SimpleDateFormat patterns as in Weka: in English, and in strict (non-lenient) mode."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from rbfkit.data.datetime_parsing import MAX_TWO_DIGIT_YEAR

MONTH_NAMES = "january february march april may june july august september october november december"
WEEKDAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
DEFAULT_YEAR = 1970
# The field that each pattern letter sets, with its minimum and maximum.
NUMERIC_FIELDS = {
    "y": ("year", 0, 9999),
    "M": ("month", 1, 12),
    "L": ("month", 1, 12),
    "d": ("day", 1, 31),
    "D": ("day_of_year", 1, 366),
    "u": ("weekday", 1, 7),
    "H": ("hour", 0, 23),
    "k": ("hour", 1, 24),
    "K": ("half_day_hour", 0, 11),
    "h": ("half_day_hour", 1, 12),
    "m": ("minute", 0, 59),
    "s": ("second", 0, 59),
    "S": ("millisecond", 0, 999),
}
# The field that each pattern letter sets, and the names of its values from 1.
TEXT_FIELDS = {
    "M": ("month", MONTH_NAMES.split()),
    "L": ("month", MONTH_NAMES.split()),
    "E": ("weekday", WEEKDAY_NAMES.split()),
    "a": ("half_day", ["am", "pm"]),
}
OFFSET_LETTERS = "ZX"
OFFSET_REGEX = r"(?:GMT)?[-+](?:\d\d?:\d\d|\d{4}|\d\d)|Z|GMT|UTC"
TOKEN = re.compile(r"(?P<field>(?P<letter>[A-Za-z])(?P=letter)*)|''|'(?P<quoted>(?:[^']|'')*)'|.", re.DOTALL)


@dataclass(frozen=True)
class DatePattern:
    regex: re.Pattern[str]
    fields: tuple[str, ...]  # such as "yyyy", one for each group of `regex`

    def parse_date(self, text: str) -> datetime:
        """Return the time in UTC. Raises ValueError if `text` does not match, or is not a valid date."""
        if not (match := self.regex.fullmatch(text)):
            raise ValueError(f"{text!r} does not match the pattern")
        values: dict[str, int] = {}
        for field, field_text in zip(self.fields, match.groups(), strict=True):
            name, value = _parse_field(field, field_text)
            if values.setdefault(name, value) != value:
                raise ValueError(f"{text!r} has two values for {name}")
        return _build_date(values) + _build_time(values)


def compile_date_pattern(pattern: str) -> DatePattern | None:
    """Return None if `pattern` has an unsupported field: a week number, an era or a time zone's name."""
    tokens = list(TOKEN.finditer(pattern))
    parts, fields = [], []
    for index, token in enumerate(tokens):
        if not (field := token["field"]):
            parts.append(re.escape((token["quoted"] or token[0]).replace("''", "'")))
            continue
        if _is_numeric_field(field):
            # The letter count limits the digits only where another number follows without a separator.
            next_field = tokens[index + 1]["field"] if index + 1 < len(tokens) else None
            regex = rf"\d{{{len(field)}}}" if next_field and _is_numeric_field(next_field) else r"\d++"
        elif field[0] in TEXT_FIELDS:
            regex = "|".join(f"{name}|{name[:3]}" for name in TEXT_FIELDS[field[0]][1])
        elif field[0] in OFFSET_LETTERS:
            regex = OFFSET_REGEX
        else:
            return None
        parts.append(rf"[ \t]*+({regex})")
        fields.append(field)
    return DatePattern(re.compile("".join(parts), re.IGNORECASE | re.ASCII), tuple(fields))


def _is_numeric_field(field: str) -> bool:
    return field[0] in NUMERIC_FIELDS and not (field[0] in "ML" and len(field) >= 3)


def _parse_field(field: str, text: str) -> tuple[str, int]:
    letter = field[0]
    if letter in OFFSET_LETTERS:
        return "offset_minutes", _parse_offset_minutes(text)
    if not _is_numeric_field(field):
        name, value_names = TEXT_FIELDS[letter]
        return name, 1 + [value_name[:3] for value_name in value_names].index(text[:3].lower())
    name, minimum, maximum = NUMERIC_FIELDS[letter]
    value = int(text)
    if not minimum <= value <= maximum:
        raise ValueError(f"{name}={value} is not between {minimum} and {maximum}")
    if field in ("y", "yy") and len(text) == 2:
        return name, MAX_TWO_DIGIT_YEAR - (MAX_TWO_DIGIT_YEAR - value) % 100
    return name, value % maximum if letter in "kh" else value


def _parse_offset_minutes(text: str) -> int:
    digits = re.sub(r"\D", "", text)
    hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits or 0), 0)
    if hours > 23 or minutes > 59:
        raise ValueError(f"{text!r} is not a valid UTC offset")
    return (60 * hours + minutes) * (-1 if "-" in text else 1)


def _build_date(values: dict[str, int]) -> datetime:
    year = values.get("year", DEFAULT_YEAR)
    date = datetime(year, values.get("month", 1), values.get("day", 1))
    if "day_of_year" in values:
        date = datetime(year, 1, 1) + timedelta(days=values["day_of_year"] - 1)
    elif "weekday" in values and "day" not in values:  # the first such weekday of the month
        date += timedelta(days=(values["weekday"] - date.isoweekday()) % 7)
    actual = {"year": date.year, "month": date.month, "day": date.day, "weekday": date.isoweekday()}
    if date.year != year or any(values.get(name, value) != value for name, value in actual.items()):
        raise ValueError(f"the fields {values} contradict each other")
    return date


def _build_time(values: dict[str, int]) -> timedelta:
    hour = values.get("hour", values.get("half_day_hour", 0) + 12 * (values.get("half_day", 1) - 1))
    actual = {"half_day": 1 + hour // 12, "half_day_hour": hour % 12}
    if any(values.get(name, value) != value for name, value in actual.items()):
        raise ValueError(f"the fields {values} contradict each other")
    minute = values.get("minute", 0) - values.get("offset_minutes", 0)
    second, millisecond = values.get("second", 0), values.get("millisecond", 0)
    return timedelta(hours=hour, minutes=minute, seconds=second, milliseconds=millisecond)
