"""The report's methods paragraph. Each sentence is derived from the plan or from the recorded results."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from rbfkit.dataset.task_descriptions import format_output_count
from rbfkit.formatting import format_score
from rbfkit.gp.likelihoods import LIKELIHOODS
from rbfkit.inspection.spec_formatting import format_count, list_members, list_submodels
from rbfkit.inspection.task_formatting import describe_stratification
from rbfkit.search.ranges import format_setting_label
from rbfkit.search.space import collect_leaves
from rbfkit.search.space_parser import iter_boundary_specs
from rbfkit.study.baselines import BASELINE_DESCRIPTIONS, TUNED_BASELINES, describe_dummy
from rbfkit.study.plan import Plan
from rbfkit.study.ranking import MultiDatasetOutcome
from rbfkit.study.records import ComparisonSummary, StudyRecord, Summary
from rbfkit.tasks.metrics import METRICS

MAX_LISTED_VALUES, MAX_LISTED_COLUMNS = 12, 5
STUDENT_ERROR_DESCRIPTION = "its difference from its teacher on synthetic rows"
METRIC_LABELS = {
    "macro_accuracy": "macro-averaged accuracy",
    "f1_macro": "macro-averaged F1",
    "f1_micro": "micro-averaged F1",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "mcc": "Matthews' correlation",
    "cost": "cost per row",
    "brier": "Brier score",
    "roc_auc": "ROC AUC",
    "hamming_loss": "Hamming loss",
}


def format_metric(metric: str) -> str:
    return METRIC_LABELS.get(metric, metric.replace("_", " "))


def describe_validation(plan: Plan) -> str:
    """Return the validation scheme as a noun phrase, such as `nested 5-fold cross-validation`."""
    if plan.dataset.is_test is not None:
        return f"a separate test set of {format_count(len(plan.folds[0].test), 'row')}"
    kind = "cross-validation" if plan.dataset.time_ranks is None else "forward-chaining validation"
    nested = "nested " if plan.trials_per_job else ""
    repeated = f", repeated {plan.repeat_count:,} times" if plan.repeat_count > 1 else ""
    return f"{nested}{len(plan.folds) // plan.repeat_count}-fold {kind}{repeated}"


def describe_optimization(plan: Plan, summary: Summary) -> str:
    """Return the methods paragraph of `optimize`."""
    metric = f"mean {format_metric(plan.metric)}" if len(plan.folds) > 1 else format_metric(plan.metric)
    mean, low, high = map(format_score, (summary.score.mean, summary.score.low, summary.score.high))
    sentences = [
        *_describe_study(plan, summary),
        f"The {metric} was {mean} (95% interval {low} to {high}; {_describe_score_interval(plan)}).",
        *_describe_intervals(plan, summary),
        *_describe_baselines(plan),
        _describe_final_model(plan, summary),
        *_describe_distillation(summary),
    ]
    return " ".join(sentences)


def _describe_final_model(plan: Plan, summary: Summary) -> str:
    networks = [network for _, network in list_members(summary.final.network)]
    kind = f"a weighted average of {len(networks)} networks" if len(networks) > 1 else "a network"
    origin = "from the same search" if plan.trials_per_job else "fitted"
    origin += " on all rows" if plan.dataset.is_test is None else " on the training rows"
    nodes = format_count(summary.final.hidden_nodes, "hidden node")
    if "members" in summary.final.network:
        nodes += " in all"
    details = "; ".join(dict.fromkeys(map(_describe_network, networks)))
    if submodels := list_submodels(summary.final.network):
        kind = f"{len(submodels)} submodels, each fitted separately to the rows that have its targets,"
    if "teacher" in summary.final.network:
        return f"The final model has {nodes}, and was distilled from {kind} {origin} ({details})."
    return f"The final model, {origin}, is {kind} with {nodes} ({details})."


def _describe_distillation(summary: Summary) -> Iterator[str]:
    if (small := summary.small) and not small.is_copy:
        yield f"A network of {format_count(small.hidden_nodes, 'node')} was distilled from it."
        yield "The same was done within each training set, with the size chosen on an inner fold,"
        yield f"and scored {format_score(small.score.mean)}."
        if coverage := small.metrics.get("coverage"):
            scope = " on average" if summary.by_target else ""
            yield f"Its intervals, which add {STUDENT_ERROR_DESCRIPTION}, held {coverage.mean:.1%}{scope}."


def describe_comparison(plan: Plan, summary: ComparisonSummary) -> str:
    """Return the methods paragraph of `compare` on one data set."""
    sentences = [*_describe_study(plan, summary), *_describe_configurations(plan), *_describe_baselines(plan)]
    if plan.dataset.is_test is not None:
        return " ".join([*sentences, "A single test set allows no test of their differences."])
    units = "the repeats' means" if plan.repeat_count > 1 else "the folds' scores"
    tests = (
        "Each pair was compared by Nadeau and Bengio's corrected resampled t-test, with Holm's adjustment "
        f"over {format_count(len(summary.pairs), 'pair')}, at the 5% level. One-way ANOVA and Tukey's test "
        f"on {units} are also given; they take those as independent, and so overstate significance."
    )
    return " ".join([*sentences, tests])


def _describe_configurations(plan: Plan) -> Iterator[str]:
    configurations, metric = plan.configurations, format_metric(plan.metric)
    if len(configurations) == 1:
        yield f"The score was {metric}."
    else:
        varied = []
        for key in configurations[0].labels:
            values = dict.fromkeys(configuration.labels[key] for configuration in configurations)
            text = ", ".join(values) if len(values) <= MAX_LISTED_VALUES else f"{len(values):,} values"
            varied.append(f"{key} ({text})")
        yield f"The {len(configurations)} configurations differed in {_join_with_and(varied)},"
        yield f"and were scored by {metric} on the same rows."
    first, *others = (configuration.search_config.network_block for configuration in configurations)
    common = {key: value for key, value in first.items() if all(block.get(key) == value for block in others)}
    common.pop("choose", None)
    if common:
        yield f"All had {format_setting_label(common)}."


def describe_multi_dataset(outcome: MultiDatasetOutcome) -> str:
    """Return the methods paragraph of `compare` on several data sets."""
    summary, plans = outcome.summary, [table.plan for table in outcome.tables]
    version = plans[0].get_versions()["rbfkit"]
    schemes = _join_with_and(dict.fromkeys(map(describe_validation, plans)))
    sentences = [
        f"{len(summary.ranks)} methods were compared with rbfkit {version} (seed {plans[0].seed}) on "
        f"{len(plans)} tables, by their mean {format_metric(summary.metric)} under {schemes}, with the same "
        "folds for every method.",
        *_describe_baselines(plans[0]),
        "Methods were ranked on each table, and tied ones shared their ranks.",
    ]
    if summary.friedman:
        sentences.append("Friedman's test, corrected for ties, judged whether any differed.")
    scale = " on the logs of the errors" if METRICS[summary.metric].bounds[1] == math.inf else ""
    tests = (
        f"Each pair was compared by Wilcoxon's exact two-sided signed-rank test{scale}, with ties split "
        f"evenly and Holm's adjustment over {format_count(len(summary.pairs), 'pair')}, at the 5% level."
    )
    return " ".join([*sentences, tests])


def _describe_study(plan: Plan, summary: StudyRecord) -> Iterator[str]:
    data = summary.data
    yield (
        f"Radial basis function networks were trained with rbfkit {summary.versions['rbfkit']} (seed "
        f"{plan.seed}) on {data.name}: {format_count(data.rows, 'row')}, "
        f"{format_count(data.columns, 'feature')} and {format_output_count(plan.dataset.task)}."
    )
    if summary.left_out:
        names = [f"“{name}”" for name in summary.left_out]
        text = _join_with_and(names) if len(names) <= MAX_LISTED_COLUMNS else f"{len(names):,} columns"
        yield f"Not used as features: {text}."
    yield from _describe_text_columns(plan)
    yield from _describe_folds(plan)
    if plan.trials_per_job:
        yield from _describe_search(plan, summary)
    else:
        yield "The settings were fixed beforehand, so there was no inner search."
    if plan.dataset.weights is not None:
        yield "Rows were weighted, in fitting and in the scores."
    if data.has_several_targets:
        yield "Each target was scored on the rows that have it, and overall scores are means over targets."
    if plan.search.costs is not None:
        yield "Each row was given the class of least expected cost."
    yield "Encoding, scaling, reducers, centres and weights were all learned from training rows alone."


def _describe_text_columns(plan: Plan) -> Iterator[str]:
    if not (
        names := [f"“{column.name}”" for column in plan.dataset.features.columns if column.kind == "text"]
    ):
        return
    text = _join_with_and(names) if len(names) <= MAX_LISTED_COLUMNS else f"{len(names):,} columns"
    yield f"Read as text: {text}."
    spaces = (configuration.search_config.space for configuration in plan.configurations)
    entries = (
        entry for space in spaces for spec in iter_boundary_specs(space) for entry in spec.encoders.items()
    )
    if named := list(dict.fromkeys(f"{encoder.name} for “{column}”" for column, encoder in entries)):
        yield f"The study set the encoders {_join_with_and(named)}."
    yield "In the built-in text encoder, each string became" if named else "Each string became"
    yield "a TF-IDF vector of its words, pairs of words and character 3- and 4-grams."
    yield "Its features were a ridge regression of the target on that vector, cross-fitted within each"
    yield "training set; the numbers in the string; and, for networks with ranks and ramps, a truncated SVD."


def _describe_folds(plan: Plan) -> Iterator[str]:
    data, validation = plan.dataset, plan.study["validation"]
    is_searched = bool(plan.trials_per_job)
    if data.is_test is not None:
        rows = format_count(len(plan.folds[0].train), "row")
        yield f"They were fitted on {rows} and scored on {describe_validation(plan)}."
    elif data.fold_labels is not None:
        column = validation["fold_column"]
        yield f"They were scored by {describe_validation(plan)}, on the folds given in the column “{column}”."
    elif data.time_ranks is not None:
        yield f"They were scored by {describe_validation(plan)}; the earliest span of rows was never tested."
    else:
        stratification = describe_stratification(data.task)
        yield f"They were scored by {describe_validation(plan)}, with folds {stratification} where possible."
    if plan.repeat_count > 1 and plan.has_fixed_folds:
        yield f"The {plan.repeat_count:,} repeats had the same test rows and differed only in their seeds."
    if data.time_ranks is not None and (is_searched or data.is_test is None):
        if data.is_test is not None:
            folds = "inner fold"
        else:
            folds = "fold, inner ones included," if is_searched else "fold"
        yield f"Each {folds} was tested on rows later in “{validation['order_by']}” than its training rows."
    if data.groups is not None:
        group = f"“{column}”" if (column := plan.study["data"]["groups"]) else "group"
        scope = ", in the inner folds either" if is_searched else ""
        yield f"Rows of one {group} were never parted between training and testing{scope}."
    if data.duplicate_groups is not None:
        where = "inner fold" if data.fold_labels is not None or data.is_test is not None else "fold"
        yield f"Copies of a row were kept in one {where}."


def _describe_search(plan: Plan, summary: StudyRecord) -> Iterator[str]:
    search = plan.search
    configs = [item.search_config for item in plan.configurations if item.search_config.trial_count]
    counts = sorted({config.trial_count for config in configs})
    candidates = format_count(counts[-1], "candidate")
    if len(counts) > 1 or search.timeout:
        candidates = f"up to {candidates}"
    if all(config.space.size <= config.trial_count for config in configs):
        source = "which made up the whole search space"
    else:
        start_count = min(min(len(config.starts), config.trial_count) for config in configs)
        is_random = search.sampler == "random"
        sampler = "at random" if is_random else "by Optuna's tree-structured Parzen estimator"
        prefix = f"{start_count} given beforehand and the rest " if start_count else ""
        source = "all given beforehand" if start_count == counts[-1] else f"{prefix}drawn {sampler}"
    scope = "the training set" if plan.dataset.is_test is not None else "each outer training set"
    if not plan.has_refit:
        scope += " and for each configuration with settings to tune"
    subset = f"{plan.search_fold_count} of " if plan.search_fold_count < plan.inner_fold_count else ""
    yield (
        f"Within {scope}, {candidates}, {source}, {'were' if counts[-1] > 1 else 'was'} judged by "
        f"{format_metric(str(search.select_by))} on {subset}{plan.inner_fold_count} inner folds."
    )
    leaves = (leaf for config in configs for leaf in collect_leaves(config.space).values())
    varied = (leaf.path.setting or "kind of network" for leaf in leaves)
    yield f"They varied in {_join_with_and(dict.fromkeys(varied))}."
    if search.max_rows and any(len(fold.train) > search.max_rows for fold in plan.folds):
        yield f"The search used a random sample of {search.max_rows:,} rows; its choice was refitted on all."
    if search.timeout:
        yield f"No candidate was started after {search.timeout:g} seconds of a search."
    total = sum(summary.trials.values())
    if pruned := summary.trials.get("pruned"):
        yield f"Candidates that lagged, or whose family did, were abandoned ({pruned:,} of {total:,} in all)."
    if failed := summary.trials.get("failed"):
        yield f"Of {total:,} candidates, {failed:,} could not be fitted."
    if search.max_hidden_nodes:
        yield f"Models were limited to {format_count(search.max_hidden_nodes, 'hidden node')}."
    if (search.average or 1) > 1:
        yield f"Up to {search.average} of the best were averaged, weighted by their held-out likelihood."


def _describe_score_interval(plan: Plan) -> str:
    has_test_set = plan.dataset.is_test is not None
    units = "rows" if plan.dataset.groups is None else "groups"
    kind = f"bootstrap over the test {units}" if has_test_set else "Nadeau and Bengio's corrected t interval"
    return f"{kind}, widened to cover Wilson's interval" if METRICS[plan.metric].is_proportion else kind


def _describe_intervals(plan: Plan, summary: Summary) -> Iterator[str]:
    if "coverage" not in summary.metrics:
        return
    yield "A row's predictive variance was the posterior variance of the fitted function, plus any"
    yield "disagreement between averaged networks, plus a noise model that depends on the row."
    yield "An unseen category, or a value past a column's range, added the prior variance of its effect."
    yield "The variances, and the quantiles of the errors relative to them, were calibrated on rows held out"
    weights = ", using the row weights" if plan.dataset.weights is not None else ""
    groups = ", with whole groups held out" if plan.dataset.groups is not None else ""
    yield f"within each training set{weights}{groups}."
    if plan.configurations[0].search_config.teacher:
        yield f"The intervals of a distilled model add {STUDENT_ERROR_DESCRIPTION}."
    scope = ", on average over the targets" if summary.by_target else ""
    yield (
        f"The {100 * plan.coverage:g}% prediction intervals (normalised conformal) held "
        f"{summary.metrics['coverage'].mean:.1%} of the test rows' values{scope}."
    )


def _describe_baselines(plan: Plan) -> Iterator[str]:
    others = []
    for name in list(plan.baselines)[1:]:  # the dummy is first
        prefix = "untuned " if name in BASELINE_DESCRIPTIONS and name not in TUNED_BASELINES else ""
        others.append(prefix + BASELINE_DESCRIPTIONS.get(name, name))
    dummy = describe_dummy(plan.dataset.task)
    if others:
        estimators = f"scikit-learn's {_join_with_and(others)}"
        yield f"The baselines on the same rows were {dummy}, and {estimators}, on standardised features."
        if len(plan.dataset.features.find_columns("text")):
            yield "For text, they had the cross-fitted TF-IDF predictions and the numbers."
    else:
        yield f"The baseline on the same rows was {dummy}."
    if names := [BASELINE_DESCRIPTIONS[name] for name in ("linear", "boosting") if name in plan.baselines]:
        yield f"The regularization of the {_join_with_and(names)} was selected on inner folds."


def _describe_network(network: Any) -> str:
    reducers = " then ".join(step["name"] for step in network["reducers"])
    parts = [f"{network['scale']} scaling" if network["scale"] != "none" else "no scaling"]
    if reducers:
        parts.append(f"features by {reducers}")
    parts.append(f"centres from the {network['clusterer']['name']} clusterer")
    parts.append(f"{network['basis']['name']} basis on {network['distance'].title()} distances")
    if network["link"] == "log":
        parts.append("the log of the target")
    if network["expand"]:
        parts.append("ranks and ramps as further features")
    if network["layers"] > 1:
        parts.append(f"{network['layers']} layers, the last with the {network['local_basis']['name']} basis")
    if network["learn"]:
        parts.append("feature weights learned by marginal likelihood")
    solver = LIKELIHOODS[network["likelihood"]].description
    parts.append("gradient refinement" if network["refine"] else solver)
    if network["ensemble_size"] > 1:
        parts.append(f"an ensemble of {network['ensemble_size']}")
    return ", ".join(parts)


def _join_with_and(parts: Iterable[str]) -> str:
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last
