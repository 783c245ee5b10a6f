"""Detection and parsing of dates and durations."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbfkit.data.number_parsing import parse_numbers
from rbfkit.data.table import FactorizedText, Table
from rbfkit.numerics.arrays import Array

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|"
    r"oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d{4}|\d\d)"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]m)?(?:\s?(?:z|utc|gmt|[-+]\d\d:?\d\d))?"
_YEAR_FIRST = rf"\d{{4}}[-/.](?:\d\d?|{_MONTH})[-/.]\d\d?|(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])"
_YEAR_LAST = rf"\d\d?[-/]\d\d?[-/]{_YEAR}|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
_WITH_MONTH_NAME = (
    rf"(?:[a-z]+,?\s)?(?:{_DAY}[-\s.]*{_MONTH}|{_MONTH}\s{_DAY}),?[-\s]*{_YEAR}|{_MONTH}[-\s]\d{{4}}"
)
DATE = rf"(?i:(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_WITH_MONTH_NAME})(?:,?[t\s]{_TIME})?|{_TIME})"
# Such as Excel's `Jan-24` and `3-Feb`, which cannot be put in order.
PARTIAL_DATE = rf"(?i:{_MONTH}[-\s]\d\d?|\d\d?[-\s]{_MONTH}|(?:0[1-9]|1[0-2])/(?:19|20)\d\d)"
_AMOUNT_WITH_UNIT = r"\d+(?:\.\d+)?\s?(?:d|days?|h|hours?|m|min|s|sec)"
_HH_MM_SS = r"[-+]?\d+:\d\d:\d\d(?:\.\d+)?"
# As pandas and Python write it, ISO 8601's, `1h 30m`, and h:mm:ss with 24 hours or more.
UNAMBIGUOUS_DURATION = (
    rf"-?\d+ days?(?:,? {_HH_MM_SS})?|P(?:\d+D)?T(?:[\d.]+[HMS])+|"
    rf"{_AMOUNT_WITH_UNIT}(?:\s?{_AMOUNT_WITH_UNIT})+|"
    r"(?:2[4-9]|[3-9]\d|\d{3,}):\d\d:\d\d"
)
DURATION = rf"{UNAMBIGUOUS_DURATION}|{_AMOUNT_WITH_UNIT}|{_HH_MM_SS}"
AMBIGUOUS_DATE = "may have the day or the month first."
ISO_UNITS = {"[PT]": "", "D": "days", "H": "h", "M": "min", "S": "s"}
MAX_TWO_DIGIT_YEAR = 2049  # fixed, for reproducibility; pandas and Java derive it from the current date
EXCEL_UNIX_EPOCH, MAX_EXCEL_SERIAL = 25_569, 60_000  # 1970-01-01, and a day in 2064
ONE_DAY, ONE_SECOND = np.timedelta64(1, "D"), np.timedelta64(1, "s")


def parse_numeric_dates(numbers: Array) -> Array:
    """Return days since 1970 for Excel serial numbers and for integers such as 20240131; NaN for others."""
    import pandas as pd

    is_serial = (numbers >= EXCEL_UNIX_EPOCH) & (numbers <= MAX_EXCEL_SERIAL)
    day_counts = np.where(is_serial, numbers - EXCEL_UNIX_EPOCH, np.nan)
    is_compact = (numbers >= 18000101) & (numbers <= 22000101) & (numbers == np.round(numbers))
    if is_compact.any():
        dates = pd.to_datetime(numbers[is_compact].astype(int).astype(str), format="%Y%m%d", errors="coerce")
        day_counts[is_compact] = (dates.to_numpy() - np.datetime64(0, "us")) / ONE_DAY
    return day_counts


def is_date_column(text: FactorizedText, pattern: str = DATE) -> bool:
    has_digits = text.is_mostly_matched(text.fullmatch(r".*\d.*"))  # a cheaper test than `pattern`
    return has_digits and text.is_mostly_matched(text.fullmatch(pattern)) and not is_duration_column(text)


def is_duration_column(text: FactorizedText) -> bool:
    has_duration = bool(text.fullmatch(UNAMBIGUOUS_DURATION).any())
    return has_duration and text.is_mostly_matched(text.fullmatch(DURATION))


def parse_duration_seconds(table: Table, name: str) -> Array:
    """Return each row's duration in seconds, or NaN. A number without a unit is in seconds."""
    import pandas as pd

    column = table.get_column(name)
    if pa.types.is_duration(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False) / ONE_SECOND)
    text = FactorizedText.from_column(column)
    values, is_duration = parse_numbers(table, name, text)[0], text.fullmatch(DURATION)
    strings = pc.replace_substring_regex(text.uniques.filter(is_duration), r"(\d\s?)d\b", r"\1days")
    for designator, unit in ISO_UNITS.items():  # pandas misreads fractions in ISO's form
        strings = pc.replace_substring_regex(strings, designator, unit)
    values[is_duration] = pd.to_timedelta(strings.to_pylist(), errors="coerce").total_seconds()
    return values[text.codes]


