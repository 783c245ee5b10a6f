"""Each variant of a data file gives the same result as the clean file, or a specific error."""

import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from helpers.interfaces import BASE_STUDY, capture_warnings
from helpers.studies import make_blobs, run_command, run_expecting_error
from sklearn.datasets import dump_svmlight_file

import rbfkit
from rbfkit.data.readers.sources import read_table
from rbfkit.dataset.load import load_dataset
from rbfkit.dataset.spec import DataSpec

FRAME = make_blobs(gap=4)
NEW_ROWS = FRAME.drop(columns="y").head(6)


@pytest.fixture(autouse=True)
def network_file(tmp_path):
    (tmp_path / "network.yaml").write_text("hidden_nodes: 6")


def write_file(name, content):
    if isinstance(content, pd.DataFrame):
        (content.to_excel if name.endswith(".xlsx") else content.to_csv)(name, index=False)
    else:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def run_fit(name, *flags, target="y"):
    """Run `rbfkit fit` on the file `name` and return its stderr."""
    target_flags = ["--target", target] if target else []
    return run_command("fit", "network.yaml", name, *target_flags, "--out", "model.rbf", *flags).stderr


def run_predict(name, *flags):
    """Run `rbfkit predict` on the file `name` and return its predictions and stderr."""
    result = run_command("predict", "model.rbf", name, *flags)
    return pd.read_csv(io.StringIO(result.stdout)), result.stderr


def run_optimize(name, target="y", **data_options):
    """Return the result of `rbfkit.optimize` on the file `name`, and the text of its warnings."""
    return capture_warnings(
        rbfkit.optimize, BASE_STUDY | {"data": {"path": name, "target": target, **data_options}}, jobs=1
    )


def assert_rejected(name, message, target="y", **data_options):
    """Assert that both `rbfkit fit` and `rbfkit.optimize` reject the file `name` with `message`."""
    flags = [part for key, value in data_options.items() for part in (f"--{key}", value)]
    assert message in run_expecting_error(
        "fit", "network.yaml", name, "--target", target, "--out", "no.rbf", *flags
    )
    with pytest.raises(rbfkit.RbfkitError, match=message):
        run_optimize(name, target, **data_options)


def load_categories(name, target="y", **data_options):
    features = load_dataset(DataSpec(path=name, target=target, **data_options)).features
    return {column.name: column.categories for column in features.columns}


@pytest.mark.parametrize("index", [None, "sample"])
def test_parquet_index_is_excluded(index):
    noise_frame = make_blobs(300, classes=2, gap=0).sort_values("y", ignore_index=True)
    noise_frame.sample(120, random_state=0).rename_axis(index).to_parquet("t.parquet")
    result, warning_text = run_optimize("t.parquet")
    assert result.score.mean < 0.7
    assert "pandas index" in warning_text and "pandas index" in run_fit("t.parquet")
    name = index or "__index_level_0__"
    assert name in load_categories("t.parquet", keep=name)


def test_keep_restores_parquet_range_index():
    FRAME.rename_axis("step").iloc[10::2].to_parquet("t.parquet")
    dataset = load_dataset(DataSpec(path="t.parquet", target="y", keep="step"))
    assert dataset.features.values[:, -1].tolist() == list(range(10, 60, 2))


def test_parquet_integer_categories_stay_categorical():
    FRAME.assign(zone=pd.Categorical([10, 20, 30, None] * 15)).to_parquet("t.parquet")
    assert load_categories("t.parquet")["zone"] == ("10", "20", "30")


@pytest.mark.parametrize("name", ["new.csv", "new.xlsx"])
def test_blank_rows_are_skipped_but_keep_row_numbering(name):
    run_fit(write_file("t.csv", FRAME))
    expected, _ = run_predict(write_file("clean.csv", NEW_ROWS))
    with_blank_rows = NEW_ROWS.copy()
    with_blank_rows.iloc[[1, 3]] = np.nan
    predictions, stderr = run_predict(write_file(name, with_blank_rows))
    pd.testing.assert_frame_equal(predictions, expected.drop([1, 3]).reset_index(drop=True))
    assert stderr.count("2 blank rows") == 1


def test_multiline_record_counts_as_one_row():
    path = Path(write_file("t.csv", 'x,y\r\r\n1,"a\nb"\r\r\n\r\r\n2,c\r\r\n,\r\r\n'))
    assert read_table(path, ["y"], ["y"]).row_indices.tolist() == [0, 2]


