"""The results of `compare`: a score for each method, a significance test for each pair, and a verdict."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rbfkit.formatting import format_score
from rbfkit.numerics.arrays import Array
from rbfkit.search.space import Options
from rbfkit.study.fold_evaluation import FoldResult
from rbfkit.study.plan import Plan
from rbfkit.study.records import AnovaRecord, ComparisonSummary, ConfigurationRecord, PairRecord
from rbfkit.study.score_aggregation import (
    average_target_scores,
    compute_paired_p_value,
    summarize_all_metrics,
)
from rbfkit.study.shared_fields import build_shared_fields, build_trial_table
from rbfkit.study.statistics import SIGNIFICANCE_LEVEL, apply_holm_correction, run_anova
from rbfkit.tasks.base import Scores
from rbfkit.tasks.metrics import METRICS

MAX_LISTED_METHODS = 3


@dataclass(frozen=True)
class ComparisonOutcome:
    """The inputs of the output files and the report of `compare`."""

    plan: Plan
    summary: ComparisonSummary
    trials: pd.DataFrame
    row_errors: dict[str, Array]  # by method name, for the held-out rows of the first repeat


def summarize_comparison(plan: Plan, results: Sequence[FoldResult]) -> ComparisonOutcome:
    common = build_shared_fields(plan, results)
    by_configuration = zip(*(result.configurations for result in results), strict=True)
    configurations = [
        _build_method_record(
            plan,
            [fold.scores for fold in folds],
            name=configuration.name,
            labels=configuration.labels,
            hidden_nodes=np.mean([fold.hidden_nodes for fold in folds]),
            features=np.mean([fold.features for fold in folds]),
        )
        for configuration, folds in zip(plan.configurations, by_configuration, strict=True)
    ]
    baselines = [
        _build_method_record(plan, [result.baselines[name] for result in results], name=name, labels={})
        for name in common["baselines"]
    ]
    methods = select_tested_methods(configurations, baselines)
    F, p, p_tukey = run_anova(np.array([_compute_anova_samples(plan, method.scores) for method in methods]))
    method_pairs = list(itertools.combinations(methods, 2))
    p_corrected = [compute_paired_p_value(plan, a.scores, b.scores) for a, b in method_pairs]
    p_holm = apply_holm_correction(p_corrected)
    pairs = [
        PairRecord(
            first=first.name,
            second=second.name,
            difference=first.score.mean - second.score.mean,
            p_tukey=p_tukey[index],
            p_corrected=p_corrected[index],
            p_holm=p_holm[index],
            different=bool(p_holm[index] < SIGNIFICANCE_LEVEL),
        )
        for index, (first, second) in enumerate(method_pairs)
    ]
    nodes = (node for item in plan.configurations for node in item.search_config.space.walk())
    summary = ComparisonSummary(
        **common,
        verdict=_format_verdict(plan, methods, pairs),
        cells=configurations,
        baseline_cells=baselines,
        anova=AnovaRecord(f=F, p=p),
        pairs=pairs,
        choices=sorted({node.name for node in nodes if isinstance(node, Options)}),
    )
    return ComparisonOutcome(
        plan, summary, build_trial_table(plan, results), _collect_row_errors(plan, results)
    )


def _collect_row_errors(plan: Plan, results: Sequence[FoldResult]) -> dict[str, Array]:
    """Return the row errors by method name. A method whose checkpoints lack them is omitted."""
    folds = [result.arrays for fold, result in zip(plan.folds, results, strict=True) if fold.repeat == 0]
    keys = {item.name: item.key for item in plan.configurations} | plan.baseline_keys
    return {
        name: np.concatenate([arrays[key] for arrays in folds])
        for name, key in keys.items()
        if all(key in arrays for arrays in folds)
    }


def select_tested_methods(
    configurations: Sequence[ConfigurationRecord], baselines: Sequence[ConfigurationRecord]
) -> list[ConfigurationRecord]:
    """Return all methods except the dummy, which is the first baseline and is reported only for reference."""
    return [*configurations, *baselines[1:]]


def _compute_anova_samples(plan: Plan, fold_scores: Sequence[float | None]) -> Array:
    """Return each repeat's mean, as in the k-harmonic means paper, or the fold scores of a single repeat."""
    scores = np.array(fold_scores, float)
    if plan.repeat_count > 1:
        scores = pd.DataFrame(scores.reshape(plan.repeat_count, -1)).mean(axis=1).to_numpy()
    return np.asarray(np.where(np.isnan(scores), np.nanmean(scores), scores))


def _build_method_record(plan: Plan, folds: Sequence[Scores], **fields: Any) -> ConfigurationRecord:
    metrics = summarize_all_metrics(plan, folds)
    scores = [fold[plan.metric] for fold in folds]
    defined = np.array([score for score in scores if score is not None])
    samples = _compute_anova_samples(plan, scores)
    return ConfigurationRecord(
        score=metrics[plan.metric],
        std=float(defined.std(ddof=1)) if len(defined) > 1 else 0.0,
        std_of_repeats=float(samples.std(ddof=1)) if plan.repeat_count > 1 else None,
        scores=scores,
        metrics={name: score.mean for name, score in metrics.items()},
        by_target=average_target_scores(plan, folds),
        **fields,
    )


def find_pairs(name: str, pairs: Sequence[PairRecord]) -> dict[str, PairRecord]:
    """Return the pairs that include the method `name`, keyed by the other method's name."""
    return {p.second if p.first == name else p.first: p for p in pairs if name in (p.first, p.second)}


def _format_verdict(plan: Plan, methods: Sequence[ConfigurationRecord], pairs: Sequence[PairRecord]) -> str:
    best = min(methods, key=lambda method: METRICS[plan.metric].to_loss(method.score.mean))
    scope = " over the targets" if best.by_target else ""
    prefix = f"{best.name} has the best mean {plan.metric}{scope}, {format_score(best.score.mean)}"
    if plan.dataset.is_test is not None:
        return f"{prefix}. One test set allows no test of the differences: use outer folds for that."
    best_pairs = find_pairs(best.name, pairs)
    worse = [name for name, pair in best_pairs.items() if pair.different]
    tied = [name for name, pair in best_pairs.items() if not pair.different]
    return format_significance(prefix, worse, tied, "corrected resampled t-test")


def format_significance(prefix: str, worse: Sequence[str], tied: Sequence[str], test_name: str) -> str:
    """Complete a verdict from the methods that are significantly `worse` than the best, and the `tied`."""
    test = f"({test_name} with Holm's adjustment, at {SIGNIFICANCE_LEVEL:.0%})"
    if not worse:
        return f"{prefix}, but it is not significantly better than any other {test}."
    if not tied:
        return f"{prefix}, and it is significantly better than every other {test}."
    worse_names, tied_names = format_method_names(worse), format_method_names(tied)
    return f"{prefix}. It is significantly better than {worse_names}, but not than {tied_names} {test}."


def format_method_names(names: Sequence[str], plural_noun: str = "others", separator: str = "; ") -> str:
    return separator.join(names) if len(names) <= MAX_LISTED_METHODS else f"{len(names)} {plural_noun}"
