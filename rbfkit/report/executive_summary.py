"""The first paragraphs of the report, in nontechnical language."""

from collections.abc import Iterator

import numpy as np

from rbfkit.formatting import format_rounded, format_score
from rbfkit.report.methods_section import format_metric
from rbfkit.report.residual_sections import select_plotted_targets
from rbfkit.study.baselines import BASELINE_DESCRIPTIONS, get_dummy_name
from rbfkit.study.diagnostics import ClassDiagnostics, Residuals
from rbfkit.study.records import Summary
from rbfkit.study.score_checks import find_informative_baselines
from rbfkit.study.statistics import SIGNIFICANCE_LEVEL
from rbfkit.study.summary import OptimizeOutcome
from rbfkit.tasks.metrics import METRICS

MAX_TARGETS = 3  # that the summary describes


def build_executive_summary(outcome: OptimizeOutcome) -> list[str]:
    """Return a paragraph on the model's errors, and one that compares it with the baselines."""
    if isinstance(outcome.diagnostics, Residuals):
        errors = _describe_regression_errors(outcome.diagnostics, outcome)
    else:
        errors = _describe_class_errors(outcome.diagnostics, outcome.summary)
    return [" ".join(errors), " ".join(_describe_baseline_scores(outcome))]


def _describe_class_errors(diagnostics: ClassDiagnostics, summary: Summary) -> Iterator[str]:
    scores = [item for item in diagnostics.class_scores if item.recall is not None]
    scores.sort(key=lambda item: item.recall or 0)
    if (positive := diagnostics.positive) and diagnostics.curves:
        (curve,), recall = diagnostics.curves, positive.recall or 0
        false_positive_rate = curve.operating_point[1] / curve.false_positives[-1]
        yield (
            f"On rows that it had not seen, the model catches {recall:.0%} of those that are “{curve.name}”, "
            f"and misses {1 - recall:.0%}. It wrongly flags {false_positive_rate:.0%} of the others."
        )
        if positive.precision is not None:
            yield f"When it says “{curve.name}”, it is right {positive.precision:.0%} of the time."
    elif scores:
        if summary.data.multilabel:
            accuracy = f"{1 - summary.metrics['hamming_loss'].mean:.1%} of the labels right, on or off"
        else:
            accuracy = f"{summary.metrics['accuracy'].mean:.1%} right"
        yield f"On rows that it had not seen, the model gets {accuracy}."
        worst, best = scores[0], scores[-1]
        if worst.recall != best.recall:
            yield f"It does best on “{best.name}” ({best.recall:.0%} of its rows are caught),"
            yield f"and worst on “{worst.name}” ({worst.recall:.0%})."
    if (cost := summary.metrics.get("cost")) and summary.metric != "cost":
        yield f"Its decisions cost {cost.mean:.3g} a row."


def _describe_regression_errors(residuals: Residuals, outcome: OptimizeOutcome) -> Iterator[str]:
    summary, absolute_errors = outcome.summary, np.abs(residuals.y_true - residuals.y_pred)
    subject = "On rows that it had not seen, the model"
    for index in select_plotted_targets(outcome.plan.dataset)[:MAX_TARGETS]:
        errors = absolute_errors[~np.isnan(absolute_errors[:, index]), index]
        if not len(errors):
            continue
        median, p90 = map(format_rounded, np.quantile(errors, [0.5, 0.9]))
        yield (
            f"{subject} predicts {residuals.target_names[index]} to within {median} half of the time, "
            f"and is off by more than {p90} one time in ten."
        )
        subject = "It"
        if summary.by_target and (r2 := summary.by_target[index].metrics["r2"]) is not None:
            yield f"It explains {f'{r2:.1%}' if r2 > 0 else 'none'} of that target's variance."
    if not summary.by_target and (score := summary.metrics.get("r2")) and score.mean > 0:
        yield f"It explains {score.mean:.1%} of the variance."


def _describe_baseline_scores(outcome: OptimizeOutcome) -> Iterator[str]:
    summary = outcome.summary
    to_loss, dummy_name = METRICS[summary.metric].to_loss, get_dummy_name(outcome.plan.dataset.task)
    subject = f"Averaged over the {len(summary.by_target):,} targets, its" if summary.by_target else "Its"
    yield f"{subject} {format_metric(summary.metric)} is {format_score(summary.score.mean)}."
    names = find_informative_baselines(summary.metric, summary.baselines, dummy_name)
    for name in names or list(summary.baselines)[:1]:  # the dummy is first
        score = summary.baselines[name].mean
        if to_loss(score) == to_loss(summary.score.mean):
            verdict = "the same"
        else:
            verdict = "better" if to_loss(score) < to_loss(summary.score.mean) else "worse"
            if (p_value := summary.baseline_p.get(name)) is not None:
                verdict += ", beyond chance" if p_value < SIGNIFICANCE_LEVEL else ", but within chance"
        yield f"{_format_baseline_name(name, dummy_name)} has {format_score(score)}: {verdict}."


def _format_baseline_name(name: str, dummy_name: str) -> str:
    if name == dummy_name:
        return "Ignoring the columns"
    if name in ("boosting", "knn"):  # these descriptions take no article
        return BASELINE_DESCRIPTIONS[name].capitalize()
    return f"A {BASELINE_DESCRIPTIONS[name]}" if name in BASELINE_DESCRIPTIONS else name
