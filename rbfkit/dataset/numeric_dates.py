"""Detects dates that are written as numbers, such as `31012022` and `2022.10`, and that sort wrongly."""

import numpy as np
import pandas as pd

from rbfkit.data.datetime_parsing import AMBIGUOUS_DATE, reject_dates
from rbfkit.data.table import MIN_MATCH_FRACTION, FactorizedText, Table
from rbfkit.numerics.arrays import Array

YEAR = r"(?P<year>(?:19|20)\d\d)"
TIME = r"(?P<time>\d{4}|\d{6})?"
# The first field may have lost its leading zero.
LONG_YEAR_FORMATS = (
    rf"(?P<day>\d\d?)(?P<month>\d\d){YEAR}{TIME}",
    rf"(?P<month>\d\d?)(?P<day>\d\d){YEAR}{TIME}",
    rf"(?P<month>\d\d?)[.,]?{YEAR}",
    rf"{YEAR}(?P<month>\d\d?)",
    rf"(?P<week>\d\d?)[.,]?{YEAR}",
    rf"{YEAR}(?P<week>\d\d?)",
)
SHORT_YEAR_FORMATS = (
    r"(?P<year>\d\d?)(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<day>\d\d?)(?P<month>\d\d)(?P<year>\d\d)",
    r"(?P<month>\d\d?)(?P<day>\d\d)(?P<year>\d\d)",
)
YEAR_AND_PERIOD = r"(?:19|20)\d\d[.,](?:[1-9]|[1-4]\d|5[0-3])"  # a month or a week, without zero padding
TWO_DIGIT_YEAR_PIVOT = 50  # 50 is 1950, and 49 is 2049


def compute_date_sort_keys(table: Table, name: str, numbers: Array) -> Array:
    """Return a sort key for each row: `numbers`, unless they are dates whose numeric order is wrong."""
    text = FactorizedText.from_column(table.get_column(name))
    if text.fullmatch(YEAR_AND_PERIOD).all():
        return _parse_periods(table, name, text)[text.codes]
    unique_numbers = numbers[np.unique(text.codes, return_index=True)[1]]
    if _has_short_date_fields(text, unique_numbers):
        message = "may be a month and year, or a day and month, which `order_by` cannot sort."
        reject_dates(table, name, np.ones(len(table), bool), message)
    if not text.is_mostly_matched(text.fullmatch(r"\d{5,14}(?:\.0)?|\d\d?[.,](?:19|20)\d\d?")):
        return numbers
    steps = np.diff(np.unique(unique_numbers))
    if len(steps) > 1 and (steps == 1).all():  # a counter
        return numbers
    strings = pd.Series(text.uniques.to_pylist()).str.removesuffix(".0")
    strings = strings.str.replace(r"([.,]\d{3})$", r"\g<1>0", regex=True)  # a float prints 1.2020 as 1.202

    candidates = [_parse_dates(strings, pattern) for pattern in LONG_YEAR_FORMATS]
    valid_counts = [np.count_nonzero(~np.isnat(dates)) for dates in candidates]
    if max(valid_counts) >= MIN_MATCH_FRACTION * len(strings):
        best = [dates for dates, n in zip(candidates, valid_counts, strict=True) if n == max(valid_counts)]
        dates, is_valid = best[0], ~np.isnat(best[0])
        if not all(_has_same_order(dates[is_valid], other[is_valid]) for other in best[1:]):
            reject_dates(table, name, (dates != best[-1])[text.codes], AMBIGUOUS_DATE)
        if _has_same_order(dates[is_valid], unique_numbers[is_valid]):
            return numbers
        message = "is not a valid date, unlike the other values of `order_by`."
        reject_dates(table, name, ~is_valid[text.codes], message)
        return dates[text.codes]

    # Six digits often parse in several formats. A wrong one takes days for years, so its time span is longer.
    candidates = [_parse_dates(strings, pattern) for pattern in SHORT_YEAR_FORMATS]
    valid = [dates for dates in candidates if not np.isnat(dates).any()]
    if valid and not _has_same_order(min(valid, key=np.ptp), unique_numbers):
        message = "may be a date with a two-digit year, which `order_by` cannot sort as a number."
        reject_dates(table, name, np.ones(len(table), bool), message)
    return numbers


def _has_short_date_fields(text: FactorizedText, numbers: Array) -> bool:
    """Return whether `numbers` look like `0118` (January 2018) or `28.02`, and would sort wrongly."""
    if text.fullmatch(r"(?:0?[1-9]|1[0-2])\d\d(?:\.0)?").all():
        months, years = np.divmod(numbers, 100)
        elapsed_months = 12 * years + months
        is_dense = len(np.unique(elapsed_months)) > np.ptp(elapsed_months) / 2
        return bool(is_dense and not _has_same_order(elapsed_months, numbers))
    if text.fullmatch(r"(?:0?[1-9]|[12]\d|3[01])[.,](?:0[1-9]|1[0-2]?)").all() and numbers.max() > 13:
        days, months = np.divmod(np.rint(100 * numbers), 100)
        return not _has_same_order(100 * months + days, numbers)
    return False


def _parse_periods(table: Table, name: str, text: FactorizedText) -> Array:
    """Return year * 100 + period for each distinct value, such as `2022.9` and `2022.10`."""
    fields = pd.Series(text.uniques.to_pylist()).str.split(r"[.,]", expand=True).astype(int)
    years, periods = fields.to_numpy().T
    # Conversion to float drops trailing zeros, so `2022.1` is January only if the column kept some.
    if not (periods % 10 == 0).any():
        is_ambiguous = (periods < 10) & np.isin(years, years[periods >= 9]) & (periods * 10 <= 53)
        if periods.max() <= 12:
            is_ambiguous &= periods == 1
        message = "may be a month or week that lost a trailing zero, as `2022.10` does as a float."
        reject_dates(table, name, is_ambiguous[text.codes], message)
    return np.asarray(years * 100 + periods)


def _parse_dates(strings: pd.Series, pattern: str) -> Array:
    """Return a datetime for each string, or NaT where it is not a valid date in the format `pattern`."""
    if strings.str.fullmatch(pattern).mean() < MIN_MATCH_FRACTION:  # much faster than extracting the fields
        return np.full(len(strings), np.datetime64("NaT", "us"))
    fields = strings.str.extract(f"^{pattern}$")
    year = fields["year"].astype(float)
    year = year.where(year >= 100, year + np.where(year >= TWO_DIGIT_YEAR_PIVOT, 1900, 2000))
    if "week" in fields:  # only the order matters, so week 1 starts on January 1
        week = fields["week"].astype(float)
        days = pd.to_timedelta(7 * (week.where(week.between(1, 53)) - 1), unit="D")
        return np.asarray(pd.to_datetime(fields["year"], format="%Y") + days, "datetime64[us]")
    day = fields["day"].astype(float) if "day" in fields else 1
    compact = (year * 10_000 + fields["month"].astype(float) * 100 + day).fillna(0).astype(int).astype(str)
    time = fields["time"].fillna("").str.ljust(6, "0") if "time" in fields else "000000"
    dates = pd.to_datetime(compact + "T" + time, format="%Y%m%dT%H%M%S", errors="coerce")
    return np.asarray(dates, "datetime64[us]")


def _has_same_order(first: Array, second: Array) -> bool:
    return np.array_equal(np.unique_inverse(first).inverse_indices, np.unique_inverse(second).inverse_indices)
