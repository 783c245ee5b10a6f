"""`distill` counts groups, not rows, toward the minimum support of five."""

import numpy as np
import pytest
from helpers.studies import make_blobs, make_study

import rbfkit

FRAME = make_blobs(120).assign(subject=np.arange(120) // 6)
X = FRAME.filter(like="x")


def distill_centers(classifier, table, **options):
    return classifier.set_params(random_state=0).distill(table, 16, **options).centers_


def test_groups_default_to_those_of_fit():
    ungrouped = rbfkit.RBFClassifier({"hidden_nodes": 6}, random_state=0).fit(X, FRAME.y)
    grouped = rbfkit.RBFClassifier({"hidden_nodes": 6}, random_state=0).fit(X, FRAME.y, groups=FRAME.subject)
    expected = distill_centers(grouped, X, groups=FRAME.subject)
    assert np.array_equal(distill_centers(grouped, X), expected)
    assert not np.array_equal(distill_centers(ungrouped, X), expected)
    with pytest.warns(rbfkit.RbfkitWarning, match="Pass `groups`"):
        grouped.distill(X[::-1], 4)
    with pytest.raises(rbfkit.RbfkitError, match="groups has 3"):
        grouped.distill(X, groups=[1, 2, 3])


def test_groups_default_to_the_column_of_a_study():
    classifier = rbfkit.optimize(make_study(data={"groups": "subject"}), FRAME, jobs=1).model
    expected = distill_centers(classifier, X, groups=FRAME.subject)
    assert np.array_equal(distill_centers(classifier, FRAME), expected)
    with pytest.warns(rbfkit.RbfkitWarning, match="Pass `groups`"):
        classifier.distill(X, 4)
