"""ARFF dates. The expected values come from Java's SimpleDateFormat, with `setLenient(false)`."""

from datetime import datetime
from pathlib import Path

import pytest

from rbfkit import RbfkitError
from rbfkit.data.readers.arff_file import read_arff

VALID_DATES = [
    ("MM-dd", "03-01", "1970-03-01"),
    ("dd-MMM", "01-mar", "1970-03-01"),
    ("HH:mm", "7:05", "1970-01-01 07:05"),
    ("ss.S", "00.5", "1970-01-01 00:00:00.005"),
    ("ss.SSS", "01.25", "1970-01-01 00:00:01.025"),
    ("yyyy-MM-dd'T'HH:mmX", "2020-01-01T05:00+02", "2020-01-01 03:00"),
    ("yyyy-MM-dd HH:mmXXX", "2020-01-01 05:00-05:30", "2020-01-01 10:30"),
    ("yyyy-MM-dd HH:mmX", "2020-01-01 05:00Z", "2020-01-01 05:00"),
    ("yyyy-MM-dd HH:mm Z", "2020-01-01 05:00 GMT+1:30", "2020-01-01 03:30"),
    ("dd MMM yyyy", "03 January 2020", "2020-01-03"),
    ("dd MMMM yyyy", "3 Feb 2020", "2020-02-03"),
    ("EEEE d/M/y", "Fri 3/1/20", "2020-01-03"),
    ("d/M/yy", "3/1/1920", "1920-01-03"),
    ("d/M/yyyy", "3/1/1999", "1999-01-03"),
    ("yyMMddHHmm", "9912312359", "1999-12-31 23:59"),
    ("dMMMyyyy", "12Mar2021", "2021-03-12"),
    ("yyyy-DDD", "2020-366", "2020-12-31"),
    ("h 'o''clock'", "5 o'clock", "1970-01-01 05:00"),
    ("MMM ''yy", "Jul '96", "1996-07-01"),
    ("hh:mm a", "12:30 AM", "1970-01-01 00:30"),
    ("K:mm a", "0:30 PM", "1970-01-01 12:30"),
    ("kk:mm", "24:10", "1970-01-01 00:10"),
    ("EEE HH:mm", "Mon 08:00", "1970-01-05 08:00"),
]
INVALID_DATES = [
    ("yyyy-MM-dd", "2021-02-29"),
    ("yyyy-DDD", "2021-366"),
    ("EEE yyyy-MM-dd", "Mon 2020-01-03"),
    ("HH:mm", "24:00"),
    ("HH:mm a", "01:00 PM"),
    ("ss.S", "00.1234"),
    ("HH:mmXXX", "05:00+25:00"),
]


def read_date(pattern, text):
    arff = f'@relation r\n@attribute time date "{pattern}"\n@data\n"{text}"\n'
    return read_arff(arff, Path("dates.arff")).get_column("time")[0].as_py()


@pytest.mark.parametrize(("pattern", "text", "expected"), VALID_DATES)
def test_date_is_parsed_by_its_pattern(pattern, text, expected):
    assert read_date(pattern, text) == datetime.fromisoformat(expected)


@pytest.mark.parametrize(("pattern", "text"), INVALID_DATES)
def test_invalid_date_is_an_error(pattern, text):
    with pytest.raises(RbfkitError, match="line 4: 'time' is not a date of the form"):
        read_date(pattern, text)


def test_unsupported_pattern_is_read_as_text():
    assert read_date("YYYY-'W'ww", "2020-W05") == "2020-W05"
