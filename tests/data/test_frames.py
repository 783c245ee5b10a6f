import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from rbfkit.data.features import UNSEEN_CODE, Column
from rbfkit.data.frames import build_features
from rbfkit.dataset.estimator_inputs import read_class_targets
from rbfkit.errors import RbfkitError
from rbfkit.tasks.multiclass import Multiclass


def test_float_array_is_not_copied_and_other_arrays_are_converted():
    X = np.eye(2)
    assert build_features(X).values is X
    assert build_features([[1, 2]]).columns == (Column("x0"), Column("x1"))
    values = build_features(sparse.coo_matrix(np.eye(2, dtype=int))).values
    assert isinstance(values, sparse.csr_array) and values.dtype == np.float64


def test_every_pandas_dtype_is_encoded():
    frame = pd.DataFrame(
        {
            "id": pd.array([1, None, 3], "Int64"),
            "text": ["b", None, "a"],
            "digits": ["1.5", "NA", "2"],
            "code": pd.Categorical([2, 10, None]),
            "on": pd.array([True, None, False], "boolean"),
            "mixed": [2, "more", 2.0],
            "bin": pd.cut([1, 5, 1], [0, 2, 9]),
            "thin": pd.arrays.SparseArray([0, 0, 2.5], fill_value=0),
        }
    )
    features = build_features(frame)
    nan = np.nan
    categories = [None, ("a", "b"), None, ("10", "2"), ("false", "true"), ("2", "more"), ("(0, 2]", "(2, 9]")]
    assert [column.categories for column in features.columns] == [*categories, None]
    expected = [[1, 1, 1.5, 1, 1, 0, 0, 0], [nan, nan, nan, 0, nan, 1, 1, 0], [3, 0, 2, nan, 0, 0, 0, 2.5]]
    np.testing.assert_array_equal(features.values, expected)
    for X in (frame.iloc[:, ::-1].assign(extra=1), frame.to_numpy()):
        np.testing.assert_array_equal(build_features(X, features.columns).values, expected)


@pytest.mark.parametrize("values", [[2, 7], [2.0, 7.0], ["2", "7"], ["2.0", "x"], pd.Categorical([2, 7])])
def test_category_code_is_independent_of_dtype(values):
    columns = [Column("doors", ("1", "2", "more"))]
    frame = pd.DataFrame({"doors": values})
    for X in (frame, frame.to_numpy()):
        assert build_features(X, columns).values.tolist() == [[1], [UNSEEN_CODE]]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, np.inf]], "row 0, column 'x1'"),
        (sparse.csr_array([[0, -np.inf]]), "row 0, column 'x1'"),
        (pd.DataFrame({"a": [1, np.inf]}), "row 1, column 'a'"),
        ([1, 2], "Reshape"),
        ([[1], [1, 2]], "inhomogeneous"),
        (np.empty((0, 2)), "0 sample"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "both named 'a'"),
    ],
)
def test_invalid_features_raise(X, message):
    with pytest.raises(RbfkitError, match=message):
        build_features(X)


def test_classes_keep_their_type():
    task, Y = read_class_targets(pd.Series([10, 9, 10], name="grade"))
    assert task == Multiclass(("grade",), (9, 10)) and type(task.classes[0]) is int
    assert Y.tolist() == [[False, True], [True, False], [False, True]]
    assert read_class_targets(["b", "a"])[0].classes == ("a", "b")


def test_indicator_matrix_gives_multilabel_task():
    for y, names in [(pd.DataFrame({"p": [1, 0], "q": [False, True]}), ("p", "q")), (sparse.eye(2), (0, 1))]:
        task, Y = read_class_targets(y)
        assert task.name == "multi-label" and task.classes == names
        assert Y.tolist() == [[True, False], [False, True]]


@pytest.mark.parametrize("y", [[], [1, np.nan], ["a", None], ["a", 1], [[0, 2], [1, 1]]])
def test_invalid_targets_raise(y):
    with pytest.raises(RbfkitError):
        read_class_targets(y)