SITES = NEW_ROWS.set_axis([f"site {letter}" for letter in "abcdef"])
FOOTERS = {
    "Total": SITES.sum().to_frame("Total").T,
    "Grand total": SITES.sum().round(2).to_frame("Grand Total:").T,
    "Average": SITES.mean().round(3).to_frame("Average").T,
    "statistics": SITES.agg(["mean", "std", "min", "max"]),
    "sums alone": SITES.sum().to_frame("").T,
    "an unknown word": SITES.sum().to_frame("Yhteensä").T,
    "source": pd.DataFrame(index=["Source: the survey"]),
    "notes": pd.DataFrame(index=["", "Notes:", "provisional"]),
    "a sentence": pd.DataFrame(index=["All figures are provisional until May"]),
}


@pytest.mark.parametrize("name", ["new.csv", "new.xlsx"])
@pytest.mark.parametrize("footer", FOOTERS)
def test_footer_is_excluded_from_prediction(name, footer):
    run_fit(write_file("t.csv", FRAME))
    expected, _ = run_predict(write_file("clean.csv", NEW_ROWS))
    predictions, stderr = run_predict(
        write_file(name, pd.concat([SITES, FOOTERS[footer]]).rename_axis("site").reset_index())
    )
    pd.testing.assert_frame_equal(predictions, expected)
    assert "below the table" in stderr


@pytest.mark.parametrize("footer", ["Total,1,2,3,4", "Source: a survey,,,,", "Source: a survey, 2024"])
def test_footer_is_excluded_from_training(footer):
    result, warning_text = run_optimize(write_file("t.csv", FRAME.to_csv(index=False) + footer))
    assert result.score.mean == run_optimize(write_file("clean.csv", FRAME))[0].score.mean
    assert "below the table" in warning_text and "line 62" in warning_text


@pytest.mark.parametrize(
    "text",
    [
        "grade,x\nGood,1\nPoor,3\nAverage,2",
        "grade,x,z\nAverage,1,1\nGood,2,2\nPoor,3,3\nAverage,2,2",
        "name,x,z\nAnn,1.5,7\nBob,2.5,8\nEve,3.5,2\nMax,2,4",
        "firm,x,z\nShell,5,7\nBP,3,8\nEni,2,2\nTotal,4,6",
        "town,x,z\nOslo,1,2\nRome,3,4\nBad Ems,,",
        "x,z\n1,1\n2,2\n3,3",
        "x,z\n1,-1\n-1,1\n1,1\n1,1",
        "x,z\n0,0\n0,0\n0,0\n0,0",
        "x,z,y\n1,1,a\n2,2,b\n3,3,a\n6,6,b",
        "x,z,y\n1.5,1,a\n2.5,2,b\n3.5,,",
    ],
)
def test_last_data_row_is_not_detected_as_footer(text):
    table = read_table(Path(write_file("t.csv", text)), ["x"], ())
    assert len(table) == text.count("\n")
    expected_levels = ["warning"] if "Total" in text else []
    assert [finding.level for finding in table.findings] == expected_levels


def test_merged_cell_value_fills_each_row():
    frame = FRAME.assign(site=np.repeat(["north", "south", "west"], 20))
    frame.set_index(["site", "y"]).to_excel("merged.xlsx")
    run_fit(write_file("t.csv", frame))
    pd.testing.assert_frame_equal(run_predict("merged.xlsx")[0], run_predict("t.csv")[0])


def test_merged_title_header_and_note_cells_are_parsed():
    workbook = openpyxl.Workbook()
    rows = [["Title"], ["y", "size"], [None, "w", "h"], ["a", 1], [None, 2, 3], ["b", 4, 5], ["Note: none"]]
    for row in rows:
        workbook.active.append(row)
    for cell_range in ("A1:C1", "A2:A3", "B2:C2", "A4:A5", "B4:C4", "A7:C7"):
        workbook.active.merge_cells(cell_range)
    workbook.save("t.xlsx")
    table = read_table(Path("t.xlsx"), ["y"], ())
    actual = {name: values.to_pylist() for name, values in table.columns.items()}
    assert actual == {"y": ["a", "a", "b"], "w": [1, 2, 4], "h": [1, 3, 5]}


