"""Validates and normalizes group ids and fold names, so that one entity never has two ids."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from rbfkit.data.table import MISSING, FactorizedText, Table, to_arrow_column
from rbfkit.errors import RbfkitError
from rbfkit.numerics.arrays import Array

MISSING_ID = rf"{MISSING}|None|NONE|na|[-–—.]|--|(?i:n\.a\.?)"  # `Na` is a valid id: sodium
ZERO_WIDTH = re.compile("[\u200b-\u200d\u2060\ufeff]")
SPACE_BEFORE_NUMBER = re.compile(r"(?<=[^\W\d]) (?=\d)")


def read_group_ids(table: Table, name: str) -> Array:
    """Return each row's group id or fold name as text. A missing-value marker raises `RbfkitError`."""
    text = FactorizedText.from_column(table.get_column(name))
    if (is_missing := text.fullmatch(MISSING_ID)[text.codes]).any():
        message = (
            "is a missing group or fold id. Fill it in or remove the row. If it is a real id, rename it."
        )
        raise table.make_error(name, is_missing, message)
    ids = [re.sub(r"^(-?\d+)\.0+$", r"\1", spelling) for spelling in text.uniques.to_pylist()]
    return np.array(ids, str)[text.codes]


def merge_spellings(ids: Array) -> Array:
    """Replace ids that differ only in case, whitespace or Unicode form by the spelling that sorts first."""
    spellings, codes = np.unique(ids, return_inverse=True)
    canonical: dict[str, str] = {}
    merged = [canonical.setdefault(_normalize_id(spelling), spelling) for spelling in spellings.tolist()]
    return np.array(merged, str)[codes]


def encode_groups(groups: Any) -> Array:
    """Return integer codes for a `groups` argument, in order of first appearance."""
    if np.ndim(groups) != 1:
        raise RbfkitError(f"groups must hold one value for each row; got shape {np.shape(groups)}.")
    values = to_arrow_column(pd.Series(groups))
    table = Table("groups", {"groups": values}, np.arange(len(values)), "row")
    return np.asarray(pd.factorize(merge_spellings(read_group_ids(table, "groups")))[0])


def _normalize_id(spelling: str) -> str:
    tokens = ZERO_WIDTH.sub("", unicodedata.normalize("NFKC", spelling)).casefold().split()
    return SPACE_BEFORE_NUMBER.sub("", " ".join(tokens))
