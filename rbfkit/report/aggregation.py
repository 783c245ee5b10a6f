"""Aggregates what the report plots, so that each point has the support that `data.disclosure` requires."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rbfkit.data.disclosure import MIN_SUPPORT, count_support, get_group_codes, has_support
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.distances import order_by_pca_tree
from rbfkit.report.redaction import Redactor
from rbfkit.study.diagnostics import CalibrationCurve, ClassDiagnostics, Residuals, ThresholdCurve
from rbfkit.study.summary import OptimizeOutcome

THRESHOLD_DECIMALS = 3
COVERAGE_BIN_COUNT = 5
BOUND_MANTISSAS = (1, 1.5, 2, 3, 5, 7, 10, 15)  # coarse, so that a bound does not give a row's error


@dataclass(frozen=True)
class ErrorRange:
    """The extent of the absolute errors, which averaging neighbors hides."""

    worst_mean: float  # the mean of the `MIN_SUPPORT` largest, each from another group
    bound: float  # a round number above all of them


def compute_error_range(errors: Array, groups: Array | None) -> ErrorRange | None:
    """Return the range of `errors`, or None if the worst, or the others, would lack support."""
    if not has_support(len(errors), groups) or len(errors) < 2 * MIN_SUPPORT:
        return None
    codes = np.unique(get_group_codes(len(errors), groups), return_inverse=True)[1]
    group_maxima = np.zeros(codes.max() + 1)
    np.maximum.at(group_maxima, codes, np.abs(errors))
    worst = np.sort(group_maxima)[-MIN_SUPPORT:]
    if worst[-1] == 0:
        return ErrorRange(0.0, 0.0)
    exponent = math.floor(math.log10(worst[-1]))
    bounds = (float(f"{mantissa}e{exponent}") for mantissa in BOUND_MANTISSAS)
    return ErrorRange(float(worst.mean()), next(bound for bound in bounds if bound > worst[-1]))


def average_neighbors(points: Array, groups: Array | None) -> Array:
    """Return the means, (bins, 2), of nearby points from `MIN_SUPPORT` groups. Each group counts once."""
    group_codes = get_group_codes(len(points), groups)
    order, means = order_by_pca_tree(points, MIN_SUPPORT), []
    for span in _split_into_bins(group_codes[order]):
        rows = order[span]
        _, members, sizes = np.unique(group_codes[rows], return_inverse=True, return_counts=True)
        means.append(np.average(points[rows], axis=0, weights=1 / sizes[members]))
    return np.reshape(means, (-1, 2))


def aggregate_diagnostics(outcome: OptimizeOutcome, redactor: Redactor) -> ClassDiagnostics | Residuals:
    """Return the diagnostics without rare classes' names and curves, small bins and single-row steps."""
    diagnostics = outcome.diagnostics
    if isinstance(diagnostics, Residuals):
        return diagnostics
    get_alias, groups = redactor.get_alias, outcome.held_out_groups
    probabilities = outcome.held_out_prediction["probabilities"]
    curves, cost_curve = [], None
    for curve in diagnostics.curves:
        if curve.name in redactor.aliases:
            continue
        steps = _select_steps(curve, probabilities[:, diagnostics.classes.index(curve.name)], groups)
        thresholds = curve.thresholds[steps].round(THRESHOLD_DECIMALS)
        tp, fp = curve.true_positives[steps], curve.false_positives[steps]
        curves.append(ThresholdCurve(curve.name, thresholds, tp, fp, curve.operating_point))
        if cost_curve := diagnostics.cost_curve:  # only with two classes, which have one curve
            cost_curve = replace(cost_curve, thresholds=thresholds, costs=cost_curve.costs[steps])
    calibration = _drop_small_bins(diagnostics.calibration, len(probabilities), groups)
    if positive := diagnostics.positive:
        subject = calibration.subject.replace(f"“{positive.name}”", f"“{get_alias(positive.name)}”")
        calibration = replace(calibration, subject=subject)
        positive = replace(positive, name=get_alias(positive.name))
    return replace(
        diagnostics,
        classes=list(map(get_alias, diagnostics.classes)),
        class_scores=[replace(item, name=get_alias(item.name)) for item in diagnostics.class_scores],
        top_confusions=[(get_alias(a), get_alias(b), count) for a, b, count in diagnostics.top_confusions],
        calibration=calibration,
        positive=positive,
        curves=curves,
        cost_curve=cost_curve,
    )


def compute_coverage_table(
    y_true: Array, interval: Array, weights: Array, groups: Array | None
) -> list[tuple[float, float, int]]:
    """Return the mean width, coverage and row count of each width quintile, or [] if one lacks support."""
    low, high = interval.T
    widths, is_covered = high - low, (low <= y_true) & (y_true <= high)
    bins = np.array_split(np.argsort(widths), min(COVERAGE_BIN_COUNT, len(widths)))
    group_codes = get_group_codes(len(widths), groups)
    if not all(has_support(len(rows), group_codes[rows]) for rows in bins):
        return []
    means = (np.average([widths[rows], is_covered[rows]], axis=1, weights=weights[rows]) for rows in bins)
    return [(width, coverage, len(rows)) for (width, coverage), rows in zip(means, bins, strict=True)]


def _split_into_bins(group_codes: Array) -> Iterator[slice]:
    """Yield consecutive spans that each have `MIN_SUPPORT` groups. A shorter remainder is dropped."""
    start, members = 0, set()
    for stop, group in enumerate(group_codes.tolist(), 1):
        members.add(group)
        if len(members) == MIN_SUPPORT:
            yield slice(start, stop)
            start, members = stop, set()


def _select_steps(curve: ThresholdCurve, probabilities: Array, groups: Array | None) -> Array:
    """Return indices into `curve.thresholds` such that the rows between two of them have support."""
    order = np.argsort(-probabilities, kind="stable")
    row_steps = np.searchsorted(-curve.thresholds, -probabilities[order]).tolist()
    group_codes = get_group_codes(len(order), groups)[order].tolist()
    steps, members = [], set()
    for step, next_step, group in zip(row_steps, [*row_steps[1:], None], group_codes, strict=True):
        members.add(group)
        if step != next_step and len(members) >= MIN_SUPPORT:
            steps.append(step)
            members = set()
    return np.array([*steps[:-1], len(curve.thresholds) - 1])  # the remainder joins the last step


def _drop_small_bins(calibration: CalibrationCurve, row_count: int, groups: Array | None) -> CalibrationCurve:
    """Return `calibration` without the bins that lack support.

    With multi-label data, `calibration.bin_indices` has one entry for each row and label.
    """
    group_codes = np.repeat(get_group_codes(row_count, groups), len(calibration.bin_indices) // row_count)
    support = count_support(calibration.bin_indices, group_codes)
    keep = support[support > 0] >= MIN_SUPPORT
    return replace(
        calibration,
        mean_probabilities=calibration.mean_probabilities[keep],
        observed_frequencies=calibration.observed_frequencies[keep],
        bin_counts=calibration.bin_counts[keep],
    )
