"""Every serialization of one small table loads as the same dataset, or raises a specific error."""

import datetime
import gzip
import io
import random
import zipfile
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest

from rbfkit.data import limits
from rbfkit.data.features import Column
from rbfkit.dataset.load import load_dataset, read_features
from rbfkit.dataset.spec import DataSpec
from rbfkit.errors import RbfkitError

CLEAN_CSV = "size,cost,town,class\n1.5,1200,Köln,007\n,35,Bad Ems,NA\n-2.25,7,Köln,Größe\n4.0,35,Köln,007\n"
GERMAN_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")
FRAME = pd.read_csv(io.StringIO(CLEAN_CSV), keep_default_na=False, na_values="")
HEADER, BODY = CLEAN_CSV.split("\n", 1)


def build_workbook(*sheets):
    """Return the bytes of an .xlsx file with an empty first sheet, then one sheet per list of rows."""
    workbook = openpyxl.Workbook()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


SHEET_ROWS = [list(FRAME), *FRAME.astype(object).where(FRAME.notna(), None).to_numpy().tolist()]
VARIANTS = {
    "clean": CLEAN_CSV,
    "no last line end": CLEAN_CSV.rstrip(),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "bars": CLEAN_CSV.replace(",", "|"),
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "decimal commas": GERMAN_CSV,
    "thousands points": GERMAN_CSV.replace("1200", "1.200"),
    "thousands spaces": GERMAN_CSV.replace("1200", "1\u202f200"),
    "quoted thousands": CLEAN_CSV.replace("1200", '"1,200"'),
    "quoted decimal commas": CLEAN_CSV.replace("1.5", '"1,5"')
    .replace("-2.25", '"-2,25"')
    .replace("4.0", "4"),
    "currency": CLEAN_CSV.replace("1200", '"$1,200.00"').replace("-2.25", "(2.25)"),
    "percent": CLEAN_CSV.replace("1.5", "150%").replace("-2.25", "-225%").replace("4.0", "400%"),
    "BOM and CRLF": CLEAN_CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN_CSV.replace("\n", "\r"),
    "CR CR LF": CLEAN_CSV.replace("\n", "\r\r\n"),
    "aligned": FRAME.to_string(na_rep="NA", col_space=10),
    "Windows-1252": GERMAN_CSV.encode("cp1252"),
    "UTF-16": CLEAN_CSV.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a BOM": CLEAN_CSV.encode("utf-16-le"),
    "big-endian UTF-16 without a BOM": CLEAN_CSV.encode("utf-16-be"),
    "footer": CLEAN_CSV + "\nSource: the survey\n\x1a",
    "a note beside the table": build_workbook(
        [SHEET_ROWS[0], [*SHEET_ROWS[1], None, "mean", 1.08], *SHEET_ROWS[2:]]
    ),
    "sep line": "sep=;\n" + GERMAN_CSV,
    "titles": 'Survey, 2024\nclass,,,\n\n"two\nlines"\n' + CLEAN_CSV,
    "blank rows": CLEAN_CSV.replace("\n", "\n\n,,,\n  \n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN_CSV.splitlines()),
    "rows end in a comma": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "header ends in a comma": HEADER + ",\n" + BODY,
    "spaces": CLEAN_CSV.replace(",", " , ").replace("Köln ", '"Köln"'),
    "pandas index": FRAME.to_csv(),
    "pandas index after concat": FRAME.set_axis([0, 1, 0, 1]).to_csv(),
    "pandas index saved twice": FRAME.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "R write.csv": FRAME.set_axis(list("1234")).to_csv(quoting=2).replace(',"",', ",NA,"),
    "R write.csv2": FRAME.set_axis(list("1234")).to_csv(sep=";", decimal=",", na_rep="NA"),
    "R write.table": FRAME.set_axis(list("pqrs")).to_csv(sep=" ", na_rep="NA", index_label=False),
    "Weka CSV": CLEAN_CSV.replace("Bad Ems", "'Bad Ems'").replace("\n,", "\n?,"),
    "Parquet": FRAME.set_axis([9, 4, 70, 2]).to_parquet(),
    "xlsx": build_workbook(SHEET_ROWS),
    "xlsx, second sheet": build_workbook(
        [["Read me"]], [["Title"], [], *[[None, *row] for row in SHEET_ROWS]]
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_loads_same_dataset(load, variant):
    dataset = load(VARIANTS[variant])
    assert dataset.features.columns == (Column("size"), Column("cost"), Column("town", ("Bad Ems", "Köln")))
    expected = [[1.5, 1200, 1], [np.nan, 35, 0], [-2.25, 7, 1], [4, 35, 1]]
    np.testing.assert_array_equal(dataset.features.values, expected)
    assert dataset.task.classes == ("007", "Größe", "NA")
    assert dataset.Y.argmax(axis=1).tolist() == [0, 2, 1, 0]
    assert dataset.row_indices.tolist() == ([3, 7, 11, 15] if variant == "blank rows" else [0, 1, 2, 3])


@pytest.mark.parametrize("label", ["é", "µm", "Ñandú", "±5°", "€", "Çà", "ß", "½", "naïve’s"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_single_non_ascii_value_is_decoded(load, label, encoding):
    for row_count in (1, 2, 3000):
        text = "x,class\n" + "1.5,a\n" * row_count + f"2.5,{label}\n"
        assert load(text.encode(encoding)).task.classes == ("a", label)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (CLEAN_CSV + "\n1,2,3,4,5\n", "line 7 has 5 cells where the table has 4"),
        ("x,class\n1.5,3,a\n2.5,4,b\n", "line 2 has 3 cells"),
        (CLEAN_CSV + "1,2\n", "line 6 has 2 cells"),
        (CLEAN_CSV + "1,2\n1,2\n1,2,3,4,5\n", "line 8 has 5 cells"),
        (CLEAN_CSV.replace("size", "size, cm"), "line 2 has 4 cells"),
        ("x y class\n1 2 a\n1 b\n2 a\n", "line 3 has 2 cells"),
        ("x,class\n1,5,a\n1,7,b\n", "line 2 has 3 cells"),
        ("x,class\n1,5,a\n2,7,b\n3.5,b\n", "line 4 has 2 cells"),
        (CLEAN_CSV.replace("Bad Ems", '"Bad\nEms"') + "1,2,3,4,5\n", "line 7 has 5 cells"),
        (CLEAN_CSV.replace("NA", '"NA'), "line 3: a quoted cell does not end"),
        (CLEAN_CSV.replace("Größe", '"Größe'), "line 4: a quoted cell does not end"),
        (CLEAN_CSV.replace("cost", "size"), "line 1: columns 1 and 2 are both named 'size'"),
        (CLEAN_CSV + CLEAN_CSV, "line 6 repeats the header"),
        (CLEAN_CSV.replace("class", "clas"), "no column 'class'.*Did you mean 'clas'"),
        (GERMAN_CSV.replace("class", "clas"), "Did you mean 'clas'"),
        ("x\tclass\n1,234\ta\n987\tb\n", "line 2, column 'x': '1,234' may have a decimal comma"),
        (GERMAN_CSV.replace("4,0", "4.0"), "line 5, column 'size': '4.0' has another decimal mark"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(range(256)), "Save it as"),
        (VARIANTS["gzip"][:-9], "cannot be read as gzip"),
        (VARIANTS["xlsx"][:-99], "cannot be read as an .xlsx workbook"),
        (build_workbook([*SHEET_ROWS, ["=A2*2", 1, "Köln", "007"]]), "formulas without saved values"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "bytes",
)
def test_malformed_file_raises(load, content, message):
    with pytest.raises(RbfkitError, match=message):
        load(content)


def test_short_rows_are_padded_with_missing_values(load, write):
    text = 'class,x,y,z\r\na,1.5,2,\r\n"b\nc",2.5\r\n\r\na,3.5,1\r\na,4.5,2,7\r\na,5.5'
    expected = [[1.5, 2, np.nan], [2.5, np.nan, np.nan], [3.5, 1, np.nan], [4.5, 2, 7], [5.5, np.nan, np.nan]]
    dataset = load(text)
    np.testing.assert_array_equal(dataset.features.values, expected)
    assert "ending in missing values: 3, from line 3" in dataset.findings[0].message
    features, row_indices, _ = read_features(write(text), dataset.features.columns)
    np.testing.assert_array_equal(features.values, expected)
    assert row_indices.tolist() == [0, 1, 3, 4, 5]


def test_data_row_is_not_read_as_header(load):
    with pytest.raises(RbfkitError, match="no header row"):
        load("1.5,7,a\n2.5,2,b\n3.5,1,a\n4.5,3,b\n", target="2")


def test_excel_date_in_numeric_column_raises(load):
    values = [datetime.datetime(2024, 5, 1), *[row + 0.5 for row in range(20)]]
    with pytest.raises(RbfkitError, match=r"row 2, column 'leaf width': '2024-05-01.*not a number"):
        load(build_workbook([["leaf\nwidth", "class"], *zip(values, "abc" * 7, strict=True)]))


def test_missing_file_error_suggests_closest_name(write):
    with pytest.raises(RbfkitError, match=r"Did you mean 'wine\.csv'"):
        load_dataset(DataSpec(path=write("", "wine.csv").with_name("wines.csv")))


def test_floats_are_parsed_exactly(load):
    values = 1e9 + np.random.default_rng(0).random(500) / 1e4
    text = "x;class\n" + "".join(f"{value};{row % 2}\n" for row, value in enumerate(values))
    for variant in (text, text.replace(".", ",")):
        assert load(variant).features.values[:, 0].tolist() == values.tolist()


def test_dataset_name_omits_file_suffixes(load):
    assert load(VARIANTS["gzip"], "my.data.csv.gz").name == "my.data"


def test_size_limits_are_enforced(load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100_000)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("xl/sheet.xml", bytes(200_000))
    repetitive_parquet = pd.DataFrame({"class": ["a" * 1000] * 200}).to_parquet()
    for compressed in (gzip.compress(bytes(200_000)), archive.getvalue(), repetitive_parquet):
        with pytest.raises(RbfkitError, match="limit of 100,000 unpacked bytes"):
            load(compressed)
    monkeypatch.setattr(limits, "MAX_TABLE_VALUES", 10)
    monkeypatch.setattr(limits, "MAX_WORKBOOK_CELLS", 10)
    for variant in ("clean", "xlsx", "Parquet"):
        with pytest.raises(RbfkitError, match="limit of 10 cells"):
            load(VARIANTS[variant])


@pytest.mark.parametrize(
    "variant", ["clean", "decimal commas", "R write.table", "aligned", "xlsx", "Parquet"]
)
def test_corrupted_file_loads_without_infinities_or_raises_rbfkit_error(load, variant):
    rng = random.Random(0)
    content = VARIANTS[variant]
    for _ in range(60):
        corrupted = bytearray(content.encode() if isinstance(content, str) else content)
        for index in rng.choices(range(len(corrupted)), k=3):
            corrupted[index] = rng.choice(b',;"\n\r\t .-e%(\0\xff19')
        with suppress(RbfkitError):
            assert not np.isinf(load(bytes(corrupted)).features.values).any()