def parse_epoch_days(
    table: Table, name: str, text: FactorizedText, day_first: bool | None
) -> tuple[Array, bool | None]:
    """Return each row's days since 1970 (NaN if invalid), and `day_first` as far as the values show it."""
    dates, swapped, day_first = _parse_date_candidates(table, name, text, day_first)
    reject_dates(table, name, (~np.isnat(dates) & (dates != swapped))[text.codes], AMBIGUOUS_DATE)
    return ((dates - np.datetime64(0, "us")) / ONE_DAY)[text.codes], day_first


def parse_time_keys(table: Table, name: str) -> Array:
    """Return chronological sort keys for a column of numbers, durations or dates."""
    text = FactorizedText.from_column(table.get_column(name))
    if is_date_column(text):
        values, swapped, _ = _parse_date_candidates(table, name, text, None)
        if (np.argsort(values, kind="stable") != np.argsort(swapped, kind="stable")).any():
            reject_dates(table, name, (values != swapped)[text.codes], AMBIGUOUS_DATE)
        values = values[text.codes]
    elif text.fullmatch(r"-?[1-8]?[0-9]{1,18}").all():  # nanoseconds do not fit a float
        return np.asarray(text.uniques.cast("int64"))[text.codes]
    else:
        values = parse_duration_seconds(table, name)
    if (is_invalid := np.isnan(values)).any():
        message = "is no number or date, and `order_by` needs one in each row. Correct it."
        raise table.make_error(name, is_invalid, message)
    return values


def _parse_date_candidates(
    table: Table, name: str, text: FactorizedText, day_first: bool | None
) -> tuple[Array, Array, bool | None]:
    """Return the date of each of `text.uniques`, its alternative reading, and the inferred `day_first`.

    The alternative has day and month swapped if their order is unknown, and otherwise equals the date.
    """
    import pandas as pd

    has_year_last = text.fullmatch(rf"(?:{_YEAR_LAST})(?:\D.*)?")
    has_day_first = has_year_last & text.fullmatch(r"(?:1[3-9]|[23]\d)\D.*|\d+\.\d+\..*")
    has_month_first = has_year_last & text.fullmatch(r"\d+\D(?:1[3-9]|[23]\d)\D.*")
    if has_day_first.any():
        message = "has the month first, and other rows have the day first."
        reject_dates(table, name, has_month_first[text.codes], message)
    if has_day_first.any() or has_month_first.any():
        day_first = bool(has_day_first.any())

    def parse_dates(day_comes_first: bool) -> Array:
        strings = pc.if_else(text.fullmatch(DATE), text.uniques, None)
        strings = pc.replace_substring_regex(strings, r"^(\d\d?:)", r"1970-01-01 \1")  # pandas assumes today
        if day_comes_first:  # pandas' `dayfirst` also swaps dates that begin with the year
            strings = pc.replace_substring_regex(strings, r"^(\d\d?)[-/.](\d\d?)[-/.]", r"\2/\1/")
        times = pd.to_datetime(strings.to_pylist(), format="mixed", errors="coerce", utc=True)
        is_next_century = (times.year > MAX_TWO_DIGIT_YEAR) & ~text.fullmatch(r"[^:]*\d{4}.*")
        if is_next_century.any():
            times = times.where(~is_next_century, times - pd.DateOffset(years=100))
        return np.asarray(times.tz_localize(None), "datetime64[us]")

    dates = parse_dates(bool(day_first))
    return dates, parse_dates(True) if day_first is None and has_year_last.any() else dates, day_first


def reject_dates(table: Table, name: str, is_invalid: Array, message: str) -> None:
    """Raise RbfkitError, with `message` and a hint on the date format, if any row `is_invalid`."""
    if is_invalid.any():
        raise table.make_error(name, is_invalid, f"{message} Write the dates as year-month-day.")
