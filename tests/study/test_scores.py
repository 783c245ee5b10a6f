"""The metrics against scikit-learn, and the intervals and tests against SciPy."""

import itertools

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from rbfkit.study.statistics import (
    apply_holm_correction,
    compute_corrected_p_value,
    compute_t_interval,
    compute_wilson_interval,
    run_anova,
)
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.multilabel import MultiLabel

WEIGHTS = [None, np.random.default_rng(1).uniform(0.1, 3, 80)]


def compute_scores(task_class, Y, weights, decisions, probabilities):
    return task_class((), ()).compute_scores(
        Y, weights, {"decided": decisions, "probabilities": probabilities}
    )


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("class_count", [2, 4])
def test_multiclass_metrics_match_sklearn(class_count, weights):
    rng = np.random.default_rng(0)
    y = rng.integers(class_count, size=80)
    probabilities = rng.integers(1, 5, (80, class_count)) * 1.0  # with ties
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    y_pred = probabilities.argmax(axis=1)
    one_hot = np.eye(class_count, dtype=bool)
    kwargs = {"sample_weight": weights}
    accuracy = metrics.accuracy_score(y, y_pred, **kwargs)
    classes = range(class_count)
    assert compute_scores(Multiclass, one_hot[y], weights, one_hot[y_pred], probabilities) == pytest.approx(
        {
            "accuracy": accuracy,
            "subset_accuracy": accuracy,
            "balanced_accuracy": metrics.balanced_accuracy_score(y, y_pred, **kwargs),
            "macro_accuracy": 1 - 2 * (1 - accuracy) / class_count,
            "f1_macro": metrics.f1_score(y, y_pred, average="macro", **kwargs),
            "f1_micro": metrics.f1_score(y, y_pred, average="micro", **kwargs),
            "hamming_loss": metrics.hamming_loss(y, y_pred, **kwargs),
            "log_loss": metrics.log_loss(y, probabilities, **kwargs),
            "brier": sum(metrics.brier_score_loss(y == c, probabilities[:, c], **kwargs) for c in classes)
            / 2,
            "roc_auc": np.mean(
                [metrics.roc_auc_score(y == c, probabilities[:, c], **kwargs) for c in classes]
            ),
            "mcc": metrics.matthews_corrcoef(y, y_pred, **kwargs),
            "average_precision": metrics.average_precision_score(one_hot[y], probabilities, **kwargs),
        }
    )


@pytest.mark.parametrize("weights", WEIGHTS)
def test_multilabel_metrics_match_sklearn(weights):
    rng = np.random.default_rng(0)
    Y = rng.random((80, 3)) < 0.3
    probabilities = rng.integers(1, 10, (80, 3)) / 10
    kwargs = {"sample_weight": weights}
    Y_pred = probabilities > 0.6

    def average_over_labels(metric, outputs):
        return np.mean([metric(*pair, **kwargs) for pair in zip(Y.T, outputs.T, strict=True)])

    assert compute_scores(MultiLabel, Y, weights, Y_pred, probabilities) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(Y, Y_pred, **kwargs),
            "subset_accuracy": metrics.accuracy_score(Y, Y_pred, **kwargs),
            "balanced_accuracy": average_over_labels(metrics.balanced_accuracy_score, Y_pred),
            "macro_accuracy": average_over_labels(metrics.accuracy_score, Y_pred),
            "f1_macro": metrics.f1_score(Y, Y_pred, average="macro", **kwargs),
            "f1_micro": metrics.f1_score(Y, Y_pred, average="micro", **kwargs),
            "hamming_loss": metrics.hamming_loss(Y, Y_pred, **kwargs),
            "log_loss": average_over_labels(metrics.log_loss, probabilities),
            "brier": average_over_labels(metrics.brier_score_loss, probabilities),
            "roc_auc": metrics.roc_auc_score(Y, probabilities, **kwargs),
            "mcc": average_over_labels(metrics.matthews_corrcoef, Y_pred),
            "average_precision": metrics.average_precision_score(Y, probabilities, **kwargs),
        }
    )


def test_metrics_handle_class_absent_from_fold():
    one_hot = np.eye(4, dtype=bool)
    y, y_pred = [0, 0, 1, 1], [0, 2, 1, 1]  # class 2 is only predicted, and class 3 never occurs
    scores = compute_scores(Multiclass, one_hot[y], None, one_hot[y_pred], one_hot[y_pred] * 0.6 + 0.1)
    assert scores["balanced_accuracy"] == pytest.approx((1 / 2 + 1) / 2)
    assert scores["f1_macro"] == pytest.approx(metrics.f1_score(y, y_pred, average="macro"))
    assert scores["roc_auc"] == pytest.approx((3 / 4 + 1) / 2)
    single_class_scores = compute_scores(
        Multiclass, one_hot[[0, 0]], None, one_hot[[0, 1]], np.full((2, 4), 0.25)
    )
    assert [name for name in single_class_scores if single_class_scores[name] is None] == ["roc_auc"]


def test_corrected_interval_and_p_value_use_inflated_standard_error():
    scores = np.random.default_rng(0).normal(0.02, 0.03, 15)
    standard_error = stats.sem(scores) * np.sqrt(1 + 15 * 0.25)
    assert compute_t_interval(scores, 0.25) == pytest.approx(
        stats.t.interval(0.95, 14, scores.mean(), standard_error)
    )
    assert compute_corrected_p_value(scores, 0.25) == pytest.approx(
        2 * stats.t.sf(abs(scores.mean()) / standard_error, 14)
    )
    assert compute_corrected_p_value(scores, 0) == pytest.approx(stats.ttest_1samp(scores, 0).pvalue)
    assert compute_corrected_p_value(np.zeros(5), 0.25) == 1


@pytest.mark.parametrize("correct_count", [0, 30, 47])
def test_wilson_interval_matches_scipy(correct_count):
    expected = stats.binomtest(correct_count, 47).proportion_ci(method="wilson")
    assert compute_wilson_interval(correct_count / 47, 47) == pytest.approx(tuple(expected))


def test_holm_correction_matches_known_values():
    assert apply_holm_correction([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx(
        [0.09, 0.04, 0.09, 0.025, 0.9]
    )
    assert apply_holm_correction([0.6, 0.7]).tolist() == [1, 1]


def test_anova_and_tukey_match_scipy():
    samples = np.random.default_rng(0).normal(size=(3, 8)) + np.arange(3)[:, None]
    F, p_value, tukey_p_values = run_anova(samples)
    assert (F, p_value) == pytest.approx(tuple(stats.f_oneway(*samples)))
    assert tukey_p_values == pytest.approx(stats.tukey_hsd(*samples).pvalue[np.triu_indices(3, 1)])


def test_tukey_approximation_for_many_pairs_matches_scipy():
    samples = np.random.default_rng(0).normal(size=(12, 5)) + np.arange(12)[:, None] / 4
    differences = [abs(a - b) for a, b in itertools.combinations(samples.mean(axis=1), 2)][:11]
    q = differences / np.sqrt(samples.var(axis=1, ddof=1).mean() / 5)
    assert run_anova(samples)[2][:11] == pytest.approx(stats.studentized_range.sf(q, 12, 48), rel=0.02)


def test_tied_methods_have_p_value_one():
    F, p_value, tukey_p_values = run_anova(np.ones((3, 5)))
    assert (F, p_value, tukey_p_values.tolist()) == (None, 1, [1, 1, 1])
