"""The sentinel numbers that denote a missing value in an export's numeric inputs."""

from contextlib import suppress
from datetime import date

import numpy as np

from rbfkit.data.features import Column
from rbfkit.data.missing_values import get_numeric_codes
from rbfkit.numerics.arrays import Array

EPOCH = date(1970, 1, 1)


def list_missing_codes(column: Column) -> Array:
    """Return the input values that `column.missing_values` declares missing.

    Dates and durations arrive as days and seconds, so for them a code such as 9999 counts only outside the
    training range: inside it, it is 18 May 1997. A declared date, such as 1900-01-01, counts too.
    """
    if column.kind != "numeric" or not column.missing_values:
        return np.empty(0)
    codes = get_numeric_codes(column.missing_values)
    if column.quantity != "number" and column.low is not None and column.high is not None:
        codes = codes[(codes < column.low) | (codes > column.high)]
    if column.quantity == "date":
        for value in column.missing_values:
            with suppress(ValueError):
                codes = np.append(codes, (date.fromisoformat(value) - EPOCH).days)
    return codes
