"""Parsing of numbers with a unit, such as `71.3 kg` and `$12`, or a detection limit, such as `<0.4`."""

import difflib
import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow.compute as pc

from rbfkit.data.number_parsing import ANY_NUMBER, CATEGORICAL_ALTERNATIVE
from rbfkit.data.table import MIN_MATCH_FRACTION, FactorizedText, Table
from rbfkit.numerics.arrays import Array

LIMIT_PREFIX = r"(?:[<>]=?|[≤≥~])\pZ?"
UNIT = r"[\pL°/][\pL°/·^²³]{0,11}[23]?"
NUMERAL = r"[-+−]?(?:\d[\d.,'’\pZ]*|[.,]\d*)?\d%?"
MEASUREMENT = rf"^(?:{LIMIT_PREFIX})?(?P<number>{NUMERAL})\pZ?(?:(?P<unit>{UNIT})\.?)?$"
ORDINAL_SUFFIXES = {"st", "nd", "rd", "th"}
MAX_CATEGORY_VALUES = 12  # up to this cardinality, values such as `1d` and `2h` are categories
MAX_DISTINCT_UNITS = 5  # with more distinct suffixes than this, the values are codes, such as the seat `12A`
SEAT_LETTERS = set("abcdef")
MAGNITUDE_SUFFIXES = {"k", "K", "M", "B", "bn"}
# Patterns for lowercase, singular units. Units of one dimension are convertible.
DIMENSIONS = {
    "mass": "[mµμkn]?g|mcg|(milli|micro|kilo)?gram(me)?|kilo|lb|pound|oz|ounce|ton(ne)?|stone",
    "length": "[mµμnck]m|(milli|centi|kilo)?met(er|re)|in|inch(es)?|ft|foot|feet|yd|yard|mi|mile",
    "area": "sq(ft|m)|acre|ha|hectare",
    "volume": "[mµμcd]?l|(milli)?lit(er|re)|ltr|cc|gal(lon)?|pint|quart|cup|tsp|tbsp",
    "time": "[mµμn]?s|sec(ond)?|min(ute)?|h|hr|hour|d|day|wk|week|mo|month|y|yr|year",
    "speed": "mph|kph|kmh|kmph|knot",
    "power": "[kmg]?w|(kilo)?watt|b?hp",
    "energy": "[kmg]?(j|wh)|k?cal|btu|joule|calorie",
    "pressure": "[hkm]?pa|m?bar|psi|atm|mmhg|torr",
    "temperature": "°[cf]|celsius|fahrenheit|kelvin",
    "frequency": "[kmg]?hz|rpm",
    "concentration": "pp[mb]",
    "data size": "[kmgt]i?b|byte",
    "money": "usd|eur|gbp|inr|euro|dollar|cent|thousand|million|billion|lakh|crore",
}


def normalize_unit(unit: str) -> str:
    """Return the unit in lowercase and in the singular: `Seasons` is `season`, but `ms` is not `m`."""
    return re.sub(r"(?<=[a-z]{2})s$", "", unit.lower())


def get_dimension(unit: str, main_unit: str) -> str | None:
    """Return what a normalized unit measures. An unlisted word, such as `season`, is a dimension itself.

    None means an unknown symbol or a misspelling of `main_unit`, which may be convertible to it.
    """
    for dimension, pattern in DIMENSIONS.items():
        if re.fullmatch(pattern, unit):
            return dimension
    is_misspelling = unit != main_unit and difflib.get_close_matches(unit, [main_unit])
    return unit if unit.isalpha() and len(unit) > 2 and not is_misspelling else None


@dataclass(frozen=True)
class Measurements:
    """A column split into numerals and units. Each array has one entry per distinct value."""

    numerals: FactorizedText
    is_number: Array
    units: Array
    is_limit: Array

    @classmethod
    def from_text(cls, text: FactorizedText) -> Self:
        is_numeral = text.fullmatch(ANY_NUMBER)
        parts = pc.extract_regex(text.uniques, MEASUREMENT)
        is_split = ~is_numeral & np.asarray(parts.is_valid())
        currency = pc.struct_field(pc.extract_regex(text.uniques, r"(?P<sign>\p{Sc})"), "sign")
        units = pc.if_else(is_split, pc.struct_field(parts, "unit"), pc.if_else(is_numeral, currency, ""))
        numerals = replace(text, uniques=pc.if_else(is_split, pc.struct_field(parts, "number"), text.uniques))
        unit_names = np.array(units.fill_null("").to_pylist(), str)
        is_limit = is_split & text.fullmatch(f"{LIMIT_PREFIX}.*")
        return cls(numerals, numerals.fullmatch(ANY_NUMBER), unit_names, is_limit)

    def is_measurement_column(self) -> bool:
        """Return whether the values are measurements, rather than categories, codes or mistyped numbers."""
        text, units = self.numerals, set(np.strings.lower(self.units)) - {""}
        are_codes = len(units) > MAX_DISTINCT_UNITS or (len(units) > 2 and units <= SEAT_LETTERS)
        if len(text.uniques) <= MAX_CATEGORY_VALUES or are_codes or units & ORDINAL_SUFFIXES:
            return False
        unit_count = np.count_nonzero(self.units[text.codes])
        are_typos = 0 < unit_count <= (1 - MIN_MATCH_FRACTION) * text.count_present()  # such as `12o`
        return text.is_mostly_matched(self.is_number) and not are_typos and not self._has_mixed_dimensions()

    def _has_mixed_dimensions(self) -> bool:
        """Return whether the units are not mutually convertible, as for `90 min` and `1 Season`."""
        main_unit = normalize_unit(self.find_most_frequent_unit())
        dimensions = {get_dimension(normalize_unit(unit), main_unit) for unit in set(self.units)}
        return len(dimensions - {None}) > 1

    def find_most_frequent_unit(self) -> str:
        units, counts = np.unique(self.units[self.numerals.codes], return_counts=True)
        return str(units[(counts * (units != "")).argmax()])

    def check_unit(self, table: Table, name: str, unit: str) -> None:
        """Raise RbfkitError if a value has a unit other than `unit`. A value without a unit is accepted."""
        spellings = [other for other in set(self.units) if normalize_unit(other) == normalize_unit(unit)]
        is_invalid = ~np.isin(self.units, ["", *spellings])
        if unit[:1] in ("m", "M") and unit[1:2].isupper():  # mW is not MW
            is_invalid |= self.units == unit[0].swapcase() + unit[1:]
        if unit in MAGNITUDE_SUFFIXES and (self.units == unit).any():  # 903 beside 1.2k
            is_invalid |= self.is_number & (self.units == "")
        if is_invalid.any():
            message = f"is not in {unit}, the column's unit. Convert it, {CATEGORICAL_ALTERNATIVE}."
            raise table.make_error(name, is_invalid[self.numerals.codes], message)
