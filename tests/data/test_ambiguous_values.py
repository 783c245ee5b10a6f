"""Values that a reader could misinterpret without raising an error."""

import stat

import numpy as np
import pandas as pd
import pytest

from rbfkit.dataset.load import load_dataset
from rbfkit.dataset.spec import DataSpec
from rbfkit.errors import RbfkitError
from rbfkit.files import write_atomically


@pytest.fixture
def load_csv(tmp_path):
    """A function that loads `text`, or `columns` with an alternating target `y`, from a CSV file."""

    def load_text(text=None, spec=None, **columns):
        if text is None:
            frame = pd.DataFrame(columns)
            text = frame.assign(y=np.resize(["a", "b"], len(frame))).to_csv(index=False)
        (tmp_path / "t.csv").write_text(text, "utf-8")
        return load_dataset(DataSpec(path=tmp_path / "t.csv", target="y", **(spec or {})))

    return load_text


def join_warnings(dataset):
    return " ".join(finding.message for finding in dataset.findings if finding.level == "warning")


def test_comma_separated_lists_do_not_change_decimal_mark_of_other_columns(load_csv):
    decimals = ["6.096", "3.158", "1.500", "2.250"]
    answers = ["1,2", "2,3", "1", "1,3"]
    assert load_csv(w=decimals, z=[0.5, 1.25, 2, 3], answers=answers).features.values[0, 0] == 6.096
    assert "'w' a point is read as a thousands mark" in join_warnings(load_csv(w=decimals, answers=answers))


def test_iso_durations_accept_fractions(load_csv):
    values = ["PT0.5H", "PT1.5H", "PT2.5M", "P1DT2H30M", *(f"PT{n}S" for n in range(12))]
    assert load_csv(t=values * 4).features.values[:5, 0].tolist() == [1800, 5400, 150, 95400, 0]


@pytest.mark.parametrize(
    ("values", "match"),
    [
        ([f"{n}%" if n % 2 else n for n in range(2, 30)], "has no %"),
        ([f"{n} {'Mm'[n % 2]}W" for n in range(30)], "the column's unit"),
        ([f"{n}k" if n % 3 else 900 + n for n in range(30)], "is not in k"),
    ],
)
def test_mixed_magnitudes_are_rejected(load_csv, values, match):
    with pytest.raises(RbfkitError, match=match):
        load_csv(x=values * 2)


@pytest.mark.parametrize(
    "values", [["Market 1", "Market 2", "Decile 3"], [f"{n}{seat}" for n in range(1, 6) for seat in "ABCD"]]
)
def test_alphanumeric_codes_are_categories(load_csv, values):
    assert load_csv(x=values * 3).features.columns[0].categories == tuple(sorted(values))


def test_two_digit_years_have_fixed_century(load_csv):
    dataset = load_csv(spec={"keep": "d"}, d=["25/12/65", "14/02/49", "14/02/2055", "13/01/80"])
    assert pd.to_datetime(dataset.features.values[:, 0], unit="D").year.tolist() == [1965, 2049, 2055, 1980]


def test_header_with_one_missing_name_emits_warning(load_csv):
    assert "one name too few" in join_warnings(load_csv("x,y\n1,5,a\n2,7,b\n3,5,a\n4,7,b\n"))


def test_space_before_quoted_value_is_ignored(load_csv):
    dataset = load_csv('x, town, y\n1.5, "Paris, FR", a\n2.5, "Rome, IT", b\n3.5, "Paris, FR", b\n')
    assert dataset.features.columns[1].categories == ("Paris, FR", "Rome, IT")


def test_oversized_multiline_value_raises(load_csv):
    with pytest.raises(RbfkitError, match="line 3, column 'note': a cell runs on for over the limit of"):
        load_csv('x,note,y\n1.5,short,a\n2.5,"' + "word\n" * 30_000 + '",b\n')


def test_group_ids_ignore_trailing_decimal_zero(load_csv):
    dataset = load_csv(spec={"groups": "g"}, x=[0.5, 1.5, 2.5, 3.5], g=["1", "1.0", "2", "2.0"])
    assert dataset.groups.tolist() == [0, 0, 1, 1]


def test_fold_labels_ignore_trailing_decimal_zero(tmp_path):
    (tmp_path / "t.csv").write_text("x,f,y\n0.5,1,a\n1.5,1.0,b\n2.5,2,a\n3.5,2.0,b\n", "utf-8")
    dataset = load_dataset(DataSpec(path=tmp_path / "t.csv", target="y"), fold_column="f")
    assert dataset.fold_labels.tolist() == ["1", "1", "2", "2"]


def test_atomic_write_preserves_file_mode(tmp_path):
    (tmp_path / "private").touch(0o600)
    write_atomically(tmp_path / "private", "new")
    assert stat.S_IMODE((tmp_path / "private").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("first_value", "expects_warning"), [("03728", True), ("07", False), ("1.050", False)]
)
def test_zero_padded_numbers_emit_warning(load_csv, first_value, expects_warning):
    dataset = load_csv(reading=[first_value, "47845", "13317", "47845"], x=[0.5, 1.5, 2.5, 3.5])
    assert dataset.features.values[0, 0] == float(first_value)
    warnings = [finding.message for finding in dataset.findings if finding.level == "warning"]
    assert any("For codes" in message for message in warnings) == expects_warning
