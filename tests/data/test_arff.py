import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from rbfkit.data.features import Column
from rbfkit.data.readers.sources import read_table
from rbfkit.dataset.load import read_features
from rbfkit.errors import RbfkitError

DENSE_ARFF = r"""% A comment
@RELATION	'weather'

@ATTRIBUTE	'wind\'s speed'	INTEGER % knots
@attribute sky{'light rain', sun}
@attribute level {3,1,2}
@attribute flag {1,0}
@attribute day DATE "yyyy-MM-dd"
@attribute play {yes,no}
@DATA
1.5,'light rain',3,1,2024-01-01,yes
% Another

?, sun, 1, 0, 2024-01-02, no
7,?,3,0,2024-01-03,?
"""
SPARSE_ARFF = """@relation r
@attribute a {0,1}
@attribute b {0,1}
@attribute c numeric
@attribute d {0,1}
@attribute e {0,1}
@data
{0 1, 2 2.5}
{}
{1 1,2 ?,3 1,4 1}
"""


TAB_SEPARATED_ARFF = DENSE_ARFF.replace(
    "1.5,'light rain',3,1,2024-01-01,", "1.5\t'light rain'\t3 1\t2024-01-01\t"
)
COMMENTED_ARFF = DENSE_ARFF.replace("yes\n", "yes % it's 5%, or so\n").replace("sun}", "sun}% {fog}")


@pytest.mark.parametrize(
    "text", [DENSE_ARFF, TAB_SEPARATED_ARFF, COMMENTED_ARFF], ids=["commas", "tabs", "comments"]
)
def test_dense_file_is_parsed(load, text):
    dataset = load(gzip.compress(text.encode()), "w.arff.gz", target=None)
    assert dataset.features.columns == (
        Column("wind's speed"),
        Column("sky", ("light rain", "sun")),
        Column("level", ("1", "3")),
        Column("flag"),
    )
    np.testing.assert_array_equal(dataset.features.values, [[1.5, 0, 1, 1], [np.nan, 1, 0, 0]])
    assert dataset.name == "w"
    assert dataset.task.classes == ("no", "yes")
    assert dataset.excluded_columns == {"day": "it holds dates"}


@pytest.mark.parametrize(("label_count", "labels"), [(2, ("a", "b")), (-2, ("d", "e"))])
def test_meka_relation_name_selects_labels(load, label_count, labels):
    dataset = load(
        SPARSE_ARFF.replace("@relation r", f"@relation 'r: -C {label_count}'"), "m.arff", target=None
    )
    assert dataset.task.name == "multi-label" and dataset.task.classes == labels


def test_mulan_labels_override_meka_and_features_stay_sparse(load, write):
    write('<labels xmlns="urn:x"><label name="e"><label name="a"/></label></labels>', "m.xml")
    text = SPARSE_ARFF.replace("@relation r", "@relation 'r: -C 2'")
    dataset = load(text, "m-train.arff", target=None, test=write(text, "m-test.arff"))
    assert dataset.task.classes == ("a", "e")
    assert dataset.Y[:3].tolist() == [[True, False], [False, False], [False, True]]
    assert isinstance(dataset.features.values, sparse.csr_array)
    np.testing.assert_array_equal(
        dataset.features.values.toarray(), [[0, 2.5, 0], [0, 0, 0], [1, np.nan, 1]] * 2
    )
    assert read_features(write(text, "n.arff"), dataset.features.columns)[0].values.nnz == 4


def test_non_target_labels_are_excluded(load):
    dataset = load(SPARSE_ARFF.replace("@relation r", "@relation 'r: -C 2'"), "m.arff", target="a")
    assert dataset.excluded_columns == {"b": "it is another label"}


def test_omitted_sparse_value_is_first_nominal_value(load):
    dataset = load("@relation r\n@attribute f {1,0}\n@attribute c {p,q}\n@data\n{}\n{0 0,1 q}\n", target=None)
    assert dataset.features.values.tolist() == [[1], [0]]
    assert dataset.Y.tolist() == [[True, False], [False, True]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.5,", "1.5o,", "line 11: a numeric attribute"),
        ("1.5,", "inf,", "line 11.*infinite"),
        (", sun,", ", fog,", "line 14: a value is not among"),
        ("7,?,", "7,", "line 15: the row must have one value"),
        ("INTEGER", "relational", "line 4: the type must be"),
        ("{3,1,2}", "{" + "v," * 60 + "a b}", "line 6: this is not valid ARFF"),
        ("@attribute flag", "@atribute flag", "line 7: expected"),
        ("level", "flag", "both named 'flag'"),
        ("2024-01-02", "2024-13-02", "line 14: 'day' is not a date of the form yyyy-MM-dd"),
        ("7,?,3,0,2024-01-03,?", "{6 1}", "line 15: the attributes are numbered 0 to 5"),
        ("@DATA", "", "no @data line"),
        ("'weather'", "'w: -C 9'", "leaves no feature"),
    ],
)
def test_malformed_file_raises(load, old, new, message):
    with pytest.raises(RbfkitError, match=message):
        load(DENSE_ARFF.replace(old, new), "w.arff", target=None)


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("", "2001-04-03T12:12:12", "2001-04-03 12:12:12"),
        ("yy-MM-dd", "68-04-03", "1968-04-03"),
        ("dd/MM/yy", "01/02/03", "2003-02-01"),
        ("yyyyMMdd", "20010403", "2001-04-03"),
        ("EEE, d MMM yyyy 'at' h:mm a", "Tue, 3 Apr 2001 at 1:05 PM", "2001-04-03 13:05"),
        ("yyyy-MM-dd'T'HH:mm:ss.SSSZ", "2001-04-03T12:00:00.250+0200", "2001-04-03 10:00:00.25"),
    ],
)
def test_dates_are_parsed_by_declared_pattern(write, pattern, text, expected):
    quoted_pattern = f'"{pattern}"' if pattern else ""
    path = write(f'@relation r\n@attribute t date {quoted_pattern}\n@data\n"{text}"\n?\n', "d.arff")
    assert read_table(path, (), ()).columns["t"].to_pylist() == [pd.Timestamp(expected), None]