def write_formula_workbook(is_computed):
    with xlsxwriter.Workbook("t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["x", "twice", "y"])
        for row in range(1, 31):
            sheet.write_row(row, 0, [row % 7, None, "ab"[row % 2]])
            sheet.write_formula(row, 1, f"=2*A{row + 1}", None, 2 * (row % 7) * is_computed)
        sheet.write_row(31, 0, ["=SUM(A2:A31)", "Total"])
    return "t.xlsx"


def test_uncomputed_formulas_are_rejected():
    assert_rejected(
        write_formula_workbook(is_computed=False), "formulas without saved values, the first in B2"
    )
    assert list(load_categories(write_formula_workbook(is_computed=True))) == ["x", "twice"]


def test_skipped_sheet_is_reported_and_selectable():
    with pd.ExcelWriter("t.xlsx") as workbook:
        FRAME.to_excel(workbook, sheet_name="2023", index=False)
        FRAME.head(30).to_excel(workbook, sheet_name="2024", index=False)
    for messages in (run_fit("t.xlsx"), run_optimize("t.xlsx")[1]):
        assert "sheet '2023'" in messages and "skipped '2024'" in messages
    predictions, stderr = run_predict("t.xlsx", "--sheet", "2024")
    assert len(predictions) == 30 and "skipped" not in stderr
    assert_rejected("t.xlsx", "no sheet '2025'", sheet="2025")


@pytest.mark.parametrize(
    ("encoding", "town_names"),
    [("cp1251", "да нет мир"), ("cp1250", "Łódź Győr Plzeň"), ("gbk", "北京 上海 广州")],
)
def test_fallback_encoding_is_reported_and_overridable(encoding, town_names):
    towns = town_names.split()
    frame = FRAME.assign(y=towns * 20, town=np.repeat(towns, 20))
    write_file("t.csv", frame.to_csv(index=False).encode(encoding))
    garbled = towns[0].encode(encoding).decode("cp1252")
    for messages in (run_fit("t.csv"), run_optimize("t.csv")[1]):
        assert "Windows-1252" in messages and repr(garbled) in messages and "--encoding" in messages
    assert set(run_optimize("t.csv", encoding=encoding)[0].model.classes_) == set(towns)
    assert towns[0] in run_fit("t.csv", "--encoding", encoding)
    predictions, _ = run_predict("t.csv")
    assert set(predictions.predicted) == set(towns)
    pd.testing.assert_frame_equal(predictions, run_predict(write_file("utf8.csv", frame))[0])


def test_utf8_with_one_row_of_windows_1252_is_read_with_warning():
    header, body = FRAME.assign(town="Köln").to_csv(index=False).split("\n", 1)
    write_file("t.csv", f"{header}\n1,2,3,4,a,Zürich\n".encode("cp1252") + body.encode())
    assert "Windows-1252 (cp1252): line 2 has 'Zürich'" in run_fit("t.csv")


@pytest.mark.parametrize(("encoding", "town"), [("mac_croatian", "Šibenik"), ("big5", "北京あ")])
def test_stored_encoding_is_used_exactly_although_chardet_lacks_it(encoding, town):
    frame = FRAME.assign(town=[town, "other"] * 30)
    run_fit(write_file("t.csv", frame.to_csv(index=False).encode(encoding)), "--encoding", encoding)
    predictions, stderr = run_predict("t.csv")
    assert repr(town) in stderr
    pd.testing.assert_frame_equal(predictions, run_predict(write_file("utf8.csv", frame))[0])


def test_utf32_requires_explicit_encoding():
    write_file("t.csv", FRAME.to_csv(index=False).encode("utf-32"))
    assert_rejected("t.csv", "UTF-32")
    assert load_categories("t.csv", encoding="utf-32") == load_categories(write_file("plain.csv", FRAME))


def test_wrong_encoding_is_rejected():
    write_file("t.csv", FRAME.rename(columns={"y": "класс"}).to_csv(index=False).encode("cp1251"))
    assert_rejected("t.csv", "êëàññ", target="класс")
    assert_rejected("t.csv", "encoding 'cyrilic'", encoding="cyrilic")
    assert_rejected("t.csv", "line 1: the byte 0xEA", encoding="utf-8")
    assert_rejected(write_file("t.csv", "x,y\n1,a\n2,šťastný\n".encode("cp1250")), "line 3: the byte 0x9D")


def write_arff(attribute="numeric", values=range(60), row_suffix=""):
    """Write FRAME as ARFF, with a column `extra` of type `attribute` that contains `values`."""
    header = "".join(f"@attribute x{index} numeric\n" for index in range(4))
    rows = FRAME.assign(extra=list(values)).iloc[:, [0, 1, 2, 3, 5, 4]].to_csv(header=False, index=False)
    text = f"@relation r\n{header}@attribute extra {attribute}\n@attribute y {{a,b,c}}\n@data\n"
    return write_file("t.arff", text + rows.replace("\n", f"{row_suffix}\n"))


def test_arff_dates_are_ordered_by_declared_pattern():
    days = pd.date_range("1999-12-01", periods=60)
    name = write_arff('date "yy-MM-dd"', days.strftime("%y-%m-%d"))
    assert load_dataset(DataSpec(path=name), order_by="extra").time_ranks.tolist() == list(range(60))


def test_only_question_mark_is_missing_in_arff():
    assert load_categories(write_arff("{NA,EU}", ["NA", "EU", "?", "EU"] * 15))["extra"] == ("EU", "NA")
    run_fit("t.arff")
    assert "missing" not in run_predict(write_arff("{NA,EU}", ["NA"] * 60))[1]


@pytest.mark.parametrize("row_suffix", [",", " , ", ",{1}"])
def test_arff_row_accepts_trailing_comma_or_weight(row_suffix):
    run_fit(write_arff())
    expected, _ = run_predict("t.arff")
    pd.testing.assert_frame_equal(run_predict(write_arff(row_suffix=row_suffix))[0], expected)


def test_arff_row_weights_emit_warning():
    assert "gives its rows weights" in run_command("check", write_arff(row_suffix=", {2.5}")).output


HEADERLESS_CONTENTS = {
    "commas": FRAME.to_csv(index=False, header=False),
    "decimal commas": FRAME.to_csv(index=False, header=False, sep=";", decimal=","),
    "commas and spaces": "|a title\n" + FRAME.to_csv(index=False, header=False).replace(",", ", "),
    "aligned": FRAME.to_string(index=False, header=False),
    "uneven tabs": FRAME.to_csv(index=False, header=False, sep="\t").replace("\tb", "\t\tb"),
    "xlsx": None,
}


@pytest.mark.parametrize("variant", HEADERLESS_CONTENTS)
def test_headerless_file_requires_no_header_option(variant):
    run_fit(write_file("clean.csv", FRAME))
    expected, _ = run_predict("clean.csv")
    name = "t.xlsx" if variant == "xlsx" else write_file("t.data", HEADERLESS_CONTENTS[variant])
    FRAME.to_excel("t.xlsx", index=False, header=False)
    for target in ("class", "5", "a"):
        assert_rejected(name, "no header row", target)
    assert "--no-header" in run_expecting_error("predict", "model.rbf", name)
    run_fit(name, "--no-header", target="5")
    pd.testing.assert_frame_equal(run_predict(name, "--no-header")[0], expected)
    assert list(run_optimize(name, "5", header=False)[0].model.feature_names_in_) == list("1234")


@pytest.mark.parametrize(
    ("text", "target"),
    [("5,1,3\n2,2,1\n5,3,3\n", "5"), ("p,x,s\ne,x,y\np,b,s\n", "p"), ("p,x\np,x\np,b\ne,x", "1")],
)
def test_all_integer_or_all_text_data_row_is_not_header(text, target):
    assert_rejected(write_file("t.data", text), "--no-header", target)


@pytest.mark.parametrize("names", ["0,1,2,3,4", "400,410.5,420,430,class", "2024,2023,2022,2021,y"])
def test_numeric_column_names_are_accepted(names):
    *features, target = names.split(",")
    frame = FRAME.assign(y=[0, 1, 2] * 20).set_axis([*features, target], axis=1)
    run_fit(write_file("t.csv", frame), target=target)
    assert len(run_predict(write_file("new.csv", frame[features[::-1]]))[0]) == 60


@pytest.mark.parametrize("index", [False, True])
def test_space_aligned_columns_match_csv(index):
    run_fit(write_file("clean.csv", FRAME))
    expected, _ = run_predict("clean.csv")
    run_fit(write_file("t.txt", FRAME.to_string(index=index)))
    pd.testing.assert_frame_equal(run_predict("t.txt")[0], expected)


def test_libsvm_file_supports_fit_and_predict():
    X, y = FRAME.iloc[:, :4].clip(lower=0).to_numpy(copy=True), np.arange(60) % 3 - 1
    X[:3, 3] = 0
    dump_svmlight_file(X, y, "t.svm", zero_based=False, comment="made for a test")
    assert run_optimize("t.svm", None)[0].score.mean > 0.9
    run_fit("t.svm", target=None)
    full_predictions, _ = run_predict("t.svm")
    assert set(full_predictions.predicted) == {-1, 0, 1}
    dump_svmlight_file(X[:3], y[:3], "new.svm", zero_based=False)
    assert " 4:" not in Path("new.svm").read_text()
    pd.testing.assert_frame_equal(run_predict("new.svm")[0], full_predictions.head(3))
    assert_rejected(
        write_file("bad.svm", "1 1:2\n\n0 1:2,5\n1 2:1\n"), "line 3: this is not valid LIBSVM", "label"
    )


def test_libsvm_multilabel_file_is_parsed():
    dataset = load_dataset(DataSpec(path=write_file("t.svm", "1,3 0:0.5\n 2:1.5\n3 0:2.5 2:1\n")))
    assert dataset.task.classes == ("label_1", "label_3")
    assert dataset.Y.tolist() == [[True, True], [False, False], [False, True]]
    assert dataset.features.values.toarray().tolist() == [[0.5, 0, 0], [0, 0, 1.5], [2.5, 0, 1]]
