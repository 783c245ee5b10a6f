"""Which string columns are text, and which are categories or identifiers."""

import string
import uuid
from itertools import product

import numpy as np
import pandas as pd
import pytest

from rbfkit.data.frames import build_features

RNG = np.random.default_rng(0)


def make_strings(alphabet, length, count=200):
    return ["".join(letters) for letters in RNG.choice(list(alphabet), (count, length))]


def join_parts(separator, *parts):
    return [separator.join(combination) for combination in product(*map(str.split, parts))]


def infer_kind(values, name="value", dtype=None):
    return build_features(pd.DataFrame({name: pd.Series(values, dtype=dtype)})).columns[0].kind


JOB_TITLES = join_parts(" ", "Manager Nurse Clerk Driver Analyst Planner Cook Guard Pilot", "I II III 2 4")
PERSONAL_NAMES = join_parts(" ", "Anna Boris Chloé David Elena Farid Grace", "Adams Bell Cruz Diaz Eze Fox")
SENTENCES = [" ".join(make_strings(string.ascii_lowercase, 6, 5)) for _ in range(30)]
TEXT_COLUMNS = {
    "job titles": JOB_TITLES * 5,
    "few sentences": SENTENCES[:12],
    "engines": [f"{power}.0HP {power / 80:.1f}L" for power in range(100, 400, 5)] * 3,
    "durations": [f"{n} min" for n in range(60, 120)] + [f"{n} Seasons" for n in range(2, 9)] * 5,
    "compounds": join_parts(
        "", "apfel kirsch birnen trauben beeren nuss honig", "saft mus tee eis brot wein"
    ),
    "tags": join_parts("|", "drama comedy horror action crime", "short long silent", "old new remade") * 3,
    "chinese": join_parts("", "红色 蓝色 黑色 白色 绿色 灰色 紫色", "外套 衬衫 裤子 帽子 围巾 手套") * 3,
    "thai": join_parts("", "ข้าวผัด ต้มยำ แกงส้ม ผัดไทย ลาบ ยำ ราดหน้า", "กุ้ง หมู ไก่ ปลา เนื้อ ปู") * 3,
    "years and words": [*map(str, range(1970, 2020))] * 10 + make_strings(string.ascii_lowercase, 4, 20),
}
CATEGORICAL_COLUMNS = {
    "few long labels": SENTENCES * 3,
    "short codes": [f"k{n}" for n in range(200)] * 2,
    "levels": [f"level {n}" for n in range(200)] * 2,
    "numbered phrases": [f"item of the order {n}" for n in range(200)],
    "zip codes": [f"0{n}" for n in range(2000, 2100)] * 3,
    "seats": join_parts("", " ".join(map(str, range(1, 30))), "A B C D E F"),
    "random letters": make_strings(string.ascii_uppercase, 8, 2000),
    "uuids": [str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(2000)],
    "order numbers": [f"{city}-{n:04}" for city in ("PARIS", "TOKYO", "MILAN") for n in range(50)],
    "invoices": [f"{kind} {n:05}" for kind in ("Invoice", "Refund") for n in range(50)],
    "invoice phrases": [f"{kind} no. {n + 10**6}" for kind in ("Invoice", "Refund") for n in range(50)],
    "prefixed keys": [f"{kind}_{key}7" for kind in ("cus", "org") for key in make_strings("abcXYZ", 13, 50)],
    "ibans": [f"GB{n} {bank} 7546 62{n} 4188" for bank in ("HSBC", "BARC") for n in range(10, 60)],
    "mailboxes": [f"{name} <{name[:3]}@example.com>" for name in PERSONAL_NAMES],
    "names with honorifics": [name.replace(" ", ", Mrs. ") for name in PERSONAL_NAMES],
    "addresses": [f"{name.replace(' ', '.')}@example.com" for name in PERSONAL_NAMES],
    "urls": [f"https://example.com/{title.replace(' ', '-')}" for title in JOB_TITLES],
    "months": join_parts("-", "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec", "21 22 23 24") * 2,
}


@pytest.mark.parametrize("key", TEXT_COLUMNS)
@pytest.mark.parametrize("dtype", [None, "category"])
def test_meaningful_strings_are_text(key, dtype):
    assert infer_kind(TEXT_COLUMNS[key], dtype=dtype) == "text"


@pytest.mark.parametrize("key", CATEGORICAL_COLUMNS)
def test_codes_and_low_cardinality_strings_are_categorical(key):
    assert infer_kind(CATEGORICAL_COLUMNS[key]) == "categorical"


@pytest.mark.parametrize(
    "name", ["name", "CustomerName", "full_name", "customer", "reviewer_name", "account owner", "created_by"]
)
def test_personal_names_are_not_text(name):
    assert infer_kind(PERSONAL_NAMES, name) == "categorical"


def test_phrases_under_a_role_header_are_text():
    assert infer_kind(SENTENCES, "customer") == infer_kind(JOB_TITLES, "customer_job") == "text"


def test_name_column_of_products_is_text():
    assert (
        infer_kind(join_parts(" ", "Red Blue Gray", "Oak Pine Steel", "Desk Bed Lamp Stool Box"), "name")
        == "text"
    )


def test_abbreviated_unit_is_numeric():
    features = build_features(pd.DataFrame({"mileage": [f"{n},500 mi." for n in range(1, 60)]}))
    assert (features.columns[0].unit, features.values[1, 0]) == ("mi", 2500)
